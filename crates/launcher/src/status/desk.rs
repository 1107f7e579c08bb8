//! The head's side.

use std::collections::HashMap;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Instant;

use muster_bootstrap::wire::{Secret, is_own_user};
use muster_transport::net::auth::WIRE_VERSION;
use muster_watch::Answer;

use super::{PATIENCE, Status, socket_prefix};
use crate::events::{Event, Watch, readable};
use crate::job::Job;
use crate::protocol::frames;

/// Others wait in the kernel's queue.
const MOST_ASKERS: usize = 4;

pub struct Desk {
    listener: UnixListener,
    askers: HashMap<u32, UnixStream>,
    last_asker: u32,
    pid: u32,
    commands: Vec<Vec<String>>,
    since: Instant,
}

impl Desk {
    pub fn open(job: &Job) -> io::Result<Self> {
        // The head is a child of the process that the user started.
        let pid = std::os::unix::process::parent_id();
        let salt = hex::encode(&Secret::random()?.0[..8]);
        let name = format!("{}{pid}.{WIRE_VERSION}.{salt}", socket_prefix());
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
        listener.set_nonblocking(true)?;
        let words = |app: &crate::options::App| {
            app.command.iter().map(|word| word.to_string_lossy().into_owned()).collect()
        };
        let commands = job.options.apps.iter().map(words).collect();
        Ok(Self {
            listener,
            askers: HashMap::new(),
            last_asker: 0,
            pid,
            commands,
            since: Instant::now(),
        })
    }

    pub fn watch(&self) -> Option<Watch<'_>> {
        (self.askers.len() < MOST_ASKERS).then(|| readable(Event::Asker, self.listener.as_fd()))
    }

    /// The number of a caller that is to be answered.
    pub fn accept(&mut self) -> Option<u32> {
        let stream = self.listener.accept().ok().map(|it| it.0).filter(is_own_user)?;
        self.last_asker = self.last_asker.wrapping_add(1);
        self.askers.insert(self.last_asker, stream);
        Some(self.last_asker)
    }

    /// A thread writes, so that a reader that has stopped does not hold up the job.
    pub fn answer(&mut self, asker: u32, ranks: Vec<(String, Answer)>) {
        let Some(mut stream) = self.askers.remove(&asker) else { return };
        let (pid, commands, elapsed) = (self.pid, self.commands.clone(), self.since.elapsed());
        let write = move || {
            stream.set_write_timeout(Some(PATIENCE))?;
            stream.write_all(&frames::encode(&Status { pid, commands, elapsed, ranks }))
        };
        // Whatever fails, the asker sees its connection close.
        _ = std::thread::Builder::new().name("status".into()).spawn(write);
    }
}
