//! What `mpiexec` says of a Rust program: deadlocks and mismatches.

use muster_mpi::{Any, Lock, Op, Window};

use super::*;

fn watched(ranks: usize) -> Job {
    job(ranks).env("MUSTER_DEADLOCK_TIME", "50ms")
}

/// How a report names the line of this file that ends with `// MARK`.
fn place(mark: &str) -> String {
    let is_marked = |line: &str| line.ends_with(&format!("// {mark}"));
    let index = include_str!("reports.rs").lines().position(is_marked).unwrap();
    format!("\nmpiexec:     in {}:{}\n", file!(), index + 1)
}

#[test]
fn a_deadlock_is_reported_with_calls_places_and_names() {
    let parts = [
        "deadlock: rank 0 waits for rank 1, which waits for rank 0",
        "rank 0: MPI_Recv waits for a message from rank 1 with tag 7",
        "rank 1: MPI_Allreduce",
        "on communicator \"rows\"",
        &place("one"),
        &place("sum"),
    ];
    assert_fails(watched(2), &parts, |world| {
        let rows = world.dup()?;
        rows.set_name("rows");
        match rows.rank() {
            0 => _ = rows.recv_one::<u8>(1, 7)?,      // one
            _ => _ = rows.allreduce_one(1, Op::SUM)?, // sum
        }
        Ok(())
    });
}

#[test]
fn so_is_a_wait_for_a_rank_that_has_returned() {
    let parts = ["rank 1, which is in MPI_Finalize", "rank 1: MPI_Finalize", &place("alone")];
    assert_fails(watched(2), &parts, |world| match world.rank() {
        0 => Ok(world.ssend(b"x", 1, 0)?), // alone
        _ => Ok(()),
    });
}

#[test]
fn so_is_a_deadlock_in_requests_probes_and_locks() {
    let places = ["wait", "scope", "probe", "lock"].map(place);
    let calls = ["0: MPI_Wait ", "1: MPI_Waitall ", "2: MPI_Mprobe ", "3: MPI_Win_lock ", "grid"];
    let parts = Vec::from_iter(places.iter().map(String::as_str).chain(calls));
    assert_fails(watched(4), &parts, |world| {
        // SAFETY: nothing accesses it.
        let mut window = unsafe { Window::<u8>::allocate(&world, 1) }?;
        window.set_name("grid");
        if world.rank() == 0 {
            window.lock(0, Lock::Exclusive)?;
        }
        world.barrier()?;
        match world.rank() {
            0 => _ = world.irecv(vec![0], 1, 0)?.wait()?, // wait
            1 => muster_mpi::scope(|it| world.issend(it.lend(b"x"), 3, 0).map(drop))?, // scope
            2 => _ = world.recv_value::<String>(Any, 0)?, // probe
            _ => window.lock(0, Lock::Shared)?,           // lock
        }
        Ok(())
    });
}

#[test]
fn a_thread_that_may_yet_send_is_no_deadlock() {
    watched(2).test(|world| {
        let peer = 1 - world.rank();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(Duration::from_millis(600));
                world.send(&[5_u8], peer, 0).unwrap();
            });
            assert_eq!(world.recv_one::<u8>(peer, 0)?.0, 5);
            Ok(())
        })
    });
}

#[test]
fn collectives_that_differ_are_an_error() {
    job(2).test(|world| {
        let op = if world.rank() == 0 { Op::SUM } else { Op::MAX };
        match world.allreduce_one(1, op) {
            Err(Error::Mismatch(text)) if text.contains("MPI_SUM") && text.contains("MPI_MAX") => {}
            other => panic!("expected a mismatch, got {other:?}"),
        }
        Ok(())
    });
}
