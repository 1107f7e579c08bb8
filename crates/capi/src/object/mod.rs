//! The objects behind handles.

pub mod attribute;
pub mod comm;
pub mod datatype;
pub mod errhandler;
pub mod group;
pub mod info;
pub mod op;
pub mod request;
pub mod status;
