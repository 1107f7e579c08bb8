//! Starting and ending.

use muster_mpi::{Op, Program};

use super::*;

#[test]
fn a_failing_rank_ends_the_job_and_is_named() {
    assert_fails(job(4), &["exit status: 101", "rank 2 on", "jobs.rs", "left: 2"], |world| {
        assert_ne!(world.rank(), 2);
        Ok(world.barrier()?)
    });
    assert_fails(job(3).fault_tolerant(), &["exit status: 1)", "rank 1 on", "no input"], |world| {
        if world.rank() == 1 { Err("no input".into()) } else { Ok(world.barrier()?) }
    });
    assert_fails(job(2), &["rank 1 on", "in a thread"], |world| {
        if world.rank() == 1 {
            std::thread::spawn(|| panic!("in a thread"));
        }
        Ok(world.recv::<u8>(&mut [], 1 - world.rank(), 0).map(drop)?)
    });
    assert_fails(job(2), &["exit status: 42", "rank 0 on", "enough"], |world| match world.rank() {
        0 => muster_mpi::abort(42, "enough"),
        _ => Ok(world.barrier()?),
    });
    assert_fails(job(2), &["rank 1 on", "SIGKILL"], |world| match world.rank() {
        1 => die(),
        _ => Ok(world.barrier()?),
    });
}

#[test]
fn a_panic_in_a_reduction_ends_the_job_whatever_the_hook() {
    assert_fails(job(2), &["exit status: 101", "panicked: bad operand"], |world| {
        std::panic::set_hook(Box::new(|_| {}));
        let reduce = || world.allreduce_one(1, Op::commutative(|_, _| panic!("bad operand")));
        _ = catch_unwind(std::panic::AssertUnwindSafe(reduce));
        Ok(())
    });
}

#[test]
fn so_does_a_panic_as_a_reductions_closure_is_dropped() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("bad drop")
        }
    }
    assert_fails(job(2), &["exit status: 101", "panicked: bad drop"], |world| {
        std::panic::set_hook(Box::new(|_| {}));
        // Only rank 0 has one, and its reduction cannot end in the call that starts it.
        let bomb = (world.rank() == 0).then(|| Bomb);
        let op = Op::commutative(move |a: u8, b| if bomb.is_some() { a } else { b });
        if world.rank() == 1 {
            world.recv::<u8>(&mut [], 0, 0)?;
        }
        let request = world.iallreduce(vec![1], op)?;
        if world.rank() == 0 {
            world.send::<u8>(&[], 1, 0)?;
        }
        _ = catch_unwind(std::panic::AssertUnwindSafe(|| request.wait()));
        Ok(())
    });
}

#[test]
fn an_error_gets_out_past_open_files_windows_and_requests() {
    assert_fails(job(2), &["rank 1 on", "early"], |world| {
        let _file = muster_mpi::File::open(&world, "/dev/null")?;
        // SAFETY: nothing accesses it.
        let _window = unsafe { muster_mpi::Window::<u8>::allocate(&world, 1) }?;
        if world.rank() == 1 {
            let _requests = (world.issend(vec![0], 0, 1)?, world.ibarrier()?);
            return Err("early".into());
        }
        Ok(world.recv::<u8>(&mut [], 1, 0).map(drop)?)
    });
}

#[test]
fn a_job_that_cannot_run_is_no_pass() {
    assert_fails(job(0), &["-n"], |_| Ok(()));
    assert_fails(job(2).flags(["--no-such-flag"]), &["no-such-flag"], |_| Ok(()));
    assert_fails(job(2).flags(["stray"]), &["is no flag"], |_| Ok(()));
    assert_fails(job(1).timeout(Duration::from_millis(200)), &["time limit"], |_| {
        std::thread::sleep(Duration::from_secs(60));
        Ok(())
    });
    let elsewhere = std::thread::Builder::new().name("no test has this name".into());
    let check = || assert_fails(job(2), &["no rank has come to this call"], |_| Ok(()));
    elsewhere.spawn(check).unwrap().join().unwrap();
}

#[test]
#[should_panic(expected = "a test calls muster_mpi::test")]
fn run_refuses_to_replace_the_test_harness() {
    muster_mpi::run(2, |_| Ok(()));
}

#[test]
fn each_call_of_a_test_gets_its_own_job() {
    for ranks in [1, 3] {
        job(ranks).env("WORDS", "a : b\n--c=d").test(|world| {
            assert_eq!((world.size(), muster_mpi::is_fault_tolerant()), (ranks, false));
            assert_eq!(std::env::var("WORDS")?, "a : b\n--c=d");
            assert!(muster_mpi::universe_size() >= Some(1));
            Ok(())
        });
    }
}

#[test]
fn spawned_ranks_meet_their_parents() {
    job(2).test(|world| {
        if let Some(parents) = world.take_parents() {
            assert!(world.take_parents().is_none());
            let word = std::env::var("WORD")?;
            assert_eq!((word == "one\ntwo", world.size()), (world.rank() == 0, 3));
            assert_eq!(parents.allreduce_one(1, Op::SUM)?, 2);
            return Ok(parents.disconnect()?);
        }
        let missing = world.spawn(&[Program::new("/no/such/program", 1)], 1);
        assert!(matches!(missing, Err(Error::Spawn(text)) if text.contains("/no/such/program")));
        assert_refused(world.spawn(&[Program::current(1).key("soft", "x")], 0), "soft");
        let programs =
            [(1, "one\ntwo"), (2, "")].map(|it| Program::current(it.0).env("WORD", it.1));
        let children = world.spawn(&programs, 1)?;
        assert_eq!(children.allreduce_one(1, Op::SUM)?, 3);
        Ok(children.disconnect()?)
    });
}

#[test]
fn a_panic_of_a_spawned_rank_fails_the_test() {
    assert_fails(job(1), &["late child"], |world| {
        let Some(parents) = world.take_parents() else {
            return Ok(world.spawn(&[Program::current(1)], 0)?.disconnect()?);
        };
        parents.disconnect()?;
        std::thread::sleep(Duration::from_millis(200));
        panic!("late child")
    });
}
