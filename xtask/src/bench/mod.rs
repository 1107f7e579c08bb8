//! `cargo xtask bench`: one benchmark under four MPIs, in interleaved rounds.

mod job;
mod mpi;
mod programs;
mod report;
mod rows;
mod sweep;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use job::Job;
use mpi::{Mpi, RIVALS};
use rows::{Row, Section};

/// Well beyond what a launcher needs for the records that it may hold.
const LAG: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// Measure only these, each [tcp/]KERNEL:BYTES[:RANKS] with a kernel of bench/bench.c
    #[arg(value_name = "ROW")]
    rows: Vec<Row>,
    /// How often each MPI measures each row
    #[arg(long, default_value_t = 41, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Ask for MPI_THREAD_MULTIPLE
    #[arg(long)]
    multiple: bool,
    /// Measure ping-pongs from 0 B to 64 MiB, and write their plots to this directory
    #[arg(long, value_name = "DIRECTORY", conflicts_with = "rows")]
    sweep: Option<PathBuf>,
    /// Measure IMB, mpi4py, LAMMPS and PETSc
    #[arg(long, conflicts_with_all = ["rows", "sweep", "multiple"])]
    programs: bool,
}

/// A row's microseconds in each round, for each MPI. Only Muster's job measures the hardware.
type Samples = Vec<Vec<f64>>;

pub fn main(args: &Args) -> Result<()> {
    if let Some(directory) = &args.sweep {
        std::fs::create_dir_all(directory)
            .with_context(|| format!("cannot make {}", directory.display()))?;
    }
    let mpis = Mpi::build_all()?;
    if args.programs {
        let mpis = Vec::from_iter(mpis[..RIVALS].iter().filter(|mpi| mpi.has_mpichs_abi()));
        let (rows, samples) = programs::measure(&mpis, args.rounds.into())?;
        let names = Vec::from_iter(mpis.iter().map(|mpi| mpi.name));
        print!("\n{}", report::table(&names, &rows, &samples));
        return Ok(());
    }
    let rows = match args.sweep {
        Some(_) => sweep::rows(),
        None if args.rows.is_empty() => rows::standard(),
        None => args.rows.clone(),
    };
    let mut jobs = BTreeMap::new();
    let mut samples: Vec<Samples> = vec![vec![Vec::new(); mpis.len()]; rows.len()];
    eprint!("Measuring {} rounds ", args.rounds);
    for round in 0..usize::from(args.rounds) {
        eprint!(".");
        for (row, samples) in rows.iter().zip(&mut samples) {
            if round >= row.most_rounds() {
                continue;
            }
            let most = if row.section == Section::Hardware {
                1
            } else if args.sweep.is_some() {
                RIVALS
            } else {
                mpis.len()
            };
            let mut takers = Vec::from_iter((0..most).filter(|&it| mpis[it].measures(row, round)));
            // So that none always follows the same other.
            fastrand::shuffle(&mut takers);
            for taker in takers {
                if row.is_launch() {
                    samples[taker].push(job::time_launch(&mpis[taker], row)?);
                    continue;
                }
                let start = || Job::start(&mpis[taker], row, args.multiple);
                let job = match jobs.entry((taker, row.ranks, row.setup)) {
                    _ if row.kills() => &mut start()?,
                    Entry::Occupied(job) => job.into_mut(),
                    Entry::Vacant(place) => place.insert(start()?),
                };
                samples[taker].push(job.measure(row)?);
                if mpis[taker].lags() {
                    std::thread::sleep(LAG);
                }
            }
        }
    }
    eprintln!();
    let variants = Vec::from_iter(samples.iter_mut().map(|samples| samples.split_off(RIVALS)));
    let names = Vec::from_iter(mpis.iter().map(Mpi::title));
    print!("{}", report::table(&names[..RIVALS], &rows, &samples));
    print!("{}", report::variants(&names[RIVALS..], &rows, &samples, &variants));
    args.sweep.as_ref().map_or(Ok(()), |it| sweep::plot(it, &names[..RIVALS], &rows, &samples))
}
