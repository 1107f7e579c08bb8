//! `muster info`.

use std::fmt::Write;
use std::path::Path;

use anyhow::Result;
use muster_bootstrap::Settings;
use muster_bootstrap::settings::{DECLARATIONS, UnknownSetting};

use crate::{VERSION, mpich_version};

pub fn report(prefix: &Path) -> Result<String> {
    let settings = Settings::from_env()?;
    let mut text = String::new();
    writeln!(text, "Muster {VERSION}, an implementation of MPI-5.0")?;
    writeln!(text, "Installed in: {}", prefix.display())?;
    writeln!(
        text,
        "ABIs: MPICH {} (libmpi.so.12), MPI-5.0 standard (libmpi_abi.so.1)",
        mpich_version()
    )?;
    writeln!(text, "Transports: shm, tcp, ofi")?;
    for (job, one_host) in [("one host", true), ("several hosts", false)] {
        let choice = muster_bootstrap::explain_transport(&settings, one_host);
        writeln!(text, "  On {job}: {}", choice.unwrap_or_else(|error| format!("none; {error}")))?;
    }
    writeln!(text, "Usable CPUs: {}", muster_bootstrap::usable_cpus())?;

    writeln!(text, "\nSettings:")?;
    for (setting, value) in DECLARATIONS.iter().zip(settings.values()) {
        writeln!(text, "  {}={value}\n      {}", setting.name, setting.help)?;
        writeln!(text, "      Default: {}. Accepts {}.", setting.default, setting.accepts)?;
    }
    for unknown in std::env::vars_os().filter_map(|(name, _)| UnknownSetting::check(&name)) {
        writeln!(text, "  {unknown}")?;
    }
    Ok(text)
}
