//! The daemon's end of the socket on which a rank is watched.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use muster_bootstrap::wire::Channel;
use muster_watch::{Absence, MAX_PACKET, News, Question, TRACE_BYTES, TraceMark};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};

pub struct Line {
    /// Until the rank has closed its end.
    socket: Option<OwnedFd>,
    is_ready: bool,
    /// Where the rank gathers records, until the last have been taken.
    trace: Option<File>,
    batches: u32,
}

impl Line {
    /// Also gives the rank's descriptors.
    pub fn open(traces: bool) -> io::Result<(Self, Vec<OwnedFd>)> {
        let (Channel(ours), Channel(theirs)) = Channel::pair()?;
        let (mut descriptors, mut trace) = (vec![theirs], None);
        if traces {
            let file = trace.insert(File::from(memfd_create("muster-trace", MemfdFlags::CLOEXEC)?));
            file.set_len(TRACE_BYTES as u64)?;
            descriptors.push(file.try_clone()?.into());
        }
        Ok((Self { socket: Some(ours), is_ready: false, trace, batches: 0 }, descriptors))
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.socket.as_ref().map(AsFd::as_fd)
    }

    /// Does not block.
    pub fn ask(&self, question: &Question) -> Result<(), Absence> {
        let socket = self.socket.as_ref().ok_or(Absence::NoThread)?;
        self.is_ready.then_some(()).ok_or(Absence::InInit)?;
        let packet = postcard::to_stdvec(question).expect("memory takes any message");
        match net::send(socket, &packet, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
            Ok(_) => Ok(()),
            Err(Errno::PIPE) => Err(Absence::NoThread),
            Err(_) => Err(Absence::Silent),
        }
    }

    /// Does not block.
    pub fn read(&mut self) -> Option<News> {
        let (socket, mut packet) = (self.socket.as_ref()?, Vec::with_capacity(MAX_PACKET));
        loop {
            match net::recv(
                socket,
                rustix::buffer::spare_capacity(&mut packet),
                RecvFlags::DONTWAIT,
            ) {
                Err(Errno::AGAIN) => return None,
                // A rank has left a question unread. What it had sent still follows.
                Err(Errno::CONNRESET | Errno::INTR) => {}
                _ => break,
            }
        }
        let news = postcard::from_bytes(&packet).ok();
        match news {
            Some(News::Ready) => self.is_ready = true,
            Some(News::Trace(_)) => self.batches = self.batches.wrapping_add(1),
            Some(_) => {}
            None => self.socket = None,
        }
        news
    }

    /// All that a rank that has ended had left to say.
    pub fn drain(&mut self) -> Vec<News> {
        let mut all = Vec::from_iter(std::iter::from_fn(|| self.read()));
        all.extend(self.last_records().map(News::Trace));
        all
    }

    fn last_records(&mut self) -> Option<Vec<u8>> {
        let mut bytes = vec![0; TRACE_BYTES];
        self.trace.take()?.read_exact_at(&mut bytes, 0).ok()?;
        let (mark, records) = bytes.split_first_chunk()?;
        let TraceMark { batches, len } = TraceMark::decode(u64::from_ne_bytes(*mark));
        // The rank may have been killed between sending a batch and noting that.
        records.get(..len as usize).filter(|_| batches == self.batches).map(<[u8]>::to_vec)
    }
}
