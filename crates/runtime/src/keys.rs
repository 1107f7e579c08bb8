//! The info keys of a spawn.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;

use muster_bootstrap::InitialErrhandler;
use muster_bootstrap::spawn::{Program, pack};

use crate::error::failed;
use crate::{Error, Info, Result};

/// Those that the children read, and show in `MPI_INFO_ENV`.
const FOR_CHILDREN: [&str; 4] = ["soft", "file", "appnum", "mpi_initial_errhandler"];
const MAX_FILE: u64 = 1 << 20;

/// One program of a spawn.
pub struct Request {
    pub(crate) program: Program,
    /// Keys and values in turn, packed.
    pub(crate) for_children: Vec<u8>,
}

impl Request {
    /// `command` is the program and its arguments.
    pub fn new(command: Vec<OsString>, maxprocs: usize, mut info: Info) -> Result<Self> {
        add_file(&mut info)?;
        let text = |key| info.get(key).map(|it| String::from_utf8_lossy(it).trim().to_owned());
        let word = |key| OsString::from_vec(info.get(key).unwrap_or_default().to_vec());
        let check = |key, expected, accepts: fn(&str) -> bool| match text(key) {
            Some(value) if !accepts(&value) => Err(bad_value(key, &value, expected)),
            _ => Ok(()),
        };
        let handlers = "mpi_errors_are_fatal, mpi_errors_abort or mpi_errors_return";
        check("mpi_initial_errhandler", handlers, |it| InitialErrhandler::from_name(it).is_some())?;
        check("appnum", "a whole number", |it| it.parse::<i32>().is_ok_and(|it| it >= 0))?;
        let system = rustix::system::uname();
        let machine = system.machine().to_string_lossy();
        if let Some(arch) = text("arch").filter(|arch| *arch != machine) {
            return Err(failed!(Spawn, "arch is {arch:?}, and all hosts must be {machine}"));
        }
        let lines = info.get("env").unwrap_or_default().split(|byte| b"\r\n".contains(byte));
        let lines = lines.map(<[u8]>::trim_ascii_start).filter(|line| !line.is_empty());
        let program = Program {
            command,
            ranks: text("soft").map_or(Ok(maxprocs), |soft| largest(&soft, maxprocs))?,
            hosts: word(if info.get("host").is_some() { "host" } else { "hosts" }),
            host_file: word("hostfile"),
            directory: word("wdir"),
            search_path: word("path"),
            environment: lines.map(|line| OsString::from_vec(line.to_vec())).collect(),
        };
        let given = FOR_CHILDREN.into_iter().filter_map(|key| Some([key.to_owned(), text(key)?]));
        let pairs = given.chain([["maxprocs".to_owned(), maxprocs.to_string()]]);
        Ok(Self { program, for_children: pack(pairs.flatten()) })
    }

    /// Adds variables, each `NAME=VALUE`. Unlike those of the key `env`, they may hold any text.
    pub fn with_environment(mut self, assignments: impl IntoIterator<Item = OsString>) -> Self {
        self.program.environment.extend(assignments);
        self
    }
}

fn bad_value(key: &str, value: &str, expected: &str) -> Error {
    failed!(InfoValue, "{key} {value:?} is not valid: expected {expected}")
}

/// Adds the lines `key=value` of the file that `file` names. Keys of the info itself prevail.
fn add_file(info: &mut Info) -> Result {
    let Some(path) = info.get("file").map(|it| OsString::from_vec(it.to_vec())) else {
        return Ok(());
    };
    let (mut text, name) = (String::new(), path.display());
    let read = File::open(&path).and_then(|file| file.take(MAX_FILE + 1).read_to_string(&mut text));
    let len = read.map_err(|cause| failed!(Spawn, "cannot read {name}: {cause}"))?;
    if len as u64 > MAX_FILE {
        return Err(failed!(Spawn, "{name} is longer than {MAX_FILE} bytes"));
    }
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    for (number, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        let bad = || failed!(Spawn, "{name}:{number}: expected key=value");
        let (key, value) = line.split_once('=').ok_or_else(bad)?;
        if info.get(key.trim()).is_none() {
            info.set(key.trim(), value.trim());
        }
    }
    Ok(())
}

/// The largest count up to `most` in a list of `a`, `a:b` and `a:b:c`.
fn largest(soft: &str, most: usize) -> Result<usize> {
    let (most, mut best) = (most as i64, None);
    for triplet in soft.split(',') {
        let numbers = triplet.split(':').map(|it| it.trim().parse::<i32>().ok().map(i64::from));
        let (first, last, step) = match numbers.collect::<Option<Vec<_>>>().as_deref() {
            Some(&[only]) => (only, only, 1),
            Some(&[first, last]) => (first, last, 1),
            Some(&[first, last, step]) if step != 0 => (first, last, step),
            _ => return Err(bad_value("soft", soft, "a list of a, a:b and a:b:c")),
        };
        let (low, high) = if step > 0 { (first, last) } else { (last, first) };
        let top = high.min(most);
        let count = top - (top - first).rem_euclid(step);
        best = best.max((count >= low.max(0)).then_some(count as usize));
    }
    best.ok_or_else(|| failed!(Spawn, "soft {soft:?} allows no count from 0 to {most}"))
}
