//! The objects behind handles.

pub mod attribute;
pub mod buffer;
pub mod comm;
pub mod datarep;
pub mod datatype;
pub mod errhandler;
pub mod file;
pub mod group;
pub mod info;
pub mod op;
pub mod recipe;
pub mod request;
pub mod session;
pub mod status;
pub mod window;
