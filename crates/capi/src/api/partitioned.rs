//! Partitioned communication.

use std::sync::{Arc, LazyLock};

use muster_engine::Buffer;
use muster_engine::partitioned::{PartitionTags, PartitionedRecv, PartitionedSend};

use super::p2p::{Rank, Tag};
use super::prelude::*;
use crate::check;
use crate::memory::Base;
use crate::object::request::{self, Partitioned, Request};
use crate::object::{comm, datatype, info};

static TAGS: LazyLock<Arc<PartitionTags>> = LazyLock::new(Arc::default);

/// All the partitions, and their number.
fn whole(
    base: Base,
    partitions: Arg<c_int>,
    count: Count,
    datatype: TypeArg,
) -> Result<(Buffer, u32)> {
    let (partitions, each) = (partitions.natural(MPI_ERR_ARG)?, count.natural(MPI_ERR_COUNT)?);
    let total = each.checked_mul(partitions);
    let total = total.ok_or_else(|| error!(MPI_ERR_COUNT, "partitions times count overflows"))?;
    Ok((base.items(0, total, &*datatype::committed(datatype)?)?, partitions as u32))
}

pub fn psend_init(
    buf: Input,
    partitions: Arg<c_int>,
    count: Count,
    datatype: TypeArg,
    dest: Rank,
    tag: Tag,
    comm: CommArg,
    hints: Arg<MPI_Info>,
    request: Out<MPI_Request>,
) -> Result {
    let (comm, _) = (comm::hold(comm)?, info::hints(hints)?);
    let envelope = (check::dest(dest, &comm)?, check::tag(tag)?);
    let (buffer, partitions) = whole(buf.into(), partitions, count, datatype)?;
    let send = PartitionedSend::new(engine(), &TAGS, &comm, envelope, buffer, partitions)?;
    request.put(request::partitioned(comm, Partitioned::Send(send))?)
}

/// It takes no wildcards.
pub fn precv_init(
    buf: Output,
    partitions: Arg<c_int>,
    count: Count,
    datatype: TypeArg,
    source: Rank,
    tag: Tag,
    comm: CommArg,
    hints: Arg<MPI_Info>,
    request: Out<MPI_Request>,
) -> Result {
    let (comm, _) = (comm::hold(comm)?, info::hints(hints)?);
    let envelope = (check::dest(source, &comm)?, check::tag(tag)?);
    let (buffer, partitions) = whole(buf.into(), partitions, count, datatype)?;
    let receive = PartitionedRecv::new(engine(), &comm, envelope, buffer, partitions)?;
    request.put(request::partitioned(comm, Partitioned::Recv(receive))?)
}

fn partition(index: Arg<c_int>, partitions: usize) -> Result<usize> {
    let (name, value) = (index.name(), index.get());
    ensure!(
        (value as usize) < partitions,
        MPI_ERR_ARG,
        "{name} is {value}, but there are {partitions} partitions"
    );
    Ok(value as usize)
}

/// Sends the partitions that `choose` gives, when it is told how many there are.
fn ready<P: IntoIterator<Item = usize>>(
    handle: Arg<MPI_Request>,
    choose: impl FnOnce(usize) -> Result<P>,
) -> Result {
    let request = Request::not_null(handle)?;
    let Some((comm, Partitioned::Send(send))) = request.partitioned() else {
        return Err(error!(MPI_ERR_REQUEST, "request is not a partitioned send"));
    };
    let is_active = request.is_active();
    let mark = || {
        ensure!(is_active, MPI_ERR_REQUEST, "request has not been started");
        choose(send.partitions())?.into_iter().try_for_each(|partition| {
            match send.ready(partition) {
                true => Ok(()),
                false => Err(error!(MPI_ERR_ARG, "partition {partition} is ready already")),
            }
        })
    };
    mark().map_err(|error| error.on(comm))
}

pub fn pready(index: Arg<c_int>, request: Arg<MPI_Request>) -> Result {
    ready(request, |count| partition(index, count).map(Some))
}

pub fn pready_range(low: Arg<c_int>, high: Arg<c_int>, request: Arg<MPI_Request>) -> Result {
    ready(request, |count| {
        let (low, high) = (partition(low, count)?, partition(high, count)?);
        ensure!(
            low <= high,
            MPI_ERR_ARG,
            "partition_low is {low}, above partition_high, which is {high}"
        );
        Ok(low..=high)
    })
}

pub fn pready_list(
    length: Arg<c_int>,
    list: Arg<*const c_int>,
    request: Arg<MPI_Request>,
) -> Result {
    ready(request, |count| {
        let list = list.array(length.natural(MPI_ERR_ARG)?)?.iter();
        list.map(|index| partition(index, count)).collect::<Result<Vec<_>>>()
    })
}

/// Once the receive has failed, a partition that is missing gives its error, so a loop on this ends.
pub fn parrived(handle: Arg<MPI_Request>, index: Arg<c_int>, flag: Out<c_int>) -> Result {
    if handle.get() == MPI_REQUEST_NULL {
        return flag.put(1);
    }
    let request = Request::get(handle)?;
    let Some((comm, Partitioned::Recv(receive))) = request.partitioned() else {
        return Err(error!(MPI_ERR_REQUEST, "request is not a partitioned receive"));
    };
    let index = partition(index, receive.partitions()).map_err(|error| error.on(comm))?;
    let arrived = engine().test_until(|| match request.peek() {
        _ if !request.is_active() || receive.has_arrived(index) => Some(Ok(())),
        Ok(outcome) => outcome.map(|it| it.failure.map_or(Ok(()), |failure| Err(failure.into()))),
        Err(error) => Some(Err(error)),
    });
    flag.set(matches!(arrived, Some(Ok(()))).into());
    arrived.unwrap_or(Ok(()))
}
