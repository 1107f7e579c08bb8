//! h5py, netCDF4 and PnetCDF as conda-forge builds them, with its MPICH still in the environment.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::job::Job;
use super::{APPLICATION_RANKS, Checks, input, output_of};
use crate::venv::conda_of;

const PARALLEL: [&str; 3] =
    ["h5py=3.16.0=mpi_mpich*", "netcdf4=1.7.4=mpi_mpich*", "libpnetcdf=1.14.1=mpi_mpich*"];
const SERIAL: [&str; 2] = ["h5py=3.16.0=nompi*", "netcdf4=1.7.4=nompi*"];
const TIME_LIMIT: Duration = Duration::from_secs(120);

pub fn run(checks: &mut Checks) -> Result<()> {
    let (parallel, serial) =
        (conda_of("files-parallel", &PARALLEL)?, conda_of("files-serial", &SERIAL)?);
    for ranks in APPLICATION_RANKS {
        let read_back = |directory: &Path, names: &[&str]| {
            let mut reader = Command::new(serial.join("bin/python"));
            let writers =
                output_of(reader.arg(input("read_files.py")).args(names).current_dir(directory))?;
            ensure!(
                writers == format!("{ranks}\n").repeat(names.len()),
                "the writers were {writers}"
            );
            Ok(format!("the serial libraries read {}", names.join(" and ")))
        };
        checks.check(&format!("h5py-netcdf4-{ranks}"), |prefix, directory| {
            let job = Job::new(prefix, directory, ranks, TIME_LIMIT);
            job.swapped().run(&parallel.join("bin/python"), &[input("write_files.py")])?;
            read_back(directory, &["table.h5", "table.nc"])
        });
        checks.check(&format!("pnetcdf-{ranks}"), |prefix, directory| {
            let (program, mut cc) =
                (directory.join("write"), Command::new(prefix.join("bin/mpicc")));
            cc.args(["-Wall", "-Wextra", "-Werror", "-Wl,--allow-shlib-undefined", "-I"])
                .arg(parallel.join("include"));
            cc.arg(input("write_pnetcdf.c")).arg(parallel.join("lib/libpnetcdf.so"));
            output_of(
                cc.args(["-Xlinker", "-rpath", "-Xlinker"])
                    .arg(parallel.join("lib"))
                    .arg("-o")
                    .arg(&program),
            )?;
            Job::new(prefix, directory, ranks, TIME_LIMIT)
                .swapped()
                .run(&program, &[] as &[&str])?;
            read_back(directory, &["classic.nc"])
        });
    }
    Ok(())
}
