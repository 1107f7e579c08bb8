//! Checks of ranks and tags.

use std::ffi::c_int;

use muster_engine::coll::Root;
use muster_engine::{Comm, Group, Source};

use crate::abi::*;
use crate::arg::Arg;
use crate::error::{Result, ensure};

#[inline(always)]
pub fn rank(rank: Arg<c_int>, group: &Group, class: c_int) -> Result<usize> {
    let (name, value, size) = (rank.name(), rank.get(), group.size());
    ensure!((value as usize) < size, class, "{name} is {value}, but the group has {size} ranks");
    Ok(value as usize)
}

#[inline(always)]
pub fn dest(dest: Arg<c_int>, comm: &Comm) -> Result<Option<u32>> {
    match dest.get() {
        MPI_PROC_NULL => Ok(None),
        _ => Ok(Some(rank(dest, comm.peers(), MPI_ERR_RANK)? as u32)),
    }
}

#[inline(always)]
pub fn source(source: Arg<c_int>, comm: &Comm) -> Result<Source> {
    match source.get() {
        MPI_ANY_SOURCE => Ok(Source::Any),
        _ => Ok(dest(source, comm)?.map_or(Source::Null, Source::Rank)),
    }
}

#[inline(always)]
pub fn root(root: Arg<c_int>, comm: &Comm) -> Result<Root> {
    match (root.get(), comm.remote_group()) {
        (MPI_ROOT, Some(_)) => Ok(Root::This),
        (MPI_PROC_NULL, Some(_)) => Ok(Root::Null),
        _ => rank(root, comm.peers(), MPI_ERR_ROOT).map(Root::Rank),
    }
}

/// Every `int` that is not negative is a tag.
#[inline(always)]
pub fn tag(tag: Arg<c_int>) -> Result<i32> {
    tag.natural(MPI_ERR_TAG).map(|tag| tag as i32)
}

#[inline(always)]
pub fn tag_or_any(wanted: Arg<c_int>) -> Result<Option<i32>> {
    if wanted.get() == MPI_ANY_TAG { Ok(None) } else { tag(wanted).map(Some) }
}
