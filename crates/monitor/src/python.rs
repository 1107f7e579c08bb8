//! Asks the interpreter, if this process has one, where the calling thread is in its Python code.

use std::ffi::{CStr, c_char, c_int, c_void};

use muster_watch::Frame;

use crate::stack::MOST_FRAMES;

type Object = *mut c_void;

/// Declares functions of CPython's C API, which are looked up by name.
macro_rules! interpreter {
    ($($field:ident = $name:literal: fn($($argument:ty),*) $(-> $result:ty)?;)+) => {
        struct Interpreter {
            $($field: unsafe extern "C" fn($($argument),*) $(-> $result)?,)+
        }

        impl Interpreter {
            fn find() -> Option<Self> {
                // SAFETY: Python documents these types, for 3.10 and later.
                unsafe { Some(Self { $($field: function($name)?,)+ }) }
            }
        }
    };
}

interpreter! {
    is_initialized = c"Py_IsInitialized": fn() -> c_int;
    thread_state = c"PyGILState_GetThisThreadState": fn() -> Object;
    lock = c"PyGILState_Ensure": fn() -> c_int;
    unlock = c"PyGILState_Release": fn(c_int);
    disable_collector = c"PyGC_Disable": fn() -> c_int;
    enable_collector = c"PyGC_Enable": fn() -> c_int;
    fetch_error = c"PyErr_Fetch": fn(*mut Object, *mut Object, *mut Object);
    restore_error = c"PyErr_Restore": fn(Object, Object, Object);
    innermost = c"PyThreadState_GetFrame": fn(Object) -> Object;
    caller = c"PyFrame_GetBack": fn(Object) -> Object;
    code = c"PyFrame_GetCode": fn(Object) -> Object;
    line = c"PyFrame_GetLineNumber": fn(Object) -> c_int;
    attribute = c"PyObject_GetAttrString": fn(Object, *const c_char) -> Object;
    as_text = c"PyUnicode_AsUTF8": fn(Object) -> *const c_char;
    release = c"Py_DecRef": fn(Object);
}

/// # Safety
/// `F` is the type of the function with this name.
unsafe fn function<F>(name: &CStr) -> Option<F> {
    // SAFETY: the name is a string, and the caller vouches for the type.
    unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!symbol.is_null()).then(|| std::mem::transmute_copy(&symbol))
    }
}

impl Interpreter {
    /// # Safety
    /// The interpreter's lock is held, and `object` lives.
    unsafe fn text(&self, object: Object, attribute: &CStr) -> Option<String> {
        // SAFETY: each result is checked for null, and the text is copied while its object lives.
        unsafe {
            let value =
                Some((self.attribute)(object, attribute.as_ptr())).filter(|it| !it.is_null())?;
            let text = Some((self.as_text)(value)).filter(|it| !it.is_null());
            let text = text.map(|it| CStr::from_ptr(it).to_string_lossy().into_owned());
            (self.release)(value);
            text
        }
    }

    /// # Safety
    /// The interpreter's lock is held, and `thread` is this thread's state.
    unsafe fn frames(&self, thread: Object) -> Vec<Frame> {
        let mut frames = Vec::new();
        // SAFETY: each getter gives a reference of its own, and `Py_DecRef` takes null too.
        unsafe {
            let mut frame = (self.innermost)(thread);
            while !frame.is_null() && frames.len() < MOST_FRAMES {
                let (code, line) = ((self.code)(frame), (self.line)(frame) as u32);
                let function = self.text(code, c"co_name").unwrap_or_default();
                let file_and_line = self.text(code, c"co_filename").map(|file| (file, line));
                frames.push(Frame { function, file_and_line });
                let caller = (self.caller)(frame);
                [code, frame].into_iter().for_each(|object| (self.release)(object));
                frame = caller;
            }
            (self.release)(frame);
        }
        frames
    }
}

/// Innermost first. It runs none of the program's code: no finalizer and no signal handler.
pub fn stack() -> Option<Vec<Frame>> {
    let python = Interpreter::find()?;
    // SAFETY: the interpreter runs and knows this thread, which may take the lock even if it has it.
    unsafe {
        ((python.is_initialized)() != 0).then_some(())?;
        let thread = Some((python.thread_state)()).filter(|it| !it.is_null())?;
        let (lock, [mut kind, mut error, mut traceback]) =
            ((python.lock)(), [std::ptr::null_mut(); 3]);
        (python.fetch_error)(&mut kind, &mut error, &mut traceback);
        let collects = (python.disable_collector)() != 0;
        let frames = python.frames(thread);
        if collects {
            (python.enable_collector)();
        }
        (python.restore_error)(kind, error, traceback);
        (python.unlock)(lock);
        Some(frames).filter(|frames| !frames.is_empty())
    }
}
