//! What the head knows of the jobs that its own has spawned, and of being a spawn itself.

use muster_bootstrap::spawn::Ending;

use super::{Action, Head, Phase};
use crate::protocol::Order;

#[derive(Default)]
pub struct Family {
    pub is_spawned: bool,
    /// Its root has not committed yet, and any failure is the root's to report.
    pub is_unborn: bool,
    pub has_failed: bool,
    pub is_interrupted: bool,
    /// The ranks of the spawned jobs that still run.
    living: usize,
    /// The first status other than zero of the spawned ranks that survived, if any did.
    survivors: Option<u8>,
}

impl Head {
    pub fn set_spawned(&mut self) {
        (self.family.is_spawned, self.family.is_unborn) = (true, true);
    }

    /// False if the job is ending already.
    pub fn commit(&mut self) -> bool {
        self.family.is_unborn &= self.phase != Phase::Running;
        !self.family.is_unborn
    }

    /// Why a job that was never committed has ended.
    pub fn cause(&self) -> &str {
        self.verdict.as_deref().unwrap_or("it ended without calling MPI_Init")
    }

    /// For the job that spawned this one. After a signal it is for that job to judge.
    pub fn ending(&self) -> Option<Ending> {
        let Family { is_unborn, has_failed, is_interrupted, .. } = self.family;
        Some(match self.status_of_survivors() {
            _ if is_unborn => Ending::Void,
            _ if is_interrupted => return None,
            _ if has_failed => Ending::Fatal(self.status()),
            Some(_) => Ending::Survived(self.status()),
            None => Ending::Void,
        })
    }

    /// That of the lowest one that failed, with the spawned last. `None` if nobody survived.
    pub(super) fn status_of_survivors(&self) -> Option<u8> {
        let own = self.ranks.iter().filter(|rank| !rank.lost).map(|rank| rank.exit.unwrap_or(0));
        own.chain(self.family.survivors).reduce(first_failure)
    }

    pub(super) fn allow_spawn(&mut self, host: usize, errand: u32, ranks: usize) {
        let (lost, living): (Vec<_>, Vec<_>) = self.hosts.iter().partition(|host| host.lost);
        let own: usize = living.iter().map(|host| host.ranks.len()).sum();
        let (taken, lost) = (own.saturating_add(self.family.living), lost.iter());
        let order = Order::Spawn { errand, taken, lost: lost.map(|it| it.name.clone()).collect() };
        self.family.living = self.family.living.saturating_add(ranks);
        self.actions.push(Action::Tell(host, order));
    }

    pub(super) fn spawn_ended(&mut self, host: usize, ranks: usize, how: Result<Ending, u8>) {
        self.family.living = self.family.living.saturating_sub(ranks);
        match how {
            _ if self.phase != Phase::Running => {}
            Ok(Ending::Void) => {}
            Ok(Ending::Fatal(status)) => self.fail(status, None),
            Ok(Ending::Survived(status)) => {
                let so_far = self.family.survivors.unwrap_or(0);
                self.family.survivors = Some(first_failure(so_far, status));
                if status != 0 && !self.policy.fault_tolerant {
                    self.status.get_or_insert(status);
                }
            }
            Err(status) => {
                let line =
                    format!("lost the mpiexec of a job spawned on {}", self.hosts[host].name);
                match self.policy.fault_tolerant {
                    true => self.mention(line),
                    false => self.fail(status.max(1), Some(line)),
                }
            }
        }
    }
}

fn first_failure(first: u8, second: u8) -> u8 {
    if first != 0 { first } else { second }
}
