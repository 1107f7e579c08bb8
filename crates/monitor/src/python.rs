//! Asks the interpreter, if this process has one, where a thread is in its Python code.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::mpsc;
use std::time::Duration;

use muster_engine::spawn_without_signals;
use muster_watch::Frame;

use crate::process::THREAD_NAME;
use crate::stack::MOST_FRAMES;

/// `Py_eval_input`.
const EXPRESSION: c_int = 258;
/// Another thread may keep the interpreter's lock for any time.
const PATIENCE: Duration = Duration::from_millis(500);

type Object = *mut c_void;

/// Functions of CPython's C API.
struct Interpreter {
    is_initialized: unsafe extern "C" fn() -> c_int,
    lock: unsafe extern "C" fn() -> c_int,
    unlock: unsafe extern "C" fn(c_int),
    new_dict: unsafe extern "C" fn() -> Object,
    run: unsafe extern "C" fn(*const c_char, c_int, Object, Object, *mut c_void) -> Object,
    as_text: unsafe extern "C" fn(Object) -> *const c_char,
    clear_error: unsafe extern "C" fn(),
    release: unsafe extern "C" fn(Object),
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
    fn find() -> Option<Self> {
        // SAFETY: Python 3 documents these types.
        unsafe {
            Some(Self {
                is_initialized: function(c"Py_IsInitialized")?,
                lock: function(c"PyGILState_Ensure")?,
                unlock: function(c"PyGILState_Release")?,
                new_dict: function(c"PyDict_New")?,
                run: function(c"PyRun_StringFlags")?,
                as_text: function(c"PyUnicode_AsUTF8")?,
                clear_error: function(c"PyErr_Clear")?,
                release: function(c"Py_DecRef")?,
            })
        }
    }

    /// The value of an expression, if that is a string.
    fn evaluate(&self, expression: &CStr) -> Option<String> {
        // SAFETY: the interpreter runs, and its lock is held. Each result is checked for null before
        // use, `Py_DecRef` takes null, and the text is copied while its object lives.
        unsafe {
            ((self.is_initialized)() != 0).then_some(())?;
            let (state, null) = ((self.lock)(), std::ptr::null_mut());
            let names = (self.new_dict)();
            let value = match names.is_null() {
                true => null,
                false => (self.run)(expression.as_ptr(), EXPRESSION, names, names, null),
            };
            let text = if value.is_null() { std::ptr::null() } else { (self.as_text)(value) };
            let text =
                (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned());
            (self.clear_error)();
            [value, names].into_iter().for_each(|object| (self.release)(object));
            (self.unlock)(state);
            text
        }
    }
}

/// Innermost first.
pub fn stack(thread: libc::pthread_t) -> Option<Vec<Frame>> {
    let interpreter = Interpreter::find()?;
    let expression = format!(
        "(lambda walk: walk(walk, __import__('sys')._current_frames()[{thread}], {MOST_FRAMES}))(\
         lambda walk, f, left: '' if f is None or not left else \
         '%d %s %s\\n' % (f.f_lineno, f.f_code.co_name, f.f_code.co_filename) \
         + walk(walk, f.f_back, left - 1))"
    );
    let (expression, (sender, result)) = (CString::new(expression).ok()?, mpsc::channel());
    spawn_without_signals(THREAD_NAME, move || _ = sender.send(interpreter.evaluate(&expression)))
        .ok()?;
    let frame = |line: &str| {
        let (number, rest) = line.split_once(' ')?;
        let (function, file) = rest.split_once(' ')?;
        Some(Frame {
            function: function.into(),
            file_and_line: Some((file.into(), number.parse().ok()?)),
        })
    };
    Some(result.recv_timeout(PATIENCE).ok()??.lines().filter_map(frame).collect())
}
