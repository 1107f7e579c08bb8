//! `cargo xtask bench`: one benchmark under four MPIs, in interleaved rounds.

mod job;
mod mpi;
mod report;
mod rows;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::Result;

use job::Job;
use mpi::Mpi;
use rows::{Row, Section};

/// Rounds of the rows that take about a second each.
const SLOW_ROUNDS: usize = 9;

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
}

/// A row's microseconds in each round, for each MPI. Only Muster's job measures the hardware.
type Samples = Vec<Vec<f64>>;

pub fn main(args: &Args) -> Result<()> {
    let mpis = Mpi::build_all()?;
    let rows = if args.rows.is_empty() { rows::standard() } else { args.rows.clone() };
    let mut jobs = BTreeMap::new();
    let mut samples: Vec<Samples> = vec![vec![Vec::new(); mpis.len()]; rows.len()];
    eprint!("Measuring {} rounds ", args.rounds);
    for round in 0..usize::from(args.rounds) {
        eprint!(".");
        for (row, samples) in rows.iter().zip(&mut samples) {
            if round >= SLOW_ROUNDS && row.is_slow() {
                continue;
            }
            let most = if row.section == Section::Hardware { 1 } else { mpis.len() };
            let takers = Vec::from_iter((0..most).filter(|&it| mpis[it].measures(row)));
            // Each MPI goes first equally often.
            for &taker in takers.iter().cycle().skip(round).take(takers.len()) {
                let start = || Job::start(&mpis[taker], row, args.multiple);
                let job = match jobs.entry((taker, row.ranks, row.setup)) {
                    _ if row.kills() => &mut start()?,
                    Entry::Occupied(job) => job.into_mut(),
                    Entry::Vacant(place) => place.insert(start()?),
                };
                samples[taker].push(job.measure(row)?);
            }
        }
    }
    eprintln!();
    let rust = Vec::from_iter(samples.iter_mut().filter_map(Vec::pop));
    let [names @ .., _] = mpis.map(|mpi| mpi.name);
    print!("{}", report::table(&names, &rows, &samples));
    print!("{}", report::rust_table(&rows, &samples, &rust));
    Ok(())
}
