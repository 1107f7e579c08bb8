//! The thread, in one rank of each host, that hands out the host's shared memory and watches its
//! ranks. srun, for one, lets a job run on when a rank has died.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use muster_transport::net::above_stdio;
use muster_transport::shm::create_segment;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::SocketFlags;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::job::{self, GRACE, Job, PATIENCE};
use super::neighbours::{Neighbours, News};
use super::notes::{Answer, Ending, Host, Note};
use super::processes::{common_ancestor, host_name, usable_cpus};
use crate::guest;
use crate::wire::Channel;

/// How often an ending job is looked at.
const TICK: Duration = Duration::from_millis(10);

struct Caller {
    channel: Channel,
    pid: Option<u32>,
    process: Option<OwnedFd>,
    /// Known once it has shown the token.
    rank: Option<usize>,
}

pub struct Warden {
    job: Arc<Job>,
    token: String,
    /// Open until the host's ranks have been welcomed.
    listener: Option<OwnedFd>,
    have_all_called: bool,
    callers: Vec<Caller>,
    /// The ranks' connections to the launcher, as each of them holds the warden's. When one closes,
    /// MPICH's launcher kills the host's ranks at once, and may then report success in silence.
    lifelines: Vec<OwnedFd>,
    /// A rank that needs no network, and one that does.
    needs_network: [Option<usize>; 2],
    handover: Receiver<Neighbours>,
    neighbours: Option<Neighbours>,
    ending: Option<(Ending, Instant)>,
}

/// A descriptor that is readable once the process has died, though its children hold its sockets.
pub fn watch(pid: Option<u32>) -> Option<OwnedFd> {
    above_stdio(pidfd_open(Pid::from_raw(pid? as i32)?, PidfdFlags::empty()).ok()?).ok()
}

pub fn obituary(who: &str, host: &str) -> String {
    format!("{who} on {host} was killed, or exited without MPI_Finalize")
}

impl Warden {
    /// The warden takes its neighbours from the sender when it gets [`Note::Directory`].
    pub fn start(
        job: &Arc<Job>,
        listener: OwnedFd,
        token: String,
    ) -> io::Result<Sender<Neighbours>> {
        let (sender, handover) = mpsc::channel();
        let mut warden = Self {
            job: Arc::clone(job),
            token,
            listener: Some(listener),
            have_all_called: false,
            callers: Vec::new(),
            lifelines: Vec::new(),
            needs_network: [None; 2],
            handover,
            neighbours: None,
            ending: None,
        };
        guest::spawn(move || {
            while !warden.job.has_left.load(SeqCst) {
                if let Err(cause) = warden.step() {
                    let line = format!("{} cannot serve its host: {cause}", warden.job.me());
                    warden.begin_ending(Ending::FAILURE, Some(&line));
                    std::thread::sleep(PATIENCE);
                    guest::exit_now(Ending::FAILURE.status);
                }
            }
        })?;
        Ok(sender)
    }

    fn step(&mut self) -> io::Result<()> {
        let is_due = self.have_all_called && self.listener.is_some();
        let limit = if is_due { Some(Duration::ZERO) } else { self.ending.map(|_| TICK) };
        let (is_called, ready) = self.wait(limit)?;
        if is_due && !is_called && ready.iter().all(|&ready| ready == (false, false)) {
            return self.welcome();
        }
        // From the back, since a caller may be removed.
        for (index, (has_spoken, has_died)) in ready.into_iter().enumerate().rev() {
            match has_spoken.then(|| self.callers[index].channel.receive()) {
                Some(Ok((note, files))) => self.hear(index, note, files)?,
                None if !has_died => {}
                _ => self.lose(index),
            }
        }
        if is_called {
            self.accept()?;
        }
        while let Some(news) = self.neighbours.as_mut().and_then(Neighbours::news) {
            match news {
                News::End(ending) => self.begin_ending(ending, None),
                News::Lost(rank, reason) => self.job.suspect(rank, &reason),
            }
        }
        self.continue_ending();
        Ok(())
    }

    /// Whether somebody is calling, and for each caller whether it has spoken and has died.
    fn wait(&self, limit: Option<Duration>) -> io::Result<(bool, Vec<(bool, bool)>)> {
        let network = self.neighbours.as_ref().map(Neighbours::descriptor);
        let callers = self.callers.iter().flat_map(|it| [Some(&it.channel.0), it.process.as_ref()]);
        let all = self.listener.iter().chain(callers.flatten()).chain(network.as_deref());
        let mut sources = Vec::from_iter(all.map(|source| PollFd::new(source, PollFlags::IN)));
        let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
        rustix::io::retry_on_intr(|| poll(&mut sources, limit.as_ref()))?;
        let mut events = sources.iter().map(|source| !source.revents().is_empty());
        let mut next = |is_listed: bool| is_listed && events.next() == Some(true);
        let is_called = next(self.listener.is_some());
        Ok((
            is_called,
            self.callers.iter().map(|it| (next(true), next(it.process.is_some()))).collect(),
        ))
    }

    fn accept(&mut self) -> io::Result<()> {
        let Some(listener) = &self.listener else { return Ok(()) };
        let channel = match rustix::net::accept_with(listener, SocketFlags::CLOEXEC) {
            Err(Errno::AGAIN | Errno::CONNABORTED | Errno::INTR) => return Ok(()),
            Err(Errno::MFILE) => {
                return Err(io::Error::other("it needs three files a rank, so raise `ulimit -n`"));
            }
            socket => Channel(above_stdio(socket?)?),
        };
        if let Ok(pid) = channel.trusted_peer() {
            self.callers.push(Caller { channel, pid, process: watch(pid), rank: None });
        }
        Ok(())
    }

    fn hear(&mut self, index: usize, note: Note, files: Vec<OwnedFd>) -> io::Result<()> {
        match (self.callers[index].rank, note) {
            (None, Note::Hello { token, rank }) if token == self.token => {
                self.callers[index].rank = Some(rank);
                self.lifelines.extend(files);
            }
            (None, _) => self.lose(index),
            (_, Note::Hello { .. }) => {}
            (_, Note::Met) => self.have_all_called = true,
            (rank, Note::Network(is_needed)) => {
                self.needs_network[usize::from(is_needed)] = rank;
                if let [Some(without), Some(with)] = self.needs_network {
                    let line = format!(
                        "rank {without} uses shared memory alone and rank {with} a network; give \
                         all ranks the same MUSTER_TRANSPORT"
                    );
                    self.begin_ending(Ending::FAILURE, Some(&line));
                }
            }
            (_, Note::Directory) => {
                self.neighbours = self.handover.try_recv().ok();
                if let (Some(neighbours), Some((ending, _))) = (&mut self.neighbours, self.ending) {
                    neighbours.spread(ending);
                }
                let directory = files.first().ok_or(Errno::MFILE)?;
                self.callers
                    .iter()
                    .try_for_each(|it| it.answer(&Answer::Directory, &[directory.as_fd()]))?;
            }
            (_, Note::End(mut ending, line)) => {
                // Until the directory is made, other hosts can be told only by the launcher.
                ending.by_exit &= self.neighbours.is_some() || self.has_whole_job();
                self.begin_ending(ending, Some(&line));
            }
        }
        Ok(())
    }

    fn has_whole_job(&self) -> bool {
        self.listener.is_none() && self.callers.len() == self.job.place.size
    }

    fn lose(&mut self, index: usize) {
        if let Some(rank) = self.callers.remove(index).rank {
            self.job.report_loss(GRACE, obituary(&format!("rank {rank}"), &host_name()));
        }
    }

    fn welcome(&mut self) -> io::Result<()> {
        self.listener = None;
        self.callers.retain(|caller| caller.rank.is_some());
        self.callers.sort_by_key(|caller| caller.rank);
        let pids = Vec::from_iter(self.callers.iter().filter_map(|caller| caller.pid));
        let (warden, local_size) = (self.job.place.rank, self.callers.len());
        let (usable_cpus, ancestor) = (usable_cpus(&pids), common_ancestor(&pids));
        let segment = create_segment(local_size)?;
        self.callers.iter().enumerate().try_for_each(|(local_rank, caller)| {
            let host = Host { warden, local_rank, local_size, usable_cpus, ancestor };
            caller.answer(&Answer::Welcome(host), &[self.job.store.lifeline(), segment.as_fd()])
        })
    }

    /// With no line, another host has printed the cause and told the launcher.
    fn begin_ending(&mut self, ending: Ending, line: Option<&str>) {
        if self.ending.is_some() {
            return;
        }
        let is_first = !self.job.is_ending.swap(true, SeqCst);
        line.filter(|_| is_first).into_iter().for_each(job::announce);
        self.ending = Some((ending, Instant::now() + PATIENCE));
        for caller in self.others() {
            let _ = caller.channel.send(&Answer::End(ending), &[]);
        }
        self.neighbours.iter_mut().for_each(|neighbours| neighbours.spread(ending));
        if line.is_some() && !ending.by_exit {
            self.job.start_killing(ending.status);
        }
    }

    /// The warden exits last, so that it can still have the launcher kill a rank that does not.
    fn continue_ending(&mut self) {
        let Some((ending, deadline)) = self.ending else { return };
        let is_known = self.neighbours.as_mut().is_none_or(Neighbours::know_of_the_end);
        if ending.by_exit && is_known && self.others().next().is_none() {
            self.job.exit(ending.status);
        } else if Instant::now() >= deadline {
            self.job.kill(ending.status);
        }
    }

    fn others(&self) -> impl Iterator<Item = &Caller> {
        self.callers.iter().filter(|it| it.rank.is_some_and(|rank| rank != self.job.place.rank))
    }
}

impl Caller {
    fn answer(&self, answer: &Answer, files: &[BorrowedFd]) -> io::Result<()> {
        use io::ErrorKind::{BrokenPipe, ConnectionReset};
        match self.channel.send(answer, files) {
            // Its death is reported as such.
            Err(error) if matches!(error.kind(), BrokenPipe | ConnectionReset) => Ok(()),
            result => result,
        }
    }
}
