//! Collectives, communicators and groups.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use muster_mpi::zerocopy::{FromBytes, Immutable, IntoBytes};
use muster_mpi::{Op, Root};

use super::*;

/// Each of these numbers `len` times.
fn runs(numbers: impl IntoIterator<Item = usize>, len: usize) -> Vec<usize> {
    numbers.into_iter().flat_map(|number| vec![number; len]).collect()
}

#[test]
fn blocks_reach_their_ranks() {
    job(3).test(|world| {
        let rank = world.rank();
        for len in [0, 2, 20_000] {
            let (own, all, blank) = (vec![rank; len], runs(0..3, len), || vec![9; 3 * len]);
            let at_root = |all: &[usize]| if rank == 1 { all.to_vec() } else { Vec::new() };
            let (mut room, mut block) = (at_root(&blank()), vec![9; len]);
            world.gather(&own, &mut room, 1)?;
            world.scatter(&room, &mut block, 1)?;
            assert_eq!((&room, &block), (&at_root(&all), &own));
            world.bcast_vec(&mut room, 1)?;
            assert_eq!(room, all);
            let (mut gathered, mut traded) = (blank(), blank());
            world.allgather(&own, &mut gathered)?;
            world.alltoall(&runs((0..3).map(|to| 10 * rank + to), len), &mut traded)?;
            assert_eq!((&gathered, traded), (&all, runs((0..3).map(|from| 10 * from + rank), len)));

            let rooted = if rank == 1 { vec![1; 3 * len] } else { own.clone() };
            let requests = [
                world.igather(rooted, 1)?,
                world.iscatter(if rank == 1 { all.clone() } else { vec![9; len] }, 1)?,
                world.ibcast(own.clone(), 2)?,
                world.iallgather(vec![rank; 3 * len])?,
                world.ialltoall(vec![rank; 3 * len])?,
            ];
            let kept = if rank == 1 { &all } else { &own };
            let expected = [kept, kept, &vec![2; len], &all, &all].map(Vec::clone);
            assert_eq!(muster_mpi::wait_all(requests)?, expected);
        }
        let (counts, own, mut all, mut back) = ([0, 1, 2], vec![rank; rank], [9; 3], vec![9; rank]);
        world.gatherv(&own, &mut all, &counts, 0)?;
        world.scatterv(&all, &counts, &mut back, 0)?;
        world.allgatherv(&back, &mut all, &counts)?;
        assert_eq!(all, [1, 2, 2]);
        let mut traded = vec![9; 3 * rank];
        world.alltoallv(&[rank; 3], &counts, &mut traded, &[rank; 3])?;
        assert_eq!(traded, runs(0..3, rank));
        assert_eq!(world.gather_one(rank, 2)?, (rank == 2).then(|| vec![0, 1, 2]));
        Ok(world.ibarrier()?.wait()?)
    });
}

/// The function `x -> scale * x + shift`. The engine's own memory is less aligned.
#[derive(Clone, Copy, Debug, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C, align(32))]
struct Affine {
    scale: i128,
    shift: i128,
}

fn then(first: Affine, next: Affine) -> Affine {
    Affine { scale: first.scale * next.scale, shift: first.shift * next.scale + next.shift }
}

#[test]
fn closures_combine_in_rank_order() {
    job(5).test(|world| {
        let of = |rank: usize| Affine { scale: rank as i128 + 2, shift: 1 };
        let (rank, up_to) = (world.rank(), |end| (0..end).map(of).reduce(then));
        for len in [1, 10_000] {
            let (own, mut room, total) = (vec![of(rank); len], vec![of(9); len], up_to(5).unwrap());
            world.exscan(&own, &mut room, Op::ordered(then))?;
            assert_eq!(room, vec![up_to(rank).unwrap_or(of(9)); len]);
            world.scan(&own, &mut room, Op::ordered(then))?;
            assert_eq!(room, vec![up_to(rank + 1).unwrap(); len]);
            assert_eq!(world.iscan(own.clone(), Op::ordered(then))?.wait()?, room);
            world.allreduce(&own, &mut room, Op::ordered(then))?;
            assert_eq!(room, vec![total; len]);
            assert_eq!(world.iallreduce(own.clone(), Op::ordered(then))?.wait()?, room);
            let reduced = world.ireduce(own.clone(), Op::ordered(then), 3)?.wait()?;
            assert_eq!(reduced, if rank == 3 { room } else { own.clone() });
            assert_eq!(own, vec![of(rank); len]);
        }
        let calls = AtomicUsize::new(0);
        let counting = Op::commutative(|a: usize, b| {
            calls.fetch_add(1, Relaxed);
            a + b
        });
        assert_eq!(world.reduce_one(rank, counting, 4)?, (rank == 4).then_some(10));
        assert_eq!(world.allreduce_one(calls.into_inner(), Op::SUM)?, 4);
        Ok(())
    });
}

#[test]
fn built_in_operations_suit_every_number() {
    job(3).test(|world| {
        macro_rules! check {
            ($ops:tt $expected:tt: $($type:ty)+) => {$(check!(@ $ops $expected $type);)+};
            (@ [$($op:ident)+] [$($expected:literal)+] $type:ty) => {
                let own = [6_u8, 3, 2][world.rank()] as $type;
                let results = [$(Op::$op),+].map(|op| world.allreduce_one(own, op).unwrap());
                assert_eq!(results, [$($expected as $type),+]);
            };
        }
        check!([SUM PROD MIN MAX] [11 36 2 6]: f32 f64);
        check!([SUM PROD MIN MAX BAND BOR BXOR] [11 36 2 6 2 7 7]:
            i8 i16 i32 i64 i128 isize u8 u16 u32 u64 usize);
        let sign = [-1_i8, 1, 0][world.rank()];
        assert_eq!(world.allreduce_one(sign, Op::MAX)?, 1);
        assert_eq!(world.allreduce_one(sign as usize, Op::MAX)?, usize::MAX);

        let mut block = vec![0; world.rank()];
        world.reduce_scatter(&[1, 2, 3], &mut block, &[0, 1, 2], Op::SUM)?;
        assert_eq!(block, [&[][..], &[3], &[6, 9]][world.rank()]);
        Ok(())
    });
}

#[test]
fn wrong_lengths_and_roots_are_refused() {
    job(2).test(|world| {
        assert_refused(world.allgather(&[0], &mut [0; 3]), "2 ranks cannot share 3 items");
        assert_refused(world.allgather(&[0], &mut [0; 4]), "has 1 items, but 2");
        assert_refused(world.alltoall(&[0; 2], &mut [0; 4]), "has 1 items, but 2");
        assert_refused(world.allgatherv(&[0], &mut [0; 2], &[2]), "1 counts for 2 ranks");
        assert_refused(world.allgatherv(&[0], &mut [0; 2], &[usize::MAX, 3]), "add up to");
        assert_refused(world.allreduce(&[0; 2], &mut [0], Op::SUM), "room for 1");
        assert_refused(world.reduce_scatter(&[0; 2], &mut [0; 2], &[1, 1], Op::SUM), "room for 2");
        assert_refused(world.bcast(&mut [0], 2), "outside");
        assert_refused(world.bcast(&mut [0], Root::This), "is a rank");
        assert_refused(world.merge(true), "intercommunicator");
        assert_refused(world.split(u32::MAX, 0), "color");
        assert_refused(world.own().create(&world.group()), "not in the communicator");
        assert_refused(world.group().include([1, 1]), "twice");
        Ok(world.barrier()?)
    });
}

#[test]
fn groups_make_communicators() {
    job(4).test(|world| {
        let (rank, all) = (world.rank(), world.group());
        let (back, front) = (all.include([3, 2])?, all.exclude([3])?);
        assert_eq!(back.union(&front).ranks_in(&all), [3, 2, 0, 1]);
        assert_eq!(back.intersection(&front).ranks_in(&all), [2]);
        assert!(back.union(&front).is_similar(&all) && back.union(&front) != all);
        assert_eq!([0, 1, 2].map(|it| back.translate(it, &front)), [None, Some(2), None]);
        if rank >= 2 {
            assert_eq!(world.create_group(&back, 5)?.unwrap().allgather_one(rank)?, [3, 2]);
        }
        let reversed = world.split_some((rank > 0).then_some(7), -(rank as i32))?;
        assert_eq!(reversed.map(|comm| comm.rank()), (rank > 0).then(|| 3 - rank));

        assert_eq!(world.split_by_host()?.group(), all);

        let copy = world.idup()?.wait()?;
        drop(world.idup()?);
        let sent = copy.isend(vec![1], rank, 0)?;
        assert_eq!(world.iprobe(rank, 0)?, None);
        let received = copy.irecv(vec![0], rank, 0)?;
        drop(copy);
        assert_eq!(received.wait()?.0, sent.wait()?);
        Ok(())
    });
}

#[test]
fn an_intercommunicator_joins_two_groups() {
    job(5).test(|world| {
        let (rank, is_low) = (world.rank(), world.rank() < 2);
        let side = world.split(is_low.into(), 0)?;
        let link = side.intercomm_create(0, &world, if is_low { 2 } else { 0 }, 0)?;
        let others = if is_low { vec![2, 3, 4] } else { vec![0, 1] };
        assert_eq!(link.remote_group().unwrap().ranks_in(&world.group()), others);
        assert_eq!(link.allgather_one(rank)?, others);
        assert_eq!(link.allreduce_one(rank, Op::SUM)?, others.iter().sum::<usize>());
        let mut traded = vec![0; others.len()];
        link.alltoall(&vec![rank; others.len()], &mut traded)?;
        assert_eq!(traded, others);

        let root = [Root::Sibling, Root::This].get(rank).copied().unwrap_or(1.into());
        let mut word = vec![rank; rank];
        link.bcast_vec(&mut word, root)?;
        assert_eq!(word, if rank == 0 { vec![] } else { vec![1] });
        assert_eq!(link.gather_one(rank, root)?, (rank == 1).then(|| others.clone()));
        assert_eq!(link.reduce_one(rank, Op::MAX, root)?, (rank == 1).then_some(4));

        assert_refused(link.scan(&[0], &mut [0], Op::SUM), "no scan");
        assert_refused(link.iallreduce(vec![0], Op::SUM), "in place");
        assert_refused(link.split(is_low.into(), 0), "no rank of the remote group");
        assert_eq!(link.dup()?.merge(is_low)?.allgather_one(rank)?, [2, 3, 4, 0, 1]);
        Ok(())
    });
}
