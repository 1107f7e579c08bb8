//! Loading libfabric, as a guest in the user's process.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::sys;

/// The release whose behaviour is asked for, from any later one too.
const API: u32 = 1 << 16 | 17;

#[derive(Clone, Debug, thiserror::Error)]
pub enum OfiError {
    #[error("cannot load libfabric: {0}")]
    Load(String),
    #[error("{0}")]
    NoProvider(String),
    #[error("libfabric provider {provider}: {call}: {cause}")]
    Call { provider: String, call: &'static str, cause: String },
}

type GetInfo = unsafe extern "C" fn(
    u32,
    *const c_char,
    *const c_char,
    u64,
    *const sys::Info,
    *mut *mut sys::Info,
) -> c_int;

/// The few functions that are not reached through an object. The library is never unloaded.
pub struct Library {
    version: u32,
    getinfo: GetInfo,
    pub dupinfo: unsafe extern "C" fn(*const sys::Info) -> *mut sys::Info,
    pub freeinfo: unsafe extern "C" fn(*mut sys::Info),
    pub fabric:
        unsafe extern "C" fn(*mut sys::FabricAttr, *mut *mut sys::Fabric, sys::Context) -> c_int,
    strerror: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Library {
    pub fn get() -> Result<&'static Self, OfiError> {
        static LIBRARY: OnceLock<Result<Library, OfiError>> = OnceLock::new();
        LIBRARY.get_or_init(Self::load).as_ref().map_err(OfiError::clone)
    }

    fn load() -> Result<Self, OfiError> {
        // SAFETY: these are libfabric's signatures at the named versions, which never change. Its
        // default versions do, with the layout of `fi_info`.
        unsafe {
            let handle =
                libc::dlopen(c"libfabric.so.1".as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
            if handle.is_null() {
                return Err(OfiError::Load(text(libc::dlerror())));
            }
            let version: unsafe extern "C" fn() -> u32 =
                find(handle, c"fi_version", c"FABRIC_1.0")?;
            Ok(Self {
                version: version(),
                getinfo: find(handle, c"fi_getinfo", c"FABRIC_1.3")?,
                dupinfo: find(handle, c"fi_dupinfo", c"FABRIC_1.3")?,
                freeinfo: find(handle, c"fi_freeinfo", c"FABRIC_1.3")?,
                fabric: find(handle, c"fi_fabric", c"FABRIC_1.1")?,
                strerror: find(handle, c"fi_strerror", c"FABRIC_1.0")?,
            })
        }
    }

    /// As in `1.17`.
    pub fn version(&self) -> String {
        format!("{}.{}", self.version >> 16, self.version & 0xffff)
    }

    /// The list of what fits `hints`, for the caller to free.
    ///
    /// # Safety
    /// `hints` came from `dupinfo`.
    pub unsafe fn getinfo(&self, hints: *const sys::Info) -> Result<*mut sys::Info, c_int> {
        let mut list = null_mut();
        // SAFETY: the caller vouches for `hints`, and the rest may be null.
        match unsafe { (self.getinfo)(API.min(self.version), null(), null(), 0, hints, &mut list) }
        {
            0 => Ok(list),
            code => Err(-code),
        }
    }

    pub fn error(&self, provider: &str, call: &'static str, code: c_int) -> OfiError {
        // SAFETY: it gives a string for any number.
        let cause = unsafe { text((self.strerror)(code.saturating_abs())) };
        OfiError::Call { provider: provider.to_owned(), call, cause }
    }
}

/// # Safety
/// `F` is a pointer to the function's type.
unsafe fn find<F>(handle: *mut c_void, name: &CStr, version: &CStr) -> Result<F, OfiError> {
    // SAFETY: the strings are terminated, and the caller vouches for the type.
    unsafe {
        let symbol = libc::dlvsym(handle, name.as_ptr(), version.as_ptr());
        if symbol.is_null() {
            return Err(OfiError::Load(text(libc::dlerror())));
        }
        Ok(std::mem::transmute_copy(&symbol))
    }
}

/// # Safety
/// `string` is null or terminated.
pub unsafe fn text(string: *const c_char) -> String {
    if string.is_null() {
        return String::new();
    }
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned()
}

/// Runs `work` so that threads which it starts take no signal, and undoes the handlers that it
/// installs. Some providers' libraries catch `SIGSEGV` and `SIGTERM` as soon as they are loaded.
pub fn as_guest<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: zeros are valid for these structures, and only what was there is put back.
    crate::without_signals(|| unsafe {
        let action = |signal| {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, null(), &mut action);
            action
        };
        let before = Vec::from_iter((1..32).map(|signal| (signal, action(signal))));
        let result = work();
        for (signal, old) in before {
            if action(signal).sa_sigaction != old.sa_sigaction {
                libc::sigaction(signal, &old, null_mut());
            }
        }
        result
    })
}

/// Runs `work` with `FI_UNIVERSE_SIZE` set for a small job, unless the user has set it. Nothing else
/// sizes `ofi_rxm`'s inner queue, whose 12 MB would become resident as the messages go round it.
pub fn sized_for<R>(ranks: usize, work: impl FnOnce() -> R) -> R {
    /// The default that the manual gives.
    const UNIVERSE: usize = 256;
    const NAME: &CStr = c"FI_UNIVERSE_SIZE";
    unsafe extern "C" {
        static mut environ: *mut *mut c_char;
    }
    // SAFETY: other threads may be reading the environment, and `setenv` would free the list under
    // them. Here no list is ever freed, and removing the last entry moves no other.
    unsafe {
        if ranks >= UNIVERSE || environ.is_null() || !libc::getenv(NAME.as_ptr()).is_null() {
            return work();
        }
        let entry = format!("{}={ranks}\0", NAME.to_string_lossy()).leak().as_mut_ptr().cast();
        let entries = (0..).map(|index| *environ.add(index)).take_while(|it| !it.is_null());
        let list = Vec::from_iter(entries.chain([entry, null_mut()])).leak();
        AtomicPtr::from_ptr(&raw mut environ).store(list.as_mut_ptr(), Ordering::Release);
        let result = work();
        libc::unsetenv(NAME.as_ptr());
        result
    }
}
