//! Finds and loads libpmix. It is never unloaded.

use std::ffi::{CStr, CString, c_void};
use std::io;

use super::sys::Functions;

const NAME: &str = "libpmix.so.2";

/// Open MPI's launcher names its installation in these, and points any libpmix at the plug-ins
/// there. Its own copy therefore comes first.
const PREFIXES: [&str; 2] = ["PMIX_PREFIX", "OPAL_PREFIX"];
const DIRECTORIES: [&str; 3] = ["lib", "lib64", "lib/openmpi"];

pub fn load(lookup: impl Fn(&str) -> Option<String>) -> io::Result<Functions> {
    let prefixes = PREFIXES.into_iter().filter_map(lookup).filter(|it| it.starts_with('/'));
    let mut bundled = prefixes.flat_map(|it| DIRECTORIES.map(|lib| format!("{it}/{lib}/{NAME}")));
    let path = bundled.find(|path| std::path::Path::new(path).exists());
    let path = CString::new(path.unwrap_or(NAME.to_owned()))?;
    // SAFETY: the path is a C string, and the signatures are those of the PMIx standard.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
        if library.is_null() {
            return Err(unusable());
        }
        Ok(Functions {
            init: find(library, c"PMIx_Init")?,
            finalize: find(library, c"PMIx_Finalize")?,
            abort: find(library, c"PMIx_Abort")?,
            put: find(library, c"PMIx_Put")?,
            commit: find(library, c"PMIx_Commit")?,
            fence: find(library, c"PMIx_Fence")?,
            get: find(library, c"PMIx_Get")?,
            register_event_handler: find(library, c"PMIx_Register_event_handler")?,
            error_string: find(library, c"PMIx_Error_string")?,
        })
    }
}

/// # Safety
/// `library` came from `dlopen`, and `F` is a pointer to a function of that name's type.
unsafe fn find<F>(library: *mut c_void, name: &CStr) -> io::Result<F> {
    // SAFETY: the caller vouches for both.
    unsafe {
        let address = libc::dlsym(library, name.as_ptr());
        if address.is_null() { Err(unusable()) } else { Ok(std::mem::transmute_copy(&address)) }
    }
}

fn unusable() -> io::Error {
    // SAFETY: the loader's message, if it has one, is a C string.
    let reason = unsafe { libc::dlerror().as_ref().map(|text| CStr::from_ptr(text)) };
    io::Error::other(format!(
        "libpmix cannot be loaded ({}); install it (libpmix2 or pmix), add the directory of the \
         launcher's {NAME} to LD_LIBRARY_PATH, or use `srun --mpi=pmi2`",
        reason.unwrap_or_default().to_string_lossy()
    ))
}
