//! `cargo xtask soak`: the tests with random kills, on many more seeds.

use anyhow::Result;

use crate::install::stage;
use crate::test::PREFIX_VARIABLE;
use crate::workspace::{cargo, execute};

/// Tells those tests how many seeds to run.
pub const RUNS_VARIABLE: &str = "XTASK_SOAK_RUNS";

#[derive(clap::Args)]
pub struct Args {
    /// The seeds of each test, on each transport
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
}

pub fn main(args: &Args) -> Result<()> {
    let mut tests = cargo();
    tests.args(["test", "-p", "muster-tests", "--test", "library", "faults::random_kills"]);
    tests.args(["--", "--nocapture"]).env(RUNS_VARIABLE, args.runs.to_string());
    execute(tests.env(PREFIX_VARIABLE, stage()?))
}
