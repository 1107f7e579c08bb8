//! PMI-1 and PMI-2.

pub mod codec;
