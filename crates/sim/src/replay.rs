//! Runs a check for many seeds, or for the one that failed.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

const VARIABLE: &str = "SIM_SEED";

/// Runs `check` with each seed, or only with the one in `SIM_SEED`, which may lie outside `seeds`.
pub fn each_seed(seeds: Range<u64>, check: impl Fn(u64)) {
    let seeds = std::env::var(VARIABLE).map_or(seeds, |text| {
        let seed = text.parse().unwrap_or_else(|_| panic!("{VARIABLE}={text} is not a number"));
        seed..seed + 1
    });
    for seed in seeds {
        if catch_unwind(AssertUnwindSafe(|| check(seed))).is_err() {
            // The test harness names each thread after its test.
            let thread = std::thread::current();
            let test = thread.name().unwrap_or_default();
            panic!(
                "seed {seed} failed; to replay it: \
                 {VARIABLE}={seed} cargo test -p muster-sim -- --exact {test}"
            );
        }
    }
}
