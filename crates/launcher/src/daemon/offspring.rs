//! The jobs that this host's ranks have spawned, and the errands that wait for the head.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, PipeWriter, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::Command;

use muster_bootstrap::spawn::{self, Ending, Note, Start};
use muster_bootstrap::wire::{Channel, Message, Reply, Request};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::Pid;

use super::spawn::Spawner;
use crate::processes::Exit;
use crate::protocol::{Report, frames};
use crate::spawned::Heritage;

struct Child {
    /// Of its `mpiexec`.
    front: Pid,
    channel: Option<Channel>,
    ranks: usize,
    ending: Option<Ending>,
}

pub struct Offspring<'a> {
    heritage: &'a Heritage,
    spawner: Spawner<'a>,
    /// All children share one standard output and one standard error.
    output: [PipeWriter; 2],
    children: Vec<Child>,
    /// The socket of each, and for a spawn its ranks.
    errands: HashMap<u32, (OwnedFd, usize)>,
    last_errand: u32,
}

impl<'a> Offspring<'a> {
    pub fn new(heritage: &'a Heritage, spawner: Spawner<'a>, output: [PipeWriter; 2]) -> Self {
        let (children, errands, last_errand) = Default::default();
        Self { heritage, spawner, output, children, errands, last_errand }
    }

    pub fn fronts(&self) -> impl Iterator<Item = Pid> {
        self.children.iter().map(|child| child.front)
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.children.iter().filter_map(|child| Some(child.channel.as_ref()?.0.as_fd()))
    }

    /// Gives what to ask the head.
    pub fn take_errand(&mut self, request: Request, socket: OwnedFd) -> Option<Report> {
        let errand = self.last_errand.wrapping_add(1);
        let (report, ranks) = match request {
            Request::Spawn(ranks) => (Report::Spawn { errand, ranks }, ranks),
            Request::Name(call) => (Report::Name { errand, call: call.encode() }, 0),
            _ => return None,
        };
        self.last_errand = errand;
        self.errands.insert(errand, (socket, ranks));
        Some(report)
    }

    pub fn give_port(&mut self, errand: u32, port: Vec<u8>) {
        if let Some((socket, _)) = self.errands.remove(&errand) {
            // A caller that has gone needs no answer.
            let _ = Channel(socket).send(&Reply::Port(port), &[]);
        }
    }

    /// Gives a report if the job has ended before it began.
    pub fn spawn(&mut self, errand: u32, taken: usize, lost: &[String]) -> Option<Report> {
        let (root, ranks) = self.errands.remove(&errand)?;
        match self.start_mpiexec(&root, self.heritage.after(taken, lost)) {
            Ok((front, channel)) => {
                self.children.push(Child { front, channel: Some(channel), ranks, ending: None });
                None
            }
            Err(cause) => {
                let note = Note::Failed(format!("cannot run mpiexec: {cause}"));
                let _ = File::from(root).write_all(&note.encode());
                Some(Report::SpawnEnded { ranks, ending: Ok(Ending::Void) })
            }
        }
    }

    fn start_mpiexec(&self, root: &OwnedFd, heritage: Heritage) -> io::Result<(Pid, Channel)> {
        let mut file = File::from(memfd_create("muster-heritage", MemfdFlags::CLOEXEC)?);
        file.write_all(&frames::encode(&heritage))?;
        file.rewind()?;
        let (channel, input) = Channel::pair()?;
        channel.send(&Start::ByDaemon, &[root.as_fd(), file.as_fd()])?;
        rustix::io::ioctl_fionbio(&channel.0, true)?;
        let mut command = Command::new(crate::start::mpiexec().map_err(io::Error::other)?);
        command.arg(spawn::FLAG).stdin(input.0);
        command.stdout(self.output[0].try_clone()?).stderr(self.output[1].try_clone()?);
        Ok((self.spawner.start(command, None)?, channel))
    }

    /// Reads all that the children have said.
    pub fn hear(&mut self, reports: &mut Vec<Report>) {
        for index in 0..self.children.len() {
            self.hear_one(index, reports);
        }
    }

    fn hear_one(&mut self, index: usize, reports: &mut Vec<Report>) {
        while let Some(channel) = &self.children[index].channel {
            match channel.receive() {
                Ok((Request::Ended(ending), _)) => self.children[index].ending = Some(ending),
                Ok((request, mut sockets)) => {
                    reports.extend(sockets.pop().and_then(|it| self.take_errand(request, it)))
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(_) => self.children[index].channel = None,
            }
        }
    }

    /// Takes note of a collected process, which may be a child's front.
    pub fn reaped(&mut self, pid: Pid, exit: Exit, reports: &mut Vec<Report>) {
        let Some(index) = self.fronts().position(|front| front == pid) else { return };
        self.hear_one(index, reports);
        let Child { ranks, ending, .. } = self.children.swap_remove(index);
        reports.push(Report::SpawnEnded { ranks, ending: ending.ok_or(exit.status()) });
    }
}
