//! Finds the MPI call and the program's frames in a native stack.

use std::ffi::{CStr, CString, c_char, c_int};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::mem::MaybeUninit;

use muster_engine::watch::{Caller, Stack};
use muster_watch::Frame;
use rustc_hash::FxHashMap;

use crate::python;

pub const MOST_FRAMES: usize = 3;
const DEEPEST: usize = 128;

/// The calling thread's. Debug information is not read until [`Reader::read`].
pub fn capture() -> Stack {
    let mut return_addresses = Vec::new();
    backtrace::trace(|frame| {
        return_addresses.push(frame.ip().addr());
        return_addresses.len() < DEEPEST
    });
    let caller = Caller::of_this_thread();
    let frames_of = |Caller { place, .. }| {
        let file_and_line = Some((place.file().into(), place.line()));
        vec![Frame { function: String::new(), file_and_line }]
    };
    Stack {
        return_addresses,
        stated_call: caller.map(|caller| caller.call),
        stated_frames: caller.map(frames_of).or_else(python::stack),
    }
}

/// It does not depend on where modules are loaded, and needs no debug information.
pub fn hash(stack: &Stack) -> u64 {
    let places = Vec::from_iter(stack.return_addresses.iter().map(|&address| in_module(address)));
    BuildHasherDefault::<DefaultHasher>::new().hash_one((places, &stack.stated_frames))
}

/// Turns return addresses into frames, and remembers them, since a status may be asked every second.
#[derive(Default)]
pub struct Reader(FxHashMap<usize, Vec<Frame>>);

impl Reader {
    /// The call, if a frame names it, and the frames from its caller outwards.
    pub fn read(&mut self, stack: &Stack) -> (Option<String>, Vec<Frame>) {
        let reading = call_and_callers(stack.return_addresses.iter().flat_map(|&address| {
            self.0.entry(address).or_insert_with(|| frames_at(address)).clone()
        }));
        // The job runs on, and libc's debug information alone takes 30 MB.
        backtrace::clear_symbol_cache();
        reading
    }
}

/// More than one where functions are inlined, the innermost first.
fn frames_at(address: usize) -> Vec<Frame> {
    let unnamed = || in_module(address).unwrap_or("<unknown>".into());
    let mut frames = Vec::new();
    backtrace::resolve(address as _, |symbol| {
        let name = symbol.name().map(|name| format!("{name:#}"));
        frames.push(Frame {
            function: name.map_or_else(unnamed, |name| demangle(&name).unwrap_or(name)),
            file_and_line: symbol
                .filename()
                .map(|it| it.display().to_string())
                .zip(symbol.lineno()),
        });
    });
    if frames.is_empty() {
        frames.push(Frame { function: unnamed(), file_and_line: None });
    }
    frames
}

/// Takes no more frames than it must: the next may lie in a module that is slow to read.
fn call_and_callers(frames: impl Iterator<Item = Frame>) -> (Option<String>, Vec<Frame>) {
    let (mut call, mut callers) = (None, Vec::new());
    for frame in frames {
        let function = &*frame.function;
        if callers.is_empty() && is_library(function) {
            let name = function.rsplit_once("::body_").map_or(function, |it| it.1);
            let name = name.strip_prefix('P').unwrap_or(name);
            call = call.or_else(|| name.starts_with("MPI").then(|| name.into()));
            continue;
        }
        let is_main = matches!(function.rsplit("::").next(), Some("main" | "MAIN__"));
        callers.push(frame);
        if is_main || callers.len() == MOST_FRAMES {
            break;
        }
    }
    (call, callers)
}

fn is_library(function: &str) -> bool {
    let lower = function.to_ascii_lowercase();
    let unprofiled = lower.strip_prefix('p').unwrap_or(&lower);
    ["mpi_", "mpix_"].iter().any(|prefix| unprofiled.starts_with(prefix))
        || ["muster_", "core", "std", "alloc", "parking_lot", "backtrace"].iter().any(|name| {
            let path = function.trim_start_matches(['<', '&']);
            let rest = path.strip_prefix(name).filter(|_| function.contains("::"));
            rest.is_some_and(|rest| name.ends_with('_') || rest.starts_with([':', '_']))
        })
}

/// As `addr2line` takes it.
fn in_module(address: usize) -> Option<String> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: any address may be asked about. On success all fields are set: the name to a string,
    // and the base to the module's ELF header.
    let (path, header) = unsafe {
        (libc::dladdr(address as _, info.as_mut_ptr()) != 0).then_some(())?;
        let info = info.assume_init();
        let header = &*info.dli_fbase.cast::<libc::Elf64_Ehdr>();
        (CStr::from_ptr(info.dli_fname).to_string_lossy(), header)
    };
    let shift = if header.e_type == libc::ET_EXEC { 0 } else { std::ptr::from_ref(header).addr() };
    Some(format!("{}+{:#x}", path.rsplit('/').next()?, address - shift))
}

/// A C++ program has the function for it.
fn demangle(name: &str) -> Option<String> {
    type Demangle =
        unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;
    let (name, null) =
        (CString::new(name).ok().filter(|_| name.starts_with("_Z"))?, std::ptr::null_mut());
    // SAFETY: the C++ ABI gives the function this type, and its result is the caller's to free.
    unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"__cxa_demangle".as_ptr());
        let demangle = std::mem::transmute::<*mut libc::c_void, Option<Demangle>>(symbol)?;
        let result = demangle(name.as_ptr(), null, null.cast(), null.cast());
        let text =
            (!result.is_null()).then(|| CStr::from_ptr(result).to_string_lossy().into_owned());
        libc::free(result.cast());
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_programs_frames_begin_after_the_outermost_binding_and_end_with_main() {
        let stack = [
            "muster_engine::watch::roll::Roll::answer",
            "<core::pin::Pin<P> as core::future::Future>::poll",
            "muster_mpich::exports::body_MPI_Recv",
            "mpi_recv_",
            "stdin_loop",
            "main",
            "__libc_start_main",
        ];
        let mut frames =
            stack.map(|name| Frame { function: name.into(), file_and_line: None }).into_iter();
        let (call, callers) = call_and_callers(&mut frames);
        assert_eq!(call.as_deref(), Some("MPI_Recv"));
        assert_eq!(Vec::from_iter(callers.iter().map(Frame::to_string)), ["stdin_loop", "main"]);
        assert_eq!(frames.len(), 1);
    }
}
