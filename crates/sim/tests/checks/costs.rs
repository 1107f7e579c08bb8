//! The steps, messages and bytes of collectives, on the hosts and clusters that users have.

use muster_datatype::Basic;
use muster_engine::Blocks;
use muster_engine::coll::{Algorithm, Collective, Pattern, Root};
use muster_sim::{Conditions, Ending, Job, Layout, Rank};

use crate::calls::sum;

const HOST: usize = 128;
const CLUSTER: usize = 16_384;

/// The call of a pattern, whose size is so many words.
fn call(rank: &Rank, pattern: Pattern, words: usize) -> Collective {
    let (ranks, root) = (rank.engine.world().size(), Root::Rank(0));
    let memory = |len| rank.memory(len, Layout::Dense, Basic::Uint64).buffer();
    let all = || Blocks::Equal { all: memory(words * ranks), each: words };
    let (send, op) = (Some(memory(words)), sum(Basic::Uint64));
    match pattern {
        Pattern::Bcast => Collective::Bcast { buffer: memory(words), root },
        Pattern::Reduce => Collective::Reduce { send, recv: memory(words), op, root },
        Pattern::Allreduce => Collective::Allreduce { send, recv: memory(words), op },
        Pattern::Gather => {
            Collective::Gather { send, recv: (rank.process.0 == 0).then(all), root, equal: true }
        }
        Pattern::Allgather => Collective::Allgather { send, recv: all() },
        Pattern::Alltoall => Collective::Alltoall { send: Some(all()), recv: all() },
        Pattern::ReduceScatter => {
            let (send, recv) = (memory(words * ranks), memory(words));
            Collective::ReduceScatter { send, recv, counts: vec![words; ranks], op }
        }
    }
}

/// Runs one call on hosts of 128 ranks. Each message is one frame, and time counts steps.
fn count(ranks: usize, forced: Option<Algorithm>, call: impl Fn(&Rank) -> Collective) -> Ending {
    let mut job = Job::new(0, ranks);
    (job.config.eager_limit, job.config.unexpected_limit) = (1 << 20, 1 << 40);
    (job.config.crowded, job.config.algorithm) = (false, forced);
    job.conditions = Conditions {
        fragment: 1 << 20,
        capacity: 1000,
        lockstep: true,
        run: HOST as u32,
        hosts: u32::MAX,
        ..job.conditions
    };
    job.run_killing(&[], |rank| {
        let call = call(&rank);
        async move {
            rank.start_line().await;
            rank.engine.run_collective(rank.engine.world(), &call).await.unwrap();
        }
    })
}

/// Steps, and the most messages and bytes at any rank.
fn busiest(ending: &Ending) -> [usize; 3] {
    let frames = ending.moved.iter().map(|it| it.frames).max().unwrap();
    [ending.duration as usize, frames, ending.moved.iter().map(|it| it.bytes).max().unwrap()]
}

#[test]
fn the_model_gives_what_is_counted_on_one_host() {
    use Pattern::*;
    for pattern in [Bcast, Reduce, Allreduce, Gather, Allgather, Alltoall, ReduceScatter] {
        for ranks in [2, 3, 8, 96, HOST] {
            let words = if matches!(pattern, Bcast | Reduce | Allreduce) { 3 * HOST } else { 1 };
            for cost in pattern.costs(ranks) {
                let ending = count(ranks, Some(cost.algorithm), |rank| call(rank, pattern, words));
                let counted = busiest(&ending);
                let said = [cost.steps, cost.messages, (cost.moved * 8.0 * words as f32) as usize];
                // Elsewhere the model gives a bound.
                let is_exact = ranks >= 8 && ranks.is_power_of_two();
                let fits = |(said, counted): (usize, usize)| {
                    (counted..=if is_exact { counted } else { 2 * counted }).contains(&said)
                };
                let agrees = said.into_iter().zip(counted).all(fits);
                assert!(agrees, "{pattern:?} among {ranks} took {counted:?}, not {cost:?}");
            }
        }
    }
}

/// There are 2^7 hosts with 2^7 ranks each.
#[test]
fn small_calls_take_logarithmic_steps_in_a_cluster() {
    let (trees, cube) = (CLUSTER - 1, 7 * HOST);
    let within = CLUSTER - HOST;
    // Steps, messages in all, and messages between hosts.
    for (pattern, expected) in [
        (None, [21, 2 * within + cube, cube]),
        (Some(Pattern::Bcast), [14, trees, HOST - 1]),
        (Some(Pattern::Reduce), [14, trees, HOST - 1]),
        (Some(Pattern::Gather), [14, trees, HOST - 1]),
        (Some(Pattern::Allreduce), [21, 2 * within + cube, cube]),
        (Some(Pattern::Allgather), [21, 2 * within + cube, cube]),
    ] {
        // A word from each rank to each would take gigabytes.
        let words = usize::from(pattern != Some(Pattern::Allgather));
        let ending = count(CLUSTER, None, |rank| {
            pattern.map_or(Collective::Barrier, |pattern| call(rank, pattern, words))
        });
        let counted = [ending.duration as usize, ending.frames.iter().sum(), ending.crossings];
        assert_eq!(counted, expected, "{pattern:?}");
    }
}

/// At 16,384 ranks the blocks alone would take gigabytes.
#[test]
fn a_small_alltoall_takes_logarithmic_steps_across_hosts() {
    let ending = count(8 * HOST, None, |rank| call(rank, Pattern::Alltoall, 1));
    assert_eq!(busiest(&ending)[..2], [10, 20]);
}
