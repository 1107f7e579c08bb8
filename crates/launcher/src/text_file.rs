//! Reads host files and configuration files.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::Error;

const MAX_BYTES: u64 = 16 << 20;

/// Calls `visit` on each line that is neither blank nor a comment. Its errors gain the line number.
pub fn for_each_line(
    path: &Path,
    text: &str,
    mut visit: impl FnMut(&str) -> Result<(), Error>,
) -> Result<(), Error> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut empty = true;
    for (index, line) in text.split(['\n', '\r']).map(str::trim).enumerate() {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        empty = false;
        let place = |cause| Error::InFile {
            path: path.to_owned(),
            line: index + 1,
            cause: Box::new(cause),
        };
        if line.contains(|c: char| c.is_control() && c != '\t') {
            let advice = "holds a control character; save the file as UTF-8";
            return Err(place(Error::Syntax(advice.into())));
        }
        visit(line).map_err(place)?;
    }
    if empty { Err(Error::Syntax(format!("{} has no entries", path.display()))) } else { Ok(()) }
}

pub fn read(path: &Path) -> Result<String, Error> {
    read_limited(path).map_err(Error::system(format!("read {}", path.display())))
}

fn read_limited(path: &Path) -> io::Result<String> {
    let mut limited = File::open(path)?.take(MAX_BYTES + 1);
    let text = io::read_to_string(&mut limited)?;
    match limited.limit() {
        0 => Err(io::Error::other(format!("it is larger than {} MiB", MAX_BYTES >> 20))),
        _ => Ok(text),
    }
}
