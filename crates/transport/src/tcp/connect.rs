//! Opening and closing links.

use std::io;

use super::dial::{Dial, Outcome};
use super::link::Link;
use super::{TICK, Tcp, door, socket};
use crate::net::Loss;
use crate::net::poller::Watched;
use crate::{Event, Process};

impl Tcp {
    #[cold]
    pub(super) fn call(&mut self, peer: Process) {
        match self.job.card(peer).map(|(card, near)| (self.place.routes(&card, near), card)) {
            Ok((routes, card)) if routes.is_empty() => {
                let reason = format!(
                    "its addresses {:?} lead only to this host; see MUSTER_INTERFACES",
                    card.addresses
                );
                self.job.note(peer, Loss::Unreachable(reason));
            }
            Ok((routes, _)) => {
                self.dials.insert(peer, Dial::new(peer, routes));
                self.advance_dial(peer, false);
            }
            Err(error) => self.job.note(peer, Loss::Unreachable(error.to_string())),
        }
        self.poller.start_timer(TICK);
    }

    #[cold]
    pub(super) fn advance_dial(&mut self, peer: Process, tick: bool) {
        let Some(dial) = self.dials.get_mut(&peer) else { return };
        match dial.advance(&self.job, &self.poller, tick) {
            Outcome::Pending => return,
            Outcome::Open(socket) => self.open(peer, socket),
            Outcome::Failed(loss) => self.job.note(peer, loss),
            Outcome::OutOfDescriptors(error) => {
                self.job.lose(peer, None);
                self.run_out(&format!("connect to {peer}"), &error);
            }
        }
        self.dials.remove(&peer);
    }

    #[cold]
    pub(super) fn accept(&mut self) {
        match self.door.accept(&self.job, &self.poller) {
            Ok(Some(number)) => self.hear(number),
            Ok(None) => {}
            Err(error) => self.run_out("accept a connection", &error),
        }
        self.poller.start_timer(TICK);
    }

    fn run_out(&mut self, deed: &str, error: &io::Error) {
        self.job.give_up(format!(
            "it cannot {deed}: {error}; TCP needs a descriptor for each peer, so raise `ulimit -n`"
        ));
    }

    /// Of two calls that cross, the first to be proven wins. If both are, the lower rank's does.
    #[cold]
    pub(super) fn hear(&mut self, number: u32) {
        let Some((peer, socket)) = self.door.hear(number, &self.job) else { return };
        let prevails =
            self.job.precedes(peer) && self.dials.get(&peer).is_some_and(Dial::is_proven);
        if prevails || self.links.contains_key(&peer) {
            _ = socket::write_whole(&socket, &[door::DECLINED]);
        } else if socket::write_whole(&socket, &[door::WELCOME]).is_ok() {
            self.dials.remove(&peer);
            self.open(peer, socket);
        }
    }

    fn open(&mut self, peer: Process, socket: Watched) {
        let mut link = Box::new(Link::new(socket, peer));
        if self.is_leaving {
            link.say_farewell();
        }
        self.links.insert(peer, link);
    }

    #[cold]
    pub(super) fn close(&mut self, peer: Process, error: Option<io::Error>) {
        let Some(link) = self.links.remove(&peer) else { return };
        if self.job.is_dead(peer) {
            self.events.push_back(Event::Died(peer));
        }
        let reason = |error| format!("its TCP connection broke: {error}");
        let loss = match link.failure.or(error).filter(|_| !link.heard_farewell) {
            Some(error) if socket::is_hang_up(&error) => Loss::Gone(reason(error)),
            Some(error) => Loss::Unreachable(reason(error)),
            None => Loss::Left,
        };
        self.job.note(peer, loss);
        self.poller.start_timer(TICK);
    }
}
