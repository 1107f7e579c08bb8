//! `--trace`: turns the ranks' records into one file of Chrome's trace events, which Perfetto opens.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::SystemTime;

use muster_watch::{Passage, Record};

use crate::Error;
use crate::events::{Mailbox, Watch, mailbox};

struct Batch {
    host: usize,
    rank: u32,
    records: Vec<u8>,
}

/// A thread writes, so that a slow disk holds up the ranks and not the heartbeats.
pub struct Trace {
    batches: mpsc::Sender<Batch>,
    /// The host of each batch that has been written, or the error that ended the writing.
    written: Mailbox<Result<usize, Error>>,
    writer: JoinHandle<()>,
}

impl Trace {
    pub fn start(file: File, path: &Path) -> io::Result<Self> {
        let ((batches, queue), (post, written)) = (mpsc::channel::<Batch>(), mailbox()?);
        let failure = Error::system(format!("write the trace to {}", path.display()));
        let write = move || {
            let mut timeline = Timeline::new(BufWriter::with_capacity(1 << 20, file));
            let all = queue.iter().try_for_each(|Batch { host, rank, records }| {
                timeline.add(rank, &records).map(|()| post(Ok(host)))
            });
            if let Err(cause) = all.and_then(|()| timeline.finish()) {
                post(Err(failure(cause)));
            }
        };
        let writer = std::thread::Builder::new().name("trace".into()).spawn(write)?;
        Ok(Self { batches, written, writer })
    }

    pub fn add(&self, host: usize, rank: u32, records: Vec<u8>) {
        // If the writer has failed, its error is in the mail.
        _ = self.batches.send(Batch { host, rank, records });
    }

    pub fn watch(&self) -> Watch<'_> {
        (crate::events::Event::Traced, self.written.watch().1)
    }

    pub fn take_written(&self) -> Vec<Result<usize, Error>> {
        self.written.take_all()
    }

    pub fn finish(self) -> Result<(), Error> {
        drop(self.batches);
        // A panic there has been reported.
        _ = self.writer.join();
        self.written.take_all().into_iter().try_for_each(|written| written.map(drop))
    }
}

struct Timeline<W> {
    out: W,
    /// Nanoseconds since 1970.
    origin: u64,
    latest: u64,
    /// The calls that are under way, by rank and thread.
    open: HashMap<(u32, u32), usize>,
}

fn text(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

impl<W: Write> Timeline<W> {
    fn new(out: W) -> Self {
        let origin = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        Self { out, origin, latest: origin, open: HashMap::new() }
    }

    /// Begins an event, of which the caller writes the rest.
    fn event(&mut self, phase: char, (rank, thread): (u32, u32), time: u64) -> io::Result<&mut W> {
        self.latest = self.latest.max(time);
        // Another host's clock may be behind.
        let nanoseconds = time.saturating_sub(self.origin);
        let (whole, part) = (nanoseconds / 1000, nanoseconds % 1000);
        write!(self.out, r#"{{"ph":"{phase}","pid":{rank},"tid":{thread},"ts":{whole}.{part:03}"#)?;
        Ok(&mut self.out)
    }

    fn add(&mut self, rank: u32, mut records: &[u8]) -> io::Result<()> {
        while let Ok((record, rest)) = postcard::take_from_bytes(records) {
            records = rest;
            let (Record::Enter { thread, .. }
            | Record::Leave { thread, .. }
            | Record::Send { thread, .. }
            | Record::Receive { thread, .. }) = record;
            let track = (rank, thread);
            if !self.open.contains_key(&track) {
                self.introduce(track)?;
            }
            let open = self.open.entry(track).or_default();
            match record {
                Record::Enter { time, call, on, .. } => {
                    *open += 1;
                    let out = self.event('B', track, time)?;
                    write!(out, r#","name":{}"#, text(call))?;
                    if !on.is_empty() {
                        write!(out, r#","args":{{"on":{}}}"#, text(on))?;
                    }
                    writeln!(out, "}},")?;
                }
                Record::Leave { time, .. } => {
                    *open = open.saturating_sub(1);
                    writeln!(self.event('E', track, time)?, "}},")?;
                }
                Record::Send { time, message, .. } => self.message(track, time, message, true)?,
                Record::Receive { time, message, .. } => {
                    self.message(track, time, message, false)?
                }
            }
        }
        Ok(())
    }

    fn introduce(&mut self, track: (u32, u32)) -> io::Result<()> {
        if self.open.is_empty() {
            writeln!(self.out, r#"{{"traceEvents":["#)?;
        }
        let rank = track.0;
        let name = format!(r#""name":"process_name","args":{{"name":"rank {rank}"}}"#);
        let order = format!(r#""name":"process_sort_index","args":{{"sort_index":{rank}}}"#);
        [name, order].iter().try_for_each(|it| writeln!(self.event('M', track, 0)?, ",{it}}},"))
    }

    /// An arrow needs a slice at each end, and the background thread is in no call.
    fn message(
        &mut self,
        track: (u32, u32),
        time: u64,
        it: Passage,
        is_sent: bool,
    ) -> io::Result<()> {
        let (Passage { peer, serial, tag, bytes, on }, rank) = (it, track.0);
        let (name, phase, from, to) =
            if is_sent { ("send", 's', rank, peer) } else { ("receive", 'f', peer, rank) };
        let arguments = format!(r#""peer":{peer},"tag":{tag},"bytes":{bytes},"on":{}"#, text(on));
        let out = self.event('X', track, time)?;
        writeln!(out, r#","dur":0.001,"name":"{name}","args":{{{arguments}}}}},"#)?;
        // Ranks have 17 bits.
        let id = u64::from(serial) << 34 | u64::from(from) << 17 | u64::from(to);
        let out = self.event(phase, track, time)?;
        writeln!(out, r#","name":"message","cat":"mpi","id":"{id:#x}","bp":"e"}},"#)
    }

    /// The calls in which the job was ended last until the end.
    fn finish(mut self) -> io::Result<()> {
        if self.open.is_empty() {
            writeln!(self.out, r#"{{"traceEvents":["#)?;
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        for (track, calls) in std::mem::take(&mut self.open) {
            for _ in 0..calls {
                let out = self.event('E', track, self.latest.max(now))?;
                writeln!(out, r#","args":{{"unfinished":true}}}},"#)?;
            }
        }
        // So that no event above had to know whether it was the last.
        writeln!(self.out, r#"{{"ph":"M","name":"trace_end"}}],"displayTimeUnit":"ns"}}"#)?;
        self.out.flush()
    }
}
