//! Groups.

use muster_engine::{Group, Similarity};

use super::prelude::*;
use crate::check;
use crate::object::group::{self, GROUPS};

type Ranges = Arg<*const [c_int; 3]>;

pub fn group_size(group: GroupArg, size: Out<c_int>) -> Result {
    size.put(group::get(group)?.size() as c_int)
}

pub fn group_rank(group: GroupArg, rank: Out<c_int>) -> Result {
    let me = engine().own().group().process(0);
    rank.put_or_undefined(group::get(group)?.rank_of(me).map(|rank| rank as i64))
}

pub fn group_translate_ranks(
    group1: GroupArg,
    n: Arg<c_int>,
    ranks1: Arg<*const c_int>,
    group2: GroupArg,
    ranks2: Arg<*mut c_int>,
) -> Result {
    let (from, to, n) = (group::get(group1)?, group::get(group2)?, n.natural(MPI_ERR_ARG)?);
    let out = ranks2.array(n)?;
    ranks1.array(n)?.iter().enumerate().try_for_each(|(index, rank)| match rank.get() {
        MPI_PROC_NULL => out.at(index).put(MPI_PROC_NULL),
        _ => {
            let process = from.process(check::rank(rank, &from, MPI_ERR_RANK)?);
            out.at(index).put_or_undefined(to.rank_of(process).map(|rank| rank as i64))
        }
    })
}

pub fn group_compare(group1: GroupArg, group2: GroupArg, result: Out<c_int>) -> Result {
    result.put(match group::get(group1)?.compare(&group::get(group2)?) {
        Similarity::Identical => MPI_IDENT,
        Similarity::Similar => MPI_SIMILAR,
        Similarity::Unequal => MPI_UNEQUAL,
    })
}

fn derive(group: Group, parents: &[GroupArg], newgroup: Out<MPI_Group>) -> Result {
    newgroup.put(group::adopt(group, parents.iter().find_map(|&it| group::session(it)))?)
}

pub fn group_union(group1: GroupArg, group2: GroupArg, newgroup: Out<MPI_Group>) -> Result {
    derive(group::get(group1)?.union(&group::get(group2)?), &[group1, group2], newgroup)
}

pub fn group_intersection(group1: GroupArg, group2: GroupArg, newgroup: Out<MPI_Group>) -> Result {
    derive(group::get(group1)?.intersection(&group::get(group2)?), &[group1, group2], newgroup)
}

pub fn group_difference(group1: GroupArg, group2: GroupArg, newgroup: Out<MPI_Group>) -> Result {
    derive(group::get(group1)?.difference(&group::get(group2)?), &[group1, group2], newgroup)
}

fn listed(group: &Group, n: Arg<c_int>, ranks: Arg<*const c_int>) -> Result<Group> {
    let list = ranks.array(n.natural(MPI_ERR_ARG)?)?.iter().map(|rank| rank.get().into());
    group.include(list).map_err(|cause| Error::from(cause).about(ranks.name()))
}

fn in_ranges(group: &Group, n: Arg<c_int>, ranges: Ranges) -> Result<Group> {
    let list = ranges.array(n.natural(MPI_ERR_ARG)?)?.iter();
    for range in list.clone() {
        let (name, [first, last, stride]) = (range.name(), range.get().map(i64::from));
        let leads = stride != 0 && (last - first) * stride >= 0;
        ensure!(
            leads,
            MPI_ERR_ARG,
            "{name}: a stride of {stride} does not lead from {first} to {last}"
        );
    }
    let ranks = list.flat_map(|range| {
        let [first, last, stride] = range.get().map(i64::from);
        (0..=(last - first) / stride).map(move |step| first + step * stride)
    });
    group.include(ranks).map_err(|cause| Error::from(cause).about(ranges.name()))
}

pub fn group_incl(
    group: GroupArg,
    n: Arg<c_int>,
    ranks: Arg<*const c_int>,
    newgroup: Out<MPI_Group>,
) -> Result {
    derive(listed(&group::get(group)?, n, ranks)?, &[group], newgroup)
}

pub fn group_excl(
    group: GroupArg,
    n: Arg<c_int>,
    ranks: Arg<*const c_int>,
    newgroup: Out<MPI_Group>,
) -> Result {
    let all = group::get(group)?;
    derive(all.difference(&listed(&all, n, ranks)?), &[group], newgroup)
}

pub fn group_range_incl(
    group: GroupArg,
    n: Arg<c_int>,
    ranges: Ranges,
    newgroup: Out<MPI_Group>,
) -> Result {
    derive(in_ranges(&group::get(group)?, n, ranges)?, &[group], newgroup)
}

pub fn group_range_excl(
    group: GroupArg,
    n: Arg<c_int>,
    ranges: Ranges,
    newgroup: Out<MPI_Group>,
) -> Result {
    let all = group::get(group)?;
    derive(all.difference(&in_ranges(&all, n, ranges)?), &[group], newgroup)
}

/// `MPI_GROUP_EMPTY` may be freed too, since constructors return it.
pub fn group_free(group: Out<MPI_Group>) -> Result {
    group::get(group.get())?;
    GROUPS.release(group.get().get());
    group.put(MPI_GROUP_NULL)
}
