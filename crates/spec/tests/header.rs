//! The generated C, through a real compiler.

use muster_spec::{Abi, abi_probe, header};
use std::process::{Command, Output};
use tempfile::TempDir;

/// Compiles `source` beside `header`, to `main` in the directory that it returns.
fn compile(header: &str, source: &str, flags: &[&str]) -> (TempDir, Output) {
    let directory = TempDir::new().unwrap();
    std::fs::write(directory.path().join("mpi.h"), header).unwrap();
    std::fs::write(directory.path().join("main.c"), source).unwrap();
    let output = Command::new("cc")
        .args(["-Wall", "-Wextra", "-Werror", "-pedantic", "-I.", "-o", "main"])
        .args(flags)
        .arg("main.c")
        .current_dir(&directory)
        .output()
        .unwrap();
    (directory, output)
}

#[track_caller]
fn assert_succeeded(output: &Output) {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn header_is_clean_in_old_and_new_c() {
    let source = "#include <mpi.h>
        #include <mpi.h>
        #if MPI_VERSION != 5 || MPICH_NUMVERSION != MPICH_CALC_VERSION(5, 0, 2, 3, 0)
        #error wrong version
        #endif
        const MPI_Fint world = MPI_Comm_c2f(MPI_COMM_WORLD);
        int wait_for_two(MPI_Request *two) { return MPI_Waitall(2, two, MPI_STATUSES_IGNORE); }
        ";
    for standard in ["-std=c89", "-std=c11"] {
        assert_succeeded(&compile(&header(Abi::Mpich), source, &[standard, "-O2", "-c"]).1);
    }
}

#[test]
fn mpi4py_is_told_of_fault_tolerance_unless_it_opts_out() {
    let source = "#include <mpi.h>
        int told = PyMPI_HAVE_MPIX_Comm_ishrink + PyMPI_HAVE_MPIX_ERR_PROC_FAILED_PENDING;
        ";
    assert_succeeded(&compile(&header(Abi::Mpich), source, &["-c"]).1);
    let (_, output) = compile(&header(Abi::Mpich), source, &["-c", "-DPyMPI_SKIP_MPIULFM=1"]);
    assert!(String::from_utf8_lossy(&output.stderr).contains("PyMPI_HAVE_MPIX_Comm_ishrink"));
}

#[test]
fn probe_prints_the_values_of_the_abi() {
    let (directory, output) = compile(&header(Abi::Mpich), &abi_probe(Abi::Mpich), &["-std=c11"]);
    assert_succeeded(&output);
    let output = Command::new(directory.path().join("main")).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    for line in [
        "MPICH_NUMVERSION 50002300",
        "MPI_COMM_WORLD 1140850688",
        "MPI_DOUBLE_INT -1946157055",
        "MPI_IN_PLACE -1",
        "MPIX_ERR_REVOKED 103",
        "sizeof(MPI_Status) 20",
        "offsetof(MPI_Status, MPI_TAG) 12",
    ] {
        assert!(printed.lines().any(|printed| printed == line), "{line}");
    }
}

#[test]
fn probe_refuses_a_changed_or_missing_prototype() {
    for wrong in ["int MPI_Barrier(long comm);", ""] {
        let header = header(Abi::Mpich).replace("int MPI_Barrier(MPI_Comm comm);", wrong);
        let (_, output) = compile(&header, &abi_probe(Abi::Mpich), &["-std=c11", "-c"]);
        assert!(!output.status.success());
        assert!(String::from_utf8_lossy(&output.stderr).contains("MPI_Barrier"));
    }
}
