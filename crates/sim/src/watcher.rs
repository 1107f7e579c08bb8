//! The deadlock detector at work in a run. It asks ranks at seeded moments and hears them late, with
//! no delay before it takes a rank for blocked.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use muster_engine::Engine;
use muster_watch::{Blockage, Judge, Ranks, Testimony, Trial};

/// What the detector has made of a run.
#[derive(Default)]
pub struct Findings {
    /// The ranks of the last deadlock that it has proved.
    pub stuck: Ranks,
    /// The trials in which only frames in flight stood against a proof.
    pub close_calls: usize,
}

struct Hearing {
    trial: Trial,
    unasked: Vec<u32>,
    testimonies: BTreeMap<u32, Testimony>,
    mishaps: usize,
}

pub(crate) struct Watcher {
    rng: fastrand::Rng,
    judge: Judge,
    in_the_mail: VecDeque<(u32, Option<Blockage>)>,
    hearing: Option<Hearing>,
    proof: Option<Hearing>,
    close_calls: usize,
}

/// The engines, who is dead, and the kills and revocations so far that no program has asked for.
pub(crate) type Scene<'a> = (&'a [Arc<Engine>], &'a [bool], usize);

fn testify((engines, dead, _): Scene, rank: u32, suspects: &Ranks) -> Option<Testimony> {
    engines[rank as usize].testify(suspects).filter(|_| !dead[rank as usize])
}

impl Watcher {
    pub fn new(seed: u64, ranks: usize) -> Self {
        let (in_the_mail, hearing, proof, close_calls) = Default::default();
        let (rng, judge) = (fastrand::Rng::with_seed(seed), Judge::new(ranks));
        Self { rng, judge, in_the_mail, hearing, proof, close_calls }
    }

    /// Does a few things between two happenings.
    pub fn watch(&mut self, scene: Scene) {
        for _ in 0..[0, 0, 1, 4 * scene.0.len()][self.rng.usize(..4)] {
            let rank = self.rng.u32(..scene.0.len() as u32);
            self.take_statement(scene, rank);
            if self.rng.bool() {
                self.deliver(2);
            }
            self.proceed(scene);
        }
    }

    fn take_statement(&mut self, scene: Scene, rank: u32) {
        let blockage = testify(scene, rank, &Ranks::default()).map(|it| it.blockage);
        self.in_the_mail.push_back((rank, blockage));
    }

    fn deliver(&mut self, most: usize) {
        let statements = self.in_the_mail.drain(..most.min(self.in_the_mail.len()));
        statements.for_each(|(rank, blockage)| self.judge.hear(rank, blockage));
    }

    /// Opens a trial, asks one suspect, or gives the verdict. False if there is nothing to do.
    fn proceed(&mut self, scene: Scene) -> bool {
        let Some(mut hearing) = self.hearing.take() else {
            self.hearing = self.judge.open_trial().map(|trial| {
                let mut unasked = Vec::from_iter(trial.suspects().iter());
                self.rng.shuffle(&mut unasked);
                Hearing { trial, unasked, testimonies: BTreeMap::new(), mishaps: scene.2 }
            });
            return self.hearing.is_some();
        };
        if let Some(rank) = hearing.unasked.pop() {
            let testimony = testify(scene, rank, &hearing.trial.suspects());
            hearing.testimonies.extend(testimony.map(|it| (rank, it)));
            self.hearing = Some(hearing);
        } else if self.judge.close_trial(&hearing.trial, |rank| hearing.testimonies.get(&rank)) {
            self.check_proof(scene);
            self.proof = Some(hearing);
        } else {
            let uncounted = |(&rank, it): (&u32, &Testimony)| {
                (rank, Testimony { sent: 0, received: 0, ..it.clone() })
            };
            let uncounted = BTreeMap::from_iter(hearing.testimonies.iter().map(uncounted));
            let is_close = self.judge.close_trial(&hearing.trial, |rank| uncounted.get(&rank));
            self.close_calls += usize::from(is_close);
        }
        true
    }

    /// Ranks that were proved stuck still wait for the same, unless the simulator has freed them.
    fn check_proof(&self, scene: Scene) {
        for proof in self.proof.iter().filter(|proof| proof.mishaps == scene.2) {
            for (&rank, then) in &proof.testimonies {
                let needs = testify(scene, rank, &Ranks::default()).map(|now| now.blockage.needs);
                assert!(
                    needs.as_ref() == Some(&then.blockage.needs),
                    "rank {rank} has moved since it was proved stuck: {:?}",
                    proof.testimonies
                );
            }
        }
    }

    /// Nothing more will happen.
    pub fn conclude(&mut self, scene: Scene) -> Findings {
        while self.proceed(scene) {}
        (0..scene.0.len() as u32).for_each(|rank| self.take_statement(scene, rank));
        self.deliver(usize::MAX);
        while self.proceed(scene) {}
        self.check_proof(scene);
        let proof = self.proof.as_ref().filter(|proof| proof.mishaps == scene.2);
        let stuck = proof.map(|proof| proof.trial.suspects()).unwrap_or_default();
        Findings { stuck, close_calls: self.close_calls }
    }
}
