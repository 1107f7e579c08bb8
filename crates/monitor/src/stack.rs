//! Finds the MPI call and the program's frames in a native stack.

use std::backtrace::Backtrace;
use std::ffi::{CStr, CString, c_char, c_int};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::mem::MaybeUninit;

use muster_engine::watch::{Caller, Stack};
use muster_watch::Frame;

use crate::python;

pub const MOST_FRAMES: usize = 3;
const UNKNOWN: &str = "<unknown>";

/// The calling thread's. Debug information is not read until [`read`].
pub fn capture() -> Stack {
    let mut addresses = [std::ptr::null_mut(); 128];
    // SAFETY: it writes at most that many.
    let len = unsafe { libc::backtrace(addresses.as_mut_ptr(), addresses.len() as c_int) };
    let return_addresses = addresses.iter().take(len as usize).map(|it| it.addr()).collect();
    let caller = Caller::of_this_thread();
    let frames_of = |Caller { place, .. }| {
        let file_and_line = Some((place.file().into(), place.line()));
        vec![Frame { function: String::new(), file_and_line }]
    };
    Stack {
        return_addresses,
        native: caller.is_none().then(Backtrace::force_capture),
        stated_call: caller.map(|caller| caller.call),
        stated_frames: caller.map(frames_of).or_else(python::stack),
    }
}

/// The call, if a frame names it, and the frames from its caller outwards.
pub fn read(stack: &Backtrace) -> (Option<String>, Vec<Frame>) {
    // The standard library gives frames only as text.
    let (call, frames) = parse(&format!("{stack:#}"));
    let name = |(address, frame): (usize, Frame)| {
        let better = match &*frame.function {
            UNKNOWN => in_module(address),
            mangled => demangle(mangled),
        };
        Frame { function: better.unwrap_or(frame.function), ..frame }
    };
    (call, frames.into_iter().map(name).collect())
}

/// It does not depend on where modules are loaded, and needs no debug information.
pub fn hash(stack: &Stack) -> u64 {
    let places = Vec::from_iter(stack.return_addresses.iter().map(|&address| in_module(address)));
    BuildHasherDefault::<DefaultHasher>::new().hash_one((places, &stack.stated_frames))
}

fn parse(text: &str) -> (Option<String>, Vec<(usize, Frame)>) {
    let mut frames = Vec::<(usize, Frame)>::new();
    for line in text.lines().map(str::trim) {
        if let (Some(place), Some((_, frame))) = (line.strip_prefix("at "), frames.last_mut()) {
            frame.file_and_line = file_and_line(place);
        } else if let Some((address, name)) = line.split_once(" - ") {
            let address =
                address.rsplit_once("0x").and_then(|it| usize::from_str_radix(it.1, 16).ok());
            let function =
                name.rsplit_once("::h").filter(|it| it.1.len() == 16).map_or(name, |it| it.0);
            frames.push((
                address.unwrap_or(0),
                Frame { function: function.into(), file_and_line: None },
            ));
        }
    }
    let own = frames.iter().take_while(|(_, frame)| is_library(&frame.function)).count();
    let call = frames[..own].iter().find_map(|(_, Frame { function, .. })| {
        let name = function.rsplit_once("::body_").map_or(&**function, |it| it.1);
        Some(name.strip_prefix('P').unwrap_or(name)).filter(|name| name.starts_with("MPI"))
    });
    let call = call.map(String::from);
    let is_main = |it: &(usize, Frame)| {
        ["main", "MAIN__"].contains(&it.1.function.rsplit("::").next().unwrap_or_default())
    };
    let end = frames[own..].iter().position(is_main).map_or(frames.len(), |at| own + at + 1);
    (call, frames.drain(own..end).take(MOST_FRAMES).collect())
}

/// A column may follow the line.
fn file_and_line(place: &str) -> Option<(String, u32)> {
    let cut = |text| {
        let (rest, number) = str::rsplit_once(text, ':')?;
        Some((rest, number.parse().ok()?))
    };
    let last = cut(place)?;
    let (file, line) = cut(last.0).unwrap_or(last);
    Some((file.into(), line))
}

fn is_library(function: &str) -> bool {
    let lower = function.to_ascii_lowercase();
    let unprofiled = lower.strip_prefix('p').unwrap_or(&lower);
    ["mpi_", "mpix_"].iter().any(|prefix| unprofiled.starts_with(prefix))
        || ["muster_", "core", "std", "alloc", "parking_lot"].iter().any(|name| {
            let path = function.trim_start_matches(['<', '&']);
            let rest = path.strip_prefix(name).filter(|_| function.contains("::"));
            rest.is_some_and(|rest| name.ends_with('_') || rest.starts_with([':', '[', '_']))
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
        let text = "   0:     0x7f01 - muster_engine::watch::roll::Roll::answer::h0123456789abcdef
   1:     0x7f02 - <core::pin::Pin<P> as core::future::Future>::poll::h0123456789abcdef
   2:     0x7f03 - muster_mpich::exports::body_MPI_Recv::h0123456789abcdef
   3:     0x7f04 - mpi_recv_
   4:     0x5501 - stdin_loop
                               at /a b/c:d.f90:12:7
   5:     0x5502 - main
   6:     0x7f05 - __libc_start_main
";
        let (call, frames) = parse(text);
        assert_eq!(call.as_deref(), Some("MPI_Recv"));
        let frames = Vec::from_iter(frames.iter().map(|(at, it)| format!("{at:x} {it}")));
        assert_eq!(frames, ["5501 stdin_loop (c:d.f90:12)", "5502 main"]);
    }
}
