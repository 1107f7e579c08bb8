//! Moves frames in order between processes.

pub mod shm;
