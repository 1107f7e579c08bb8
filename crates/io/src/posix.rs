//! Linux's files. Reads and writes go through libc, so that a preloaded profiler sees them.

use std::fs::{self, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use muster_engine::{Buffer, spawn_without_signals};
use rustix::process::{Resource, getrlimit};

use crate::{FileSystem, Job, Kind, OpenFlags, Storage, layout};

const LUSTRE_SUPER_MAGIC: u32 = 0x0BD0_0BD0;
/// `O_LOV_DELAY_CREATE`: a new file gets no layout until it is given one.
const DELAY_CREATE: i32 = libc::O_NOCTTY | libc::O_ASYNC;
const LL_IOC_LOV_SETSTRIPE: libc::Ioctl = libc::_IOW::<libc::c_long>(b'f' as u32, 154);
/// Linux's limit for the value of an extended attribute.
const LARGEST_ATTRIBUTE: usize = 64 << 10;
/// A file that says `EAGAIN` is asked this often, this far apart, before that counts as an error.
const ATTEMPTS: u32 = 1000;
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(5);
/// More would not stay in a core's own cache.
const LONGEST_PREFETCH: usize = 512 << 10;

/// The file system of the host that this process runs on.
pub struct Posix;

impl FileSystem for Posix {
    fn kind(&self, path: &Path) -> Kind {
        match path.ancestors().take(2).find_map(|path| rustix::fs::statfs(path).ok()) {
            Some(found) if found.f_type == rustix::fs::NFS_SUPER_MAGIC => Kind::Nfs,
            Some(found) if found.f_type as u32 == LUSTRE_SUPER_MAGIC => Kind::Lustre,
            _ => Kind::Plain,
        }
    }

    fn open(&self, path: &Path, flags: OpenFlags) -> io::Result<Box<dyn Storage>> {
        let OpenFlags { read, write, create, mut exclusive, permissions, stripes } = flags;
        let mut options = OpenOptions::new();
        options.read(read).write(write).create(create).mode(permissions);
        if let Some(stripes) = stripes.filter(|_| create) {
            let file =
                options.clone().create_new(exclusive).custom_flags(DELAY_CREATE).open(path)?;
            let mut request = layout::request(stripes);
            // These are hints: a file that has a layout, or cannot have this one, goes without.
            // SAFETY: the request is a whole `lov_user_md_v1`.
            unsafe { libc::ioctl(file.as_raw_fd(), LL_IOC_LOV_SETSTRIPE, request.as_mut_ptr()) };
            exclusive = false;
        }
        let file = options.create_new(exclusive).open(path)?;
        if file.metadata()?.is_dir() {
            return Err(io::Error::from_raw_os_error(libc::EISDIR));
        }
        Ok(Box::new(Descriptor { file, worker: OnceLock::new() }))
    }

    fn delete(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn host_name(&self) -> String {
        rustix::system::uname().nodename().to_string_lossy().into_owned()
    }
}

struct Descriptor {
    file: fs::File,
    /// Started for the first job. The thread ends with this sender.
    worker: OnceLock<mpsc::Sender<Job>>,
}

/// The result of a call that gives -1 and sets `errno`, once it is neither `EINTR` nor `EAGAIN`.
fn patiently(call: impl Fn() -> isize) -> io::Result<usize> {
    let mut attempts = 1;
    loop {
        let error = match usize::try_from(call()) {
            Ok(result) => return Ok(result),
            Err(_) => io::Error::last_os_error(),
        };
        match error.kind() {
            io::ErrorKind::Interrupted => {}
            io::ErrorKind::WouldBlock if attempts < ATTEMPTS => {
                attempts += 1;
                std::thread::sleep(BETWEEN_ATTEMPTS);
            }
            _ => return Err(error),
        }
    }
}

/// Linux would give the same error, but also a SIGXFSZ, which ends the process.
fn check_size_limit(size: u64) -> io::Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(limit) if size > limit => Err(io::Error::from_raw_os_error(libc::EFBIG)),
        _ => Ok(()),
    }
}

impl Descriptor {
    /// Locks of an open file description, unlike a process's, outlast the close of another one.
    fn set_lock(&self, range: Range<u64>, kind: i32) -> io::Result<()> {
        let (l_start, l_len) = (range.start as i64, (range.end - range.start) as i64);
        let l_whence = libc::SEEK_SET as i16;
        let lock = libc::flock { l_type: kind as i16, l_whence, l_start, l_len, l_pid: 0 };
        // SAFETY: the command reads one `flock`.
        patiently(|| unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_OFD_SETLKW, &lock) } as _)
            .map(drop)
    }
}

impl Storage for Descriptor {
    fn read_at(&self, offset: u64, bytes: &Buffer) -> io::Result<usize> {
        let (fd, start) = (self.file.as_raw_fd(), bytes.base().cast());
        assert!(bytes.is_bytes());
        // SAFETY: the buffer was vouched for, and its bytes follow its base.
        patiently(|| unsafe { libc::pread(fd, start, bytes.size(), offset as i64) })
    }

    fn write_at(&self, offset: u64, bytes: &Buffer) -> io::Result<usize> {
        let (fd, start) = (self.file.as_raw_fd(), bytes.base().cast());
        assert!(bytes.is_bytes());
        // A write that only ends past the limit is cut short, with no signal.
        check_size_limit(offset + 1)?;
        // The kernel copies under the file's lock. Fetched now, the bytes come while another has it.
        if bytes.size() <= LONGEST_PREFETCH {
            muster_engine::will_read(bytes.base(), bytes.size());
        }
        // SAFETY: the buffer was vouched for, and its bytes follow its base.
        patiently(|| unsafe { libc::pwrite(fd, start, bytes.size(), offset as i64) })
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        if size > self.size()? {
            check_size_limit(size)?;
        }
        self.file.set_len(size)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        check_size_limit(size)?;
        loop {
            // SAFETY: it takes only numbers.
            match unsafe { libc::posix_fallocate(self.file.as_raw_fd(), 0, size as i64) } {
                0 => return Ok(()),
                libc::EINTR => {}
                code => return Err(io::Error::from_raw_os_error(code)),
            }
        }
    }

    fn sync(&self) -> io::Result<()> {
        match self.file.sync_data() {
            // A device such as /dev/null has nothing to make lasting.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            result => result,
        }
    }

    fn lock(&self, range: Range<u64>, exclusive: bool) -> io::Result<()> {
        self.set_lock(range, if exclusive { libc::F_WRLCK } else { libc::F_RDLCK })
    }

    fn unlock(&self, range: Range<u64>) -> io::Result<()> {
        self.set_lock(range, libc::F_UNLCK)
    }

    fn lustre_layout(&self) -> Option<Vec<u8>> {
        let mut value = vec![0; LARGEST_ATTRIBUTE];
        let len = rustix::fs::fgetxattr(&self.file, "lustre.lov", &mut value).ok()?;
        value.truncate(len);
        Some(value)
    }

    fn run(&self, job: Job) {
        let worker = self.worker.get_or_init(|| {
            let (sender, jobs) = mpsc::channel::<Job>();
            _ = spawn_without_signals(muster_engine::DISK_THREAD, || {
                jobs.into_iter().for_each(|job| job())
            });
            sender
        });
        // With no thread to be had, only the overlap is lost.
        if let Err(mpsc::SendError(job)) = worker.send(job) {
            job();
        }
    }
}
