//! Muster through `cargo install` and nextest, from a git URL.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{Checks, output_of};
use crate::outside::{build_directory, project, repository};
use crate::workspace::{cargo, root};

const NO_OPTIMISATION: [(&str, &str); 3] = [
    ("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0"),
    ("CARGO_PROFILE_RELEASE_LTO", "off"),
    ("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "16"),
];

/// `$1` is the Rust program, and `$2` holds the others' sources.
const FROM_TWO_EXECUTABLES: &str = "set -e; export MPIEXEC_TIMEOUT=60
    ls cargo/bin
    cargo/bin/mpiexec -n 3 \"$1\" | sort
    cargo/bin/muster install --prefix prefix >&2
    rm -r cargo
    prefix/bin/mpicc \"$2/sum.c\" -o c && prefix/bin/mpicc_abi \"$2/sum.c\" -o abi
    prefix/bin/mpifort \"$2/sum.f90\" -o fortran
    for program in c abi fortran; do prefix/bin/mpiexec -n 2 ./$program; done";

pub fn run(checks: &mut Checks) -> Result<()> {
    let (project, target) = (project()?, build_directory()?);
    let in_project = || {
        let mut cargo = cargo();
        cargo.current_dir(&project).env("CARGO_TARGET_DIR", &target);
        cargo
    };
    output_of(in_project().arg("build"))?;

    checks.check("cargo-nextest", |_, _| {
        let output = in_project()
            .args(["nextest", "run", "--bins", "--run-ignored=all", "--no-fail-fast"])
            .output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        let parts = ["1 passed, 1 failed", "rank 2 on", "two is unlucky"];
        ensure!(parts.iter().all(|part| said.contains(part)), "expected {parts:?} in\n{said}");
        Ok("a 4-rank test passed, and another showed its failing rank".into())
    });
    checks.check("cargo-install", |_, directory| {
        let mut install = in_project();
        install.args(["install", "--git", &repository()?, "muster-cli", "--root"]);
        output_of(install.arg(directory.join("cargo")).envs(NO_OPTIMISATION))?;
        use_install(directory, &target.join("debug/outside"))
    });
    Ok(())
}

fn use_install(directory: &Path, rust_program: &Path) -> Result<String> {
    let mut script = Command::new("sh");
    script.args(["-c", FROM_TWO_EXECUTABLES, "sh"]).arg(rust_program);
    let printed = output_of(script.arg(root().join("tests/projects")).current_dir(directory))?;
    let ranks = String::from_iter((0..3).map(|rank| format!("rank {rank} of 3 has the sum 3\n")));
    let expected = format!("mpiexec\nmuster\n{ranks}{}", "2 ranks\n".repeat(6));
    ensure!(printed == expected, "expected\n{expected}but got\n{printed}");
    Ok("its mpiexec ran Rust, and what its muster installed ran C on both ABIs and Fortran".into())
}
