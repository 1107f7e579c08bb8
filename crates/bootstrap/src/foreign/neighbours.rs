//! The wardens of a job, joined in a binary tree of TCP connections.
//!
//! Ranks connect only to peers that they talk to, so the loss of a whole host, or of its only rank,
//! could go unnoticed. Here every host is watched, and an ending reaches all of them.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::Instant;

use muster_transport::net::{self, Occasion, Wire};
use muster_transport::tcp::{Listener, Tcp};
use muster_transport::{Directory, Event, Header, Process, create_directory};

use super::job::Job;
use super::notes::Ending;

/// Opens a connection, and means nothing else.
const HELLO: Header = [0; 3];
/// Then come the status, and whether ranks exit with it.
const END: u64 = 1;

pub enum News {
    End(Ending),
    /// A warden's world rank, and the reason.
    Lost(usize, String),
}

struct Neighbour {
    host: Process,
    unsent: Option<Header>,
    is_ending: bool,
}

pub struct Neighbours {
    /// Its processes are hosts.
    tcp: Tcp,
    neighbours: Vec<Neighbour>,
    losses: Receiver<News>,
}

/// The parent and the children of `host`.
fn around(host: usize, hosts: usize) -> Vec<usize> {
    let parent = host.checked_sub(1).map(|before| before / 2);
    parent.into_iter().chain([2 * host + 1, 2 * host + 2]).filter(|&it| it < hosts).collect()
}

impl Neighbours {
    /// `wardens` has each host's, by world rank, and this process is one of them.
    pub fn new(
        job: &Job,
        listener: Listener,
        secret: [u8; 32],
        wardens: Vec<usize>,
        card_of: impl Fn(usize) -> io::Result<Vec<u8>>,
    ) -> io::Result<Self> {
        let me = wardens.iter().position(|&rank| rank == job.place.rank);
        let me = me.ok_or(io::ErrorKind::InvalidData)?;
        let mut cards = Vec::from_iter((0..wardens.len() as u32).map(|host| (host, Vec::new())));
        let mut neighbours = Vec::new();
        for host in around(me, wardens.len()) {
            cards[host].1 = card_of(wardens[host])?;
            // Both ends call, so that each notices if the other is dead already.
            let (host, unsent) = (Process(host as u32), Some(HELLO));
            neighbours.push(Neighbour { host, unsent, is_ending: false });
        }
        let directory = Arc::new(Directory::map(create_directory(&cards)?)?);
        let (lose, losses) = mpsc::channel();
        let reporter = Box::new(move |host: Process, reason: &str| {
            let _ = lose.send(News::Lost(wardens[host.index()], reason.to_owned()));
        });
        let (me, failure_time) = (Process(me as u32), job.settings.failure_time);
        let tcp = Tcp::new(listener, net::Job::new(me, secret, directory, failure_time, reporter))?;
        Ok(Self { tcp, neighbours, losses })
    }

    /// Readable when [`Self::news`], having given `None`, is worth calling again.
    pub fn descriptor(&self) -> Arc<OwnedFd> {
        self.tcp.descriptor()
    }

    pub fn news(&mut self) -> Option<News> {
        loop {
            for neighbour in &mut self.neighbours {
                neighbour.unsent.take_if(|header| self.tcp.send(neighbour.host, header, &[]));
            }
            if !self.tcp.has_event() {
                if !self.tcp.poll(Occasion { now: Instant::now(), woken: true, armed: true }) {
                    return self.losses.try_recv().ok();
                }
            } else if let Event::Frame { from, header: [END, status, by_exit], .. } =
                self.tcp.take_event()
            {
                self.neighbours.iter_mut().for_each(|it| it.is_ending |= it.host == from);
                return Some(News::End(Ending { status: status as u8, by_exit: by_exit != 0 }));
            }
        }
    }

    /// Tells all neighbours, also the one that brought the news, which takes that as its answer.
    pub fn spread(&mut self, ending: Ending) {
        let header = [END, ending.status.into(), ending.by_exit.into()];
        self.neighbours.iter_mut().for_each(|neighbour| neighbour.unsent = Some(header));
    }

    pub fn know_of_the_end(&mut self) -> bool {
        self.neighbours.iter().all(|it| it.is_ending && it.unsent.is_none())
            && self.tcp.is_flushed()
    }
}

#[cfg(test)]
mod tests {
    use super::around;

    #[test]
    fn the_hosts_form_one_tree_whose_edges_both_ends_know() {
        for hosts in 1..40 {
            let mut ends = 0;
            for host in 0..hosts {
                let neighbours = around(host, hosts);
                assert!(neighbours.iter().all(|&other| around(other, hosts).contains(&host)));
                assert!(host == 0 || neighbours[0] < host);
                ends += neighbours.len();
            }
            assert_eq!(ends, 2 * (hosts - 1));
        }
    }
}
