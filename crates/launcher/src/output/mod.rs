//! Carries the ranks' output to its destinations, in whole lines.

mod collector;
mod forwarder;
mod routes;
mod sink;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

pub use forwarder::{Forwarder, Progress};
pub use routes::Routes;
use serde::{Deserialize, Serialize};

use crate::Error;

#[derive(Debug, Default)]
pub struct OutputOptions {
    pub label: Label,
    pub timestamps: bool,
    pub merge: bool,
    /// Files that take a stream instead of ours.
    pub stdout_files: Option<Pattern>,
    pub stderr_files: Option<Pattern>,
    /// Gets a copy of every stream.
    pub copy_directory: Option<PathBuf>,
    /// Other jobs write to our own streams too.
    pub is_spawned: bool,
}

impl OutputOptions {
    /// The most files that one rank's output keeps open.
    pub fn files_per_rank(&self) -> usize {
        let patterns = self.stdout_files.iter().chain(&self.stderr_files).count();
        patterns + 2 * usize::from(self.copy_directory.is_some())
    }
}

/// What goes in front of each line.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Label {
    #[default]
    None,
    Pattern(Pattern),
    /// Open MPI's `[job,rank]<stream>: `.
    Tag,
}

/// Text with Hydra's `%` fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pattern(OsString);

impl Pattern {
    pub fn parse(flag: &str, text: &OsStr) -> Result<Self, Error> {
        let pattern = Self(text.to_owned());
        match pattern.try_expand(0, "") {
            Some(_) => Ok(pattern),
            None => {
                Err(Error::bad_value(flag, &text.to_string_lossy(), "only %r, %h, %g, %p and %%"))
            }
        }
    }

    fn expand(&self, rank: usize, host: &str) -> OsString {
        self.try_expand(rank, host).expect("checked by parse")
    }

    fn try_expand(&self, rank: usize, host: &str) -> Option<OsString> {
        let mut expanded = Vec::new();
        let mut bytes = self.0.as_bytes().iter();
        while let Some(&byte) = bytes.next() {
            match if byte == b'%' { Some(bytes.next()?) } else { None } {
                None | Some(b'%') => expanded.push(byte),
                Some(b'r') => expanded.extend(rank.to_string().bytes()),
                Some(b'h') => expanded.extend(host.bytes()),
                // The numbers of the process group and of the host's daemon.
                Some(b'g' | b'p') => expanded.push(b'0'),
                Some(_) => return None,
            }
        }
        Some(OsString::from_vec(expanded))
    }
}
