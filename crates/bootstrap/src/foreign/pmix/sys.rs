//! The little that is needed of PMIx's C interface, which has not changed since its version 2.

use std::ffi::{CStr, c_char, c_int, c_void};

pub type Status = c_int;

pub const SUCCESS: Status = 0;
pub const ERR_LOST_CONNECTION: Status = -61;
/// What releases before 4.1 report instead.
pub const ERR_LOST_CONNECTION_TO_SERVER: Status = -101;
pub const EVENT_ACTION_COMPLETE: Status = -334;

pub const RANK_WILDCARD: u32 = u32::MAX - 1;
pub const GLOBAL: u8 = 3;

pub const BOOL: u16 = 1;
pub const UINT32: u16 = 14;
pub const BYTE_OBJECT: u16 = 27;

pub const JOB_SIZE: &CStr = c"pmix.job.size";
pub const UNIV_SIZE: &CStr = c"pmix.univ.size";
pub const APPNUM: &CStr = c"pmix.appnum";
pub const COLLECT_DATA: &CStr = c"pmix.collect";
pub const OPTIONAL: &CStr = c"pmix.optional";

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Proc {
    pub nspace: [u8; 256],
    pub rank: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ByteObject {
    pub bytes: *mut u8,
    pub size: usize,
}

#[repr(C)]
pub union Data {
    pub flag: bool,
    pub uint32: u32,
    pub bo: ByteObject,
    /// As large as C's largest member.
    pub whole: [usize; 3],
}

#[repr(C)]
pub struct Value {
    pub kind: u16,
    pub data: Data,
}

#[repr(C)]
pub struct Info {
    pub key: [u8; 512],
    pub flags: u32,
    pub value: Value,
}

impl Info {
    /// The attribute `name`, set to true.
    pub fn flag(name: &CStr) -> Self {
        let (mut key, mut data) = ([0; 512], Data { whole: [0; 3] });
        key[..name.count_bytes()].copy_from_slice(name.to_bytes());
        data.flag = true;
        Self { key, flags: 0, value: Value { kind: BOOL, data } }
    }
}

pub type Opaque = *mut c_void;
pub type Handled = unsafe extern "C" fn(Status, *mut Info, usize, Opaque, Opaque, Opaque);
pub type Handler = unsafe extern "C" fn(
    usize,
    Status,
    *const Proc,
    *mut Info,
    usize,
    *mut Info,
    usize,
    Option<Handled>,
    Opaque,
);

pub struct Functions {
    pub init: unsafe extern "C" fn(*mut Proc, *mut Info, usize) -> Status,
    pub finalize: unsafe extern "C" fn(*const Info, usize) -> Status,
    pub abort: unsafe extern "C" fn(c_int, *const c_char, *mut Proc, usize) -> Status,
    pub put: unsafe extern "C" fn(u8, *const c_char, *mut Value) -> Status,
    pub commit: unsafe extern "C" fn() -> Status,
    pub fence: unsafe extern "C" fn(*const Proc, usize, *const Info, usize) -> Status,
    pub get: unsafe extern "C" fn(
        *const Proc,
        *const c_char,
        *const Info,
        usize,
        *mut *mut Value,
    ) -> Status,
    /// Before version 4 it returns nothing.
    pub register_event_handler:
        unsafe extern "C" fn(*const Status, usize, *mut Info, usize, Handler, Opaque, Opaque),
    pub error_string: unsafe extern "C" fn(Status) -> *const c_char,
}

#[cfg(test)]
mod tests {
    use std::fmt::Write as _;
    use std::io::Write as _;
    use std::mem::offset_of;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn the_declarations_agree_with_the_header() {
        let layout = [
            ("sizeof(pmix_proc_t)", size_of::<Proc>()),
            ("offsetof(pmix_proc_t, rank)", offset_of!(Proc, rank)),
            ("sizeof(pmix_value_t)", size_of::<Value>()),
            ("offsetof(pmix_value_t, data)", offset_of!(Value, data)),
            ("offsetof(pmix_byte_object_t, size)", offset_of!(ByteObject, size)),
            ("sizeof(pmix_info_t)", size_of::<Info>()),
            ("offsetof(pmix_info_t, flags)", offset_of!(Info, flags)),
            ("offsetof(pmix_info_t, value)", offset_of!(Info, value)),
            ("sizeof(pmix_status_t)", size_of::<Status>()),
            ("sizeof(pmix_scope_t)", size_of_val(&GLOBAL)),
            ("sizeof(pmix_data_type_t)", size_of_val(&BOOL)),
        ];
        let mut facts = Vec::from_iter(layout.map(|(name, n)| format!("{name} == {n}")));
        macro_rules! facts {
            ($form:literal: $($name:ident)*) => {
                facts.extend([$(format!($form, stringify!($name), $name)),*])
            };
        }
        facts!("(PMIX_{}) == {}": SUCCESS ERR_LOST_CONNECTION ERR_LOST_CONNECTION_TO_SERVER
            EVENT_ACTION_COMPLETE RANK_WILDCARD GLOBAL BOOL UINT32 BYTE_OBJECT);
        facts!("!__builtin_strcmp(PMIX_{}, {:?})": JOB_SIZE UNIV_SIZE APPNUM COLLECT_DATA OPTIONAL);
        let mut source = String::from("#include <stddef.h>\n#include <pmix.h>\n");
        facts.iter().for_each(|it| writeln!(source, "_Static_assert({it}, {it:?});").unwrap());

        let query = Command::new("pkg-config").args(["--cflags-only-I", "pmix"]).output().unwrap();
        assert!(query.status.success(), "this test needs pkg-config and libpmix-dev");
        let paths = String::from_utf8(query.stdout).unwrap().replace("-I", "-isystem");
        let mut compiler = Command::new("cc");
        compiler.args(paths.split_whitespace());
        compiler.args(["-fsyntax-only", "-Wall", "-Wextra", "-Werror", "-xc", "-"]);
        let mut compiler = compiler.stdin(Stdio::piped()).spawn().unwrap();
        compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
        assert!(compiler.wait().unwrap().success());
    }
}
