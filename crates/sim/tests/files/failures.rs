//! One aggregator's error or death ends a collective call everywhere, at no cost in any round.

use std::io::ErrorKind;

use muster_engine::Process;
use muster_io::{Amode, Class, Direction, File, Hints, Opening};
use muster_sim::{Disk, Ending, Job, Kill, Mishap, each_seed};

use crate::{RECORD, byte_at, hints, interleave, move_records, open};

const WINDOW: usize = 64;

#[derive(Clone, Copy, Debug)]
struct Trial {
    aggregators: usize,
    /// Of each aggregator.
    rounds: usize,
    direction: Direction,
    /// The round in which the last aggregator meets it, and the error or else a death.
    mishap: Option<(usize, Option<ErrorKind>)>,
}

impl Trial {
    /// Checks that every survivor gets the right class, and goes on to use and close the file.
    fn run(self, mut job: Job, kills: &[Kill]) -> Ending {
        let Self { aggregators, rounds, direction, mishap } = self;
        (job.conditions.run, job.conditions.hosts) = (1, u32::MAX);
        let (len, ranks) = (aggregators * rounds * WINDOW, job.config.world_size);
        let (records, whole) =
            (len / RECORD / ranks, Vec::from_iter((0..len).map(|at| byte_at(at, 0))));
        let disk =
            &Disk::holding(if direction == Direction::Read { whole.clone() } else { vec![] });
        let process = Process(aggregators as u32 - 1);
        disk.platter().mishap = mishap.map(|(round, error)| Mishap {
            process,
            offset: ((round * aggregators + process.index()) * WINDOW) as u64,
            error,
        });
        let expected = mishap.map(|(_, error)| match error {
            Some(ErrorKind::StorageFull) => Class::NoSpace,
            Some(ErrorKind::QuotaExceeded) => Class::Quota,
            Some(_) => Class::Io,
            None => Class::ProcFailed,
        });
        let classes = &std::sync::Arc::new(std::sync::Mutex::new(vec![None; ranks]));
        let ending = job.run_killing(kills, |rank| {
            let (disk, classes) = (disk.clone(), classes.clone());
            async move {
                let (buffer, on) = (2 * WINDOW, "enable");
                let hints = hints(&[
                    ("cb_nodes", &aggregators),
                    ("cb_buffer_size", &buffer),
                    ("romio_cb_read", &on),
                    ("romio_cb_write", &on),
                ]);
                let file = open(&rank, &disk, hints).await;
                interleave(&rank, &file).await;
                rank.start_line().await;
                let error = move_records(&rank, &file, direction, 0..records).await.err();
                let class = error.as_ref().map(|error| error.class());
                classes.lock().unwrap()[rank.process.index()] = class;
                if let Some(error) =
                    error.filter(|_| class != Some(Class::ProcFailed) && kills_nobody(&rank))
                {
                    let text = error.to_string();
                    assert!(
                        text.starts_with(&format!("rank {}: ", process.0))
                            && text.ends_with(" of /file")
                    );
                }
                let closed = file.close().await.err().map(|error| error.class());
                assert!(
                    closed == Some(Class::ProcFailed)
                        || closed.is_none() && class != Some(Class::ProcFailed)
                );
            }
        });
        let classes = classes.lock().unwrap();
        let survivors =
            Vec::from_iter((0..ranks).filter(|&rank| !ending.dead[rank]).map(|rank| classes[rank]));
        assert!(survivors.iter().all(|&class| class == survivors[0]), "{self:?}: {survivors:?}");
        let is_excused = !kills.is_empty() && survivors[0] == Some(Class::ProcFailed);
        assert!(survivors[0] == expected || is_excused, "{self:?}: {:?}", survivors[0]);
        let platter = disk.platter();
        assert!(
            platter.calls.iter().all(|call| !call.after_stop),
            "{self:?}: a call came after the stop"
        );
        assert!(platter.calls.iter().all(|call| call.process <= process));
        if survivors[0].is_none() {
            assert!(platter.bytes == whole && platter.calls.len() == aggregators * rounds);
        } else if let Some((round, _)) = mishap {
            assert!(
                platter.calls.iter().filter(|call| call.process == process).count() <= round + 1
            );
        }
        ending
    }
}

/// A death may cost an error its words.
fn kills_nobody(rank: &muster_sim::Rank) -> bool {
    rank.engine.failed(rank.engine.world()).size() == 0
}

fn among_512_ranks(direction: Direction) {
    each_seed(0..1, |seed| {
        let mut job = Job::new(seed, 512);
        (job.config.eager_limit, job.config.unexpected_limit) = (8192, 1 << 30);
        (job.conditions.fragment, job.conditions.capacity) = (4096, 1000);
        let frames = |rounds, mishap| {
            Trial { aggregators: 4, rounds, direction, mishap }.run(job, &[]).collective_frames
        };
        let (clean, full) = (frames(32, None), Some(ErrorKind::StorageFull));
        assert_eq!(frames(2048, None), clean);
        let failing = frames(32, Some((16, full)));
        for round in [0, 1024, 2047] {
            assert_eq!(frames(2048, Some((round, full))), failing);
            // The death adds some, as the tree of the agreement mends.
            assert!(frames(2048, Some((round, None))) <= failing + 512);
        }
    });
}

#[test]
fn writes_of_2048_rounds_among_512_ranks() {
    among_512_ranks(Direction::Write);
}

#[test]
fn reads_of_2048_rounds_among_512_ranks() {
    among_512_ranks(Direction::Read);
}

/// A second rank may die too, at any point of the call or of the close.
#[test]
fn any_error_or_death_in_any_round() {
    each_seed(0..3000, |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (ranks, aggregators) = [(2, 1), (2, 2), (4, 3), (8, 2), (8, 8)][rng.usize(..5)];
        let (rounds, direction) = (6, [Direction::Read, Direction::Write][rng.usize(..2)]);
        let errors =
            [ErrorKind::StorageFull, ErrorKind::QuotaExceeded, ErrorKind::TimedOut].map(Some);
        let mishap = (rng.u8(..5) > 0)
            .then(|| (rng.usize(..rounds), errors.get(rng.usize(..4)).copied().flatten()));
        let kill = Kill { victim: Process(rng.u32(..ranks as u32)), frames: rng.usize(..80) };
        let kills = Vec::from_iter((ranks > 2 && rng.bool()).then_some(kill));
        Trial { aggregators, rounds, direction, mishap }.run(Job::new(seed, ranks), &kills);
    });
}

/// A rank dies or revokes at any moment. Each other one stops using the file at its first error, or
/// whenever it hears of the trouble, so none can count on the others to make a call.
#[test]
fn no_call_waits_for_ranks_that_have_turned_to_recovery() {
    each_seed(0..4000, |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (ranks, disk) = (rng.u32(2..7), &Disk::holding(Vec::new()));
        let kill = Kill { victim: Process(rng.u32(..ranks)), frames: rng.usize(..150) };
        let (revokes, delay) = (rng.bool(), [100, 1000, 10_000][rng.usize(..3)]);
        Job::new(seed, ranks as usize).run_killing(
            &Vec::from_iter((!revokes).then_some(kill)),
            |rank| {
                let disk = disk.clone();
                async move {
                    let (engine, comm) =
                        (&rank.engine, rank.engine.dup(rank.engine.world()).await.unwrap());
                    rank.start_line().await;
                    let (revoker, revoked) = (rank.clone(), comm.clone());
                    let revoking = rank.spawn(async move {
                        revoker.pause(delay).await;
                        if revokes && revoker.process == kill.victim {
                            revoker.engine.revoke(&revoked);
                        }
                    });
                    let amode = Amode { read: true, write: true, ..Amode::default() };
                    let opening =
                        Ok(Opening { name: "/file".into(), amode, hints: Hints::default() });
                    let file = File::open(engine, disk.mounted_by(&rank), &comm, opening).await;
                    for file in file.iter().cycle().take(3) {
                        rank.pause(200).await;
                        if engine.failed(&comm).size() > 0 || file.sync().await.is_err() {
                            break;
                        }
                    }
                    engine.join(revoking).await.unwrap();
                    let rest = engine.shrink(&comm).await.unwrap();
                    assert!(rest.group().contains(rank.process));
                    if let Ok(file) = file {
                        assert!(file.close().await.is_ok() || !revokes);
                    }
                }
            },
        );
    });
}
