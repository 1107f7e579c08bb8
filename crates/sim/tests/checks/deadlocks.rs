//! The deadlock detector, against a model of which ranks can finish.

use std::cell::Cell;

use muster_datatype::Basic;
use muster_engine::{Mode, Source};
use muster_sim::{Findings, Job, Layout, Rank, each_seed};
use muster_watch::Ranks;

#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// Synchronous, so that the model need not know what is buffered.
    SendTo(u32),
    ReceiveFrom(u32),
    Compute,
}

/// Pairs of steps in one order for all ranks, which cannot deadlock.
fn plan(rng: &mut fastrand::Rng, ranks: u32) -> Vec<Vec<Step>> {
    let mut plan = vec![Vec::new(); ranks as usize];
    for _ in 0..8 * ranks {
        let from = rng.u32(..ranks);
        let to = (from + rng.u32(1..ranks)) % ranks;
        plan[from as usize].extend((rng.u8(..8) == 0).then_some(Step::Compute));
        plan[from as usize].push(Step::SendTo(to));
        plan[to as usize].push(Step::ReceiveFrom(from));
    }
    plan
}

/// The ranks that end up waiting in a cycle, or for one that does.
fn stuck(plan: &[Vec<Step>]) -> Ranks {
    let mut left = Vec::from_iter(plan.iter().map(|steps| &steps[..]));
    let can_move = |left: &[&[Step]], rank: usize| match *left[rank].first()? {
        Step::Compute => Some(vec![rank]),
        Step::SendTo(to) => (left[to as usize].first() == Some(&Step::ReceiveFrom(rank as u32)))
            .then(|| vec![rank, to as usize]),
        Step::ReceiveFrom(_) => None,
    };
    while let Some(moving) = (0..left.len()).find_map(|rank| can_move(&left, rank)) {
        moving.into_iter().for_each(|rank| left[rank] = &left[rank][1..]);
    }
    let awaited = |&rank: &u32| match *left[rank as usize].first()? {
        Step::SendTo(peer) | Step::ReceiveFrom(peer) => Some(peer),
        Step::Compute => None,
    };
    let is_endless =
        |&rank: &u32| std::iter::successors(Some(rank), awaited).nth(left.len()).is_some();
    (0..left.len() as u32).filter(is_endless).collect()
}

async fn follow(rank: Rank, steps: Vec<Step>) {
    let (engine, world) = (&rank.engine, rank.engine.world());
    world.set_fatal(true);
    let memory = rank.memory(20, Layout::Dense, Basic::Uint64);
    for step in steps {
        let started = match step {
            Step::SendTo(to) => {
                engine.isend(world, Some(to), 0, &memory.buffer(), Mode::Synchronous)
            }
            Step::ReceiveFrom(from) => {
                engine.irecv(world, Source::Rank(from), None, &memory.buffer())
            }
            Step::Compute => {
                rank.pause(300).await;
                continue;
            }
        };
        engine.join(started.unwrap()).await.unwrap();
    }
}

fn run(seed: u64, plan: &[Vec<Step>]) -> Findings {
    let job = Job::new(seed, plan.len());
    job.run_watched(|rank| follow(rank.clone(), plan[rank.process.index()].clone()))
}

#[test]
fn frames_in_flight_never_pass_for_a_deadlock() {
    let close_calls = Cell::new(0);
    each_seed(0..150, |seed| {
        let findings = run(seed, &plan(&mut fastrand::Rng::with_seed(seed), 2 + seed as u32 % 5));
        assert!(findings.stuck.is_empty());
        close_calls.update(|sum| sum + findings.close_calls);
    });
    // A detector that did not count frames would have erred this often.
    assert!(close_calls.get() > 0);
}

#[test]
fn exactly_the_ranks_behind_a_cycle_are_proved_stuck() {
    let deadlocks = Cell::new(0);
    each_seed(0..200, |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut plan = plan(&mut rng, 2 + seed as u32 % 7);
        let rank = rng.usize(..plan.len());
        let half = plan[rank].len() / 2;
        rng.shuffle(&mut plan[rank][half..]);
        deadlocks.update(|sum| sum + stuck(&plan).len());
        assert_eq!(run(seed, &plan).stuck, stuck(&plan));
    });
    assert!(deadlocks.get() > 0);
}
