//! Host files, and Slurm's lists of nodes.

#![no_main]

use muster_launcher::fuzzing::{host_file, slurm_lists};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    host_file(input);
    slurm_lists(input);
});
