//! A running copy of the benchmark, whose ranks sleep until they are told what to measure.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::mpi::Mpi;
use super::rows::Row;
use crate::workspace::execute;

const LIMIT: Duration = Duration::from_secs(120);

pub struct Job {
    name: &'static str,
    launcher: Child,
    /// In rank order.
    ranks: Vec<BufReader<UnixStream>>,
    _directory: TempDir,
}

fn read_line(rank: &mut BufReader<UnixStream>) -> Result<String> {
    let mut line = String::new();
    ensure!(rank.read_line(&mut line)? > 0, "a rank has ended");
    Ok(line)
}

/// The microseconds of a job that does nothing.
pub fn time_launch(mpi: &Mpi, row: &Row) -> Result<f64> {
    let (mut launch, start) = (mpi.launch(row.ranks, row.setup), Instant::now());
    execute(launch.env("MPIEXEC_TIMEOUT", LIMIT.as_secs().to_string()).stdin(Stdio::null()))?;
    Ok(1e6 * start.elapsed().as_secs_f64())
}

impl Job {
    pub fn start(mpi: &Mpi, row: &Row, multiple: bool) -> Result<Self> {
        let directory = tempfile::tempdir()?;
        let listener = UnixListener::bind(directory.path().join("socket"))?;
        listener.set_nonblocking(true)?;
        let mut launch = mpi.launch(row.ranks, row.setup);
        if row.kills() {
            launch.stderr(Stdio::null());
        }
        launch.arg(directory.path()).arg(if multiple { "multiple" } else { "single" });
        let launcher = launch
            .stdin(Stdio::null())
            .spawn()
            .with_context(|| format!("cannot run {launch:?}"))?;
        let mut job = Self { name: mpi.name, launcher, ranks: Vec::new(), _directory: directory };

        let mut greeted = Vec::new();
        for _ in 0..row.ranks {
            let mut rank = BufReader::new(job.accept(&listener)?);
            let greeting = read_line(&mut rank)?;
            let (number, version) = greeting.split_once(' ').context("a rank gave no version")?;
            ensure!(mpi.wrote(version), "the job of {} has loaded {version}", mpi.name);
            greeted.push((number.parse::<usize>()?, rank));
        }
        greeted.sort_by_key(|&(number, _)| number);
        job.ranks = greeted.into_iter().map(|(_, rank)| rank).collect();
        Ok(job)
    }

    fn accept(&mut self, listener: &UnixListener) -> Result<UnixStream> {
        let started = Instant::now();
        while started.elapsed() < LIMIT && self.launcher.try_wait()?.is_none() {
            match listener.accept() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    std::thread::sleep(Duration::from_millis(10));
                }
                accepted => {
                    let (stream, _) = accepted?;
                    stream.set_read_timeout(Some(LIMIT))?;
                    return Ok(stream);
                }
            }
        }
        bail!("the job of {} did not start", self.name)
    }

    /// Rank 0's microseconds, or the slowest survivor's. All ranks are asleep again when this returns.
    pub fn measure(&mut self, row: &Row) -> Result<f64> {
        let order = format!("{} {}\n", row.kernel, row.bytes);
        let mut ask = || -> Result<f64> {
            self.ranks
                .iter_mut()
                .try_for_each(|rank| rank.get_mut().write_all(order.as_bytes()))?;
            let survivors = self.ranks.iter_mut().take(row.ranks - usize::from(row.kills()));
            let answers = survivors.map(|rank| Ok(read_line(rank)?.trim().parse()?));
            let answers = answers.collect::<Result<Vec<f64>>>()?;
            Ok(if row.kills() { answers.into_iter().fold(0.0, f64::max) } else { answers[0] })
        };
        ask().with_context(|| format!("{} failed on the row \"{}\"", self.name, row.title))
    }
}

impl Drop for Job {
    /// Ranks finalize when their sockets close. Any launcher ends stuck ones on SIGTERM.
    fn drop(&mut self) {
        self.ranks.clear();
        let closed = Instant::now();
        while matches!(self.launcher.try_wait(), Ok(None)) {
            if closed.elapsed() > Duration::from_secs(10) {
                _ = kill_process(Pid::from_child(&self.launcher), Signal::TERM);
                _ = self.launcher.wait();
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
