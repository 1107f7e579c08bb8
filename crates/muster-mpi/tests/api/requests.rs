//! Nonblocking operations, and what becomes of their buffers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use muster_mpi::{scope, wait_all};

use super::*;

#[test]
fn a_scope_waits_for_forgotten_requests() {
    on_each_transport(job(2), |world| {
        let (peer, data, mut room) = (1 - world.rank(), vec![7; LARGE], vec![0; LARGE]);
        scope(|scope| {
            for part in room.chunks_mut(LARGE / 64) {
                std::mem::forget(world.irecv(scope.lend_mut(part), peer, 0)?);
            }
            let send = |part| world.isend(scope.lend(part), peer, 0).map(std::mem::forget);
            data.chunks(LARGE / 64).try_for_each(send)
        })?;
        assert_eq!(room, data);
        Ok(())
    });
}

#[test]
fn a_scope_that_fails_or_unwinds_withdraws_its_requests() {
    on_each_transport(job(2), |world| {
        // Only with the hook gone can a panic unwind.
        let hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(|_| {}));
        let (peer, data, mut room) = (1 - world.rank(), vec![7; LARGE], [0]);
        let outcomes = [false, true].map(|panics| {
            catch_unwind(AssertUnwindSafe(|| {
                scope(|scope| {
                    std::mem::forget(world.irecv(scope.lend_mut(&mut room), peer, 0)?);
                    std::mem::forget(world.isend(scope.lend(&data), peer, 1)?);
                    if panics { panic!() } else { Err::<(), _>(Error::Other("own".into())) }
                })
            }))
            .ok()
        });
        std::panic::set_hook(hook);
        assert_eq!(outcomes, [Some(Err(Error::Other("own".into()))), None]);
        world.barrier()?;
        let mut fresh = [0];
        world.sendrecv(&[9], peer, &mut fresh, peer, 0)?;
        assert_eq!((room, fresh, world.iprobe(peer, 1)?), ([0], [9], None));
        Ok(())
    });
}

#[test]
fn a_scope_reports_the_error_of_a_dropped_request() {
    job(1).test(|world| {
        let (mut short, mut idle) = ([0], [0]);
        let result = scope(|scope| {
            world.irecv(scope.lend_mut(&mut short), 0, 0)?;
            world.irecv(scope.lend_mut(&mut idle), 0, 1)?;
            world.send(&[1, 2], 0, 0)
        });
        assert!(matches!(result, Err(Error::Truncated(_))));
        Ok(())
    });
}

#[test]
fn a_scope_leaves_alone_a_request_that_has_the_id_of_an_ended_one() {
    job(1).test(|world| {
        for reuses in 0..130 {
            let mut room = [0];
            let later = scope(|scope| {
                let mut first = world.irecv(scope.lend_mut(&mut room), 0, 0)?;
                world.send(&[1], 0, 0)?;
                while !first.test()? {}
                std::mem::forget(first);
                (0..reuses).try_for_each(|_| {
                    world.irecv(vec![0], 0, 1).map(|it| drop(it.into_buffer()))
                })?;
                world.irecv(vec![0], 0, 2)
            })?;
            world.send(&[2], 0, 2)?;
            assert_eq!((room, later.wait()?.0), ([1], vec![2]));
        }
        Ok(())
    });
}

#[test]
fn a_dropped_send_keeps_its_buffer_until_it_is_received() {
    on_each_transport(job(2), |world| {
        let data: Arc<[u32]> = vec![7; LARGE].into();
        if world.rank() == 0 {
            drop(world.isend(Arc::clone(&data), 1, 0)?);
            assert_eq!(Arc::strong_count(&data), 2);
            world.barrier()?;
            while Arc::strong_count(&data) > 1 {
                world.iprobe(1, 0)?;
            }
        } else {
            // It must not swallow a message.
            drop(world.irecv(vec![0_u32; LARGE], 0, 1)?);
            world.barrier()?;
            assert_eq!(world.recv_vec::<u32>(0, 0)?.0, *data);
        }
        let mut room = [0];
        world.sendrecv(&[5], 1 - world.rank(), &mut room, 1 - world.rank(), 1)?;
        assert_eq!(room, [5]);
        Ok(())
    });
}

#[test]
fn buffers_come_back_after_a_cancellation_or_an_error() {
    job(1).test(|world| {
        let mut idle = world.irecv(vec![3], 0, 0)?;
        assert_eq!((idle.test(), idle.cancel()), (Ok(false), true));
        assert_eq!((idle.complete(), idle.into_buffer()), (Err(Error::Cancelled), vec![3]));
        assert_eq!(world.issend(vec![4], 0, 0)?.into_buffer(), [4]);

        let mut short = world.irecv(vec![0], 0, 0)?;
        world.send(&[1, 2], 0, 0)?;
        assert!(matches!(short.complete(), Err(Error::Truncated(_))) && !short.cancel());
        assert_eq!(short.into_buffer(), [1]);

        let requests = [2, 1].map(|tag| world.irecv(vec![0], 0, tag).unwrap());
        (1..=2).try_for_each(|tag| world.send(&[10 * tag], 0, tag))?;
        assert_eq!(muster_mpi::wait_any(&requests), Some(1));
        assert_eq!(Vec::from_iter(wait_all(requests)?.into_iter().map(|it| it.0[0])), [20, 10]);
        Ok(())
    });
}
