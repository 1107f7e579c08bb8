//! Windows, mapped on shared memory and served over TCP.

use muster_mpi::{Lock, Op, Window};

use super::*;

#[test]
fn puts_and_gets_land_in_each_kind_of_epoch() {
    on_each_transport(job(3), |world| {
        let (rank, next, previous) = (world.rank(), (world.rank() + 1) % 3, (world.rank() + 2) % 3);
        // SAFETY: a rank writes only the next one's part, and that is read in another epoch.
        let mut window = unsafe { Window::<usize>::allocate(&world, LARGE + 1) }?;
        // SAFETY: no epoch is open.
        let own = unsafe { window.local_mut() };
        own[0] = rank;
        window.fence()?;
        // The buffer is free at once.
        window.put(&vec![10 + rank; LARGE], next, 1)?;
        window.fence()?;
        let (mut first, all) = ([9], window.iget(vec![0; LARGE], next, 1)?);
        window.get(&mut first, previous, 0)?;
        assert_eq!((first, all.wait()?), ([previous], vec![10 + rank; LARGE]));
        window.fence()?;

        window.post(&world.group().include([previous])?)?;
        window.start(&world.group().include([next])?)?;
        window.iput(vec![20 + rank], next, 0)?;
        window.complete()?;
        window.wait()?;
        // SAFETY: the epoch is over.
        assert_eq!(unsafe { window.local() }[..2], [20 + previous, 10 + previous]);
        Ok(window.free()?)
    });
}

#[test]
fn atomic_accesses_lose_nothing() {
    on_each_transport(job(3), |world| {
        // SAFETY: all accesses are atomic, or under an exclusive lock.
        let mut window =
            unsafe { Window::<i64>::allocate(&world, 4 * usize::from(world.rank() == 0)) }?;
        for _ in 0..50 {
            window.lock_all()?;
            window.accumulate(&[1], 0, 0, Op::SUM)?;
            let mut seen = window.load(0, 1)?;
            while let old = window.compare_and_swap(seen, seen + 1, 0, 1)?
                && old != seen
            {
                seen = old;
            }
            window.flush_all()?;
            window.unlock_all()?;
            let mut count = [0];
            window.lock(0, Lock::Exclusive)?;
            window.get(&mut count, 0, 2)?;
            window.put(&[count[0] + 1], 0, 2)?;
            window.unlock(0)?;
        }
        window.fence()?;
        let before = window.swap(1 + world.rank() as i64, 0, 3)?;
        window.fence()?;
        assert_eq!([0, 1, 2].map(|index| window.load(0, index)), [Ok(150), Ok(150), Ok(150)]);
        assert_eq!(world.allreduce_one(before, Op::SUM)? + window.load(0, 3)?, 6);
        window.fence()?;
        // Freed by some ranks and dropped by others.
        if world.rank() == 0 { Ok(window.free()?) } else { Ok(()) }
    });
}

#[test]
fn wrong_accesses_are_refused_and_shared_parts_are_slices() {
    job(2).test(|world| {
        let rank = world.rank();
        // SAFETY: each rank writes its own part before the fence, and all only read after it.
        let mut window = unsafe { Window::<u16>::allocate_shared(&world, 1 + rank) }?;
        assert_refused(window.put(&[0], 0, 0), "no epoch");
        // SAFETY: as above.
        unsafe { window.local_mut() }.fill(7 + rank as u16);
        window.fence()?;
        // SAFETY: as above.
        assert_eq!(unsafe { [window.part(0)?, window.part(1)?] }, [&[7][..], &[8, 8]]);
        assert_refused(window.put(&[0; 2], 0, 0), "bytes 0..4 of rank 0's window");
        assert_refused(window.get(&mut [0], 1, usize::MAX), "rank 1's window");
        assert_refused(window.put(&[0], 2, 0), "outside");
        assert_refused(window.accumulate(&[0], 0, 0, Op::commutative(|a, _| a)), "closure");
        // SAFETY: it is never made.
        let huge = unsafe { Window::<u16>::allocate(&world, rank * usize::MAX) };
        assert!(matches!(huge, Err(Error::NoMemory(_))));
        // It is dropped in an open epoch.
        Ok(())
    });
}
