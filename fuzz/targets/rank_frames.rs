//! All that a rank decodes from the network.

#![no_main]

use muster_transport::fuzzing::{card, frames, handshake, packets};

libfuzzer_sys::fuzz_target!(|input: &[u8]| match input {
    [0, rest @ ..] => handshake(rest),
    [1, rest @ ..] => card(rest),
    [2, rest @ ..] => packets(rest),
    _ => frames(input),
});
