//! Starting and ending a process.

use std::sync::Arc;
use std::time::Duration;

use muster_bootstrap::abroad::Terms;
use muster_bootstrap::{Membership, Settings, TransportChoice};
use muster_engine::rma::Means;
use muster_engine::watch::Complaint;
use muster_engine::{Background, Config, Engine, Process};
use muster_monitor::Monitor;
use parking_lot::Mutex;

use crate::error::failed;
use crate::{Parents, Result};

/// From this size on, one copy by the kernel beats two through shared memory.
const DIRECT_THRESHOLD: usize = 16 << 10;
const LAST_ANSWERS_DELAY: Duration = Duration::from_millis(10);
/// The status of a job that a rank could not connect to: `MPI_ERR_OTHER`, as MPICH numbers it.
const UNCONNECTED: i32 = 15;
/// That of one whose collectives have differed: `MPI_ERR_NOT_SAME`, likewise.
const MISMATCHED: i32 = 35;

/// How the program's threads use the engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threads {
    /// Never two at once.
    Serialized,
    /// Any at any time.
    Multiple,
    /// As `Multiple`, but each thread except the one that starts the runtime first calls
    /// `Engine::admit_threads`. Until one does, the engine is as fast as with `Serialized`.
    Announced,
}

/// An engine that has joined its job. Keep it until the process exits, as its [`Membership`] asks.
pub struct Runtime {
    pub engine: Arc<Engine>,
    pub membership: Membership,
    pub settings: Settings,
    pub terms: Terms,
    pub parents: Parents,
    /// Present if the launcher is Muster's.
    pub monitor: Option<Monitor>,
    background: Mutex<Option<Background>>,
    background_delay: Duration,
}

impl Runtime {
    /// Joins the job, and meets the parents if it was spawned. A process does this once.
    ///
    /// # Safety
    /// The program's threads keep to `threads`.
    pub unsafe fn start(settings: Settings, threads: Threads) -> Result<Self> {
        let mut membership = muster_bootstrap::join()?;
        let transport =
            muster_bootstrap::connect(&settings, &mut membership).inspect_err(|cause| {
                if membership.is_foreign() {
                    membership.abort(UNCONNECTED, &format!("MPI_Init failed: {cause}"));
                }
            })?;
        let config = Config {
            process: Process(membership.rank as u32),
            world_size: membership.size,
            world_id: membership.world_id,
            eager_limit: settings.eager_limit,
            unexpected_limit: settings.unexpected_limit,
            direct_threshold: DIRECT_THRESHOLD,
            spin_time: settings.spin_time,
            crowded: membership.local_size > membership.usable_cpus,
            algorithm: None,
        };
        let mut engine = Engine::new(transport, config);
        if threads != Threads::Multiple {
            // SAFETY: the caller promises it.
            unsafe { engine.assume_serialized() };
        }
        let engine = Arc::new(engine);
        let terms = muster_bootstrap::terms(&settings, &membership);
        engine.allow_other_worlds(terms.clone());
        let parents = Parents::meet(&engine, &terms, &mut membership)?;
        scrutinize(&engine, &settings, &membership);
        let traits = (membership.world_id, threads != Threads::Serialized);
        let watch = |oversight| Monitor::start(&engine, oversight, &settings, traits);
        let monitor = membership.oversight.take().map(watch).transpose().map_err(no_thread)?;
        // Ranks that share a CPU also share its wake-ups.
        let crowding = membership.local_size.div_ceil(membership.usable_cpus) as u32;
        let (background, background_delay) = (None.into(), settings.background_delay * crowding);
        let runtime = Self {
            engine,
            membership,
            settings,
            terms,
            parents,
            monitor,
            background,
            background_delay,
        };
        if runtime.membership.size > 1 || runtime.membership.parent.is_some() {
            runtime.expect_peers()?;
        }
        Ok(runtime)
    }

    /// Starts the background thread, unless it runs or is not wanted. A process with no peer has
    /// no use for it.
    pub(crate) fn expect_peers(&self) -> Result {
        let mut background = self.background.lock();
        if background.is_none() && !self.background_delay.is_zero() {
            *background =
                Some(Background::start(&self.engine, self.background_delay).map_err(no_thread)?);
        }
        Ok(())
    }

    /// What this process's windows may use.
    pub fn means(&self) -> Means {
        let transport = self.settings.transport;
        Means {
            mapping: matches!(transport, TransportChoice::Auto | TransportChoice::Shm),
            cross_memory_attach: !self.membership.fault_tolerant,
        }
    }

    /// `MPI_Finalize`: returns once all survivors have called it.
    pub fn finish(&self) {
        let Self { engine, membership, background, .. } = self;
        let mut background = background.lock().take();
        if membership.is_foreign() {
            // While this rank waits for the launcher's last fence, a slower peer may need an answer.
            background = background.or_else(|| Background::start(engine, LAST_ANSWERS_DELAY).ok());
        } else {
            background = None;
        }
        engine.finalize();
        self.monitor.iter().for_each(Monitor::finish);
        membership.finalize();
        drop(background);
    }
}

fn no_thread(cause: std::io::Error) -> crate::Error {
    failed!(Other, "cannot start a thread: {cause} (MUSTER_BACKGROUND_DELAY=0 needs none)")
}

/// Sets which mistakes the engine looks for, and what becomes of those that no call can return.
fn scrutinize(engine: &Engine, settings: &Settings, membership: &Membership) {
    if settings.check {
        engine.be_strict();
    }
    if !settings.check_collectives {
        engine.overlook_mismatches();
    }
    if membership.fault_tolerant {
        engine.expect_deaths();
    }
    let abort = membership.aborter();
    engine.set_critic(move |complaint| match complaint {
        Complaint::Fatal(text) => abort(MISMATCHED, &text),
        Complaint::Warning(text) => muster_bootstrap::say(&format!("warning: {text}")),
    });
}
