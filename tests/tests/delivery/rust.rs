//! Rust programs: the examples, and a project that gets Muster from a git URL.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use muster_tests::{Job, mpich_launcher, mpiexec, prefix, preloadable, rust_example, tool};

use super::*;

#[test]
fn a_project_outside_runs_and_tests_with_cargo_alone_and_cannot_be_unsound() {
    let (project, target) =
        (xtask::outside::project().unwrap(), xtask::outside::build_directory().unwrap());
    let traps =
        "mkdir traps && for it in mpiexec mpirun mpicc muster; do ln -s /bin/false traps/$it; done";
    shell(traps).current_dir(&project).run().succeeded();
    let cargo = |words: &str| {
        let job =
            Job::new("sh").args(["-c", "PATH=$PWD/traps:$PATH exec \"$@\"", "sh", env!("CARGO")]);
        let job = job.args(words.split(' ')).env("CARGO_TARGET_DIR", &target);
        job.current_dir(&project).limit(Duration::from_secs(900)).run()
    };
    cargo("run").succeeded().printed((0..4).map(|rank| format!("rank {rank} of 4 has the sum 6")));
    let libraries = Job::new("ldd").arg(target.join("debug/outside")).run();
    assert!(!libraries.succeeded().stdout.contains("libmpi"), "{libraries}");

    let tested = cargo("test --bins -- --include-ignored");
    for part in ["test passes ... ok", "test fails ... FAILED", "rank 2 on", "two is unlucky"] {
        assert!(tested.exited_with(101).stdout.contains(part), "expected {part:?}\n{tested}");
    }

    let text = fs::read_to_string(project.path().join("examples/unsound.rs")).unwrap();
    let marks =
        (1..).zip(text.lines()).filter_map(|(at, line)| Some((at, line.split_once("//~ ")?.1)));
    let built = cargo("build --example unsound --message-format short");
    let errors = built.stderr.lines().filter(|line| line.contains(": error")).map(|line| {
        let code = line.split_once("error[").map_or(line, |(_, rest)| &rest[..5]);
        (line.split(':').nth(1).unwrap().parse().unwrap(), code)
    });
    assert_eq!(BTreeSet::from_iter(errors), BTreeSet::from_iter(marks), "{built}");
}

#[test]
fn heat_gives_the_same_bits_whoever_dies() {
    let heat = rust_example("heat_recovery");
    let whole = mpiexec("-n 1").arg(&heat).run();
    let answer = whole.succeeded().silently().stdout.lines().last().unwrap();
    assert!(answer.ends_with(": correct"), "{whole}");
    let solve = |kills: &str| Job::new(&heat).args(kills.split(' ')).run();
    for (kills, left) in [("2:110 3:110 5:111", 3), ("0:9 1:400 2:800 3:1664 5:1", 1)] {
        solve(kills).succeeded().printed([&format!("{left} of 6 ranks finished"), answer]);
    }
    solve("1:2x").exited_with(1).said(&["usage: heat_recovery"]);
}

#[test]
fn the_picture_is_the_same_from_any_launcher() {
    let (directory, program) = (tempfile::tempdir().unwrap(), rust_example("write_file"));
    let draw = |job: Job, ranks: usize, name: &str| {
        let outcome = job.arg(name).current_dir(&directory).run();
        outcome.succeeded().silently().printed([format!("{ranks} ranks wrote {name}")]);
        fs::read(directory.path().join(name)).unwrap()
    };
    let picture = draw(mpiexec("-n 1").arg(&program), 1, "serial");
    let pixels = picture.strip_prefix(b"P5 600 400 31\n").unwrap();
    // A corner escapes at once, and the origin never.
    assert_eq!((pixels.len(), pixels[0], pixels[200 * 600 + 400]), (600 * 400, 0, 31));
    // mpiexec must not take the program's arguments for its own.
    assert!(draw(Job::new(&program), 4, ":") == picture);
    let in_shell = Job::new(&program).env("SLURM_STEP_NUM_TASKS", "1").env("SLURM_PTY_PORT", "9");
    assert!(draw(in_shell, 4, "interactive") == picture);
    assert!(
        draw(Job::new(mpich_launcher()).args(["-n", "7"]).arg(&program), 7, "hydra") == picture
    );

    let library = preloadable("early_thread", directory.path());
    assert!(draw(Job::new(&program).env("LD_PRELOAD", library), 4, "--help") == picture);
}

#[test]
fn rust_c_and_python_share_a_job() {
    let (directory, examples) = (tempfile::tempdir().unwrap(), tests().join("../examples"));
    let script = "mpicc -std=c99 -pedantic -Wall -Wextra -Werror \"$1/mixed.c\" -o c \
        && mpiexec -n 2 \"$2\" : -n 2 ./c : -n 1 \"$3\" \"$1/mixed.py\"";
    let python = xtask::conformance::python_with_mpi4py().unwrap();
    let job = shell(script).args([examples, rust_example("mixed"), python]).current_dir(&directory);
    let ranks = ["Rust", "Rust", "C", "C", "Python"].into_iter().enumerate();
    let lines = ranks.map(|(rank, language)| format!("rank {rank}, in {language}, found 0.628"));
    job.run().succeeded().silently().printed(lines.chain(["pi is 3.141592654".into()]));
}

#[test]
fn a_profile_and_a_trace_have_the_calls() {
    let directory = tempfile::tempdir().unwrap();
    let job = mpiexec("-n 3 --profile --trace trace.json").arg(rust_example("mixed"));
    let outcome = job.current_dir(&directory).run();
    let trace = fs::read_to_string(directory.path().join("trace.json")).unwrap();
    for call in ["MPI_Bcast", "MPI_Allreduce", "MPI_Gather", "MPI_Finalize"] {
        let row = outcome.succeeded().stderr.lines().find_map(|line| line.split_once(call));
        assert_eq!(row.and_then(|it| it.1.split_whitespace().next()), Some("3"), "{outcome}");
        assert_eq!(trace.matches(call).count(), 3, "{trace}");
    }
}

#[test]
fn an_mpiexec_with_no_libraries_runs_rust_and_says_what_it_lacks() {
    let directory = tempfile::tempdir().unwrap();
    let run = |script| {
        shell(script).args([tool("muster"), rust_example("mixed")]).current_dir(&directory).run()
    };
    // The program has another MPI beside it, and there is nothing to put in its place.
    let copy = "mkdir -p bin other/bin other/lib && cp \"$1\" bin && ln -s muster bin/mpiexec \
        && cp \"$2\" other/bin && touch other/lib/libmpi.so.12";
    run(copy).succeeded();
    let outcome = run("bin/mpiexec -n 3 other/bin/mixed | tail -n 2");
    outcome.silently().printed(["rank 2, in Rust, found 1.047", "pi is 3.141592654"]);
    run("bin/mpiexec sh -c 'echo ${LD_LIBRARY_PATH-unset}'").printed(["unset"]);
    run("bin/mpiexec --swap-mpi true").said(&["muster install --prefix"]);
    run("bin/muster mpicc -show").exited_with(1).said(&["muster install --prefix"]);
    run("bin/muster install --prefix new || ! ls -d new*")
        .succeeded()
        .mentioned(&["no libmpi.so.12"]);
}

#[test]
fn an_installed_muster_installs_the_same_files_elsewhere() {
    let directory = tempfile::tempdir().unwrap();
    // The Fortran modules are built on first use.
    let script = "muster install --prefix 'a b' >&2 && cd 'a b' && cmp bin/muster \"$1/bin/muster\" \
        && diff -r --no-dereference --exclude=muster . \"$1\"";
    shell(script)
        .arg(prefix())
        .current_dir(&directory)
        .run()
        .succeeded()
        .said(&["a b/bin to PATH"]);
}
