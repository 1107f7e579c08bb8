//! Runs a program on every rank, and judges how the run ended.

use std::sync::Arc;
use std::time::Duration;

use muster_engine::{Config, Engine, Process, RequestId};

use crate::network::lock;
use crate::watcher::Watcher;
use crate::world::World;
use crate::{Conditions, Findings, Rank, Traffic};

/// What goes wrong, at most `within` after all ranks have reached [`Rank::start_line`].
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill {
        victim: Process,
        within: u64,
    },
    /// Each rank, at a moment of its own, revokes the world and what it has [`Rank::expose`]d.
    Revoke {
        within: u64,
    },
}

/// A rank dies the moment it has sent so many frames since the start line, also in the middle of a
/// step. Nothing later leaves it, and some of what is still in flight may be lost.
#[derive(Clone, Copy, Debug)]
pub struct Kill {
    pub victim: Process,
    pub frames: usize,
}

/// How a run ended.
pub struct Ending {
    /// The time since the start line, if any.
    pub duration: u64,
    /// By process.
    pub dead: Vec<bool>,
    /// Each process's [`Engine::records_kept`](muster_engine::Engine::records_kept).
    pub records_kept: Vec<usize>,
    /// How many processes each one has sent to.
    pub peers: Vec<usize>,
    /// How many frames each one has sent.
    pub frames: Vec<usize>,
    /// What each one has sent and received.
    pub moved: Vec<Traffic>,
    /// How many frames have passed between hosts.
    pub crossings: usize,
    /// How many messages collectives and agreements have taken.
    pub collective_frames: usize,
    pub engines: Vec<Arc<Engine>>,
}

/// The circumstances of a run. They are drawn from the seed, and a check may then change them.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub seed: u64,
    /// Each engine's, but for its process.
    pub config: Config,
    pub conditions: Conditions,
    pub fault: Option<Fault>,
}

impl Job {
    pub fn new(seed: u64, ranks: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let config = Config {
            world_id: 0,
            process: Process(0),
            world_size: ranks,
            eager_limit: [0, 24, 200, 8192][rng.usize(..4)],
            unexpected_limit: ranks * [0, 1000, 1 << 20, 1 << 20][rng.usize(..4)],
            direct_threshold: [1, 64, 1024][rng.usize(..3)],
            spin_time: Duration::ZERO,
            crowded: seed % 3 == 1,
            algorithm: None,
        };
        Self { seed, config, conditions: Conditions::draw(&mut rng), fault: None }
    }

    /// Runs until nothing more can happen, and returns the time since the start line, if any.
    pub fn run<F>(&self, program: impl Fn(Rank) -> F) -> u64
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.run_killing(&[], program).duration
    }

    /// Runs a program that may deadlock, with the detector at work.
    pub fn run_watched<F>(&self, program: impl Fn(Rank) -> F) -> Findings
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let world = World::new(self, &[], true);
        play(&world, program);
        let findings = world.watch(Watcher::conclude).expect("it is watched");
        lock(&world.tasks).drain(..).for_each(|task| *lock(&task) = None);
        findings
    }

    /// As [`Self::run`]. A victim that never sends enough frames survives.
    pub fn run_killing<F>(&self, kills: &[Kill], program: impl Fn(Rank) -> F) -> Ending
    where
        F: Future<Output = ()> + Send + 'static,
    {
        // Every protocol meets the detector, in as many runs as there is time for.
        let is_watched = self.config.world_size <= 8 && self.seed.is_multiple_of(16);
        let world = World::new(self, kills, is_watched);
        let tasks = play(&world, program);
        world.watch(Watcher::conclude);

        let dead = lock(&world.network).dead.clone();
        let survivors = || (0..dead.len()).filter(|&rank| !dead[rank]);
        let stalled: Vec<_> = survivors()
            .filter(|&rank| !matches!(world.engines[rank].peek(tasks[rank]), Ok(Some(_))))
            .collect();
        assert!(stalled.is_empty(), "ranks {stalled:?} have stalled in {self:?}");
        for rank in survivors() {
            world.engines[rank].release(tasks[rank]).expect("the task is there");
            let left = world.engines[rank].outstanding();
            assert!(left == 0, "rank {rank} still holds {left} requests or messages in {self:?}");
        }
        let memory = std::mem::take(&mut *lock(&world.memory));
        memory.iter().for_each(|words| words.check_retirement());
        let began = lock(&world.start_line).crossed_at.unwrap_or(0);
        let duration = lock(&world.network).schedule.now - began;
        let records_kept = world.engines.iter().map(|engine| engine.records_kept()).collect();
        // The tasks of the dead would keep the world alive.
        lock(&world.tasks).drain(..).for_each(|task| *lock(&task) = None);
        let (mut peers, mut frames, mut crossings) = (vec![0; dead.len()], vec![0; dead.len()], 0);
        let mut moved = vec![Traffic::default(); dead.len()];
        for (from, to, Traffic { frames: sent, bytes }) in lock(&world.network).traffic() {
            for end in [from, to] {
                moved[end.index()].frames += sent;
                moved[end.index()].bytes += bytes;
            }
            peers[from.index()] += 1;
            frames[from.index()] += sent;
            crossings +=
                if self.conditions.host(from) == self.conditions.host(to) { 0 } else { sent };
        }
        let (engines, collective_frames) =
            (world.engines.clone(), lock(&world.network).collective_frames);
        Ending {
            duration,
            dead,
            records_kept,
            peers,
            frames,
            moved,
            crossings,
            collective_frames,
            engines,
        }
    }
}

/// Runs until nothing more can happen, and gives each rank's task.
fn play<F>(world: &Arc<World>, program: impl Fn(Rank) -> F) -> Vec<RequestId>
where
    F: Future<Output = ()> + Send + 'static,
{
    let start = |(engine, process): (&Arc<_>, u32)| {
        let (engine, process) = (Arc::clone(engine), Process(process));
        let rank = Rank { engine, process, world: Arc::clone(world) };
        let body = program(rank.clone());
        rank.clone().spawn(async move {
            rank.pause(50).await;
            body.await;
        })
    };
    let tasks = world.engines.iter().zip(0..).map(start).collect();
    while world.advance() {}
    tasks
}
