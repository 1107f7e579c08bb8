//! Communicators, and making more of them.

use std::sync::Arc;

use muster_engine::Split;

use crate::error::ensure;
use crate::group::check_rank;
use crate::p2p::check_tag;
use crate::process::{engine, enter, is_finished};
use crate::request::Task;
use crate::tracking::{Call, Visit};
use crate::{Error, Group, Request, Result};

type Raw = Arc<muster_engine::Comm>;

/// A group of processes that can talk, with messages that no other communicator sees.
///
/// An *intercommunicator* joins two groups. There, sources, destinations and roots are ranks of
/// the remote group.
///
/// A clone is the same communicator, and it is freed with the last one. That is local, and
/// operations that have begun still complete. All calls that make a communicator are collective.
///
/// ```
/// muster_mpi::run(4, |world| {
///     let pair = world.split(world.rank() as u32 / 2, 0)?;
///     let ranks = pair.allgather_one(world.rank())?;
///     assert_eq!(ranks, if world.rank() < 2 { [0, 1] } else { [2, 3] });
///     Ok(())
/// });
/// ```
#[derive(Clone)]
pub struct Comm {
    /// Dropped before the owner, so that the engine finds it unused.
    pub(crate) raw: Raw,
    /// The predefined ones are never freed.
    _owner: Option<Arc<Owner>>,
}

struct Owner(Option<Raw>);

impl Drop for Owner {
    fn drop(&mut self) {
        if let Some(raw) = self.0.take().filter(|_| !is_finished()) {
            engine().free(raw);
        }
    }
}

impl Comm {
    pub(crate) fn world() -> Self {
        Self { raw: Arc::clone(engine().world()), _owner: None }
    }

    pub(crate) fn adopt(raw: Raw) -> Self {
        Self { _owner: Some(Arc::new(Owner(Some(Arc::clone(&raw))))), raw }
    }

    /// The communicator of this process alone: `MPI_COMM_SELF`.
    pub fn own(&self) -> Self {
        Self { raw: Arc::clone(engine().own()), _owner: None }
    }

    /// Its name in deadlock reports, `muster status` and traces. A new one has none.
    pub fn name(&self) -> String {
        self.raw.venue().name
    }

    /// Gives it a [name](Self::name) in this process.
    ///
    /// ```
    /// muster_mpi::run(1, |world| {
    ///     let rows = world.dup()?;
    ///     rows.set_name("rows");
    ///     assert_eq!([world.name(), rows.name()], ["MPI_COMM_WORLD", "rows"]);
    ///     Ok(())
    /// });
    /// ```
    pub fn set_name(&self, name: &str) {
        self.raw.set_name(name.as_bytes());
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn visit(&self, call: Call) -> Visit {
        call.begin_on(|| self.name())
    }

    /// This process's place in its group.
    #[inline]
    pub fn rank(&self) -> usize {
        self.raw.rank()
    }

    /// The number of processes in this one's group.
    #[inline]
    pub fn size(&self) -> usize {
        self.raw.size()
    }

    /// This process's group.
    pub fn group(&self) -> Group {
        Group(self.raw.group().clone())
    }

    /// The size of the other group, if this is an intercommunicator.
    #[inline]
    pub fn remote_size(&self) -> Option<usize> {
        self.raw.remote_group().map(muster_engine::Group::size)
    }

    /// The other group, if this is an intercommunicator.
    pub fn remote_group(&self) -> Option<Group> {
        self.raw.remote_group().cloned().map(Group)
    }

    /// The number of ranks that sources and destinations are chosen from.
    #[inline]
    pub(crate) fn peers(&self) -> usize {
        self.raw.peers().size()
    }

    #[inline]
    pub(crate) fn check_intra(&self, call: &'static str) -> Result {
        ensure!(self.remote_size().is_none(), Argument, "an intercommunicator has no {call}");
        Ok(())
    }

    /// The same processes, with messages of their own. A library keeps one for itself.
    #[track_caller]
    pub fn dup(&self) -> Result<Self> {
        let _visit = self.visit(Call::Comm_dup);
        let engine = enter()?;
        Ok(Self::adopt(engine.block_on(engine.dup(&self.raw))?))
    }

    /// [`Self::dup`] that does not block.
    #[track_caller]
    pub fn idup(&self) -> Result<Request<Task<Self>>> {
        let _visit = self.visit(Call::Comm_idup);
        let (copy, id) = enter()?.idup(&self.raw)?;
        Ok(Request::new(Task::giving(Self::adopt(copy)), id))
    }

    /// The processes that give the same colour, ordered by key and then by rank.
    #[track_caller]
    pub fn split(&self, color: u32, key: i32) -> Result<Self> {
        let lonely = || Error::Argument(format!("no rank of the remote group has color {color}"));
        self.split_some(Some(color), key)?.ok_or_else(lonely)
    }

    /// As [`Self::split`], but a process with no colour joins nothing. Nor does one whose colour
    /// the remote group lacks.
    #[track_caller]
    pub fn split_some(&self, color: Option<u32>, key: i32) -> Result<Option<Self>> {
        let _visit = self.visit(Call::Comm_split);
        ensure!(color != Some(u32::MAX), Argument, "a color must be less than u32::MAX");
        let engine = enter()?;
        Ok(engine.block_on(engine.split(&self.raw, Split { color, key }))?.map(Self::adopt))
    }

    /// The processes on this one's host, which can [share memory](crate::Window::allocate_shared).
    #[track_caller]
    pub fn split_by_host(&self) -> Result<Self> {
        self.check_intra("split by host")?;
        self.split(enter()?.host_in(&self.raw), 0)
    }

    fn check_subset(&self, group: &Group) -> Result {
        let strangers = group.difference(&self.group()).size();
        ensure!(strangers == 0, Argument, "{strangers} of the group are not in the communicator");
        Ok(())
    }

    /// The communicator of a part of this one's group, for the members of that part.
    #[track_caller]
    pub fn create(&self, group: &Group) -> Result<Option<Self>> {
        let _visit = self.visit(Call::Comm_create);
        self.check_subset(group)?;
        let engine = enter()?;
        Ok(engine.block_on(engine.create(&self.raw, &group.0))?.map(Self::adopt))
    }

    /// As [`Self::create`], but only the members of the group take part, so it works after others
    /// have died. The tag tells calls apart that run at once.
    #[track_caller]
    pub fn create_group(&self, group: &Group, tag: i32) -> Result<Option<Self>> {
        let _visit = self.visit(Call::Comm_create_group);
        self.check_intra("create_group")?;
        self.check_subset(group)?;
        let (engine, tag) = (enter()?, check_tag(tag)?);
        Ok(engine.block_on(engine.create_group(&self.raw, &group.0, tag))?.map(Self::adopt))
    }

    /// The intercommunicator between this group and another that makes the same call. Their
    /// leaders talk with `tag` on `bridge`, where the other one has the rank `remote_leader`.
    ///
    /// ```
    /// muster_mpi::run(3, |world| {
    ///     let is_server = world.rank() == 0;
    ///     let side = world.split(is_server.into(), 0)?;
    ///     let link = side.intercomm_create(0, &world, is_server.into(), 0)?;
    ///     assert_eq!(link.remote_size(), Some(if is_server { 2 } else { 1 }));
    ///     assert_eq!(link.merge(!is_server)?.rank(), world.rank());
    ///     Ok(())
    /// });
    /// ```
    #[track_caller]
    pub fn intercomm_create(
        &self,
        leader: usize,
        bridge: &Self,
        remote_leader: usize,
        tag: i32,
    ) -> Result<Self> {
        let _visit = self.visit(Call::Intercomm_create);
        self.check_intra("intercomm_create")?;
        let (engine, leader, tag) = (enter()?, check_rank(leader, self.size())?, check_tag(tag)?);
        let other = (self.rank() == leader).then(|| check_rank(remote_leader, bridge.peers()));
        let bridge = other.transpose()?.map(|other| (&*bridge.raw, other));
        Ok(Self::adopt(engine.block_on(engine.intercomm_create(&self.raw, leader, bridge, tag))?))
    }

    /// Both groups of an intercommunicator as one. The group that says `high` comes last.
    #[track_caller]
    pub fn merge(&self, high: bool) -> Result<Self> {
        let _visit = self.visit(Call::Intercomm_merge);
        ensure!(self.remote_size().is_some(), Argument, "only an intercommunicator can be merged");
        let engine = enter()?;
        Ok(Self::adopt(engine.block_on(engine.merge(&self.raw, high))?))
    }
}

impl std::fmt::Debug for Comm {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut shown = f.debug_struct("Comm");
        shown.field("name", &self.name()).field("rank", &self.rank()).field("size", &self.size());
        shown.field("remote_size", &self.remote_size()).finish()
    }
}
