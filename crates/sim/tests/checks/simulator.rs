//! The simulator notices what it claims to.

use muster_engine::{Mode, Source};
use muster_sim::{Job, each_seed};

use crate::calls::perform;
use crate::filled;
use crate::model::{Case, Kind};

#[test]
#[should_panic(expected = "ranks [0, 1] have stalled")]
fn a_stall_fails() {
    Job::new(0, 2).run(|rank| async move {
        let (engine, room) = (&rank.engine, filled(&rank, 0, 1).buffer());
        _ = engine.join(engine.irecv(engine.world(), Source::Any, None, &room).unwrap()).await;
    });
}

#[test]
#[should_panic(expected = "still holds 1 requests")]
fn a_forgotten_request_fails() {
    Job::new(0, 1).run(|rank| async move { _ = rank.engine.start_external() });
}

#[test]
#[should_panic(expected = "written after its request had ended")]
fn a_late_write_fails() {
    Job::new(0, 1).run(|rank| async move {
        let (engine, world) = (&rank.engine, rank.engine.world());
        let (sent, room) = (filled(&rank, 0, 1).buffer(), filled(&rank, 1, 1));
        let receive = engine.irecv(world, Source::Any, None, &room.buffer()).unwrap();
        room.retire();
        _ = engine.join(engine.isend(world, Some(0), 0, &sent, Mode::Standard).unwrap()).await;
        _ = engine.join(receive).await;
    });
}

#[test]
#[should_panic(
    expected = "SIM_SEED=3 cargo test -p muster-sim -- --exact simulator::a_failure_says"
)]
fn a_failure_says_how_to_replay_it() {
    each_seed(0..5, |seed| _ = Job::new(seed, 2).run(|_| async move { assert_ne!(seed, 3) }));
}

#[test]
fn a_seed_gives_the_same_run_each_time() {
    let duration = |seed| {
        Job::new(seed, 9).run(|rank| async move {
            let case = Case::draw(Kind::Alltoall, 0, 9, &[20]);
            perform(&rank, rank.engine.world(), case).await.unwrap();
        })
    };
    let durations = || Vec::from_iter((0..10).map(duration));
    assert_eq!(durations(), durations());
    assert_ne!(duration(0), duration(1));
}
