//! What a foreign launcher says in PMI-1 and PMI-2.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| muster_bootstrap::fuzzing::pmi(input));
