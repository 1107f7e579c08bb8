//! Ways to open a file.

use std::path::Path;
use std::sync::Arc;

use muster_io::{Amode, Class, Hints, Opening, Posix};

use super::{File, block_on};
use crate::process::enter;
use crate::tracking::Call;
use crate::{Comm, Result};

/// How to open a [`File`]. The switches must be the same at all ranks.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OpenOptions {
    amode: Amode,
    truncate: bool,
    hints: Hints,
}

macro_rules! switches {
    ($($(#[$doc:meta])+ $name:ident: $($field:ident).+;)+) => {$(
        $(#[$doc])+
        pub fn $name(mut self, is_on: bool) -> Self {
            self.$($field).+ = is_on;
            self
        }
    )+};
}

impl OpenOptions {
    switches! {
        /// It may be read.
        read: amode.read;
        /// It may be written.
        write: amode.write;
        /// It is made if it does not exist.
        create: amode.create;
        /// It is made, and must not exist.
        create_new: amode.exclusive;
        /// It is emptied, as by [`File::set_size`].
        truncate: truncate;
        /// Both pointers begin at its end.
        append: amode.append;
        /// It is removed when it is closed.
        delete_on_close: amode.delete_on_close;
    }

    /// Adds a hint of MPI-IO, such as `cb_nodes` or `striping_factor`. Unknown ones are ignored.
    pub fn hint(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        // The first of a name counts.
        self.hints.0.insert(0, (key.into(), value.to_string()));
        self
    }

    /// Opens the file at all ranks of an intracommunicator, or at none. It is collective.
    #[track_caller]
    pub fn open(&self, comm: &Comm, path: impl AsRef<Path>) -> Result<File> {
        let _visit = comm.visit(Call::File_open);
        comm.check_intra("files")?;
        let amode = Amode { create: self.amode.create || self.amode.exclusive, ..self.amode };
        let refuse = |message| Err(muster_io::Error::refused(Class::Amode, message));
        let opening = match (amode.read, amode.write, self.truncate) {
            (false, false, _) => refuse("a file must be opened to be read or written"),
            (_, false, true) => refuse("a file that is only read cannot be truncated"),
            _ => Ok(Opening { name: path.as_ref().into(), amode, hints: self.hints.clone() }),
        };
        let raw = block_on(muster_io::File::open(enter()?, Arc::new(Posix), &comm.raw, opening))?;
        let file = File { raw, accesses: Default::default(), is_open: true };
        if self.truncate {
            file.set_size(0)?;
            if amode.append {
                file.set_view(crate::View::all::<u8>())?;
            }
        }
        Ok(file)
    }
}
