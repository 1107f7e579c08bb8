//! Notes what each rank brings to an agreement or a shrink and what it gets, and judges the notes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use muster_engine::{Comm, Error, Group, Process, Similarity};
use muster_sim::{Ending, Job, Kill, Rank};

use crate::hash;

/// A communicator's context, and the number of agreements and shrinks before this one there.
type Name = (u64, u64);

enum Answer {
    /// The flag, and the death that is reported.
    Agreed(u32, Option<Process>),
    /// The context, and the local and the peers' group.
    Shrunk(Option<(u64, [Group; 2])>),
}

/// One rank's part in one call.
struct Part {
    /// The local and the peers' group.
    groups: [Group; 2],
    flag: u32,
    known: Vec<Process>,
    acknowledged: Vec<Process>,
    answer: Option<Answer>,
}

type Parts = BTreeMap<Process, Part>;

#[derive(Clone, Default)]
pub struct Ledger(Arc<Mutex<BTreeMap<Name, Parts>>>);

fn groups(comm: &Comm) -> [Group; 2] {
    [comm.group().clone(), comm.peers().clone()]
}

impl Ledger {
    /// Runs a program that frees each communicator on which it agrees or revokes.
    pub fn run<F>(job: &Job, kills: &[Kill], program: impl Fn(Rank, Self) -> F) -> Ending
    where
        F: Future<Output = ()> + Send + 'static,
    {
        // Shown only if the check fails.
        struct Note<'a>(&'a Job, &'a [Kill]);
        impl Drop for Note<'_> {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    eprintln!("with {:?} in {:?}", self.1, self.0);
                }
            }
        }
        let (_note, ledger) = (Note(job, kills), Self::default());
        let ending = job.run_killing(kills, |rank| program(rank, ledger.clone()));
        let calls = ledger.0.lock().unwrap();
        calls.values().for_each(|parts| judge(parts, &ending.dead));
        for (process, &kept) in ending.records_kept.iter().enumerate() {
            assert!(ending.dead[process] || kept == 0, "rank {process} keeps {kept} records");
        }
        ending
    }

    fn enter(&self, rank: &Rank, comm: &Comm, flag: u32) -> Name {
        let acknowledged = rank.engine.ack_failed(comm, 0);
        let known = Vec::from_iter(rank.engine.failed(comm).processes());
        let acknowledged = known[..acknowledged].to_vec();
        let part = Part { groups: groups(comm), flag, known, acknowledged, answer: None };
        let mut calls = self.0.lock().unwrap();
        let is_new = |name: &Name| calls.get(name).is_none_or(|it| !it.contains_key(&rank.process));
        let name = (0..).map(|number| (comm.context(), number)).find(is_new).unwrap();
        calls.entry(name).or_default().insert(rank.process, part);
        name
    }

    fn leave(&self, rank: &Rank, name: Name, answer: Answer) {
        let mut calls = self.0.lock().unwrap();
        calls.get_mut(&name).unwrap().get_mut(&rank.process).unwrap().answer = Some(answer);
    }

    /// Whether the agreement succeeded. Few enough ranks clear a bit for each one to show.
    pub async fn agree(&self, rank: &Rank, comm: &Comm, salt: u64) -> bool {
        let (me, size) = (u64::from(rank.process.0), rank.engine.world().size() as u64);
        let flag = !(u32::from(hash(&[salt, me]) % size < 16) << ((me + salt) % 32));
        let name = self.enter(rank, comm, flag);
        let (flag, result) = rank.engine.agree(comm, flag).await;
        let dead = result.err().map(|error| match error {
            Error::ProcFailed(dead) if rank.engine.failed(comm).contains(dead) => dead,
            _ => panic!("agree gave {error:?}"),
        });
        self.leave(rank, name, Answer::Agreed(flag, dead));
        dead.is_none()
    }

    pub async fn shrink(&self, rank: &Rank, comm: &Comm) -> Option<Arc<Comm>> {
        let name = self.enter(rank, comm, u32::MAX);
        let made = rank.engine.shrink(comm).await;
        assert!(made.as_ref().is_none_or(|made| made.group().process(made.rank()) == rank.process));
        let answer = made.as_ref().map(|made| (made.context(), groups(made)));
        self.leave(rank, name, Answer::Shrunk(answer));
        made
    }
}

fn judge(parts: &Parts, dead: &[bool]) {
    let lives = |process: Process| !dead[process.index()];
    let survivors = Vec::from_iter(parts.iter().filter(|(process, _)| lives(**process)));
    let Some(&(&witness, first)) = survivors.first() else { return };
    let members = first.groups[0].union(&first.groups[1]);
    assert_eq!(members.processes().filter(|&it| lives(it)).count(), survivors.len());
    // The deaths that the call cannot have missed.
    let mut evident = Vec::from_iter(members.processes().filter(|it| !parts.contains_key(it)));
    evident.extend(survivors.iter().flat_map(|(_, part)| &part.known));
    evident.sort_unstable();
    evident.dedup();
    // Which of the witness's groups is a rank's local one.
    let side = |process| usize::from(!first.groups[0].contains(process));

    match first.answer.as_ref().unwrap() {
        &Answer::Agreed(_, reported) => {
            let excused = |it| survivors.iter().all(|(_, part)| part.acknowledged.contains(&it));
            if let Some(it) = reported {
                assert!(!lives(it) && members.contains(it));
                assert!(!parts.values().all(|part| part.acknowledged.contains(&it)));
            } else {
                assert!(evident.into_iter().all(excused), "a death is not reported");
            }
            let mut flags = [None; 2];
            for &(&process, part) in &survivors {
                let Some(Answer::Agreed(flag, error)) = part.answer else { panic!("no answer") };
                assert_eq!(error, reported, "{process:?} and {witness:?} differ");
                let (expected, _) = *flags[side(process)].get_or_insert((flag, &part.groups[1]));
                assert_eq!(flag, expected, "the flag of {process:?} differs");
            }
            for (flag, givers) in flags.into_iter().flatten() {
                let and = |counts: &dyn Fn(Process) -> bool| {
                    let givers = givers.processes().filter(|&it| counts(it));
                    givers.filter_map(|it| parts.get(&it)).fold(!0, |and, part| and & part.flag)
                };
                let most = and(&|it| lives(it) || reported.is_none() && !excused(it));
                assert_eq!(flag & !most, 0, "a contribution is lost");
                assert_eq!(and(&|_| true) & !flag, 0, "nobody cleared this bit");
            }
        }
        Answer::Shrunk(made) => {
            if let Some((_, new)) = made {
                for (new, old) in new.iter().zip(&first.groups) {
                    assert_eq!(old.intersection(new).compare(new), Similarity::Identical);
                    assert!(old.processes().all(|it| new.contains(it) || !lives(it)));
                    assert!(!evident.iter().any(|&it| new.contains(it)), "the dead stay members");
                }
            } else {
                assert!(!first.groups[1].processes().any(lives), "the remote group lives");
            }
            for &(&process, part) in &survivors {
                let Some(Answer::Shrunk(own)) = &part.answer else { panic!("no answer") };
                assert_eq!(own.as_ref().map(|it| it.0), made.as_ref().map(|it| it.0));
                for ((_, own), (_, new)) in own.iter().zip(made) {
                    let same = |i: usize| own[i].processes().eq(new[i ^ side(process)].processes());
                    assert!(same(0) && same(1), "the groups of {process:?} differ");
                }
            }
        }
    }
}
