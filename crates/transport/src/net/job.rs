//! What a network knows of its job, and whom it has given up on.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::auth::{Handshake, Message, Party, Secret};
use super::{Card, CardError};
use crate::abroad::Contacts;
use crate::{Directory, Process};

/// Tells the launcher that a rank cannot be reached, and why.
pub type Reporter = Box<dyn Fn(Process, &str) + Send>;

/// A broken connection mostly means a death, of which the launcher will know the real cause. It
/// gets this long to find out first.
const BENEFIT_OF_DOUBT: Duration = Duration::from_millis(300);

/// How long a peer's host may stay silent. `None` is for ever.
pub(crate) fn patience(failure_time: Duration) -> Option<Duration> {
    (!failure_time.is_zero()).then_some(failure_time / 2)
}

/// Whom a network connects.
pub(crate) enum Book {
    /// The ranks of one world. Only the launcher knows of deaths.
    World { secret: Secret, directory: Arc<Directory> },
    /// Processes of other worlds, of whose deaths only their connections tell.
    Abroad(Box<Contacts>),
}

/// Why there is no connection with a peer.
pub(crate) enum Loss {
    /// It had said farewell.
    Left,
    /// Its host says that it is not there.
    Gone(String),
    /// It may be alive.
    Unreachable(String),
}

pub struct Job {
    pub(crate) me: Process,
    pub(crate) book: Book,
    /// How long a peer's host may stay silent.
    pub(crate) patience: Option<Duration>,
    reporter: Reporter,
    /// Peers with which there will be no new connection.
    lost: FxHashSet<Process>,
    dead: FxHashSet<Process>,
    suspicions: Vec<(Process, String, Instant)>,
}

impl Job {
    /// A silent host is reported after half of `failure_time`, or never if that is zero.
    pub fn new(
        me: Process,
        secret: Secret,
        directory: Arc<Directory>,
        failure_time: Duration,
        reporter: Reporter,
    ) -> Self {
        Self::with_book(me, Book::World { secret, directory }, failure_time, reporter)
    }

    pub(crate) fn with_book(
        me: Process,
        book: Book,
        failure_time: Duration,
        reporter: Reporter,
    ) -> Self {
        let patience = patience(failure_time);
        let (lost, dead, suspicions) = Default::default();
        Self { me, book, patience, reporter, lost, dead, suspicions }
    }

    pub(crate) fn is_abroad(&self) -> bool {
        matches!(self.book, Book::Abroad(_))
    }

    /// How this process or a living peer is named in a handshake.
    fn party(&self, process: Process) -> Party {
        match &self.book {
            Book::World { .. } => Party::Rank(process.0),
            Book::Abroad(contacts) => contacts.party(process),
        }
    }

    /// Whether this process comes before a peer, in an order on which both agree.
    pub(crate) fn precedes(&self, peer: Process) -> bool {
        self.party(self.me) < self.party(peer)
    }

    pub(crate) fn call(&self, peer: Process) -> io::Result<(Handshake, Message)> {
        let secret = self.secret_with(self.party(peer)).ok_or(io::ErrorKind::NotFound)?;
        Handshake::call(&secret, self.party(self.me), self.party(peer))
    }

    /// Abroad, the secret is chosen once the caller has said who it is.
    pub(crate) fn answer(&self) -> io::Result<Handshake> {
        let me = self.party(self.me);
        Handshake::answer(&self.secret_with(me).map_or_else(super::random, Ok)?, me)
    }

    pub(crate) fn secret_with(&self, party: Party) -> Option<Secret> {
        match &self.book {
            Book::World { secret, .. } => Some(*secret),
            Book::Abroad(contacts) => contacts.secret_with(party),
        }
    }

    /// A peer's card, and whether it shares this host.
    pub(crate) fn card(&self, peer: Process) -> Result<(Card, bool), CardError> {
        match &self.book {
            Book::World { directory, .. } => {
                let same_host = directory.host(peer) == directory.host(self.me);
                Ok((Card::decode(directory.card(peer))?, same_host))
            }
            Book::Abroad(contacts) => contacts.card(peer),
        }
    }

    /// The peer that `party` is, if a connection with it is welcome.
    pub(crate) fn admit(&self, party: Party) -> Option<Process> {
        let peer = match (&self.book, party) {
            (Book::World { directory, .. }, Party::Rank(rank)) => {
                Some(Process(rank)).filter(|peer| peer.index() < directory.size())
            }
            (Book::Abroad(contacts), _) => contacts.find(party),
            _ => None,
        };
        peer.filter(|&peer| peer != self.me && !self.is_lost(peer))
    }

    pub(crate) fn is_lost(&self, peer: Process) -> bool {
        self.lost.contains(&peer)
    }

    pub(crate) fn is_dead(&self, peer: Process) -> bool {
        self.dead.contains(&peer)
    }

    /// Gives up on a peer. With a reason, it is reported once, unless it turns out to be dead.
    pub(crate) fn lose(&mut self, peer: Process, reason: Option<String>) {
        if self.lost.insert(peer) {
            self.suspicions.extend(reason.map(|reason| (peer, reason, Instant::now())));
        }
    }

    /// Gives up on a peer whose connection has ended, or could not be made.
    pub(crate) fn note(&mut self, peer: Process, loss: Loss) {
        match (&mut self.book, loss) {
            (Book::Abroad(contacts), loss) => {
                if self.lost.insert(peer) {
                    contacts.note(peer, loss);
                }
            }
            (_, Loss::Left) => self.lose(peer, None),
            (_, Loss::Gone(reason) | Loss::Unreachable(reason)) => self.lose(peer, Some(reason)),
        }
    }

    /// Reports that this process itself cannot go on.
    pub(crate) fn give_up(&mut self, reason: String) {
        self.lose(self.me, Some(reason));
    }

    /// False if the death was known.
    pub(crate) fn bury(&mut self, peer: Process) -> bool {
        self.lost.insert(peer);
        self.suspicions.retain(|(suspect, ..)| *suspect != peer);
        self.dead.insert(peer)
    }

    /// Makes the reports that are due. True if some are left.
    pub(crate) fn report(&mut self, now: Instant) -> bool {
        let due = self.suspicions.extract_if(.., |(.., since)| now - *since >= BENEFIT_OF_DOUBT);
        due.for_each(|(peer, reason, _)| (self.reporter)(peer, &reason));
        !self.suspicions.is_empty()
    }
}
