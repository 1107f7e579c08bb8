//! meshmode's test of its communication, which calls `mpiexec` itself, with Open MPI's flags.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use super::{Checks, loader, output_of};
use crate::test::ISOLATED;
use crate::venv::{sources, venv_of};

/// Those of its time, some of which have no wheel.
const REQUIREMENTS: &str = include_str!("meshmode.txt");
const PYTHON: &str = "python=3.10";
const TIME_LIMIT: &str = "600";

pub fn run(checks: &mut Checks) -> Result<()> {
    let interpreter = crate::venv::conda(PYTHON)?.join("bin/python");
    let requirements = Vec::from_iter(REQUIREMENTS.lines());
    let python =
        venv_of(&interpreter, "meshmode", "--use-pep517", &requirements)?.join("bin/python");
    let test =
        sources(&python, "meshmode", "2021.2", &checks.directory)?.join("test/test_partition.py");
    // Its kernels take longer to compile than to run.
    let cache = checks.directory.join("meshmode-cache");
    for (name, transport, provider) in
        [("shm", "shm", ""), ("tcp", "tcp", ""), ("ofi-net", "ofi", "net")]
    {
        checks.check(&format!("meshmode-{name}"), |prefix, directory| {
            let inherited = std::env::var_os("PATH").unwrap_or_default();
            let path = [prefix.join("bin")].into_iter().chain(std::env::split_paths(&inherited));
            let mut pytest = Command::new(ISOLATED[0]);
            pytest.args(&ISOLATED[1..]).arg(&python).args(["-m", "pytest", "-q"]).arg(&test);
            pytest.args(["-p", "no:cacheprovider", "-k", "test_mpi_communication"]);
            pytest.current_dir(directory).stdin(Stdio::null()).env("XDG_CACHE_HOME", &cache);
            pytest.env("PATH", std::env::join_paths(path)?).env("PYOPENCL_CTX", "0");
            pytest.env("MUSTER_TRANSPORT", transport).env("FI_PROVIDER", provider);
            pytest.env("MPIEXEC_TIMEOUT", TIME_LIMIT);
            pytest.env("LD_DEBUG", "files").env("LD_DEBUG_OUTPUT", directory.join("loader"));
            let said = output_of(&mut pytest)?;
            loader::prove(directory, "loader.", &prefix.join("lib/libmpi.so.12"))?;
            let tally = said.lines().last().unwrap_or_default();
            ensure!(tally.starts_with("4 passed,") && !tally.contains("skipped"), "{said}");
            Ok("4 passed".into())
        });
    }
    Ok(())
}
