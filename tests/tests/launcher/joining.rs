use muster_bootstrap::wire::{Channel, Invitation, Reply, Request};
use muster_tests::{Job, NOTHING, hellos, mpi, mpiexec, program, shell, tool};

#[test]
fn a_program_runs_alone_or_in_a_job() {
    Job::new(program("hello")).run().succeeded().silently().printed(hellos(1));
    mpi(5, "hello").run().succeeded().silently().printed(hellos(5));
}

#[test]
fn five_hundred_ranks_start_under_the_usual_descriptor_limit() {
    let outcome = shell("ulimit -Sn 1024; mpiexec -n 512 $1").arg(program("hello")).run();
    outcome.succeeded().silently().printed(hellos(512));
    shell("ulimit -n 100; mpiexec -n 512 true")
        .run()
        .exited_with(2)
        .said(&["512 ranks", "`ulimit -Hn` is 100"]);
}

#[test]
fn a_ranks_child_is_a_singleton_after_init() {
    let outcome = mpi(2, "parent").arg("after").arg(program("hello")).run();
    outcome.succeeded().silently().printed(["0 of 1"; 2]);
    let wrapped = mpiexec("-n 2")
        .script("\"$@\"; true")
        .arg(program("parent"))
        .arg("after")
        .arg(program("hello"));
    wrapped.run().succeeded().silently().printed(["0 of 1"; 2]);
}

#[test]
fn a_rank_can_run_a_job_of_its_own() {
    let inner = format!("{} -n 3 {}", tool("mpiexec").display(), program("hello").display());
    mpi(2, "parent")
        .args(["after", &inner])
        .run()
        .succeeded()
        .silently()
        .printed([hellos(3), hellos(3)].concat());
}

#[test]
fn a_wrapper_that_closes_all_descriptors_passes_the_rank_on() {
    mpi(3, "parent")
        .arg("before")
        .arg(program("hello"))
        .run()
        .succeeded()
        .silently()
        .printed(hellos(3));
}

#[test]
fn a_script_can_run_one_mpi_program_after_another() {
    let outcome = mpiexec("-n 3").script("$1 && $1 && $1").arg(program("hello")).run();
    outcome.succeeded().silently().printed([hellos(3), hellos(3), hellos(3)].concat());
}

#[test]
fn another_launcher_never_gets_silent_copies_of_rank_0() {
    for (variables, found) in [
        ("PMI_FD=9 PMI_RANK=1 PMI_SIZE=4", "PMI_FD=9"),
        ("PMIX_RANK=1 OMPI_COMM_WORLD_SIZE=4", "Open MPI"),
        ("SLURM_STEP_NUM_TASKS=4", "srun"),
    ] {
        let hello = program("hello");
        for inside in ["", "mpiexec"] {
            let outcome = shell(&format!("{inside} env {variables} $1")).arg(&hello).run();
            assert!(!outcome.mentioned(&[found, "mpiexec -n 4"]).printed(NOTHING).status.success());
        }
        shell(&format!("env {variables} mpiexec -n 2 $1"))
            .arg(&hello)
            .run()
            .succeeded()
            .printed(hellos(2));
    }
}

#[test]
fn ranks_that_differ_on_needing_a_network_end_the_job() {
    let hello = program("hello");
    let job = mpiexec("-iface lo -env MUSTER_TRANSPORT tcp").arg(&hello).arg(":").arg(&hello);
    job.run().exited_with(2).said(&["rank 1 uses shared memory alone"]).printed(NOTHING);
}

#[test]
fn the_fork_launcher_makes_hosts_of_this_one() {
    let job = mpiexec("-launcher fork -iface lo -H a:2,b:2").arg(program("hello"));
    job.run().succeeded().silently().printed(hellos(4));
}

#[test]
fn a_job_that_has_ended_cannot_be_joined() {
    let stale = mpiexec("printenv MUSTER_JOB").run().succeeded().stdout.trim().to_owned();
    let outcome = Job::new(program("hello")).env("MUSTER_JOB", stale).run();
    assert!(!outcome.mentioned(&["cannot reach the mpiexec"]).printed(NOTHING).status.success());
}

#[test]
fn a_wrong_token_or_version_is_refused_and_harms_nothing() {
    let (input, go_on) = std::io::pipe().unwrap();
    let job = mpiexec("").script("echo $MUSTER_JOB; read line; exec $1").arg(program("hello"));
    let mut running = job.stdin(input).start();
    let Invitation { socket, token, .. } =
        Invitation::parse(running.wait_for("\n", 1).trim()).unwrap();

    let _silent = Channel::connect(&socket).unwrap();
    for (request, reason) in [
        (Request::Join { token: "guess".into(), rank: 0 }, "not one of this job's"),
        (Request::Join { token, rank: 1 }, "not one of this job's"),
        (Request::Abort { code: 1, message: String::new() }, "not one of this job's"),
        (Request::JoinOtherVersion(999), "version 999"),
    ] {
        let channel = Channel::connect(&socket).unwrap();
        channel.send(&request, &[]).unwrap();
        let (reply, descriptors) = channel.receive().unwrap();
        assert!(matches!(&reply, Reply::Refused(text) if text.contains(reason)), "{reply:?}");
        assert!(descriptors.is_empty());
    }
    drop(go_on);
    assert!(running.finish().succeeded().silently().stdout.ends_with("0 of 1\n"));
}
