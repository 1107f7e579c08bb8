//! The generated Rust: its shape, and that it compiles and runs against a small stand-in library.

use muster_spec::{Abi, rust_abi, rust_exports};
use std::process::Command;

/// The one line that the body of `name` consists of, with parameters' names for their numbers.
fn body(exports: &str, name: &str) -> String {
    let mut lines = exports.lines().skip_while(|line| !line.contains(&format!("fn body_{name}(")));
    let line = lines.nth(1).unwrap().trim().replace("r#", "");
    let names = exports.lines().next().unwrap().split('"').skip(1).step_by(2);
    names.enumerate().fold(line, |line, (place, name)| {
        line.replace(&format!(", {place})"), &format!(", {name:?})"))
    })
}

#[test]
fn bodies_have_the_documented_shape() {
    let exports = rust_exports(Abi::Mpich);
    let calls = exports.lines().find(|line| line.contains("static CALLS")).unwrap();
    let number = calls.split(", ").position(|name| name == "\"MPI_Comm_rank\"").unwrap();
    assert_eq!(
        body(&exports, "MPI_Comm_rank"),
        format!(
            "crate::entry::call({number}, move || Origin::Comm(comm), Needs::Init, move || unsafe {{ \
             crate::api::comm_rank(Arg::new(comm, \"comm\"), Out::new(rank, \"rank\")?) }})"
        )
    );
    for (name, part) in [
        ("MPI_Send_c", "api::send(Arg::new(buf, \"buf\"), Arg::new(count as i64, \"count\"),"),
        ("MPI_Wait", "wait(Out::new(request, \"request\")?, Arg::new(status, \"status\"))"),
        ("MPI_Init", "Needs::Nothing, move || unsafe { crate::api::init(Arg::new(argc,"),
        ("MPI_Comm_free", "Origin::None"),
        ("MPI_Type_hvector", "api::type_create_hvector(Arg::new(count as i64,"),
        ("MPI_Op_create_c", "api::op_create_c("),
        ("MPIX_GPU_query_support", "api::x_gpu_query_support("),
        ("MPI_File_open", "Origin::File(MPI_FILE_NULL)"),
        ("MPI_Put", "Origin::Win(win)"),
        ("MPI_T_finalize", "Origin::Tool"),
        ("MPI_Aint_add", "unsafe { crate::api::aint_add(base, disp) }"),
    ] {
        assert!(body(&exports, name).contains(part), "{}", body(&exports, name));
    }
}

const PROGRAM: &str = r#"
include!("abi.rs");
include!("exports.rs");

pub enum Origin {
    Comm(MPI_Comm), Win(MPI_Win), File(MPI_File), Session(MPI_Session), Tool, None,
    NewComm(Arg<MPI_Errhandler>), NewSession(Arg<MPI_Errhandler>),
}
pub enum Needs { Init, Nothing }
pub struct Arg<T>(T);
pub struct Out<T>(*mut T);

impl<T> Arg<T> {
    unsafe fn new(value: T, _: u16) -> Self { Arg(value) }
}

impl<T> Out<T> {
    unsafe fn new(pointer: *mut T, _: u16) -> Result<Self, i32> {
        if pointer.is_null() { Err(MPI_ERR_ARG) } else { Ok(Out(pointer)) }
    }
}

mod entry {
    use crate::*;
    pub fn call(_: u32, _: impl Fn() -> Origin, _: Needs, body: impl FnOnce() -> Result<(), i32>) -> i32 {
        body().err().unwrap_or(MPI_SUCCESS)
    }
}

mod api {
    use crate::*;
    pub fn type_size<N: From<i32>>(datatype: Arg<MPI_Datatype>, size: Out<N>) -> Result<(), i32> {
        Ok(unsafe { size.0.write((datatype.0 >> 8 & 0xff).into()) })
    }
    pub fn aint_add(base: isize, disp: isize) -> isize { base + disp }
    pub fn any<A, R>(_: A) -> R { unreachable!("only its type is checked") }
}

fn main() {
    let (mut small, mut large) = (0i32, 0i64);
    unsafe {
        assert_eq!((PMPI_Type_size(MPI_INT, &mut small), small), (0, 4));
        assert_eq!((MPI_Type_size_x(MPI_DOUBLE, &mut large), large), (0, 8));
        assert_eq!(MPI_Type_size_c(MPI_INT, std::ptr::null_mut()), MPI_ERR_ARG);
        assert_eq!(MPI_Aint_add(3, 4), 7);
    }
    assert_eq!((size_of::<MPI_Status>(), MPI_IN_PLACE), (20, usize::MAX));
    assert!(MPI_UNWEIGHTED.address() != 0);
    assert!(MPI_UNWEIGHTED.address() != MPI_WEIGHTS_EMPTY.address());
    assert!(PREDEFINED_DATATYPES.contains(&(0x8c000001u32 as i32, "MPI_DOUBLE_INT")));
    assert!(ERROR_CLASSES.contains(&(14, "MPI_ERR_TRUNCATE")));
}
"#;

#[test]
fn generated_rust_compiles_and_runs() {
    // Calls that the stand-in lacks go to `any`, with their arguments in parentheses.
    let redirect = |line: &str| match line.split_once("crate::api::") {
        Some((before, call))
            if !call.starts_with("type_size(") && !call.starts_with("aint_add(") =>
        {
            let arguments = call.split_once('(').unwrap().1.replacen(") }", ")) }", 1);
            format!("{before}crate::api::any(({arguments}\n")
        }
        _ => format!("{line}\n"),
    };
    let exports: String = rust_exports(Abi::Mpich).lines().map(redirect).collect();
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in
        [("abi.rs", &*rust_abi(Abi::Mpich)), ("exports.rs", &exports), ("main.rs", PROGRAM)]
    {
        std::fs::write(directory.path().join(name), text).unwrap();
    }
    let mut compile = Command::new("rustc");
    compile
        .args(["--edition=2024", "-Dwarnings", "-Aunused-parens", "--out-dir"])
        .arg(directory.path());
    compile.arg(directory.path().join("main.rs"));
    for mut command in [compile, Command::new(directory.path().join("main"))] {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
