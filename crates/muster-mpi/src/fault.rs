//! Going on after processes have died (ULFM).

use std::sync::Arc;

use muster_engine::Engine;

use crate::process::enter;
use crate::request::Task;
use crate::tracking::Call;
use crate::{Comm, Error, Group, Request, Result};

/// What all survivors have agreed on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Agreement {
    /// The bitwise AND of the ranks' flags. On an intercommunicator, of the remote group's.
    pub flags: u32,
    /// [`Error::ProcFailed`] at all survivors, if some death was not acknowledged by all of them.
    pub failure: Option<Error>,
}

async fn agree(engine: &Engine, comm: &muster_engine::Comm, flags: u32) -> Agreement {
    let (flags, result) = engine.agree(comm, flags).await;
    Agreement { flags, failure: result.err().map(Into::into) }
}

async fn shrink(engine: &Engine, comm: &muster_engine::Comm) -> Result<Comm> {
    engine.shrink(comm).await.map(Comm::adopt).ok_or(Error::ProcFailed { world_rank: None })
}

/// # Fault tolerance
///
/// Once a member is known to be dead, collectives fail, and so do messages to and from it.
/// Survivors can still send to each other. The [front page](crate#surviving-dead-ranks) has the
/// usual loop of recovery, and this is a manager that needs none:
///
/// ```
/// use muster_mpi::{Any, Error, Job};
///
/// Job::new(3).fault_tolerant().run(|world| {
///     match world.rank() {
///         1 => std::process::exit(1),
///         2 => world.send(&[42], 0, 0)?,
///         _ => {
///             let (mut answers, mut lost) = (Vec::new(), 0);
///             while answers.len() + lost < 2 {
///                 match world.recv_one::<i32>(Any, 0) {
///                     Ok((answer, _)) => answers.push(answer),
///                     Err(Error::ProcFailed { .. }) => lost = world.ack_failed(usize::MAX)?,
///                     Err(other) => return Err(other.into()),
///                 }
///             }
///             assert_eq!(answers, [42]);
///             assert_eq!(world.failed()?.ranks_in(&world.group()), [1]);
///         }
///     }
///     Ok(())
/// });
/// ```
impl Comm {
    /// Ends all pending and later operations with [`Error::Revoked`], at every member, except
    /// agreements and shrinks. It is not collective.
    #[track_caller]
    pub fn revoke(&self) -> Result {
        let _visit = self.visit(Call::Comm_revoke);
        enter().map(|engine| engine.revoke(&self.raw))
    }

    /// Whether this process has heard of a revocation.
    pub fn is_revoked(&self) -> Result<bool> {
        Ok(enter()?.is_revoked(&self.raw))
    }

    /// The members of both groups that this process knows to be dead, in an order that only grows
    /// at its end.
    pub fn failed(&self) -> Result<Group> {
        Ok(Group(enter()?.failed(&self.raw)))
    }

    /// Acknowledges up to the first `count` of [`Self::failed`], and returns how many are
    /// acknowledged now. Those no longer fail agreements, or receives from [`Any`](crate::Any).
    pub fn ack_failed(&self, count: usize) -> Result<usize> {
        Ok(enter()?.ack_failed(&self.raw, count))
    }

    /// Whether all ranks say yes. It is collective, and all survivors get the same answer or the
    /// same [failure](Agreement::failure), whoever dies during it.
    #[track_caller]
    pub fn agree(&self, flag: bool) -> Result<bool> {
        let Agreement { flags, failure } = self.agree_bits(flag.into())?;
        failure.map_or(Ok(flags != 0), Err)
    }

    /// As [`Self::agree`] for 32 flags, which it gives even after a death.
    #[track_caller]
    pub fn agree_bits(&self, flags: u32) -> Result<Agreement> {
        let _visit = self.visit(Call::Comm_agree);
        enter().map(|engine| engine.block_on(agree(engine, &self.raw, flags)))
    }

    /// [`Self::agree_bits`] that does not block.
    #[track_caller]
    pub fn iagree(&self, flags: u32) -> Result<Request<Task<Agreement>>> {
        let _visit = self.visit(Call::Comm_iagree);
        let (engine, comm) = (enter()?, Arc::clone(&self.raw));
        Task::start(&self.raw, async move { Ok(agree(engine, &comm, flags).await) })
    }

    /// The communicator of the survivors, in their order. It is collective. One that dies during
    /// the call may be in it, so that the next call fails. The only failure is the death of a
    /// whole remote group.
    #[track_caller]
    pub fn shrink(&self) -> Result<Self> {
        let _visit = self.visit(Call::Comm_shrink);
        enter().and_then(|engine| engine.block_on(shrink(engine, &self.raw)))
    }

    /// [`Self::shrink`] that does not block.
    #[track_caller]
    pub fn ishrink(&self) -> Result<Request<Task<Self>>> {
        let _visit = self.visit(Call::Comm_ishrink);
        let (engine, comm) = (enter()?, Arc::clone(&self.raw));
        Task::start(&self.raw, async move { shrink(engine, &comm).await })
    }
}
