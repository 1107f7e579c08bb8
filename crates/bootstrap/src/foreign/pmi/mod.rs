//! A client of PMI-1, as MPICH's launcher serves it, and of PMI-2, as Slurm does.

pub mod codec;

use std::io;
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Mutex, PoisonError};

use muster_transport::net::above_stdio;
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{RecvFlags, SendFlags};

use super::store::{Place, Store};
use codec::{DecodeError, Message, Pieces, Version};

/// PMI-2 fixes these. Both count a closing zero byte, as do those that a PMI-1 server gives.
const SECOND_LIMITS: Limits = Limits { key: 64, value: 1024 };
/// Servers that allow values of 1,024 bytes may allow no more for the whole line.
const LONGEST_PIECE: usize = 512;

struct Limits {
    key: usize,
    value: usize,
}

pub struct Pmi {
    socket: OwnedFd,
    version: Version,
    /// What has come and is not decoded yet. Its lock is held from a request to its answer.
    inbox: Mutex<Vec<u8>>,
    rank: usize,
    /// The name of the job's store.
    job: String,
    limits: Limits,
}

impl From<DecodeError> for io::Error {
    fn from(error: DecodeError) -> Self {
        Self::new(io::ErrorKind::InvalidData, format!("the PMI server sent {error}"))
    }
}

impl Pmi {
    fn new(socket: OwnedFd, rank: usize) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&socket, false)?;
        let (socket, inbox, job) = (above_stdio(socket)?, Mutex::default(), String::new());
        Ok(Self { socket, version: Version::One, inbox, rank, job, limits: SECOND_LIMITS })
    }

    /// PMI-1 at `HOST:PORT`, where the server knows this process by `id`.
    pub fn call(address: &str, id: usize) -> io::Result<(Place, Self)> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        let mut pmi = Self::new(stream.into(), 0)?;
        pmi.ask("initack", &[("pmiid", &id.to_string())], "initack")?;
        let next = || pmi.receive(&mut pmi.inbox.lock().expect("not shared yet"), "set");
        let (size, rank, _debug) = (next()?.parse("size")?, next()?.parse("rank")?, next()?);
        pmi.rank = rank;
        pmi.start_first(size)
    }

    /// PMI-1 on a socket.
    pub fn open_first(socket: OwnedFd, rank: usize, size: usize) -> io::Result<(Place, Self)> {
        Self::new(socket, rank)?.start_first(size)
    }

    fn start_first(mut self, size: usize) -> io::Result<(Place, Self)> {
        self.greet("1", "1")?;
        let most = self.ask("get_maxes", &[], "maxes")?;
        self.limits = Limits { key: most.parse("keylen_max")?, value: most.parse("vallen_max")? };
        self.job = self.ask("get_my_kvsname", &[], "my_kvsname")?.parse("kvsname")?;
        let appnum = self.ask("get_appnum", &[], "appnum")?.parse("appnum").ok();
        let universe = self.ask("get_universe_size", &[], "universe_size")?.parse("size").ok();
        Ok((Place::new(self.rank, size, appnum, universe), self))
    }

    /// PMI-2 on a socket.
    pub fn open_second(socket: OwnedFd, rank: usize, job: String) -> io::Result<(Place, Self)> {
        let mut pmi = Self { job, ..Self::new(socket, rank)? };
        pmi.greet("2", "0")?;
        pmi.version = Version::Two;
        let rank = rank.to_string();
        let fields = [("pmijobid", &*pmi.job), ("pmirank", &rank), ("threaded", "FALSE")];
        let about = pmi.ask("fullinit", &fields, "fullinit-response")?;
        pmi.rank = about.parse("rank")?;
        let key = [("key", "universeSize")];
        let universe = pmi.ask("info-getjobattr", &key, "info-getjobattr-response")?;
        let (appnum, universe) = (about.parse("appnum").ok(), universe.parse("value").ok());
        Ok((Place::new(pmi.rank, about.parse("size")?, appnum, universe), pmi))
    }

    /// Both versions open with this line of PMI-1.
    fn greet(&self, version: &str, subversion: &str) -> io::Result<()> {
        let fields = [("pmi_version", version), ("pmi_subversion", subversion)];
        match self.ask("init", &fields, "response_to_init")?.parse::<String>("pmi_version")? {
            theirs if theirs == version => Ok(()),
            theirs => Err(io::Error::other(format!("it speaks PMI-{theirs}, not PMI-{version}"))),
        }
    }

    fn send(&self, command: &str, fields: &[(&str, &str)]) -> io::Result<()> {
        let text = self.version.encode(command, fields);
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            match retry_on_intr(|| rustix::net::send(&self.socket, rest, SendFlags::NOSIGNAL)) {
                Err(Errno::PIPE | Errno::CONNRESET) => return Err(closed()),
                sent => rest = &rest[sent?..],
            }
        }
        Ok(())
    }

    fn receive(&self, inbox: &mut Vec<u8>, expected: &str) -> io::Result<Message> {
        let (message, taken) = loop {
            if let Some(decoded) = self.version.decode(inbox)? {
                break decoded;
            }
            let mut bytes = [0; 1024];
            match retry_on_intr(|| rustix::net::recv(&self.socket, &mut bytes, RecvFlags::empty()))
            {
                Ok((0, _)) | Err(Errno::CONNRESET) => return Err(closed()),
                received => inbox.extend(&bytes[..received?.0]),
            }
        };
        inbox.drain(..taken);
        let complaint = match message.refusal() {
            _ if message.command != expected => format!("sent {:?} for", message.command),
            Some(reason) => format!("gave the error {reason:?} in"),
            None => return Ok(message),
        };
        Err(io::Error::other(format!("the PMI server {complaint} `{expected}`")))
    }

    fn ask(&self, command: &str, fields: &[(&str, &str)], answer: &str) -> io::Result<Message> {
        let mut inbox = self.inbox.lock().unwrap_or_else(PoisonError::into_inner);
        self.send(command, fields)?;
        self.receive(&mut inbox, answer)
    }

    /// All ranks share one space of keys.
    fn key(&self, rank: usize, key: &str, piece: usize) -> io::Result<String> {
        let (key, Limits { key: keys, value: values }) =
            (format!("{key}-{rank}-{piece}"), &self.limits);
        (key.len() < *keys && *values > 3).then_some(key).ok_or_else(|| {
            let limits = format!("{keys} bytes a key and {values} a value");
            io::Error::other(format!("the PMI server's limits of {limits} are too low"))
        })
    }
}

fn closed() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the PMI server closed the connection")
}

impl Store for Pmi {
    fn put(&self, key: &str, value: &[u8]) -> io::Result<()> {
        let limit = self.limits.value.saturating_sub(1).clamp(3, LONGEST_PIECE);
        for (index, piece) in Pieces::split(value, limit).iter().enumerate() {
            let key = self.key(self.rank, key, index)?;
            let fields = [("kvsname", &*self.job), ("key", &key), ("value", piece)];
            match self.version {
                Version::One => self.ask("put", &fields, "put_result")?,
                Version::Two => self.ask("kvs-put", &fields[1..], "kvs-put-response")?,
            };
        }
        Ok(())
    }

    fn fence(&self) -> io::Result<()> {
        match self.version {
            Version::One => self.ask("barrier_in", &[], "barrier_out"),
            Version::Two => self.ask("kvs-fence", &[], "kvs-fence-response"),
        }
        .map(drop)
    }

    fn get(&self, rank: usize, key: &str) -> io::Result<Vec<u8>> {
        let (mut pieces, mut index, job) = (Pieces::default(), 0, self.job.as_str());
        loop {
            let key = self.key(rank, key, index)?;
            let answer = match self.version {
                Version::One => self.ask("get", &[("kvsname", job), ("key", &key)], "get_result"),
                Version::Two => {
                    let fields = [("jobid", job), ("srcid", &rank.to_string()), ("key", &key)];
                    self.ask("kvs-get", &fields, "kvs-get-response")
                }
            };
            if let Some(value) = pieces.add(&answer?.parse::<String>("value")?)? {
                return Ok(value);
            }
            index += 1;
        }
    }

    fn finalize(&self) -> io::Result<()> {
        let answer =
            if self.version == Version::One { "finalize_ack" } else { "finalize-response" };
        self.ask("finalize", &[], answer).map(drop)
    }

    fn abort(&self, status: u8) {
        // A launcher that cannot be told has no job left to kill.
        let _ = match self.version {
            Version::One => self.send("abort", &[("exitcode", &status.to_string())]),
            Version::Two => self.send("abort", &[("isworld", "TRUE"), ("msg", "abort")]),
        };
    }

    fn keeps_status(&self) -> bool {
        self.version == Version::One
    }

    fn lifeline(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
