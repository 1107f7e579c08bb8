//! The programs in `tests/programs/fortran`, and `mpifort`.

use std::collections::BTreeMap;
use std::fs;
use std::sync::LazyLock;

use muster_tests::{Job, mpiexec, prefix};

use super::*;

const FLAGS: &str = "-O2 -Wall -Werror -Wno-unused-dummy-argument -ffree-line-length-none";

pub fn source(name: &str) -> PathBuf {
    tests().join("programs/fortran").join(name)
}

/// The programs are built once, and each case runs in a directory of its own.
fn passes(processes: usize, flags: &str, program: &str, case: &str) {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fortran");
        fs::create_dir_all(&directory).unwrap();
        // With `mpif.h`, gfortran warns of each buffer whose type differs from an earlier one's.
        let script = format!(
            "mpif77 -w -O2 -fdefault-real-8 \"$1\" -o header && mpif90 {FLAGS} \"$2\" -o classic \
            && mpifort {FLAGS} \"$3\" -o modern"
        );
        let build = shell(&script).args(["header.f", "classic.F90", "modern.F90"].map(source));
        build.current_dir(&directory).run().succeeded().silently();
        directory
    });
    let directory = tempfile::tempdir().unwrap();
    let job =
        mpiexec(flags).arg(BUILT.join(program)).arg(case).env("MUSTER_INTERFACES", "127.0.0.1");
    job.current_dir(&directory).run().succeeded().silently().printed(vec!["passed"; processes]);
}

#[test]
fn the_header_serves_old_programs() {
    passes(3, "-n 3", "header", "");
}

#[test]
fn the_module_converts_each_kind_of_argument() {
    for case in ["strings", "requests", "attributes", "sentinels", "files"] {
        passes(2, "-n 2", "classic", case);
    }
    passes(4, "-n 2", "classic", "spawn");
}

#[test]
fn sections_work_in_every_kind_of_call() {
    for case in ["basics", "messages", "collectives", "windows", "components", "refusals"] {
        [1, 3].into_iter().for_each(|ranks| passes(ranks, &format!("-n {ranks}"), "modern", case));
    }
}

#[test]
fn survivors_recover() {
    passes(3, "-n 4 -q --with-ft ulfm", "modern", "recovery");
}

#[test]
fn a_profiling_library_sees_each_call_once() {
    let directory = tempfile::tempdir().unwrap();
    for flag in ["-DIN_C", "-DIN_FORTRAN_TOO"] {
        let script = "mpicc -Wall -Wextra -Werror -shared -fPIC \"$1\" \"$2\" -o libprofiler.so \
            && mpifort \"$3\" -o plain && mpifort \"$3\" -Wl,--no-as-needed \"$PWD/libprofiler.so\" -o linked \
            && mpiexec -n 1 ./linked && mpiexec -n 1 -x LD_PRELOAD=./libprofiler.so ./plain";
        let job = shell(script).arg(flag).args(["profiler.c", "profiled.F90"].map(source));
        job.current_dir(&directory).run().succeeded().printed(["3 barriers, 1 ranks"; 2]);
    }
}

/// Each named integer of a header, as a compiler reads it.
fn constants(include: &Path) -> BTreeMap<String, String> {
    let header = fs::read_to_string(include.join("mpif.h")).unwrap();
    let names = header
        .lines()
        .filter_map(|line| Some(line.split_once("PARAMETER (")?.1.split_once('=')?.0));
    let prints: String = names.map(|name| format!("print *, '{name}', {name}\n")).collect();
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("a.f90"), format!("include 'mpif.h'\n{prints}end\n")).unwrap();
    let outcome =
        shell("gfortran -I\"$1\" a.f90 && ./a.out").arg(include).current_dir(&directory).run();
    let pairs = outcome.succeeded().stdout.lines().filter_map(|line| line.trim().split_once(' '));
    pairs.map(|(name, value)| (name.into(), value.trim().into())).collect()
}

#[test]
fn the_header_has_the_values_of_mpich() {
    let (ours, theirs) =
        (constants(&prefix().join("include")), constants(&mpich().join("include")));
    let standard = Vec::from_iter(theirs.iter().filter(|(name, _)| name.starts_with("MPI_")));
    let differing =
        Vec::from_iter(standard.iter().filter(|(name, value)| ours.get(*name) != Some(value)));
    assert!(standard.len() > 250 && differing.is_empty(), "{differing:?}");
}

#[test]
fn every_procedure_of_mpich_is_there() {
    let symbols = |prefix: &Path| {
        let nm = Job::new("nm").args(["--dynamic", "--defined-only", "--just-symbols"]);
        nm.arg(prefix.join("lib/libmpifort.so.12")).run().succeeded().stdout.clone()
    };
    let (ours, theirs) = (symbols(prefix()), symbols(&mpich()));
    let ours = std::collections::BTreeSet::from_iter(ours.lines());
    let wanted =
        Vec::from_iter(theirs.lines().filter(|it| it.starts_with("mpi_") && it.ends_with('_')));
    let missing = Vec::from_iter(wanted.iter().filter(|name| !ours.contains(*name)));
    assert!(wanted.len() > 900 && missing.is_empty(), "{missing:?}");
}

#[test]
fn wrappers_that_race_share_one_build_of_the_modules_that_all_can_read() {
    let directory = project();
    let script = "mkdir m && cp -a \"$1/bin\" \"$1/include\" \"$1/share\" m \
        && ln -s $(command -v gfortran) fc && umask 077 || exit; \
        for i in 1 2 3; do m/bin/mpifort -fc=./fc -c sum.f90 -o $i.o & done; wait \
        && find . -name '?.o' -perm 600 | wc -l && find m/lib ! -perm -o=r && ls -A m/lib/muster/fortran | wc -l";
    let job = shell(script).arg(prefix()).current_dir(&directory);
    job.run().succeeded().silently().printed(["3", "1"]);
}

#[test]
fn a_missing_compiler_or_the_standard_abi_is_named() {
    shell("mpifort -fc=absent -c a.f90").run().exited_with(1).said(&["cannot run absent"]);
    shell("mpifort -mpi-abi -c a.f90").run().exited_with(1).said(&["only the ABI of MPICH"]);
}
