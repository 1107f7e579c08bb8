//! What is left of a job once `run` has returned.

use std::sync::Arc;

use muster_mpi::{File, run, scope, wait_all, wait_any};

use super::*;

/// On a rank, runs `program` as if it were `main`. The closure of a test never returns.
fn as_main(program: impl FnOnce()) {
    if std::env::var_os("MUSTER_JOB").is_some() {
        program();
        muster_mpi::abort(7, "the program has ended");
    }
}

fn assert_ends(ranks: usize, parts: &[&str]) {
    assert_fails(job(ranks), parts, |_| unreachable!());
}

#[test]
fn a_receive_that_can_no_longer_match_is_cancelled() {
    as_main(|| {
        let mut room = [0];
        let scoped = scope(|scope| {
            let [first, mut second, third, fourth] = run(1, |world| {
                world.irecv(scope.lend_mut(&mut room), 0, 0)?;
                Ok([0; 4].map(|tag| world.irecv(vec![0], 0, tag).unwrap()))
            });
            assert_eq!(first.wait(), Err(Error::Cancelled));
            assert_eq!(second.test(), Err(Error::Cancelled));
            assert_eq!(wait_any(&[third]), Some(0));
            assert_eq!(wait_all([fourth]), Err(Error::Cancelled));
            Ok(())
        });
        assert_eq!(scoped, Err(Error::Cancelled));
    });
    assert_ends(1, &["the program has ended"]);
}

#[test]
fn a_wait_that_needs_a_peer_ends_the_process() {
    as_main(|| {
        let request = run(2, |world| Ok((world.rank() == 0).then(|| world.iagree(0))));
        match request {
            Some(request) => _ = request.unwrap().wait(),
            None => std::process::exit(0),
        }
    });
    assert_ends(2, &["exit status: 1)", "an operation can no longer end"]);
}

#[test]
fn the_writes_of_a_file_that_is_still_open_have_ended() {
    as_main(|| {
        let (path, data) = (tempfile::NamedTempFile::new().unwrap(), Arc::<[u8]>::from([1; LARGE]));
        let (_file, requests) = run(1, |world| {
            let file = File::create(&world, &path)?;
            let write = |index| file.iwrite(index * LARGE as u64, data.clone());
            let requests = (0..256).map(write).collect::<Result<Vec<_>, _>>()?;
            Ok((file, requests))
        });
        assert_eq!(path.as_file().metadata().unwrap().len(), 256 * LARGE as u64);
        assert_eq!(wait_all(requests).map(|all| all.len()), Ok(256));
    });
    assert_ends(1, &["the program has ended"]);
}
