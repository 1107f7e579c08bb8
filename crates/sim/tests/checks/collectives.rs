//! Every collective, with every algorithm.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use muster_datatype::Basic;
use muster_engine::coll::{Algorithm, Collective, Persistent, Root};
use muster_sim::{Conditions, Job, Layout, each_seed};

use crate::calls::{Call, perform, sum};
use crate::model::{Case, Kind};
use crate::{hash, world_or_inter};

/// Five seeds in a row force each algorithm, and then none.
pub fn job(seed: u64, ranks: usize) -> Job {
    let mut job = Job::new(seed, ranks);
    job.config.algorithm = Algorithm::ALL.get(seed as usize % 5).copied();
    job
}

fn run_cases(job: Job, inter: bool, cases: &[Case]) {
    job.run(|rank| {
        let cases = cases.to_vec();
        async move {
            let comm = world_or_inter(&rank, job.seed, inter).await;
            for case in cases {
                perform(&rank, &comm, case).await.unwrap();
            }
        }
    });
}

fn every_kind(seed: u64, ranks: usize, inter: bool) {
    let draw = |&kind| {
        let counts: &[usize] = match kind {
            Kind::ReduceScatter if inter && ranks > 12 => &[0, 1, 1],
            Kind::Allgather | Kind::Alltoall | Kind::ReduceScatter if ranks > 12 => &[0, 1, 2, 2],
            _ => &[0, 1, 2, ranks / 2, ranks + 3, 70],
        };
        Case::draw(kind, seed, ranks, counts)
    };
    run_cases(job(seed, ranks), inter, &Vec::from_iter(Kind::all(inter).iter().map(draw)));
}

#[test]
fn on_1_to_70_ranks() {
    each_seed(0..70 * 5, |seed| every_kind(seed, seed as usize / 5 % 70 + 1, false));
}

#[test]
fn between_groups_of_2_to_70_ranks_in_all() {
    each_seed(0..69 * 5, |seed| every_kind(seed, seed as usize / 5 % 69 + 2, true));
}

#[test]
fn in_many_forms_on_a_few_ranks() {
    each_seed(0..900, |seed| {
        let ranks = seed as usize / 5 % 9 + 1;
        every_kind(seed, ranks, ranks > 1 && seed / 45 % 2 == 1);
    });
}

/// A million messages are too many, so the forms that need them run only as Bruck's or on a tree.
#[test]
fn on_over_a_thousand_ranks() {
    each_seed(0..5, |seed| {
        let ranks = [2000, 1025, 1024, 1100, 1023][seed as usize % 5];
        let mut job = job(seed, ranks);
        job.conditions.fragment = 4096;
        let affordable = |kind: &&Kind| match (kind, job.config.algorithm) {
            (Kind::Alltoall | Kind::Allgather, algorithm) => algorithm == Some(Algorithm::Doubling),
            (Kind::ReduceScatter, algorithm) => algorithm.is_none(),
            (Kind::Bcast, algorithm) => algorithm != Some(Algorithm::Halving),
            _ => true,
        };
        let draw = |&kind| match kind {
            Kind::Alltoall | Kind::Allgather | Kind::ReduceScatter => {
                Case { varying: false, ..Case::draw(kind, seed, ranks, &[1]) }
            }
            _ => Case::draw(kind, seed, ranks, &[1, 5]),
        };
        run_cases(
            job,
            false,
            &Vec::from_iter(Kind::all(false).iter().filter(affordable).map(draw)),
        );
    });
}

/// A segment is 32,768 elements. Halves of the second count differ in their number of segments.
#[test]
fn with_operands_of_several_segments() {
    each_seed(0..20, |seed| {
        let (ranks, inter) = ([2, 3, 5, 4][seed as usize / 5 % 4], seed >= 15);
        let mut job = job(seed, ranks);
        job.conditions.fragment = 20_000;
        let kinds = [Kind::Bcast, Kind::Reduce, Kind::Allreduce, Kind::ReduceScatter];
        let counts =
            |kind| if kind == Kind::ReduceScatter { [17_000; 2] } else { [32_769, 65_537] };
        run_cases(job, inter, &kinds.map(|kind| Case::draw(kind, seed, ranks, &counts(kind))));
    });
}

/// Four hosts of six ranks. A tree of four has three edges, and a full exchange two rounds of four.
#[test]
fn only_one_leader_of_each_host_talks_to_other_hosts() {
    use Kind::*;
    each_seed(0..40, |seed| {
        for (kind, expected) in
            [(Bcast, 3), (Reduce, 3), (Barrier, 8), (Allreduce, 8), (Allgather, 8)]
        {
            let mut job = Job::new(seed, 24);
            (job.config.eager_limit, job.config.unexpected_limit) = (4096, 1 << 20);
            (job.conditions.fragment, job.conditions.run, job.conditions.hosts) = (4096, 6, 4);
            let case = Case { varying: false, ..Case::draw(kind, seed, 24, &[2]) };
            let ending = job.run_killing(&[], |rank| async move {
                perform(&rank, rank.engine.world(), case).await.unwrap();
            });
            // An operation that does not commute is reduced to the first leader, and then sent on.
            let detour = usize::from(kind == Reduce);
            assert!((expected..=expected + detour).contains(&ending.crossings), "{kind:?}");
        }
    });
}

#[test]
fn nobody_leaves_a_barrier_before_all_have_entered() {
    each_seed(0..140, |seed| {
        let (ranks, entered) = (seed as usize / 2 % 70 + 2, &Arc::new(AtomicUsize::new(0)));
        Job::new(seed, ranks).run(|rank| {
            let entered = Arc::clone(entered);
            async move {
                let comm = world_or_inter(&rank, seed, seed % 2 == 1).await;
                rank.pause(100_000).await;
                entered.fetch_add(1, Relaxed);
                let barrier = rank.engine.icollective(&comm, Collective::Barrier).unwrap();
                rank.engine.join(barrier).await.unwrap();
                assert_eq!(entered.load(Relaxed), ranks);
            }
        });
    });
}

#[test]
fn nonblocking_and_persistent_calls_overlap_in_any_order() {
    each_seed(0..100, |seed| {
        let (ranks, inter) = (2 + hash(&[seed]) as usize % 9, seed % 2 == 1);
        job(seed, ranks).run(|rank| async move {
            let (engine, comm) = (&rank.engine, world_or_inter(&rank, seed, inter).await);
            let mut rng = fastrand::Rng::with_seed(hash(&[seed, rank.process.0.into()]));
            let calls = |seed| {
                let call = |&kind| Call::new(&rank, &comm, Case::draw(kind, seed, ranks, &[1, 30]));
                Vec::from_iter(Kind::all(inter).iter().map(call))
            };
            let persist = |call: Call| (Persistent::new(&comm, call.collective()), call);
            let mut persistent = Vec::from_iter(calls(seed).into_iter().map(persist));
            for round in 1..4 {
                rng.shuffle(&mut persistent);
                persistent.iter_mut().for_each(|(_, call)| call.reload(round));
                let (once, mut started) = (calls(seed + round), Vec::new());
                for ((handle, again), call) in persistent.iter().zip(&once) {
                    started.push((engine.start_collective(handle).unwrap(), again));
                    started.push((engine.icollective(&comm, call.collective()).unwrap(), call));
                    rank.pause(20).await;
                }
                rng.shuffle(&mut started);
                for (request, call) in started {
                    engine.join(request).await.unwrap();
                    call.check(true);
                }
                once.into_iter().for_each(Call::retire);
            }
        });
    });
}

/// Every rank's bits from an allreduce, a reduce, a scan and a reduce-scatter of doubles.
fn ill_conditioned_sums(job: Job) -> Vec<[Vec<u64>; 4]> {
    let ranks = job.config.world_size;
    let results = Arc::new(Mutex::new(vec![<[Vec<u64>; 4]>::default(); ranks]));
    job.run(|rank| {
        let results = Arc::clone(&results);
        async move {
            let mut rng = fastrand::Rng::with_seed(rank.process.0.into());
            let mut term = || ((rng.f64() - 0.5) * 10f64.powi(rng.i32(-8..8))).to_bits();
            let memory = || rank.memory(8 * ranks, Layout::Dense, Basic::Double);
            let input = memory();
            input.fill(&Vec::from_iter((0..8 * ranks).map(|_| term())));
            for which in 0..4 {
                let (out, op) = (memory(), sum(Basic::Double));
                let (send, recv) = (Some(input.buffer()), out.buffer());
                let call = match which {
                    0 => Collective::Allreduce { send, recv, op },
                    1 => Collective::Reduce { send, recv, op, root: Root::Rank(1) },
                    2 => Collective::Scan { send, recv, op, inclusive: true },
                    _ => {
                        let (send, recv) = (input.buffer(), out.first(8));
                        Collective::ReduceScatter { send, recv, counts: vec![8; ranks], op }
                    }
                };
                rank.pause(300).await;
                let request = rank.engine.icollective(rank.engine.world(), call).unwrap();
                rank.engine.join(request).await.unwrap();
                results.lock().unwrap()[rank.process.index()][which] = out.values();
            }
        }
    });
    results.lock().unwrap().clone()
}

#[test]
fn sums_have_the_same_bits_on_every_rank_and_in_every_run_of_a_layout() {
    each_seed(0..30, |seed| {
        let ranks = [3, 5, 6, 7, 8, 21][seed as usize / 5 % 6];
        let model = job(seed, ranks);
        let first = ill_conditioned_sums(model);
        assert!(first.iter().all(|sums| sums[0] == first[0][0]));
        for other in [1000, 2000, 3000] {
            let mut job = job(seed + other, ranks);
            let Conditions { run, hosts, .. } = model.conditions;
            (job.conditions.run, job.conditions.hosts) = (run, hosts);
            assert!(first == ill_conditioned_sums(job));
        }
    });
}
