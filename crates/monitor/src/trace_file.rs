//! The memory, shared with the daemon, in which a rank gathers its trace.

use std::io;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering::Release};

use muster_watch::{News, Record, TRACE_BYTES, TraceMark};
use rustix::mm::{MapFlags, ProtFlags, mmap};

use crate::line::Line;

/// It is never unmapped.
pub struct TraceFile {
    start: NonNull<u8>,
    mark: TraceMark,
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for TraceFile {}

impl TraceFile {
    /// The daemon has made the file [`TRACE_BYTES`] long.
    pub fn map(file: OwnedFd) -> io::Result<Self> {
        let (anywhere, access) = (std::ptr::null_mut(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: a new mapping, at an address that the kernel chooses, disturbs no memory.
        let start = unsafe { mmap(anywhere, TRACE_BYTES, access, MapFlags::SHARED, file, 0)? };
        Ok(Self {
            start: NonNull::new(start.cast()).expect("mmap gave null"),
            mark: TraceMark::default(),
        })
    }

    fn parts(&mut self) -> (&AtomicU64, &mut [u8]) {
        // SAFETY: both lie in the mapping, which is aligned, and nothing else writes it.
        unsafe {
            let records = self.start.add(TraceMark::BYTES).as_ptr();
            let records = std::slice::from_raw_parts_mut(records, TRACE_BYTES - TraceMark::BYTES);
            (self.start.cast().as_ref(), records)
        }
    }

    fn set_mark(&mut self, mark: TraceMark) {
        self.mark = mark;
        self.parts().0.store(mark.encode(), Release);
    }

    /// Sends what it has if the record does not fit. One that is longer than all of it is lost.
    pub fn add(&mut self, record: &Record, line: &Line) {
        let TraceMark { batches, len } = self.mark;
        let (full, free) = self.parts().1.split_at_mut(len as usize);
        match postcard::to_slice(record, free).map(|bytes| bytes.len() as u32) {
            Ok(added) => self.set_mark(TraceMark { batches, len: len + added }),
            Err(_) if len == 0 => {}
            Err(_) => {
                line.tell(&News::Trace(full.to_vec()));
                self.set_mark(TraceMark { batches: batches.wrapping_add(1), len: 0 });
                self.add(record, line);
            }
        }
    }
}
