//! The same programs, built for the standard ABI.

use muster_tests::{Job, mpiexec, shell, source, tool};
use tempfile::TempDir;

use crate::{passes, shared};

fn build(program: &str) -> TempDir {
    let directory = TempDir::new().unwrap();
    let compiler = Job::new(tool("mpicc_abi")).args(["-Wall", "-Wextra", "-Werror", "-pthread"]);
    let compiler = compiler.arg(source(&format!("library/{program}"))).args(["-o", "a", "-lm"]);
    compiler.current_dir(&directory).run().succeeded();
    directory
}

fn run(program: &str, cases: &[(&str, usize)]) {
    shared(|| {
        let directory = build(program);
        for &(case, ranks) in cases {
            passes(ranks, mpiexec(&format!("-n {ranks} ./a {case}")).current_dir(&directory));
        }
    });
}

#[test]
fn both_ways_to_ask_for_it_give_its_header_and_library() {
    let shown = shell("mpicc_abi -show").run().stdout;
    assert!(shown.contains("/include/mpi_abi ") && shown.ends_with(" -lmpi_abi\n"), "{shown}");
    shell("mpicc -mpi-abi -show").run().printed([shown.trim_end()]);
    let directory = build("surroundings");
    let libraries = shell("ldd a").current_dir(&directory).run().stdout;
    assert!(
        libraries.contains("libmpi_abi.so.1") && !libraries.contains("libmpi.so"),
        "{libraries}"
    );
}

#[test]
fn handles_and_statuses() {
    run("surroundings", &[("the_abi_describes_itself", 1), ("handles_survive_as_integers", 1)]);
    run(
        "sends",
        &[
            ("every_mode_in_every_form", 2),
            ("a_cancelled_message_never_arrives_and_any_other_does", 2),
        ],
    );
    run("completion", &[("any", 1), ("all", 1), ("generalized", 1)]);
}

#[test]
fn predefined_callbacks_and_sentinels() {
    run("surroundings", &[("predefined_callbacks_copy_or_do_nothing", 1)]);
    run("topologies", &[("a_distributed_graph", 3), ("bad_input", 2)]);
    run("collectives", &[("on_an_intracommunicator", 3), ("on_an_intercommunicator", 3)]);
}

#[test]
fn a_death_is_survived() {
    shared(|| {
        let directory = build("faults");
        let job = mpiexec("--with-ft ulfm -n 2 ./a wildcard_stays_posted").current_dir(&directory);
        job.run().succeeded().printed(["passed"]);
    });
}
