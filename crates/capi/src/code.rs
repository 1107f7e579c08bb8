//! Error codes: the library's own, which remember their message, and those that programs add.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering};

use parking_lot::Mutex;

use crate::abi::*;
use crate::error::{Result, ensure, error};

/// One of our codes is a serial number above a class of this many bits.
const CLASS_BITS: u32 = 7;
/// How many errors back a code still has its own message, and not only that of its class.
/// The standard ABI's `MPI_ERR_LASTCODE` leaves 127 serial numbers, so there a code recurs sooner.
const REMEMBERED: usize = 1024;

/// The value of the attribute `MPI_LASTUSEDCODE`, which programs read through a pointer.
pub static LAST_USED: AtomicI32 = AtomicI32::new(MPI_ERR_LASTCODE);

struct Added {
    class: c_int,
    text: Option<Vec<u8>>,
}

struct Codes {
    serial: c_int,
    recent: VecDeque<(c_int, String)>,
    added: BTreeMap<c_int, Added>,
}

static CODES: Mutex<Codes> =
    Mutex::new(Codes { serial: 0, recent: VecDeque::new(), added: BTreeMap::new() });

/// A new code of `class` for which `MPI_Error_string` gives `message`.
pub fn record(class: c_int, message: String) -> c_int {
    // The tool interface's classes on the standard ABI, which are codes as they are.
    if class >> CLASS_BITS != 0 {
        return class;
    }
    let mut codes = CODES.lock();
    codes.serial = codes.serial % (MPI_ERR_LASTCODE >> CLASS_BITS) + 1;
    let code = codes.serial << CLASS_BITS | class;
    if codes.recent.len() == REMEMBERED {
        codes.recent.pop_back();
    }
    codes.recent.push_front((code, message));
    code
}

/// The standard's name for one of its classes.
pub fn name(class: c_int) -> Option<&'static str> {
    ERROR_CLASSES.iter().find(|entry| entry.0 == class).map(|entry| entry.1)
}

/// The class of any number: `MPI_ERR_UNKNOWN` if it is no code.
pub fn class(code: c_int) -> c_int {
    let low = code & ((1 << CLASS_BITS) - 1);
    match code {
        MPI_SUCCESS | MPI_ERR_LASTCODE => code,
        _ if name(code).is_some() => code,
        1..MPI_ERR_LASTCODE if low != MPI_SUCCESS && name(low).is_some() => low,
        _ => CODES.lock().added.get(&code).map_or(MPI_ERR_UNKNOWN, |added| added.class),
    }
}

pub fn text(code: c_int) -> Vec<u8> {
    let (class, codes) = (class(code), CODES.lock());
    if let Some(added) = codes.added.get(&code) {
        return added.text.clone().unwrap_or_default();
    }
    let text = match (codes.recent.iter().find(|recent| recent.0 == code), name(class)) {
        (Some((_, message)), _) => message.clone(),
        (None, Some(name)) => format!("{} ({name})", meaning(class)),
        (None, None) => "the largest predefined error code (MPI_ERR_LASTCODE)".into(),
    };
    text.into_bytes()
}

/// Adds a code to `class`, or a new class.
pub fn add(class: Option<c_int>) -> Result<c_int> {
    let mut codes = CODES.lock();
    if let Some(class) = class {
        let is_added = codes.added.get(&class).is_some_and(|added| added.class == class);
        ensure!(is_added || name(class).is_some(), MPI_ERR_ARG, "errorclass {class} is no class");
    }
    let code = codes.added.last_key_value().map_or(MPI_ERR_LASTCODE, |(&last, _)| last) + 1;
    codes.added.insert(code, Added { class: class.unwrap_or(code), text: None });
    if class.is_none() {
        LAST_USED.store(code, Ordering::Relaxed);
    }
    Ok(code)
}

fn added(codes: &mut Codes, code: c_int) -> Result<&mut Added> {
    codes
        .added
        .get_mut(&code)
        .ok_or_else(|| error!(MPI_ERR_ARG, "the program has not added the code {code}"))
}

pub fn set_text(code: c_int, text: Option<Vec<u8>>) -> Result {
    let mut codes = CODES.lock();
    let added = added(&mut codes, code)?;
    ensure!(text.is_some() || added.text.is_some(), MPI_ERR_ARG, "the code {code} has no string");
    added.text = text;
    Ok(())
}

pub fn remove(code: c_int, is_class: bool) -> Result {
    let mut codes = CODES.lock();
    let entry = added(&mut codes, code)?;
    let wanted = if is_class { "class" } else { "code" };
    ensure!((entry.class == code) == is_class, MPI_ERR_ARG, "{code} was not added as a {wanted}");
    ensure!(entry.text.is_none(), MPI_ERR_ARG, "the {wanted} {code} still has a string");
    let members = codes.added.values().filter(|added| added.class == code).count();
    ensure!(members <= 1, MPI_ERR_ARG, "the class {code} still has codes");
    codes.added.remove(&code);
    let last_class = codes.added.iter().rev().find(|&(&code, added)| added.class == code);
    LAST_USED.store(last_class.map_or(MPI_ERR_LASTCODE, |(&code, _)| code), Ordering::Relaxed);
    Ok(())
}

fn meaning(class: c_int) -> &'static str {
    match class {
        MPI_SUCCESS => "no error",
        MPI_ERR_BUFFER => "a buffer is not usable",
        MPI_ERR_COUNT => "a count is not valid",
        MPI_ERR_TYPE => "a datatype is not valid",
        MPI_ERR_TAG => "a tag is not valid",
        MPI_ERR_COMM => "a communicator is not valid",
        MPI_ERR_RANK => "a rank is not valid",
        MPI_ERR_ROOT => "the root is not valid",
        MPI_ERR_GROUP => "a group is not valid",
        MPI_ERR_OP => "a reduction operation is not valid",
        MPI_ERR_REQUEST => "a request is not valid",
        MPI_ERR_ARG => "an argument is not valid",
        MPI_ERR_ERRHANDLER => "an error handler is not valid",
        MPI_ERR_KEYVAL => "an attribute key is not valid",
        MPI_ERR_INFO => "an info object is not valid",
        MPI_ERR_INFO_KEY => "an info key is empty or too long",
        MPI_ERR_INFO_VALUE => "an info value is too long",
        MPI_ERR_INFO_NOKEY => "the info object has no such key",
        MPI_ERR_BASE => "the address did not come from MPI_Alloc_mem",
        MPI_ERR_TRUNCATE => "a message was truncated",
        MPI_ERR_IN_STATUS => "a request failed: see MPI_ERROR in each status",
        MPI_ERR_PENDING => "the request has not completed",
        MPI_ERR_NO_MEM => "out of memory",
        MPI_ERR_VALUE_TOO_LARGE => "a result does not fit its argument",
        MPI_ERR_UNSUPPORTED_OPERATION => "the operation is not supported",
        MPI_ERR_UNKNOWN => "an unknown error",
        MPIX_ERR_PROC_FAILED | MPIX_ERR_PROC_FAILED_PENDING => "a process has died",
        MPIX_ERR_REVOKED => "the communicator is revoked",
        _ => "an MPI call failed",
    }
}
