//! Generates the Rust side of the C API.

mod abi;
mod exports;

pub use abi::{Variables, abi};
pub use exports::exports;

use crate::table::{Direction, Function, Kind, Parameter, Returns};

/// Paths are spelt out, so that the text needs no imports and clashes with none.
fn rust_type(c_type: &str) -> String {
    if let Some(pointee) = c_type.strip_suffix('*') {
        return format!("*mut {}", rust_type(pointee));
    }
    if let Some((element, length)) = c_type.split_once('[') {
        return format!("[{}; {length}", rust_type(element));
    }
    match c_type {
        "int" | "char" | "void" => format!("::core::ffi::c_{c_type}"),
        "double" => "f64".into(),
        "long" | "intptr_t" => "isize".into(),
        "long long" | "int64_t" => "i64".into(),
        _ => c_type.into(),
    }
}

pub fn parameter_type((parameter, kind): (&Parameter, &Kind)) -> String {
    let read_only = parameter.direction == Direction::In
        || (parameter.direction == Direction::Mutable && parameter.length.is_some());
    let pointer = match (parameter.is_pointer(), read_only) {
        (false, _) => "",
        (true, true) => "*const ",
        (true, false) => "*mut ",
    };
    format!("{pointer}{}", rust_type(&kind.c_type))
}

pub fn return_type(function: &Function) -> String {
    match &function.returns {
        Returns::ErrorCode => format!(" -> {}", rust_type("int")),
        Returns::Nothing => String::new(),
        Returns::Value(c_type) => format!(" -> {}", rust_type(c_type)),
    }
}
