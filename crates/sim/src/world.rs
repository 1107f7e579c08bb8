//! One run's engines, and the loop that steps them.

use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use muster_engine::{Comm, Config, Engine, Process, RequestId};
use muster_transport::Doorbell;

use crate::memory::Words;
use crate::network::{Endpoint, Network, lock};
use crate::schedule::Happening;
use crate::watcher::{Scene, Watcher};
use crate::{Fault, Job, Kill};

/// A program's future, which the simulator can drop though its engine still holds it.
pub(crate) type Task = Arc<Mutex<Option<Pin<Box<dyn Future<Output = ()> + Send>>>>>;

/// What the simulator keeps for a rank beside its engine.
#[derive(Default)]
pub(crate) struct Notes {
    /// Requests that complete once the rank has taken more than so many events.
    pub watches: Vec<(RequestId, u64)>,
    pub exposed: Vec<Weak<Comm>>,
    pub revoked: bool,
    pub computing: bool,
}

#[derive(Default)]
pub(crate) struct StartLine {
    waiting: Vec<(Process, RequestId)>,
    pub crossed_at: Option<u64>,
}

pub(crate) struct World {
    pub network: Arc<Mutex<Network>>,
    pub engines: Vec<Arc<Engine>>,
    pub notes: Vec<Mutex<Notes>>,
    /// Outlives every request, so that a late write is seen and does no harm.
    pub memory: Mutex<Vec<Arc<Words>>>,
    pub start_line: Mutex<StartLine>,
    pub tasks: Mutex<Vec<Task>>,
    pub watcher: Option<Mutex<Watcher>>,
    fault: Option<Fault>,
    kills: Vec<Kill>,
}

impl World {
    pub fn new(job: &Job, kills: &[Kill], is_watched: bool) -> Arc<Self> {
        let (ranks, rng) = (job.config.world_size, fastrand::Rng::with_seed(!job.seed));
        let network = Arc::new(Mutex::new(Network::new(rng, ranks, job.conditions)));
        Arc::new_cyclic(|world| {
            let engine = |process| {
                let endpoint = Endpoint::new(&network, process, Arc::new(Bell(world.clone())));
                let engine = Engine::new(Box::new(endpoint), Config { process, ..job.config });
                engine.set_critic(|complaint| panic!("{complaint:?}"));
                Arc::new(engine)
            };
            Self {
                engines: (0..ranks as u32).map(Process).map(engine).collect(),
                notes: (0..ranks).map(|_| Mutex::default()).collect(),
                memory: Mutex::default(),
                start_line: Mutex::default(),
                tasks: Mutex::default(),
                watcher: is_watched.then(|| Watcher::new(job.seed, ranks).into()),
                fault: job.fault,
                kills: kills.to_vec(),
                network,
            }
        })
    }

    /// Has the deadlock detector do something, if this run has one.
    pub fn watch<R>(&self, work: impl FnOnce(&mut Watcher, Scene) -> R) -> Option<R> {
        let (watcher, dead) = (self.watcher.as_ref()?, lock(&self.network).dead.clone());
        let revocations = self.notes.iter().filter(|notes| lock(notes).revoked).count();
        let mishaps = dead.iter().filter(|&&it| it).count() + revocations;
        Some(work(&mut lock(watcher), (&self.engines, &dead, mishaps)))
    }

    /// Lets the next thing happen. False if nothing ever will.
    pub fn advance(&self) -> bool {
        self.watch(Watcher::watch);
        let mut network = lock(&self.network);
        let Some(happening) = network.schedule.next() else { return false };
        match happening {
            Happening::Arrival { from, to } => network.land(from, to),
            Happening::DeathNotice { dead, to } => network.report_death(dead, to),
            Happening::Kill(process) => network.kill(process),
            Happening::Step(process)
            | Happening::Alarm(process, _)
            | Happening::Revoke(process) => {
                if !network.dead[process.index()] {
                    drop(network);
                    self.run_engine(process, happening);
                }
            }
        }
        true
    }

    fn run_engine(&self, process: Process, happening: Happening) {
        let (engine, notes) = (&self.engines[process.index()], &self.notes[process.index()]);
        let complete = |id| engine.complete_external(id).expect("a program waits for it");
        match happening {
            Happening::Alarm(_, bits) => complete(RequestId::from_bits(bits)),
            Happening::Revoke(_) => {
                let mut notes = lock(notes);
                notes.revoked = true;
                engine.revoke(engine.world());
                for comm in notes.exposed.iter().filter_map(Weak::upgrade) {
                    engine.revoke(&comm);
                }
                notes.watches.drain(..).for_each(|(id, _)| complete(id));
            }
            _ if lock(notes).computing => return,
            _ if !engine.progress() => return,
            _ => {}
        }
        let mut network = lock(&self.network);
        network.schedule.wake(process);
        let taken = network.taken[process.index()];
        lock(notes)
            .watches
            .extract_if(.., |watch| watch.1 < taken)
            .for_each(|(id, _)| complete(id));
    }

    /// Completes `request` once every rank has come, and sets the fault's clock going.
    pub fn reach_start_line(&self, process: Process, request: RequestId) {
        let mut line = lock(&self.start_line);
        line.waiting.push((process, request));
        if line.waiting.len() < self.engines.len() {
            return;
        }
        let mut network = lock(&self.network);
        self.kills.iter().for_each(|kill| network.kill_after(kill.victim, kill.frames));
        let schedule = &mut network.schedule;
        line.crossed_at = Some(schedule.now);
        for (process, request) in line.waiting.drain(..) {
            schedule.alarm(process, request, 0);
            let (time, happening) = match self.fault {
                Some(Fault::Kill { victim, within }) if victim == process => {
                    (schedule.within(within), Happening::Kill(process))
                }
                Some(Fault::Revoke { within }) => {
                    (schedule.within(within), Happening::Revoke(process))
                }
                _ => continue,
            };
            schedule.add(time, happening);
        }
    }
}

/// A rank that sleeps in a blocking call runs the rest of the world meanwhile.
struct Bell(Weak<World>);

impl Doorbell for Bell {
    fn arm(&self) -> u32 {
        0
    }

    fn sleep(&self, _ticket: u32, _limit: Duration) -> bool {
        let world = self.0.upgrade().expect("the run is not over");
        assert!(world.advance(), "stalled in a blocking call");
        true
    }

    fn ring(&self) {}
}
