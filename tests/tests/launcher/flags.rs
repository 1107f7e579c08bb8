use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use muster_tests::{Job, NOTHING, mpiexec, program, shell, tool};

use crate::{directory, host};

#[test]
fn counts_are_read_in_every_spelling() {
    for count in [
        "-n 3",
        "-np 3",
        "--np 3",
        "--n=3",
        "-c 3",
        "-ppn 3",
        "-N 3",
        "--npernode 3",
        "--map-by ppr:3:node",
    ] {
        mpiexec(count).arg("hostname").run().succeeded().silently().printed(vec![host(); 3]);
    }
    Job::new(tool("mpirun")).args(["echo", "one"]).run().succeeded().printed(["one"]);
}

#[test]
fn several_programs_share_one_world() {
    let hello = program("hello");
    let job =
        mpiexec("-n 2").arg(&hello).args(["appnum", ":", "-n", "1"]).arg(&hello).arg("appnum");
    job.run().succeeded().printed(["0 in 0", "1 in 0", "2 in 1"]);
}

#[test]
fn arguments_reach_the_program_untouched() {
    let job = mpiexec("-n 1 printf <%s>")
        .args(["a b", "", "$HOME;*", "-n", "--help"])
        .arg(OsStr::from_bytes(b"\xff"));
    job.run().succeeded().printed(["<a b><><$HOME;*><-n><--help><\u{fffd}>"]);
}

#[test]
fn configuration_files_list_programs() {
    let text = "\u{feff}# a job\r\n\r\n-genv A 1\r\n  -n 2  printenv A # two\r\n-np 1\techo 'b  c' : echo d";
    let files = directory(&[
        ("job", text),
        ("bad", "-n 1 true\n\n-n x true\n"),
        ("cut", "-n 2\necho\n"),
        ("loop", "--app loop"),
    ]);
    for flag in ["-configfile job", "--app job"] {
        mpiexec(flag).current_dir(&files).run().succeeded().printed(["1", "1", "b  c", "d"]);
    }
    for (words, complaint) in [
        ("--app bad", "bad:3: -n \"x\""),
        ("--app cut", "cut:1: no program"),
        ("--app loop", "loop:1: a configuration file cannot name another"),
        ("--app job true", "both in job and on the command line"),
    ] {
        mpiexec(words).current_dir(&files).run().exited_with(2).said(&[complaint]);
    }
}

#[test]
fn flags_that_ask_for_what_happens_anyway_are_silent() {
    let flags = "-n 1 --oversubscribe --allow-run-as-root --use-hwthread-cpus -genvall -launcher fork -iface lo \
        --with-ft no --mca btl self,vader --prtemca a b --pmixmca c d --mca btl_tcp_if_include lo \
        --bind-to none --map-by :OVERSUBSCRIBE -usize SYSTEM";
    mpiexec(flags).args(["echo", "ran"]).run().succeeded().silently().printed(["ran"]);
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    for (flag, rest) in
        [("-launcher pbs", ""), ("--stdin all", ""), ("-usize INFINITE", ""), ("-soft", "1:4")]
    {
        let outcome = mpiexec(&format!("{flag} {rest} echo ran")).run();
        outcome.exited_with(2).said(&[&format!("{flag} is not supported")]).printed(NOTHING);
    }
}

#[test]
fn a_bad_command_line_gets_one_line() {
    for (words, status, complaint) in [
        ("", 2, "no program"),
        ("-n 2", 2, "no program"),
        ("-n", 2, "-n needs a value"),
        ("-n 0 true", 2, "-n \"0\" is not valid"),
        ("-n -4 true", 2, "-n \"-4\" is not valid"),
        ("-n 2000000000 true", 2, "at most 4096"),
        ("--frobnicate true", 2, "unknown flag --frobnicate"),
        ("- true", 2, "unknown flag -"),
        ("--tag-output=x true", 2, "--tag-output takes no value"),
        ("--timeout soon true", 2, "--timeout \"soon\""),
        ("--stdin 2 -n 2 true", 2, "a rank below 2"),
        ("-outfile-pattern %z true", 2, "-outfile-pattern \"%z\""),
        ("-x =1 true", 2, "a variable's name"),
        ("-N 2 -n 3 true", 2, "at most 2"),
        ("-wdir /absent true", 1, "cannot enter /absent"),
        ("-outfile-pattern /absent/%r true", 1, "cannot write to /absent/0"),
        ("-n 4 no-such-program", 127, "cannot run no-such-program: No such file"),
        ("echo ran : ./absent", 127, "cannot run ./absent"),
        ("-n 4 /etc/passwd", 126, "cannot run /etc/passwd: Permission denied"),
    ] {
        mpiexec(words).run().exited_with(status).said(&[complaint]).printed(NOTHING);
    }
}

#[test]
fn programs_are_found_by_path_and_working_directory() {
    let files = directory(&[]);
    let sub = files.path().canonicalize().unwrap().join("sub").display().to_string();
    let run = |script| shell(script).current_dir(&files).run();
    run("mkdir sub; printf '#!/bin/sh\\npwd -P' >sub/where; chmod +x sub/where").succeeded();
    run("mpiexec -wdir sub ./where : where : -wdir / pwd").succeeded().printed([&sub, &sub, "/"]);
    run("mpiexec --wdir sub printenv PWD").succeeded().printed([&sub]);
    run("mpiexec --path sub --wdir / where").succeeded().printed(["/"]);
    run("cd sub; mpiexec where").succeeded().printed([&sub]);
}

#[test]
fn the_universe_and_the_first_error_handler_reach_the_library() {
    for (flags, question, answer) in [
        ("-usize 17", "universe", "17"),
        ("-n 1 -H localhost:6", "universe", "6"),
        ("", "errhandler", "fatal"),
        ("--initial-errhandler return", "errhandler", "return"),
        ("-initial-errhandler MPI_ERRORS_ABORT", "errhandler", "abort"),
    ] {
        mpiexec(flags).arg(program("hello")).arg(question).run().succeeded().printed([answer]);
    }
}

#[test]
fn the_version_names_muster_and_mpich_only() {
    for flag in ["--version", "-version", "-V"] {
        let outcome = mpiexec(flag).run();
        let text = &outcome.succeeded().stdout;
        assert!(
            text.contains("Muster") && text.contains("MPICH") && !text.contains("Open"),
            "{outcome}"
        );
    }
    assert!(mpiexec("--help").run().succeeded().stdout.starts_with("Usage: mpiexec"));
}
