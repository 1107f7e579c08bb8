use muster_tests::{Job, NOTHING, hellos, prefix, shell, source, tool};

use crate::directory;

fn flags() -> (String, String) {
    let prefix = prefix().canonicalize().unwrap().display().to_string();
    (
        format!("-I{prefix}/include"),
        format!("-L{prefix}/lib -Wl,-rpath,{prefix}/lib -Wl,--enable-new-dtags -lmpi"),
    )
}

#[test]
fn probes_are_answered_with_one_dash_or_two() {
    let (compile, link) = flags();
    for (probe, answer) in [
        ("show", format!("cc {compile} {link}")),
        ("show -c a.c", format!("cc {compile} -c a.c")),
        ("showme a.o", format!("cc {compile} a.o {link}")),
        ("compile-info", format!("cc {compile}")),
        ("link-info", format!("cc {compile} {link}")),
        ("link_info", format!("cc {compile} {link}")),
        ("showme:compile", compile.clone()),
        ("show-compile-info", compile),
        ("showme:link", link.clone()),
        ("show-link-info", link),
        ("showme:libs", "mpi".into()),
    ] {
        for dashes in ["-", "--"] {
            shell(&format!("mpicc {dashes}{probe}"))
                .run()
                .succeeded()
                .silently()
                .printed([&answer]);
        }
    }
    assert!(
        shell("mpicc --showme:version")
            .run()
            .succeeded()
            .stdout
            .contains(env!("CARGO_PKG_VERSION"))
    );
    assert!(
        shell("mpicc -v").run().succeeded().stdout.starts_with("mpicc for MPICH version 5.0.2")
    );
}

#[test]
fn unknown_probes_fail() {
    shell("mpicc -showme:everything")
        .run()
        .exited_with(1)
        .said(&["-showme:everything"])
        .printed(NOTHING);
    assert!(!shell("mpicc --cray-print-opts=all").run().status.success());
}

#[test]
fn link_flags_are_added_only_when_linking() {
    let (compile, link) = flags();
    let passed = |arguments: &str| shell(&format!("mpicc -cc=echo {arguments}")).run();
    for arguments in ["-c a.c", "-E -", "-S a.c", "-M a.c", "-MM a.c", "--version", "-dumpversion"]
    {
        passed(arguments).printed([format!("{compile} {arguments}")]);
    }
    for arguments in ["a.c", "-MD a.c", "-shared a.o -lm"] {
        passed(arguments).printed([format!("{compile} {arguments} {link}")]);
    }
}

#[test]
fn the_compiler_can_be_chosen() {
    for (command, compiler) in [
        ("CC=mpicc mpicc", "cc"),
        ("mpicxx", "c++"),
        ("MPICH_CC=no mpic++", "c++"),
        ("OMPI_CC=a mpicc", "a"),
        ("OMPI_CC=a MPICH_CC='ccache b' mpicc", "ccache b"),
        ("MPICH_CC=b mpicc -cc=c", "c"),
        ("MPICH_CXX=d mpicxx", "d"),
        ("mpicxx -cxx=e", "e"),
    ] {
        shell(&format!("{command} -showme:command")).run().succeeded().printed([compiler]);
    }
    shell("mpicc -cc=absent-cc a.c")
        .run()
        .exited_with(1)
        .said(&["cannot run the compiler absent-cc"]);
}

#[test]
fn a_program_compiles_and_links_in_two_steps() {
    let files = directory(&[("broken.c", "not C")]);
    let script = "mpicc -c \"$1\" -o hello.o && mpicc hello.o -o hello && ./hello";
    shell(script)
        .arg(source("hello"))
        .current_dir(&files)
        .run()
        .succeeded()
        .silently()
        .printed(hellos(1));
    Job::new(tool("mpicc"))
        .arg("broken.c")
        .current_dir(&files)
        .run()
        .exited_with(1)
        .mentioned(&["broken.c"]);
}
