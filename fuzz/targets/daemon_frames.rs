//! All that the head and the daemons decode from each other.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| muster_launcher::fuzzing::frames(input));
