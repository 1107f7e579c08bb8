//! What spawn, accept, connect and join share: a root does something alone while its group waits,
//! and then two groups meet over the line between their roots.

use std::io;
use std::sync::Arc;

use muster_bootstrap::abroad::{Line, Vigil};
use muster_engine::{Bridge, Comm, Engine};

use crate::api::prelude::*;

/// Keeps the engine going, and ends if `comm` is revoked or loses a member.
pub fn vigil<'a>(engine: &'a Engine, comm: &'a Comm) -> Vigil<'a> {
    Vigil::new(move || match (engine.progress(), comm.is_stopped()) {
        (moved, false) => Ok(moved),
        _ => Err(io::Error::other("the communicator is revoked or has lost a member")),
    })
}

/// The bytes that `root` gives.
pub fn share(engine: &Engine, comm: &Comm, root: usize, bytes: &[u8]) -> Result<Vec<u8>> {
    let len = engine.block_on(engine.share_words(comm, root, &[bytes.len() as u64]))?[0] as usize;
    if len == 0 {
        return Ok(Vec::new());
    }
    let mut padded = bytes.to_vec();
    padded.resize(len.next_multiple_of(size_of::<u64>()), 0);
    let words = Vec::from_iter(padded.as_chunks().0.iter().copied().map(u64::from_le_bytes));
    let words = engine.block_on(engine.share_words(comm, root, &words))?;
    Ok(words.into_iter().flat_map(u64::to_le_bytes).take(len).collect())
}

/// Runs `work` at the root. Its error, with the cause, is that of all ranks.
pub fn at_root<T>(
    engine: &Engine,
    comm: &Comm,
    root: usize,
    work: impl FnOnce() -> Result<T>,
) -> Result<Option<T>> {
    let outcome = (comm.rank() == root).then(work).transpose();
    let encode =
        |error: &Error| [&error.0.class.to_le_bytes(), error.0.message.as_bytes()].concat();
    let failure =
        share(engine, comm, root, &outcome.as_ref().err().map(encode).unwrap_or_default())?;
    match failure.split_first_chunk() {
        Some((class, cause)) => {
            Err(error!(c_int::from_le_bytes(*class), "{}", String::from_utf8_lossy(cause)))
        }
        None => outcome,
    }
}

/// Makes the intercommunicator. Only the root has the line.
pub fn meet(
    engine: &Engine,
    comm: &Comm,
    root: usize,
    line: Option<&Line>,
    vigil: &mut Vigil,
) -> Result<Arc<Comm>> {
    let mut swap = line.map(|line| {
        move |words: &[u64], len| {
            line.swap(words, len, vigil).map_err(|cause| match cause.kind() {
                io::ErrorKind::TimedOut => muster_engine::Error::Unconnected(cause.to_string()),
                _ => muster_engine::Error::LeaderFailed,
            })
        }
    });
    let bridge = swap.as_mut().map(|swap| Bridge::Line(swap));
    Ok(engine.block_on(engine.meet(comm, root, bridge))?)
}
