//! What is measured.

use std::str::FromStr;

use anyhow::{Error, Result, bail};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    /// Between two ranks.
    PointToPoint,
    Files,
    Other,
    /// No MPI takes part.
    Hardware,
}

/// How a row's jobs are launched.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setup {
    Default,
    /// With ULFM turned on.
    Tolerant,
    /// All traffic goes over TCP on loopback.
    Tcp,
    /// As by default, but in a job of its own, since meeting other worlds may slow an MPI for good.
    Spawning,
}

#[derive(Clone)]
pub struct Row {
    pub title: String,
    pub kernel: String,
    pub bytes: u32,
    pub ranks: usize,
    pub section: Section,
    pub setup: Setup,
}

impl Row {
    /// One that is not of `bench.c`.
    pub fn named(title: String) -> Self {
        let (section, setup) = (Section::Other, Setup::Default);
        Self { title, kernel: String::new(), bytes: 0, ranks: 2, section, setup }
    }

    /// Slow rows take about a second a round, and the peers take several to launch many ranks.
    pub fn most_rounds(&self) -> usize {
        match &*self.kernel {
            "launch" if self.ranks > 8 => 3,
            "idle" | "spawn" | "kill" | "launch" => 9,
            "write" | "read" if self.bytes < 1024 => 9,
            _ => usize::MAX,
        }
    }

    /// It times messages, collectives or one-sided calls in a healthy job.
    pub fn is_communication(&self) -> bool {
        matches!(self.section, Section::PointToPoint | Section::Other)
            && matches!(self.setup, Setup::Default | Setup::Tcp)
            && !self.is_launch()
            && self.kernel != "idle"
    }

    /// It is a whole job that does nothing.
    pub fn is_launch(&self) -> bool {
        self.kernel == "launch"
    }

    /// The last rank dies, so the job serves only once.
    pub fn kills(&self) -> bool {
        self.kernel == "kill"
    }
}

impl FromStr for Row {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let over_tcp = text.strip_prefix("tcp/");
        let (kernel, bytes, ranks) = match over_tcp.unwrap_or(text).split(':').collect::<Vec<_>>()[..]
        {
            [kernel, bytes] => (kernel, bytes, "2"),
            [kernel, bytes, ranks] => (kernel, bytes, ranks),
            _ => bail!("a row is [tcp/]KERNEL:BYTES[:RANKS]"),
        };
        let section = match kernel {
            "pingpong" | "rewrite" | "mprobe" | "stream" | "vector" | "posted" => {
                Section::PointToPoint
            }
            "write" | "read" => Section::Files,
            "line" | "queue" | "memcpy" | "relay" | "trade" | "deal" | "attach" | "socket"
            | "pieces" | "duplex" | "turns" => Section::Hardware,
            _ => Section::Other,
        };
        let setup = match (kernel, over_tcp) {
            ("agree" | "shrink" | "kill" | "spawn", Some(_)) => {
                bail!("{kernel} is not measured over TCP")
            }
            ("spawn", None) => Setup::Spawning,
            ("agree" | "shrink" | "kill", None) => Setup::Tolerant,
            (_, Some(_)) => Setup::Tcp,
            (_, None) => Setup::Default,
        };
        let (bytes, ranks) = (bytes.parse()?, ranks.parse()?);
        let takes_more = matches!(section, Section::Other | Section::Files)
            || matches!(kernel, "turns" | "deal");
        if ranks < 2 || ranks > 2 && (!takes_more || kernel == "idle") {
            bail!("{kernel} cannot run on {ranks} ranks");
        }
        Ok(Self { title: text.into(), kernel: kernel.into(), bytes, ranks, section, setup })
    }
}

pub fn standard() -> Vec<Row> {
    let rows = [
        // Beside the row that it bounds, so that both meet the machine in the same state.
        ("One cache line between cores", "line:0"),
        ("Ping-pong 8 B", "pingpong:8"),
        ("Ping-pong 4 KiB", "pingpong:4096"),
        ("Ping-pong 64 KiB", "pingpong:65536"),
        ("Ping-pong 4 MiB", "pingpong:4194304"),
        ("Matched-probe ping-pong 256 B", "mprobe:256"),
        ("Stream of 8 B messages, each", "stream:8"),
        ("Bare shared-memory stream, each", "queue:8"),
        ("Vector of doubles, stride 2, 512 KiB", "vector:524288"),
        ("4,096 posted receives, each", "posted:8"),
        ("Barrier", "barrier:0"),
        ("Allreduce 8 B", "allreduce:8"),
        ("Allreduce 4 MiB", "allreduce:4194304"),
        ("Broadcast 1 MiB", "bcast:1048576"),
        ("Alltoall 64 KiB", "alltoall:65536"),
        ("Communicator dup and free", "dup:0"),
        ("Put 8 B and flush", "put:8"),
        ("Fetch-and-add and flush", "fetchadd:8"),
        ("Spawn, merge and disconnect", "spawn:0"),
        ("Barrier, 8 ranks", "barrier:0:8"),
        ("Allreduce 8 B, 8 ranks", "allreduce:8:8"),
        ("Allreduce 4 MiB, 8 ranks", "allreduce:4194304:8"),
        ("Broadcast 1 MiB, 8 ranks", "bcast:1048576:8"),
        ("Alltoall 64 KiB, 8 ranks", "alltoall:65536:8"),
        ("Launch, Init and Finalize", "launch:0"),
        ("Launch, Init and Finalize, 64 ranks", "launch:0:64"),
        ("CPU time while waiting 1 s", "idle:0"),
        ("Agree", "agree:0"),
        ("Agree, 8 ranks", "agree:0:8"),
        ("Shrink and free", "shrink:0"),
        ("Shrink and free, 8 ranks", "shrink:0:8"),
        ("From a kill to the error", "kill:0"),
        ("From a kill to all errors, 8 ranks", "kill:0:8"),
        ("Collective write, 64 B records", "write:64"),
        ("Collective write, 47,008 B records", "write:47008"),
        ("Collective read, 64 B records", "read:64"),
        ("Collective read, 47,008 B records", "read:47008"),
        ("TCP ping-pong 8 B", "tcp/pingpong:8"),
        ("TCP ping-pong 4 KiB", "tcp/pingpong:4096"),
        ("TCP ping-pong 64 KiB", "tcp/pingpong:65536"),
        ("TCP ping-pong 4 MiB", "tcp/pingpong:4194304"),
        ("TCP matched-probe ping-pong 256 B", "tcp/mprobe:256"),
        ("TCP stream of 8 B messages, each", "tcp/stream:8"),
        ("TCP vector of doubles, 512 KiB", "tcp/vector:524288"),
        ("TCP allreduce 8 B", "tcp/allreduce:8"),
        ("TCP allreduce 4 MiB", "tcp/allreduce:4194304"),
        ("One memcpy of 64 KiB", "memcpy:65536"),
        ("One memcpy of 4 MiB", "memcpy:4194304"),
        ("Bare shared-memory ping-pong 64 KiB", "relay:65536"),
        ("Bare shared-memory alltoall 64 KiB", "trade:65536"),
        ("Bare alltoall 64 KiB, 8 ranks", "deal:65536:8"),
        ("One process_vm_readv of 64 KiB", "attach:65536"),
        ("One process_vm_readv of 4 MiB", "attach:4194304"),
        ("Bare socket ping-pong 8 B", "socket:8"),
        ("Bare socket ping-pong 512 KiB", "socket:524288"),
        ("Bare socket ping-pong 4 MiB", "socket:4194304"),
        ("The same, in writes of 252 KiB", "pieces:4194304"),
        ("One turn on a CPU each, 8 ranks", "turns:0:8"),
    ];
    let row = |(title, text): (&str, &str)| Row {
        title: title.into(),
        ..text.parse().expect("a valid row")
    };
    rows.map(row).into()
}
