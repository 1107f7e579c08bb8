//! Ports, and joining over a socket of the program's.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use muster_bootstrap::abroad::{Key, Line, Port, PortName, Vigil};
use muster_engine::Comm;
use parking_lot::{Mutex, MutexGuard};

use crate::api::prelude::*;
use crate::object::{comm, info};
use crate::{check, runtime};

/// One that is closed while a thread accepts at it turns into `None`.
type Shared = Arc<Mutex<Option<Port>>>;

/// By name.
static PORTS: Mutex<BTreeMap<Vec<u8>, Shared>> = Mutex::new(BTreeMap::new());

pub fn open_port(hints: Arg<MPI_Info>, port_name: Arg<*mut c_char>) -> Result {
    info::hints(hints)?;
    let port = Key::random().and_then(|key| Port::open(&runtime::get().terms, key, true));
    let port = port.map_err(|cause| error!(MPI_ERR_PORT, "cannot open a port: {cause}"))?;
    let name = port.name.to_string().into_bytes();
    port_name.write_text(&name, MPI_MAX_PORT_NAME)?;
    PORTS.lock().insert(name, Arc::new(Some(port).into()));
    Ok(())
}

/// The message leaves the name out, since that holds a key.
fn not_open() -> Error {
    error!(MPI_ERR_PORT, "port_name is no port that this process has open")
}

pub fn close_port(port_name: Text) -> Result {
    let port = PORTS.lock().remove(&port_name.bytes()?).ok_or_else(not_open)?;
    *port.lock() = None;
    Ok(())
}

pub fn close_all() {
    PORTS.lock().clear();
}

/// Applies the info key `timeout`, in seconds.
fn limit(vigil: &mut Vigil, hints: Arg<MPI_Info>) -> Result {
    let hints = info::hints(hints)?;
    let Some(text) = hints.get("timeout").map(String::from_utf8_lossy) else { return Ok(()) };
    let time = text.trim().parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    let bad = || error!(MPI_ERR_INFO_VALUE, "timeout is {text:?}, which is no number of seconds");
    vigil.limit(time.ok_or_else(bad)?, "the info key timeout");
    Ok(())
}

/// Only the root calls `get_line`.
fn meet_over(
    local: &Comm,
    root: usize,
    newcomm: Out<MPI_Comm>,
    get_line: impl FnOnce(&mut Vigil) -> Result<Line>,
) -> Result {
    newcomm.set(MPI_COMM_NULL);
    let met = runtime::get().meet_over(local, root, |vigil| Ok(get_line(vigil)?))?;
    newcomm.put(comm::adopt(Some(met), local)?)
}

pub fn comm_accept(
    port_name: Text,
    hints: Arg<MPI_Info>,
    root: Arg<c_int>,
    comm: CommArg,
    newcomm: Out<MPI_Comm>,
) -> Result {
    let local = comm::intra(comm)?;
    meet_over(&local, check::rank(root, local.group(), MPI_ERR_ROOT)?, newcomm, |vigil| {
        limit(vigil, hints)?;
        let port = PORTS.lock().get(&port_name.bytes()?).cloned().ok_or_else(not_open)?;
        loop {
            let mut open = port.lock();
            let line = open.as_mut().ok_or_else(not_open)?.try_accept(vigil);
            MutexGuard::unlock_fair(open);
            let explain = |cause| error!(MPI_ERR_PORT, "nobody has connected: {cause}");
            if let Some(line) = line.map_err(explain)? {
                return Ok(line);
            }
        }
    })
}

pub fn comm_connect(
    port_name: Text,
    hints: Arg<MPI_Info>,
    root: Arg<c_int>,
    comm: CommArg,
    newcomm: Out<MPI_Comm>,
) -> Result {
    let (local, runtime) = (comm::intra(comm)?, runtime::get());
    meet_over(&local, check::rank(root, local.group(), MPI_ERR_ROOT)?, newcomm, |vigil| {
        vigil.limit(runtime.settings.join_time, "MUSTER_JOIN_TIME");
        limit(vigil, hints)?;
        let name = PortName::parse(&String::from_utf8_lossy(&port_name.bytes()?));
        let bad = || error!(MPI_ERR_PORT, "port_name is not as Muster's MPI_Open_port gives it");
        let line = name.ok_or_else(bad)?.call(&runtime.terms, vigil);
        line.map_err(|cause| error!(MPI_ERR_PORT, "cannot connect to the port: {cause}"))
    })
}

pub fn comm_join(fd: Arg<c_int>, intercomm: Out<MPI_Comm>) -> Result {
    meet_over(engine().own(), 0, intercomm, |vigil| {
        let fd = fd.get();
        let line = Line::copy_of(fd);
        let line =
            line.map_err(|cause| error!(MPI_ERR_ARG, "fd {fd} is no stream socket: {cause}"))?;
        let explain = |cause: io::Error| error!(MPI_ERR_OTHER, "cannot join over fd {fd}: {cause}");
        line.greet(vigil).map(|()| line).map_err(explain)
    })
}
