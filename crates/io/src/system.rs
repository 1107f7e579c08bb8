//! All that this crate asks of the operating system.

use std::io;
use std::ops::Range;
use std::path::Path;

use muster_engine::Buffer;

/// What a file system needs beyond POSIX.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    /// A client's cache is right only under a lock.
    Nfs,
    /// Files are striped, and a stripe is best written by one client.
    Lustre,
}

/// Zero leaves the choice to the file system.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stripes {
    pub size: u64,
    pub count: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct OpenFlags {
    pub read: bool,
    pub write: bool,
    pub create: bool,
    pub exclusive: bool,
    /// Before the umask.
    pub permissions: u32,
    /// For a file that this call creates on Lustre.
    pub stripes: Option<Stripes>,
}

pub type Job = Box<dyn FnOnce() + Send>;

pub trait FileSystem: Send + Sync {
    /// That of the file, or of the directory in which it would be made.
    fn kind(&self, path: &Path) -> Kind;
    fn open(&self, path: &Path, flags: OpenFlags) -> io::Result<Box<dyn Storage>>;
    fn delete(&self, path: &Path) -> io::Result<()>;
    fn host_name(&self) -> String;
}

/// An open file. Dropping it closes it. A buffer is plain bytes, and may be moved only in part.
pub trait Storage: Send + Sync {
    /// Zero at the end of the file.
    fn read_at(&self, offset: u64, bytes: &Buffer) -> io::Result<usize>;
    fn write_at(&self, offset: u64, bytes: &Buffer) -> io::Result<usize>;
    fn size(&self) -> io::Result<u64>;
    fn set_size(&self, size: u64) -> io::Result<()>;
    /// Reserves the first `size` bytes, which are not none.
    fn allocate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Waits for other openings of the file. A dead process holds no lock.
    fn lock(&self, range: Range<u64>, exclusive: bool) -> io::Result<()>;
    fn unlock(&self, range: Range<u64>) -> io::Result<()>;
    /// The bytes of the attribute `lustre.lov`.
    fn lustre_layout(&self) -> Option<Vec<u8>>;
    /// Runs a job while the caller goes on.
    fn run(&self, job: Job);
}
