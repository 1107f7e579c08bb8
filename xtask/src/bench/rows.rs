//! What is measured.

use std::str::FromStr;

use anyhow::{Error, Result, bail};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    /// The rows of the geometric mean.
    PointToPoint,
    Other,
    /// No MPI takes part.
    Hardware,
}

#[derive(Clone)]
pub struct Row {
    pub title: String,
    pub kernel: String,
    pub bytes: u32,
    pub ranks: usize,
    pub section: Section,
}

impl Row {
    pub fn is_slow(&self) -> bool {
        self.kernel == "idle"
    }
}

impl FromStr for Row {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kernel, bytes, ranks) = match text.split(':').collect::<Vec<_>>()[..] {
            [kernel, bytes] => (kernel, bytes, "2"),
            [kernel, bytes, ranks] => (kernel, bytes, ranks),
            _ => bail!("a row is KERNEL:BYTES or KERNEL:BYTES:RANKS"),
        };
        let section = match kernel {
            "pingpong" | "mprobe" | "stream" | "vector" | "posted" => Section::PointToPoint,
            "line" | "memcpy" => Section::Hardware,
            _ => Section::Other,
        };
        let (bytes, ranks) = (bytes.parse()?, ranks.parse()?);
        if ranks < 2 || (ranks > 2 && (section != Section::Other || kernel == "idle")) {
            bail!("{kernel} cannot run on {ranks} ranks");
        }
        Ok(Self { title: text.into(), kernel: kernel.into(), bytes, ranks, section })
    }
}

pub fn standard() -> Vec<Row> {
    let rows = [
        ("Ping-pong 8 B", "pingpong:8"),
        ("Ping-pong 4 KiB", "pingpong:4096"),
        ("Ping-pong 64 KiB", "pingpong:65536"),
        ("Ping-pong 4 MiB", "pingpong:4194304"),
        ("Matched-probe ping-pong 256 B", "mprobe:256"),
        ("Stream of 8 B messages, each", "stream:8"),
        ("Vector of doubles, stride 2, 512 KiB", "vector:524288"),
        ("4,096 posted receives, each", "posted:8"),
        ("Barrier", "barrier:0"),
        ("Allreduce 8 B", "allreduce:8"),
        ("Allreduce 4 MiB", "allreduce:4194304"),
        ("Broadcast 1 MiB", "bcast:1048576"),
        ("Alltoall 64 KiB", "alltoall:65536"),
        ("Communicator dup and free", "dup:0"),
        ("Barrier, 8 ranks", "barrier:0:8"),
        ("Allreduce 8 B, 8 ranks", "allreduce:8:8"),
        ("CPU time while waiting 1 s", "idle:0"),
        ("One cache line between cores", "line:0"),
        ("One memcpy of 4 MiB", "memcpy:4194304"),
    ];
    let row = |(title, text): (&str, &str)| Row {
        title: title.into(),
        ..text.parse().expect("a valid row")
    };
    rows.map(row).into()
}
