//! A rank's way through a foreign job: meeting its host's ranks, exchanging cards, leaving.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::sleep;
use std::time::Duration;

use muster_transport::create_directory;
use muster_transport::net::Card;
use muster_transport::tcp::Listener;
use rustix::event::{PollFd, PollFlags, poll};

use super::job::{self, GRACE, Job, PATIENCE};
use super::neighbours::Neighbours;
use super::notes::{Answer, Ending, Host, Note};
use super::processes::{derive, host_name, socket_name};
use super::store::{Place, Store};
use super::warden::{self, Warden};
use crate::masking::KeyPair;
use crate::wire::{self, Channel, Secret};
use crate::{Settings, guest};

/// Rank 0's: [`wire::VERSION`], and then a random name for the job.
const NAME: &str = "muster";
/// Each rank's public key. Rank 0 masks the job's secret for it, since the store is not encrypted.
const KEY: &str = "key";
/// Each rank's: its warden's rank, and then its card.
const CARD: &str = "card";
/// Each warden's card, in a job on several hosts.
const WARDEN: &str = "warden";

type Delivery = (Answer, Vec<OwnedFd>);

pub struct Joined {
    pub place: Place,
    pub host: Host,
    pub segment: OwnedFd,
    /// Only that of rank 0 is the job's: see [`Member::exchange`].
    pub secret: Secret,
    pub world_id: u64,
    pub member: Member,
}

pub struct Member {
    job: Arc<Job>,
    host: Host,
    keys: KeyPair,
    deliveries: Mutex<Receiver<Delivery>>,
    /// To the warden's thread, in the rank that has one.
    handover: Option<Sender<Neighbours>>,
}

impl Member {
    /// A failure ends the job, since the other ranks would wait for this one.
    pub fn join(place: Place, store: Box<dyn Store>, settings: Settings) -> Joined {
        let job = Job::new(place, store, settings);
        Self::meet(&job).unwrap_or_else(|cause| job.fail(&format!("MPI_Init failed: {cause}")))
    }

    /// Ranks share a host if they meet at one abstract socket. The first to come is the warden.
    fn meet(job: &Arc<Job>) -> io::Result<Joined> {
        let _alarm = job.alarm("MPI_Init")?;
        let (keys, secret) = (KeyPair::new()?, Secret::random()?);
        job.store.put(KEY, &keys.public())?;
        let job_name = share_name(job)?;
        let (name, token) =
            (socket_name("host", &job_name), hex::encode(derive("token", &job_name)));
        let handover = match wire::listen(&name) {
            Ok(listener) => Some(Warden::start(job, listener, token.clone())?),
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => None,
            Err(error) => return Err(error),
        };
        let channel = loop {
            match Channel::connect(&name) {
                // The warden has the name, and is about to listen.
                Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
                    sleep(Duration::from_millis(1))
                }
                channel => break channel?,
            }
        };
        let process = warden::watch(channel.trusted_peer()?);
        channel.send(&Note::Hello { token, rank: job.place.rank }, &[job.store.lifeline()])?;
        job.warden.get_or_init(|| channel);
        let ((deliver, deliveries), watching) = (mpsc::channel(), Arc::clone(job));
        guest::spawn(move || watch(&watching, process, &deliver))?;

        job.store.fence()?;
        if handover.is_some() {
            job.tell(&Note::Met)?;
        }
        let (Answer::Welcome(host), segment) = collect(&deliveries)? else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let (place, job, deliveries) = (job.place, Arc::clone(job), deliveries.into());
        let member = Self { job, host, keys, deliveries, handover };
        let world_id = crate::membership::world_id(&job_name);
        Ok(Joined { place, host, segment, secret, world_id, member })
    }

    pub fn job(&self) -> Arc<Job> {
        Arc::clone(&self.job)
    }

    pub fn skip_exchange(&self) {
        // The loss of the warden is reported by the thread that watches it.
        let _ = self.job.tell(&Note::Network(false));
    }

    /// Gives the host's directory, and replaces `secret` with that of rank 0.
    pub fn exchange(&self, card: &[u8], secret: &mut [u8; 32]) -> io::Result<OwnedFd> {
        let Job { store, settings, place, .. } = &*self.job;
        let _alarm = self.job.alarm("MPI_Init")?;
        self.job.tell(&Note::Network(true))?;
        store.put(CARD, &[&(self.host.warden as u32).to_le_bytes(), card].concat())?;
        let mut listener = None;
        if self.handover.is_some() && self.host.local_size < place.size {
            let (door, mut card) =
                (Listener::new(&settings.interfaces, settings.ports, false)?, Card::default());
            door.publish(&mut card);
            store.put(WARDEN, &card.encode())?;
            listener = Some(door);
        }
        let word = |rank, key: &str| {
            <[u8; 32]>::try_from(store.get(rank, key)?)
                .map_err(|_| io::Error::from(io::ErrorKind::InvalidData))
        };
        let for_rank = |rank: usize| format!("for{rank}");
        for rank in (1..place.size).filter(|_| place.rank == 0) {
            store.put(&for_rank(rank), &self.keys.mask(word(rank, KEY)?, *secret))?;
        }
        store.fence()?;
        if place.rank != 0 {
            *secret = self.keys.mask(word(0, KEY)?, word(0, &for_rank(place.rank))?);
        }
        if let Some(handover) = &self.handover {
            let (directory, wardens) = self.fetch_cards()?;
            if let Some(listener) = listener {
                let secret = derive("wardens", secret);
                let card_of = |warden| store.get(warden, WARDEN);
                let neighbours = Neighbours::new(&self.job, listener, secret, wardens, card_of)?;
                handover.send(neighbours).map_err(|_| io::ErrorKind::BrokenPipe)?;
            }
            let warden = self.job.warden.get().expect("a member has met its warden");
            warden.send(&Note::Directory, &[directory.as_fd()])?;
        }
        Ok(collect(&self.deliveries.lock().unwrap_or_else(PoisonError::into_inner))?.1)
    }

    /// The directory, and the warden of each host. Hosts are in the order of their first ranks.
    fn fetch_cards(&self) -> io::Result<(OwnedFd, Vec<usize>)> {
        let (mut ranks, mut wardens, mut hosts) = (Vec::new(), Vec::new(), BTreeMap::new());
        for rank in 0..self.job.place.size {
            let value = self.job.store.get(rank, CARD)?;
            let (warden, card) = value.split_first_chunk().ok_or(io::ErrorKind::InvalidData)?;
            let warden = u32::from_le_bytes(*warden) as usize;
            let host = *hosts.entry(warden).or_insert_with(|| {
                wardens.push(warden);
                wardens.len() as u32 - 1
            });
            ranks.push((host, card.to_vec()));
        }
        Ok((create_directory(&ranks)?, wardens))
    }

    /// No rank exits before all are here, so any earlier exit is a failure.
    pub fn finalize(&self) {
        let job = &self.job;
        job.is_leaving.store(true, SeqCst);
        let fence = || job.alarm("MPI_Finalize").and_then(|_alarm| job.store.fence());
        fence().unwrap_or_else(|cause| job.fail(&format!("MPI_Finalize failed: {cause}")));
        job.has_left.store(true, SeqCst);
        let _alarm = job.alarm("MPI_Finalize");
        // All ranks have done their work, whatever becomes of the launcher now.
        let _ = job.store.finalize();
    }
}

fn share_name(job: &Job) -> io::Result<[u8; 32]> {
    if job.place.rank == 0 {
        job.store.put(NAME, &[&wire::VERSION.to_le_bytes()[..], &Secret::random()?.0].concat())?;
    }
    job.store.fence()?;
    let value = (job.store.get(0, NAME)).map_err(|cause| {
        io::Error::other(format!("rank 0 does not seem to use Muster: {cause}"))
    })?;
    let (version, name) = value.split_first_chunk().ok_or(io::ErrorKind::InvalidData)?;
    match u32::from_le_bytes(*version) {
        wire::VERSION => Ok(name.try_into().map_err(|_| io::ErrorKind::InvalidData)?),
        theirs => Err(io::Error::other(format!(
            "rank 0 has version {theirs} of Muster's protocol, and this rank version {}",
            wire::VERSION
        ))),
    }
}

fn collect(deliveries: &Receiver<Delivery>) -> io::Result<(Answer, OwnedFd)> {
    let (answer, mut files) = deliveries.recv().map_err(|_| io::ErrorKind::BrokenPipe)?;
    // The kernel silently drops passed descriptors for which the receiver has no room.
    Ok((answer, files.pop().ok_or(rustix::io::Errno::MFILE)?))
}

/// Every rank's thread: it hears the warden, and notices the loss of it or of the launcher.
fn watch(job: &Arc<Job>, process: Option<OwnedFd>, deliver: &Sender<Delivery>) {
    let channel = job.warden.get().expect("it was set before this thread started");
    let (mut host, mut has_warden) = (None::<Host>, true);
    loop {
        let mut sources = vec![PollFd::from_borrowed_fd(job.store.lifeline(), PollFlags::RDHUP)];
        if has_warden {
            sources.push(PollFd::new(&channel.0, PollFlags::IN));
            sources.extend(process.iter().map(|process| PollFd::new(process, PollFlags::IN)));
        }
        let polled = rustix::io::retry_on_intr(|| poll(&mut sources, None));
        if job.has_left.load(SeqCst) {
            return;
        } else if let Err(cause) = polled {
            job.fail(&format!("cannot watch the other ranks: {cause}"));
        }
        let is_ready = |index: usize| sources.get(index).is_some_and(|it| !it.revents().is_empty());
        match is_ready(1).then(|| channel.receive()) {
            Some(Ok((Answer::End(ending), _))) => obey(job, ending),
            Some(Ok((answer, mut files))) => {
                if let Answer::Welcome(welcome) = answer {
                    host = Some(welcome);
                    // The warden's lifeline stays open for as long as this process lives.
                    std::mem::forget((!files.is_empty()).then(|| files.remove(0)));
                }
                let _ = deliver.send((answer, files));
            }
            None if is_ready(0) => {
                // A launcher that kills its job may close this first.
                sleep(5 * GRACE);
                if job.has_left.load(SeqCst) || job.is_ending.load(SeqCst) {
                    return;
                }
                job::exit_alone(1, &format!("{} has lost its launcher", job.me()));
            }
            _ => {
                has_warden = false;
                // A child of the warden may hold its socket open, and nobody would read a note.
                let _ = rustix::net::shutdown(&channel.0, rustix::net::Shutdown::Both);
                let who = host.map_or("a rank".to_owned(), |host| format!("rank {}", host.warden));
                // The ranks take turns, so that the first ends the job before the next speaks.
                let turn = host.map_or(0, |host| host.local_rank.min(8) as u32);
                job.report_loss(GRACE * (1 + 3 * turn), warden::obituary(&who, &host_name()));
            }
        }
    }
}

fn obey(job: &Arc<Job>, ending: Ending) -> ! {
    job.is_ending.store(true, SeqCst);
    if ending.by_exit {
        job.exit(ending.status);
    }
    sleep(2 * PATIENCE);
    guest::exit_now(ending.status)
}
