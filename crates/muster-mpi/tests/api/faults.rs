//! Deaths and revocations as values.

use muster_mpi::{Any, File, Lock, Op, Program, Window, scope, wait_all};

use super::*;

const DEAD_2: Error = Error::ProcFailed { world_rank: Some(2) };

#[test]
fn a_death_and_a_revocation_are_told_apart() {
    on_each_transport(job(3).fault_tolerant(), |world| {
        let (rank, calm) = (world.rank(), world.dup()?);
        world.agree(true).ok();
        if rank == 2 {
            world.recv::<u8>(&mut [], 0, 9).and(world.recv::<u8>(&mut [], 1, 9))?;
            die();
        }
        world.send(b"", 2, 9)?;
        assert_eq!(world.recv(&mut [0], 2, 0), Err(DEAD_2));
        assert_eq!(world.send(&[0; LARGE], 2, 0), Err(DEAD_2));
        assert_eq!(world.allreduce_one(1, Op::SUM), Err(DEAD_2));
        assert_eq!(world.failed()?.ranks_in(&world.group()), [2]);
        let agreement = world.agree_bits(6 >> rank)?;
        assert_eq!((agreement.flags, agreement.failure), (2, Some(DEAD_2)));
        assert_eq!((world.ack_failed(5)?, world.agree(rank == 0)), (1, Ok(false)));

        if rank == 0 {
            world.revoke()?;
        }
        assert_eq!(world.recv(&mut [0], 1 - rank, 0), Err(Error::Revoked));
        assert!(world.is_revoked()? && !calm.is_revoked()?);
        assert_eq!(world.iagree(1)?.wait()?.failure, None);
        assert_eq!(world.ishrink()?.wait()?.allgather_one(rank)?, [0, 1]);
        Ok(())
    });
}

#[test]
fn a_wildcard_stays_posted_until_the_death_is_acknowledged() {
    on_each_transport(job(3).fault_tolerant(), |world| {
        match world.rank() {
            2 => die(),
            1 => return Ok(world.recv(&mut [0], 0, 1).and_then(|_| world.send(&[7], 0, 0))?),
            _ => {}
        }
        let (mut kept, given_up) = (world.irecv(vec![0], Any, 0)?, world.irecv(vec![0], Any, 2)?);
        let pending = Error::ProcFailedPending { world_rank: Some(2) };
        assert_eq!((kept.complete(), kept.test()), (Err(pending.clone()), Err(pending)));
        assert_eq!(given_up.wait(), Err(DEAD_2));
        let mut room = [0];
        let in_scope = scope(|scope| world.irecv(scope.lend_mut(&mut room), Any, 2).map(drop));
        assert_eq!(in_scope, Err(DEAD_2));

        world.ack_failed(1)?;
        world.send(&[0], 1, 1)?;
        assert_eq!(kept.wait()?.0, [7]);
        // Neither of the two that failed is there to take it.
        world.send(&[8], 0, 2)?;
        assert_eq!((world.recv_one(0, 2)?.0, room), (8, [0]));
        Ok(())
    });
}

#[test]
fn a_death_is_reported_past_requests_that_wait_for_survivors() {
    on_each_transport(job(3).fault_tolerant(), |world| {
        if world.rank() == 2 {
            die();
        }
        let (peer, data, mut room) = (1 - world.rank(), vec![1; LARGE], [0]);
        let requests = [world.irecv(vec![0], peer, 0)?, world.irecv(vec![0], 2, 0)?];
        assert_eq!(wait_all(requests), Err(DEAD_2));
        let in_scope = scope(|scope| {
            world.isend(scope.lend(&data), peer, 1)?;
            world.irecv(scope.lend_mut(&mut room), 2, 0).map(drop)
        });
        assert_eq!(in_scope, Err(DEAD_2));
        Ok(())
    });
}

#[test]
fn files_and_windows_report_a_death_and_let_go() {
    on_each_transport(job(3).fault_tolerant(), |world| {
        let file = File::open(&world, std::env::current_exe()?)?;
        // SAFETY: nothing accesses it.
        let mut window = unsafe { Window::<u8>::allocate(&world, 1) }?;
        if world.rank() == 2 {
            window.lock(0, Lock::Exclusive)?;
        }
        world.agree(true).ok();
        if world.rank() == 2 {
            die();
        }
        assert!(matches!(window.lock(0, Lock::Shared), Err(Error::ProcFailed { .. })));
        assert!(matches!(window.fence(), Err(Error::ProcFailed { .. })));
        assert!(matches!(file.read_all(0, &mut [0_u8; 4]), Err(Error::ProcFailed { .. })));
        drop((file, window));
        assert_eq!(world.shrink()?.size(), 2);
        Ok(())
    });
}

#[test]
fn a_spawned_rank_replaces_a_dead_one() {
    job(3).fault_tolerant().test(|world| {
        let whole = match world.take_parents() {
            Some(parents) => parents.merge(true)?,
            None if world.rank() == 2 => die(),
            None => {
                assert_eq!(world.barrier(), Err(DEAD_2));
                world.shrink()?.spawn(&[Program::current(1)], 0)?.merge(false)?
            }
        };
        assert_eq!(whole.allgather_one(world.size())?, [3, 3, 1]);
        Ok(())
    });
}
