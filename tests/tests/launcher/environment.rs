use muster_tests::{mpiexec, prefix, shell};

#[test]
fn ranks_know_their_place_before_init_even_when_nested() {
    let show = "echo $PMI_RANK $MPI_LOCALRANKID $OMPI_COMM_WORLD_RANK $OMPI_COMM_WORLD_LOCAL_RANK \
        $PMI_SIZE $MPI_LOCALNRANKS $OMPI_COMM_WORLD_SIZE $OMPI_COMM_WORLD_LOCAL_SIZE";
    let outcome = shell("mpiexec -n 1 mpiexec -n 2 -genvnone \"$@\"").script(show).run();
    outcome.succeeded().printed(["0 0 0 0 2 2 2 2", "1 1 1 1 2 2 2 2"]);
}

#[test]
fn flags_set_and_filter_variables() {
    for (first, second, expected) in [
        ("", "", ["a b", "a b"]),
        ("-genv A 1 -genv B=2=3", "", ["1 2=3", "1 2=3"]),
        ("-env A 1", "-genv A 2 -env B=3", ["1 b", "2 3"]),
        ("-x A=1", "-x B=2", ["1 b", "1 2"]),
        ("-genvnone -x B -x UNSET", "", ["- b", "- b"]),
        ("-genvlist A,C", "-envall", ["a -", "a b"]),
        ("-envlist B", "-envnone", ["- b", "- -"]),
    ] {
        let show = "echo $PMI_RANK ${A--} ${B--}${UNSET+set}";
        let job = mpiexec(first).script(show).arg(":").args(second.split_whitespace()).script(show);
        let lines = [format!("0 {}", expected[0]), format!("1 {}", expected[1])];
        job.env("A", "a").env("B", "b").run().succeeded().silently().printed(lines);
    }
}

#[test]
fn our_library_comes_first_for_programs_built_with_mpich() {
    let lib = prefix().canonicalize().unwrap().join("lib").display().to_string();
    mpiexec("printenv LD_LIBRARY_PATH").run().printed([&lib]);
    mpiexec("-x LD_LIBRARY_PATH=/other printenv LD_LIBRARY_PATH").run().printed([lib + ":/other"]);
}

#[test]
fn ranks_inherit_no_descriptor_mask_or_limit_of_the_daemons() {
    let show = "ls /proc/$$/fd; ulimit -n; exec grep -E 'SigBlk|SigIgn' /proc/self/status";
    let alone = shell("ulimit -Sn 300; \"$@\"").script(show).run();
    let ranks = shell("ulimit -Sn 300; mpiexec -n 2 \"$@\"").script(show).run();
    ranks.succeeded().printed(alone.succeeded().stdout.repeat(2).lines());
}
