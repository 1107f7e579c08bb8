use std::fs;

use muster_tests::{hellos, prefix, program, shell, source};

use crate::directory;

#[test]
fn a_moved_install_compiles_and_runs_with_its_own_files() {
    for name in ["moved", "odd, $named \"place\""] {
        let files = directory(&[]);
        let moved = files.path().canonicalize().unwrap().join(name);
        let run = |script| {
            shell(script)
                .arg(&moved)
                .arg(source("hello"))
                .arg(program("hello"))
                .current_dir(&files)
                .run()
        };
        shell("cp -a \"$1\" \"$2\"").arg(prefix()).arg(&moved).run().succeeded();

        run("\"$1/bin/mpicc\" \"$2\" -o a && \"$1/bin/mpiexec\" -n 2 ./a")
            .succeeded()
            .printed(hellos(2));
        run("eval \"$(\"$1/bin/mpicc\" -show \"$2\" -o b)\" && ./b").succeeded().printed(hellos(1));
        // The second was linked against the first install, and follows the mpiexec that starts it.
        for loader in ["ldd a", "\"$1/bin/mpiexec\" ldd \"$3\""] {
            let outcome = run(loader);
            assert!(
                outcome.stdout.contains(&format!("{}/lib/libmpi.so.12", moved.display())),
                "{outcome}"
            );
        }
    }
}

#[test]
fn the_library_has_all_its_names_as_relative_links() {
    for name in ["libmpi.so", "libmpich.so.12"] {
        assert_eq!(
            fs::read_link(prefix().join("lib").join(name)).unwrap().to_str(),
            Some("libmpi.so.12")
        );
    }
}

/// The shell expands the variables here. `delivery/build_systems.rs` runs pkg-config itself.
#[test]
fn pkg_config_files_give_working_flags_from_where_they_lie() {
    let files = directory(&[]);
    for name in ["mpich", "mpi", "mpi-c", "mpi-cxx", "muster"] {
        let directory = prefix().join("lib/pkgconfig");
        let text = fs::read_to_string(directory.join(format!("{name}.pc"))).unwrap();
        assert!(!text.contains(prefix().to_str().unwrap()), "{text}");
        let (variables, fields) = text.split_once("\n\n").unwrap();
        let field = |key| fields.lines().find_map(|line| line.strip_prefix(key)).unwrap();
        let script =
            format!("{variables}\ncc {} \"$1\" {} && ./a.out", field("Cflags:"), field("Libs:"));
        let job =
            shell(&script).arg(source("hello")).env("pcfiledir", directory).current_dir(&files);
        job.run().succeeded().printed(hellos(1));
    }
}
