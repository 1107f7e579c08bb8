//! Programs whose RPATH names another MPI, which the library path cannot override.

use muster_tests::{mpiexec, open_mpi_launcher, source};

use super::*;

/// Builds `program` with `command`, against the MPI in `prefix`.
fn built_against(prefix: &Path, command: &str, source: PathBuf) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let flags = "-I\"$1/include\" -L\"$1/lib\" -Wl,-rpath,\"$1/lib\",--disable-new-dtags,--allow-shlib-undefined";
    let script =
        format!("mkdir bin && {} -o bin/program", command.replace("@", &format!("\"$2\" {flags}")));
    shell(&script).arg(prefix).arg(source).current_dir(&directory).run().succeeded();
    directory
}

#[test]
fn another_mpi_fails_rather_than_run_copies_of_rank_0() {
    let open_mpi = open_mpi_launcher().ancestors().nth(2).unwrap().to_owned();
    for prefix in [mpich(), open_mpi] {
        let directory = built_against(&prefix, "cc @ -lmpi", source("hello"));
        let outcome =
            muster_tests::isolated(mpiexec("-n 2 sh -c bin/program").current_dir(&directory)).run();
        assert!(!outcome.status.success() && outcome.stdout.is_empty(), "{outcome}");
        outcome.mentioned(&["without calling Muster's MPI_Init"]);
    }
}

#[test]
fn a_flag_an_rpath_or_an_environment_with_its_own_mpi_swaps_it() {
    let directory = built_against(
        &mpich(),
        "cc @ -Wl,--no-as-needed -lmpicxx -lmpifort -lmpi",
        source("hello"),
    );
    let run = |words| muster_tests::isolated(mpiexec(words).current_dir(&directory)).run();
    run("-n 2 --swap-mpi sh -c bin/program").succeeded().silently().printed(["0 of 2", "1 of 2"]);
    run("-n 2 bin/program").succeeded().silently().printed(["0 of 2", "1 of 2"]);
    let script = "ln -s \"$1/lib\" . && printf '#!/bin/sh\nbin/program' >bin/script && chmod +x bin/script \
        && mpicc_abi \"$2\" -o bin/standard";
    shell(script).arg(mpich()).arg(source("hello")).current_dir(&directory).run().succeeded();
    for words in ["-n 2 bin/script", "-n 2 bin/standard"] {
        run(words).succeeded().silently().printed(["0 of 2", "1 of 2"]);
    }
    run("-n 2 --keep-mpi bin/program").succeeded().printed(["0 of 1"; 2]);
}

#[test]
fn a_program_of_mpichs_fortran_header_runs() {
    let command = "gfortran -w -fallow-argument-mismatch @ -lmpifort -lmpi";
    let directory = built_against(&mpich(), command, fortran::source("header.f"));
    let job = mpiexec("-n 2 --swap-mpi bin/program").current_dir(&directory);
    job.run().succeeded().silently().printed(["passed"; 2]);
}

#[test]
fn a_profiling_library_stays_in_front() {
    let job = mpiexec("--swap-mpi -x LD_PRELOAD=libm.so.6")
        .script("echo ${LD_PRELOAD%%:*} ${LD_PRELOAD##*/}");
    job.run().succeeded().printed(["libm.so.6 libmpicxx.so.12"]);
}

/// The modules of later builds suit only later compilers than Debian 12's.
#[test]
fn programs_of_mpichs_modules_run() {
    let mpich = xtask::venv::conda("mpich=4.3.2=h23078de_105").unwrap();
    let command = "gfortran -DPORTABLE -ffree-line-length-none @ -lmpifort -lmpi";
    for (file, cases) in [
        ("classic.F90", ["strings", "requests", "attributes", "sentinels"]),
        ("modern.F90", ["basics", "messages", "collectives", "windows"]),
    ] {
        let directory = built_against(&mpich, command, fortran::source(file));
        for case in cases {
            let job = mpiexec("-n 2 bin/program").arg(case).current_dir(&directory);
            job.run().succeeded().silently().printed(["passed"; 2]);
        }
    }
}
