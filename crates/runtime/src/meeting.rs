//! What spawn, accept, connect and join share: a root does something alone while its group waits,
//! and then two groups meet over the line between their roots.

use std::io;
use std::sync::Arc;

use muster_bootstrap::abroad::{Line, Vigil};
use muster_engine::{Bridge, Comm, Engine};

use crate::{Class, Error, Result, Runtime};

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
    Ok(engine.block_on(engine.share_bytes(comm, root, bytes, len))?)
}

/// Runs `work` at the root. Its error, with the cause, is that of all ranks.
pub fn at_root<T>(
    engine: &Engine,
    comm: &Comm,
    root: usize,
    work: impl FnOnce() -> Result<T>,
) -> Result<Option<T>> {
    let outcome = (comm.rank() == root).then(work).transpose();
    let encode = |error: &Error| [&[error.class() as u8], error.to_string().as_bytes()].concat();
    let failure =
        share(engine, comm, root, &outcome.as_ref().err().map(encode).unwrap_or_default())?;
    match failure.split_first() {
        Some((&class, cause)) => Err(Error::Failed {
            class: Class::ALL.get(usize::from(class)).copied().unwrap_or(Class::Other),
            message: String::from_utf8_lossy(cause).into_owned(),
        }),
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

impl Runtime {
    /// Has the root get a line, and meets the group at its other end.
    pub fn meet_over(
        &self,
        local: &Comm,
        root: usize,
        get_line: impl FnOnce(&mut Vigil) -> Result<Line>,
    ) -> Result<Arc<Comm>> {
        let engine = &self.engine;
        let line = at_root(engine, local, root, || {
            self.expect_peers()?;
            get_line(&mut vigil(engine, local))
        })?;
        // The two roots have settled on each other, and the time limit is over.
        meet(engine, local, root, line.as_ref(), &mut vigil(engine, local))
    }
}
