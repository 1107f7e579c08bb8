//! Sessions, their process sets, and communicators that are made of groups alone.

use std::sync::Arc;

use muster_engine::{Comm, Group};

use super::comm::keep_hints;
use super::prelude::*;
use crate::object::buffer::Attachment;
use crate::object::errhandler::{Handler, Subject};
use crate::object::info::{self, INFOS, Info};
use crate::object::session::{self, SESSIONS, Session};
use crate::object::{comm, group};
use crate::{check, model};

pub(super) type SessionArg = Arg<MPI_Session>;

const PROCESS_SETS: [&str; 2] = ["mpi://WORLD", "mpi://SELF"];

pub fn session_init(
    hints: Arg<MPI_Info>,
    errhandler: Arg<MPI_Errhandler>,
    session: Out<MPI_Session>,
) -> Result {
    let handler = Handler::get_for(Subject::Session(MPI_SESSION_NULL), errhandler)?.into();
    let asked = match info::hints(hints)?.get("thread_level") {
        None => MPI_THREAD_MULTIPLE,
        Some(name) => {
            let known = model::THREAD_LEVELS.iter().find(|it| it.1.as_bytes() == name);
            let unknown = || error!(MPI_ERR_ARG, "thread_level is {}", name.escape_ascii());
            known.ok_or_else(|| unknown().about("no such thread level"))?.0
        }
    };
    let thread_level = model::start_session()?.min(asked);
    let made = SESSIONS.insert(Session { handler, thread_level, buffer: Attachment::new() });
    session.put(made.inspect_err(|_| model::end_session())?)
}

/// It waits only for the session's sends that the program has let go of. Peers are served until
/// the runtime ends.
pub fn session_finalize(session: Out<MPI_Session>) -> Result {
    let ending = session::get(session.get())?;
    ending.buffer.flush()?;
    engine().await_released_sends(|comm| {
        comm::session(comm).is_some_and(|session| Arc::ptr_eq(session, &ending))
    });
    if SESSIONS.release(session.get().get()).is_some() {
        model::end_session();
    }
    session.put(MPI_SESSION_NULL)
}

pub fn session_get_info(session: SessionArg, info_used: Out<MPI_Info>) -> Result {
    let mut used = Info::default();
    used.set("thread_level", model::thread_level_name(session::get(session)?.thread_level));
    info_used.put(info::adopt_used(used)?)
}

pub fn session_get_num_psets(
    session: SessionArg,
    hints: Arg<MPI_Info>,
    count: Out<c_int>,
) -> Result {
    session::get(session).and(info::hints(hints))?;
    count.put(PROCESS_SETS.len() as c_int)
}

pub fn session_get_nth_pset(
    session: SessionArg,
    hints: Arg<MPI_Info>,
    n: Arg<c_int>,
    pset_len: Out<c_int>,
    pset_name: Arg<*mut c_char>,
) -> Result {
    session::get(session).and(info::hints(hints))?;
    let (n, count) = (n.natural(MPI_ERR_ARG)?, PROCESS_SETS.len());
    ensure!(n < count, MPI_ERR_ARG, "n is {n}, but there are {count} process sets");
    if pset_len.get().natural(MPI_ERR_ARG)? > 0 {
        pset_name.write_text(PROCESS_SETS[n].as_bytes(), pset_len.get().get())?;
    }
    pset_len.put(PROCESS_SETS[n].len() as c_int + 1)
}

pub(super) fn find_process_set(name: &[u8]) -> Option<&'static Group> {
    let mut sets = PROCESS_SETS.iter().zip([engine().world(), engine().own()]);
    sets.find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(name)).map(|it| it.1.group())
}

fn process_set(name: Text) -> Result<&'static Group> {
    let name = name.bytes()?;
    let unknown = || error!(MPI_ERR_ARG, "there is no process set \"{}\"", name.escape_ascii());
    find_process_set(&name).ok_or_else(unknown)
}

pub fn session_get_pset_info(session: SessionArg, pset_name: Text, info: Out<MPI_Info>) -> Result {
    session::get(session)?;
    let mut facts = Info::default();
    facts.set("mpi_size", process_set(pset_name)?.size().to_string());
    info.put(INFOS.insert(facts.into())?)
}

pub fn group_from_session_pset(
    session: SessionArg,
    pset_name: Text,
    newgroup: Out<MPI_Group>,
) -> Result {
    newgroup.set(MPI_GROUP_NULL);
    let session = Some(session::get(session)?);
    newgroup.put(group::adopt(process_set(pset_name)?.clone(), session)?)
}

/// Gives the communicator that `make` returns for the string tag what the arguments ask for.
fn from_groups(
    local: GroupArg,
    (stringtag, hints, errhandler): (Text, Arg<MPI_Info>, Arg<MPI_Errhandler>),
    newcomm: Out<MPI_Comm>,
    make: impl FnOnce(&Group, &[u8]) -> Result<Option<Arc<Comm>>>,
) -> Result {
    newcomm.set(MPI_COMM_NULL);
    let handler = Handler::get_for(Subject::Comm(MPI_COMM_NULL), errhandler)?;
    let (tag, hints, limit) = (stringtag.bytes()?, info::hints(hints)?, MPI_MAX_STRINGTAG_LEN);
    ensure!(
        tag.len() <= limit as usize,
        MPI_ERR_ARG,
        "stringtag is longer than {limit} characters"
    );
    let Some(made) = make(&group::get(local)?, &tag)? else { return Ok(()) };
    let handle = comm::adopt_with(Arc::clone(&made), handler, group::session(local))?;
    keep_hints(&made, &hints);
    newcomm.put(handle)
}

pub fn comm_create_from_group(
    group: GroupArg,
    stringtag: Text,
    hints: Arg<MPI_Info>,
    errhandler: Arg<MPI_Errhandler>,
    newcomm: Out<MPI_Comm>,
) -> Result {
    from_groups(group, (stringtag, hints, errhandler), newcomm, |group, tag| {
        Ok(engine().block_on(engine().create_from_group(group, tag))?)
    })
}

pub fn intercomm_create_from_groups(
    local_group: GroupArg,
    local_leader: Arg<c_int>,
    remote_group: GroupArg,
    remote_leader: Arg<c_int>,
    stringtag: Text,
    hints: Arg<MPI_Info>,
    errhandler: Arg<MPI_Errhandler>,
    newintercomm: Out<MPI_Comm>,
) -> Result {
    from_groups(local_group, (stringtag, hints, errhandler), newintercomm, |local, tag| {
        let me = local.rank_of(engine().own().group().process(0));
        if me.is_none() || remote_group.get() == MPI_GROUP_EMPTY {
            return Ok(None);
        }
        let leader = check::rank(local_leader, local, MPI_ERR_RANK)?;
        let remote = (me == Some(leader)).then(|| group::get(remote_group)).transpose()?;
        let other = |remote: Group| -> Result<_> {
            Ok(remote.process(check::rank(remote_leader, &remote, MPI_ERR_RANK)?))
        };
        let other = remote.map(other).transpose()?;
        Ok(engine().block_on(engine().intercomm_from_groups(local, leader, other, tag))?)
    })
}
