use muster_bootstrap::settings::DECLARATIONS;
use muster_tests::{Job, NOTHING, hellos, mpi, mpiexec, program, tool};

#[test]
fn a_bad_value_stops_the_job_before_it_starts() {
    let parts = ["MUSTER_EAGER_LIMIT=\"lots\"", "up to 1G"];
    mpiexec("-n 4 echo ran")
        .env("MUSTER_EAGER_LIMIT", "lots")
        .run()
        .exited_with(2)
        .said(&parts)
        .printed(NOTHING);
    mpiexec("echo ran : -env MUSTER_EAGER_LIMIT lots true")
        .run()
        .exited_with(2)
        .said(&parts)
        .printed(NOTHING);
    let alone = Job::new(program("hello")).env("MUSTER_EAGER_LIMIT", "lots").run();
    assert!(!alone.mentioned(&parts).status.success());
}

#[test]
fn a_misspelt_name_is_one_warning_a_job() {
    let (name, nearest) = ("MUSTER_SPINTIME", "MUSTER_SPIN_TIME");
    mpi(4, "hello").env(name, "1ms").run().succeeded().said(&[name, nearest]).printed(hellos(4));
    Job::new(program("hello")).env(name, "1ms").run().succeeded().said(&[name, nearest]);
}

#[test]
fn info_shows_every_setting_with_its_value() {
    let outcome = Job::new(tool("muster")).arg("info").env("MUSTER_EAGER_LIMIT", "8192").run();
    let names = DECLARATIONS.iter().map(|setting| setting.name);
    for part in
        names.chain([env!("CARGO_PKG_VERSION"), "libmpi.so.12", "shm", "MUSTER_EAGER_LIMIT=8K\n"])
    {
        assert!(outcome.succeeded().stdout.contains(part), "{part}\n{outcome}");
    }
    let bad = Job::new(tool("muster")).arg("info").env("MUSTER_SINGLE_COPY", "2").run();
    bad.exited_with(1).said(&["MUSTER_SINGLE_COPY=\"2\"", "on or off"]);
}
