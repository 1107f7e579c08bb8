//! Files that the ranks of a communicator open together.

mod access;
mod options;
mod running;

use std::io::SeekFrom;
use std::path::Path;
use std::sync::Arc;

pub use access::Position;
use muster_engine::{Engine, Status};
use muster_io::{Hints, Whence};
pub use options::OpenOptions;
use parking_lot::Mutex;
use running::Accesses;

use crate::process::{engine, enter};
use crate::tracking::{Call, Visit};
use crate::{Comm, Error, Result, View};

/// The files that were dropped and are still closing, and the first error of one.
static DROPPED: Mutex<(usize, Option<Error>)> = Mutex::new((0, None));

/// A file that all ranks of a communicator have open.
///
/// Each rank sees the part that its [`View`] shows. In a collective call, one rank's error is that
/// of all. Dropping it closes it in the background, and an error of that fails the job at its end.
///
/// ```
/// use muster_mpi::{File, View};
///
/// muster_mpi::run(4, |world| {
///     # let directory = tempfile::tempdir()?;
///     # let path = world.bcast_value(Some(directory.path().join("columns")), 0)?;
///     // Each rank has one column of a matrix with 100 rows.
///     let rank = world.rank();
///     let file = File::create(&world, &path)?;
///     file.set_view(View::subarray::<f64, 2>([100, 4], [0..100, rank..rank + 1]))?;
///     file.write_all(0, &[rank as f64; 100])?;
///     file.close()?;
///
///     let (file, mut row) = (File::open(&world, &path)?, [0.0; 4]);
///     file.read_all(0, &mut row)?;
///     assert_eq!(row, [0.0, 1.0, 2.0, 3.0]);
///     Ok(())
/// });
/// ```
pub struct File {
    raw: Arc<muster_io::File>,
    accesses: Accesses,
    is_open: bool,
}

fn block_on<R>(call: impl Future<Output = muster_io::Result<R>>) -> Result<R> {
    Ok(enter()?.block_on(call)?)
}

async fn close(engine: &Engine, file: &muster_io::File, accesses: &Accesses) -> muster_io::Result {
    let ended = accesses.end(engine).await;
    file.close().await.and(ended.map_err(Into::into))
}

fn checked_size(bytes: u64) -> muster_io::Result<u64> {
    let message = || format!("no file can have {bytes} bytes");
    let refuse = |_| muster_io::Error::refused(muster_io::Class::Arg, message());
    i64::try_from(bytes).map(|_| bytes).map_err(refuse)
}

fn whence(position: SeekFrom) -> (i64, Whence) {
    match position {
        SeekFrom::Start(offset) => (offset.try_into().unwrap_or(i64::MAX), Whence::Set),
        SeekFrom::Current(offset) => (offset, Whence::Current),
        SeekFrom::End(offset) => (offset, Whence::End),
    }
}

impl File {
    /// Opens a file to be read. It is collective.
    #[track_caller]
    pub fn open(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        Self::options().read(true).open(comm, path)
    }

    /// Opens an empty file to be read and written, in place of any that is there. It is collective.
    #[track_caller]
    pub fn create(comm: &Comm, path: impl AsRef<Path>) -> Result<Self> {
        Self::options().read(true).write(true).create(true).truncate(true).open(comm, path)
    }

    /// Other ways to open one, with all switches off.
    pub fn options() -> OpenOptions {
        OpenOptions::default()
    }

    #[track_caller]
    fn visit(&self, call: Call) -> Visit {
        call.begin_on(|| self.raw.name())
    }

    /// Writes all data to the disk, and closes the file. It is collective.
    ///
    /// It first waits for the file's nonblocking accesses. Only their requests have their errors.
    #[track_caller]
    pub fn close(mut self) -> Result {
        let _visit = self.visit(Call::File_close);
        self.is_open = false;
        block_on(close(enter()?, &self.raw, &self.accesses))
    }

    /// Changes what this rank sees, and moves both pointers to the start of it. It is collective.
    #[track_caller]
    pub fn set_view(&self, view: View) -> Result {
        let _visit = self.visit(Call::File_set_view);
        block_on(self.raw.set_view(view.checked().map(|view| (view, Hints::default()))))
    }

    /// Its length in bytes.
    pub fn size(&self) -> Result<u64> {
        Ok(self.raw.size()?)
    }

    /// Cuts or extends it to so many bytes. It is collective.
    #[track_caller]
    pub fn set_size(&self, bytes: u64) -> Result {
        let _visit = self.visit(Call::File_set_size);
        block_on(self.raw.set_size(checked_size(bytes)))
    }

    /// Reserves space on the disk for its first bytes. It is collective.
    #[track_caller]
    pub fn preallocate(&self, bytes: u64) -> Result {
        let _visit = self.visit(Call::File_preallocate);
        block_on(self.raw.preallocate(checked_size(bytes)))
    }

    /// Writes all data to the disk, where all ranks then see it. It is collective.
    #[track_caller]
    pub fn sync(&self) -> Result {
        let _visit = self.visit(Call::File_sync);
        block_on(self.raw.sync())
    }

    /// Whether accesses that overlap take effect whole, one after another. It is collective.
    #[track_caller]
    pub fn set_atomicity(&self, is_atomic: bool) -> Result {
        let _visit = self.visit(Call::File_set_atomicity);
        block_on(self.raw.set_atomicity(is_atomic))
    }

    /// The [hints](OpenOptions::hint) that are in force.
    pub fn hints(&self) -> Vec<(String, String)> {
        self.raw.hints().0
    }

    /// Moves this rank's own pointer, in items of its view, and gives the new position.
    pub fn seek(&self, position: SeekFrom) -> Result<u64> {
        let (offset, whence) = whence(position);
        Ok(self.raw.seek(offset, whence).and_then(|()| self.raw.position())?)
    }

    /// Moves the pointer that all ranks share. It is collective.
    #[track_caller]
    pub fn seek_shared(&self, position: SeekFrom) -> Result {
        let _visit = self.visit(Call::File_seek_shared);
        block_on(self.raw.seek_shared(Ok(whence(position))))
    }

    /// Where the pointer is that all ranks share.
    #[track_caller]
    pub fn shared_position(&self) -> Result<u64> {
        let _visit = self.visit(Call::File_get_position_shared);
        block_on(self.raw.shared_position())
    }
}

impl Drop for File {
    /// This rank may be on its way out with an error, so it must not wait for the others.
    fn drop(&mut self) {
        let (Ok(engine), true) = (enter(), self.is_open) else { return };
        let (file, note) = (Arc::clone(&self.raw), |error: Option<Error>| {
            let (closing, first) = &mut *DROPPED.lock();
            // The program hears of a death wherever it matters.
            let error =
                error.filter(|error| !matches!(error, Error::ProcFailed { .. } | Error::Revoked));
            (*closing, *first) = (*closing - 1, first.take().or(error));
        });
        let accesses = self.accesses.clone();
        DROPPED.lock().0 += 1;
        let closing = engine.spawn(engine.own(), async move {
            note(close(engine, &file, &accesses).await.err().map(Into::into));
            Ok(Status::EMPTY)
        });
        match closing {
            Ok(id) => _ = engine.release(id),
            Err(error) => note(Some(error.into())),
        }
    }
}

impl std::fmt::Debug for File {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_map().entries(self.hints()).finish()
    }
}

/// Before this process leaves its job.
pub(crate) fn await_dropped() -> Result {
    engine().wait_until(|| {
        let (closing, first) = &mut *DROPPED.lock();
        (*closing == 0 && running::have_all_ended()).then(|| first.take().map_or(Ok(()), Err))
    })
}
