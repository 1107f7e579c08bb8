use muster_tests::{NOTHING, mpiexec, shell};

use crate::{directory, host};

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
        ("localhost\nw;2\n", "hosts:2: host \"w;2\""),
        ("-l@localhost", "hosts:1: user \"-l\""),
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
}

#[test]
fn a_dry_run_prints_the_placement_and_starts_nothing() {
    let files = directory(&[("limits", "a slots=1 max_slots=1\r\nme@b slots=2\r\n")]);
    for (flags, expected) in [
        ("-H a:2,b:3", "a: ranks 0-1|b: ranks 2-4"),
        ("-H a:2,b:3,c -n 3", "a: ranks 0-1|b: rank 2"),
        ("-H a:2,b -n 7", "a: ranks 0-1,3-4,6|b: ranks 2,5"),
        ("-H a,b,A", "a: ranks 0,2|b: rank 1"),
        ("-H a:3,b --map-by node -n 6", "a: ranks 0,2-4|b: ranks 1,5"),
        ("-H a:9,b,a -ppn 2 -n 5", "a: ranks 0-1,4|b: ranks 2-3"),
        ("-H a,b -N 2", "a: ranks 0-1|b: ranks 2-3"),
        ("-H a,b -N 2 --map-by core", "a: ranks 0-1|b: ranks 2-3"),
        ("-H a,b --map-by core -N 2", "a: ranks 0-1|b: ranks 2-3"),
        ("-H a -n 2 prog : -H b -n 2", "a: ranks 0-1|b: ranks 2-3"),
        ("-H a,c -n 1 prog : -H b,d -ppn 2 -n 3", "a: rank 0|b: ranks 1-2|d: rank 3"),
        ("-H a,b -n 2 prog : -n 1", "a: rank 0|a: rank 2|b: rank 1"),
        ("-H a,b --map-by ppr:3:node -n 4", "a: ranks 0-2|b: rank 3"),
        ("-f limits -n 6", "a: rank 0|me@b: ranks 1-5"),
    ] {
        let job = mpiexec(&format!("--dry-run -launcher-exec touch {flags} prog"));
        let lines = expected.split('|').map(|line| format!("{line}: prog"));
        job.current_dir(&files).run().succeeded().silently().printed(lines);
    }
    assert_eq!(std::fs::read_dir(&files).unwrap().count(), 1);
    mpiexec("--dry-run -H a,b -N 2 -n 5 prog").run().exited_with(2).said(&["at most 4"]);
    mpiexec("--dry-run -N 2 -H a x : -H b y").run().exited_with(2).said(&["hosts of their own"]);
}

#[test]
fn a_dry_run_ends_quietly_when_its_reader_has_gone() {
    let job = "mpiexec --dry-run -H $(seq -s, -f h%g 9000) prog; echo $? >&3";
    let script = format!("{{ {{ {job}; }} | head -n 1 >/dev/null; }} 3>&1");
    shell(&script).run().succeeded().silently().printed(["141"]);
}

#[test]
fn a_slurm_allocation_is_read_from_its_variables() {
    let run = |list, tasks| {
        let job = mpiexec("--dry-run prog").env("SLURM_JOB_CPUS_PER_NODE", "3,1(x2)");
        job.env("SLURM_JOB_NODELIST", list).env("SLURM_TASKS_PER_NODE", tasks).run()
    };
    let lines = ["n09: ranks 0-1: prog", "n10: ranks 2-3: prog", "x: rank 4: prog"];
    run("n[09-10],x", "2(x2),1").succeeded().printed(lines);
    let lines = ["n09: ranks 0-2: prog", "n10: rank 3: prog", "x: rank 4: prog"];
    run("n[09-10],x", "1").succeeded().printed(lines);
    run("n[1-", "1").exited_with(2).said(&["SLURM_JOB_NODELIST \"n[1-\""]);
    run("n1", "2(3)").exited_with(2).said(&["SLURM_TASKS_PER_NODE \"2(3)\""]);
}
