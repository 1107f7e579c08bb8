//! Files, and the reads and writes that are under way on them.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::sync::{Arc, LazyLock};

use muster_engine::{RequestId, Status};
use muster_io::{Class, Direction, File, Hints};
use parking_lot::Mutex;

use super::datarep::{Converted, Datarep};
use super::errhandler::Handler;
use super::info;
use super::recipe::Ingredient;
use super::session::Ancestor;
use super::status::StatusOut;
use crate::abi::*;
use crate::arg::Arg;
use crate::error::{Error, Result, error};
use crate::runtime::engine;
use crate::table::{Kind, Table};

pub static FILES: Table<Object, MPI_File> =
    Table::new(Kind { number: 4, noun: "a file", class: MPI_ERR_FILE, null: MPI_FILE_NULL });

/// That of `MPI_FILE_NULL`, which a new file inherits.
static DEFAULT_HANDLER: LazyLock<Mutex<Handler>> =
    LazyLock::new(|| Handler::predefined(MPI_ERRORS_RETURN).into());

pub struct Object {
    pub file: Arc<File>,
    pub handle: MPI_File,
    pub amode: c_int,
    pub session: Ancestor,
    handler: Mutex<Handler>,
    pub view: Mutex<Arc<Seen>>,
    /// A split collective that has begun.
    pub split: Mutex<Option<(RequestId, Arc<Operation>)>>,
    /// Reads and writes whose requests the program has freed, and the first error of any.
    orphans: Mutex<Orphans>,
}

#[derive(Default)]
struct Orphans {
    running: VecDeque<(RequestId, Arc<Operation>)>,
    error: Option<muster_io::Error>,
}

/// A view, as the program gave it.
pub struct Seen {
    pub etype: Ingredient,
    pub filetype: Ingredient,
    pub datarep_name: Vec<u8>,
    pub datarep: Datarep,
}

pub fn adopt(file: Arc<File>, amode: c_int, session: Ancestor) -> Result<MPI_File> {
    let [etype, filetype] = [MPI_BYTE; 2].map(Ingredient::Predefined);
    let view = Seen { etype, filetype, datarep_name: "native".into(), datarep: Datarep::Native };
    let (view, handler) = (Arc::new(view).into(), DEFAULT_HANDLER.lock().clone().into());
    let (split, orphans) = Default::default();
    let make = |handle| Object { file, handle, amode, session, handler, view, split, orphans };
    FILES.insert_with(|handle| make(handle).into())
}

fn find(handle: MPI_File) -> Option<Arc<Object>> {
    FILES.find(handle).map(|object| Arc::clone(&object))
}

pub fn get(handle: Arg<MPI_File>) -> Result<Arc<Object>> {
    find(handle.get()).ok_or_else(|| FILES.refuse(handle))
}

impl Object {
    pub fn handler(&self) -> Handler {
        self.handler.lock().clone()
    }

    /// Takes over a freed request.
    pub fn keep_orphan(&self, id: RequestId, operation: Arc<Operation>) {
        self.orphans.lock().running.push_back((id, operation));
        self.conclude_orphans(|id| !matches!(engine().peek(id), Ok(None)));
    }

    /// Waits for all that was freed, and gives its first error.
    pub fn await_orphans(&self) -> Result {
        self.conclude_orphans(|_| true);
        self.orphans.lock().error.take().map_or(Ok(()), |error| Err(error.into()))
    }

    fn conclude_orphans(&self, is_due: impl Fn(RequestId) -> bool) {
        // A conversion is the program's code, and runs with no lock held.
        let next = || self.orphans.lock().running.pop_front_if(|(id, _)| is_due(*id));
        while let Some((id, operation)) = next() {
            let moved = engine().wait(id).map_err(Into::into).and_then(|_| operation.conclude());
            if let Err(error) = moved {
                self.orphans.lock().error.get_or_insert(error);
            }
        }
    }
}

/// Runs `act` on the error handler of a file, or of `MPI_FILE_NULL`.
pub fn with_handler<R>(handle: Arg<MPI_File>, act: impl FnOnce(&mut Handler) -> R) -> Result<R> {
    Ok(match handle.get() {
        MPI_FILE_NULL => act(&mut DEFAULT_HANDLER.lock()),
        _ => act(&mut get(handle)?.handler.lock()),
    })
}

/// Who hears of an error in a call on this handle, which may be no file's.
pub fn hearer(handle: MPI_File) -> (MPI_File, Handler) {
    find(handle).map_or_else(
        || (MPI_FILE_NULL, DEFAULT_HANDLER.lock().clone()),
        |it| (handle, it.handler()),
    )
}

pub fn hints(handle: Arg<MPI_Info>) -> Result<Hints> {
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    Ok(Hints(
        info::hints(handle)?.0.into_iter().map(|(key, value)| (text(key), text(value))).collect(),
    ))
}

/// A read or a write. Its task keeps it, and so any copy of the data, until the end.
pub struct Operation {
    pub file: Arc<Object>,
    pub direction: Direction,
    /// Until its data has been taken in.
    pub converted: Mutex<Option<Converted>>,
    pub moved: Mutex<Option<muster_io::Result<usize>>>,
}

impl Operation {
    /// Once it has ended. A conversion runs here, since this is one of the program's threads.
    fn conclude(&self) -> muster_io::Result<usize> {
        let converted = self.converted.lock().take();
        let mut moved = self.moved.lock().clone().expect("the operation has ended");
        if let (Some(converted), Ok(len)) = (converted, &moved) {
            moved = converted.finish(self.direction, *len).map_err(Into::into);
            *self.moved.lock() = Some(moved.clone());
        }
        moved
    }

    /// Likewise.
    pub fn report(&self, status: StatusOut) -> Result {
        let moved = self.conclude();
        status.set(Status { bytes: *moved.as_ref().unwrap_or(&0), ..Status::EMPTY });
        moved.map(drop).map_err(|cause| Error::from(cause).on_file(&self.file))
    }
}

const CLASSES: [(Class, c_int); Class::ALL.len()] = [
    (Class::ProcFailed, MPIX_ERR_PROC_FAILED),
    (Class::Arg, MPI_ERR_ARG),
    (Class::Count, MPI_ERR_COUNT),
    (Class::Type, MPI_ERR_TYPE),
    (Class::Buffer, MPI_ERR_BUFFER),
    (Class::Info, MPI_ERR_INFO),
    (Class::Amode, MPI_ERR_AMODE),
    (Class::NotSame, MPI_ERR_NOT_SAME),
    (Class::UnsupportedOperation, MPI_ERR_UNSUPPORTED_OPERATION),
    (Class::UnsupportedDatarep, MPI_ERR_UNSUPPORTED_DATAREP),
    (Class::Conversion, MPI_ERR_CONVERSION),
    (Class::BadFile, MPI_ERR_BAD_FILE),
    (Class::NoSuchFile, MPI_ERR_NO_SUCH_FILE),
    (Class::FileExists, MPI_ERR_FILE_EXISTS),
    (Class::FileInUse, MPI_ERR_FILE_IN_USE),
    (Class::Access, MPI_ERR_ACCESS),
    (Class::ReadOnly, MPI_ERR_READ_ONLY),
    (Class::NoSpace, MPI_ERR_NO_SPACE),
    (Class::Quota, MPI_ERR_QUOTA),
    (Class::NoMem, MPI_ERR_NO_MEM),
    (Class::Io, MPI_ERR_IO),
    (Class::Revoked, MPIX_ERR_REVOKED),
];

impl From<muster_io::Error> for Error {
    #[cold]
    fn from(cause: muster_io::Error) -> Self {
        error!(CLASSES[cause.class() as usize].1, "{cause}")
    }
}

/// A wrong argument, on its way to the other ranks of a collective call.
impl From<Error> for muster_io::Error {
    fn from(error: Error) -> Self {
        let known = CLASSES.iter().find(|(_, class)| *class == error.0.class);
        Self::refused(known.map_or(Class::Arg, |&(class, _)| class), error.0.message)
    }
}

const _: () = {
    let mut index = 0;
    while index < CLASSES.len() {
        assert!(CLASSES[index].0 as usize == index);
        index += 1;
    }
};
