use muster_tests::{mpiexec, shell};

use crate::{NOTHING, directory, host};

#[test]
fn host_files_work_as_people_save_them() {
    let (host, user) = (host(), shell("id -un").run().succeeded().stdout.trim().to_owned());
    let text = format!(
        "\u{feff}# hosts\r\n\r\nlocalhost\r\n  {host}:4  # four\r\n{host}\tslots=2 max_slots=8\r\n{user}@localhost\r\n127.0.0.1"
    );
    let files = directory(&[("hosts", &text)]);
    for flag in ["-f", "-hostfile", "-machinefile", "--hostfile"] {
        let job = mpiexec(&format!("{flag} hosts printenv PMI_SIZE")).current_dir(&files);
        job.run().succeeded().silently().printed(["9"; 9]);
    }
    mpiexec("-f hosts -ppn 2 echo x").current_dir(&files).run().succeeded().printed(["x"; 2]);
    mpiexec("-f hosts -n 12 echo x").current_dir(&files).run().succeeded().printed(["x"; 12]);
}

#[test]
fn host_lists_add_up_their_slots() {
    for flag in ["-hosts", "-H", "--host"] {
        mpiexec(&format!("{flag} localhost:2,{} echo x", host()))
            .run()
            .succeeded()
            .printed(["x"; 3]);
    }
}

#[test]
fn errors_in_host_files_give_the_line() {
    for (text, complaint) in [
        ("localhost\n\nlocalhost:many\n", "hosts:3: slots \"many\""),
        ("# a\r\nlocalhost slot=2\r\n", "hosts:2: field \"slot=2\""),
        ("localhost\nw.2.test\n", "hosts:2: cannot run on host w.2.test"),
        ("no-such-user@localhost", "hosts:1: user no-such-user is not supported"),
        ("# a\n\n", "hosts has no entries"),
        ("# a\rl\0o\0", "hosts:2: holds a control character"),
        ("localhost slots=1 max_slots=2", "cannot run 3 ranks: max_slots allows at most 2"),
    ] {
        let files = directory(&[("hosts", text)]);
        let outcome = mpiexec("-f hosts -n 3 echo ran").current_dir(&files).run();
        outcome.exited_with(2).said(&[complaint]).printed(NOTHING);
    }
    mpiexec("-f /absent true").run().exited_with(1).said(&["cannot read /absent"]);
    mpiexec("-f /dev/zero true").run().exited_with(1).said(&["larger than 16 MiB"]);
    mpiexec("-H localhost,w.2.test true").run().exited_with(2).said(&["host w.2.test"]);
}
