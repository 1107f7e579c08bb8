//! `cargo xtask soak`: the tests with random kills, on many more seeds and for much longer.

use anyhow::Result;

use crate::install::stage;
use crate::test::{ALL_TRANSPORTS, PREFIX_VARIABLE, TRANSPORTS_VARIABLE};
use crate::workspace::{cargo, execute};

/// Tells the short jobs' tests how many seeds to run.
pub const RUNS_VARIABLE: &str = "XTASK_SOAK_RUNS";
/// Tells the long jobs' test how long all its transports may take together.
pub const SECONDS_VARIABLE: &str = "XTASK_SOAK_SECONDS";

#[derive(clap::Args)]
pub struct Args {
    /// The seeds of each test of short jobs, on shared memory and TCP; 0 leaves them out
    #[arg(long, default_value_t = 1000)]
    runs: u32,
    /// The time for the mix of everything, which is divided among all transports; 0 leaves it out
    #[arg(long, default_value_t = 30)]
    minutes: u32,
}

pub fn main(args: &Args) -> Result<()> {
    let prefix = stage()?;
    let tests = |filter: &str| {
        let mut tests = cargo();
        tests.args([
            "test",
            "-p",
            "muster-tests",
            "--test",
            "library",
            filter,
            "--",
            "--nocapture",
        ]);
        tests.env(PREFIX_VARIABLE, &prefix);
        tests
    };
    if args.runs > 0 {
        execute(tests("faults::random_kills").env(RUNS_VARIABLE, args.runs.to_string()))?;
    }
    if args.minutes > 0 {
        let mut mix = tests("steadiness::a_mix");
        mix.env(SECONDS_VARIABLE, (60 * u64::from(args.minutes)).to_string());
        execute(mix.env(TRANSPORTS_VARIABLE, ALL_TRANSPORTS))?;
    }
    Ok(())
}
