//! The solver of `heat_recovery.c`, whose ranks may die. After a death the survivors shrink, divide
//! the plate anew and go on from a checkpoint in memory, so the answer is the same to the last bit.
//!
//!     cargo run --example heat_recovery [RANK:STEP]...    RANK is killed at STEP

use std::f64::consts::PI;
use std::ops::Range;

use muster_mpi::{Comm, Error, Job, Outcome};
use rustix::process::{Signal, getpid, kill_process};

const POINTS: usize = 128;
const STEPS: usize = 1665;
const CHECKPOINT_STEPS: usize = 111;
const END_TIME: f64 = 0.02;
const SPACING: f64 = 1.0 / (POINTS + 1) as f64;

/// The plate has a border of one point all round, which stays zero.
type Row = [f64; POINTS + 2];

fn exact(time: f64) -> Vec<Row> {
    let mut plate = vec![[0.0; POINTS + 2]; POINTS + 2];
    for (row, line) in plate.iter_mut().enumerate().skip(1).take(POINTS) {
        for (column, point) in line.iter_mut().enumerate().skip(1).take(POINTS) {
            let (x, y) = (column as f64 * SPACING, row as f64 * SPACING);
            *point = (PI * x).sin() * (PI * y).sin() * (-2.0 * PI * PI * time).exp()
                + 0.5 * (PI * x).sin() * (2.0 * PI * y).sin() * (-5.0 * PI * PI * time).exp();
        }
    }
    plate
}

fn band(rank: usize, ranks: usize) -> Range<usize> {
    1 + POINTS * rank / ranks..1 + POINTS * (rank + 1) / ranks
}

/// The whole plate after some more steps.
fn advance(
    comm: &Comm,
    checkpoint: &[Row],
    steps: Range<usize>,
    fatal_step: Option<usize>,
) -> muster_mpi::Result<Vec<Row>> {
    let (rank, ranks, rate) = (comm.rank(), comm.size(), END_TIME / STEPS as f64 / SPACING.powi(2));
    let (above, below) = (rank.checked_sub(1), Some(rank + 1).filter(|&next| next < ranks));
    let (own, mut now, mut next) = (band(rank, ranks), checkpoint.to_vec(), checkpoint.to_vec());
    for step in steps {
        if Some(step) == fatal_step {
            _ = kill_process(getpid(), Signal::KILL);
        }
        let (first, last) = (now[own.start], now[own.end - 1]);
        comm.sendrecv(&first, above, &mut now[own.end], below, 0)?;
        comm.sendrecv(&last, below, &mut now[own.start - 1], above, 0)?;
        for y in own.clone() {
            for x in 1..=POINTS {
                let around = now[y - 1][x] + now[y + 1][x] + now[y][x - 1] + now[y][x + 1];
                next[y][x] = now[y][x] + rate * (around - 4.0 * now[y][x]);
            }
        }
        std::mem::swap(&mut now, &mut next);
    }
    let counts = Vec::from_iter((0..ranks).map(|other| band(other, ranks).len()));
    comm.allgatherv_in_place(&mut now[1..=POINTS], &counts).map(|()| now)
}

/// The step at which the arguments have this rank killed.
fn fatal_step(world: &Comm) -> Outcome<Option<usize>> {
    let parse = |word: String| {
        let (victim, step) = word.split_once(':')?;
        Some((victim.parse::<usize>().ok()?, step.parse().ok()?))
    };
    let kills = std::env::args().skip(1).map(parse).collect::<Option<Vec<_>>>();
    let usage = format!("usage: heat_recovery [RANK:STEP]..., on up to {POINTS} ranks");
    let kills = kills.filter(|_| world.size() <= POINTS).ok_or(usage)?;
    Ok(kills.into_iter().find(|kill| kill.0 == world.rank()).map(|kill| kill.1))
}

fn main() {
    Job::new(6).fault_tolerant().run(|mut comm| {
        let (ranks, fatal_step) = (comm.size(), fatal_step(&comm)?);
        let (mut checkpoint, mut step) = (exact(0.0), 0);
        while step < STEPS {
            let trial = advance(&comm, &checkpoint, step..step + CHECKPOINT_STEPS, fatal_step);
            match trial {
                Ok(_) | Err(Error::Revoked) => {}
                // Only the dead rank's neighbours may have noticed, and others wait for those.
                Err(Error::ProcFailed { .. }) => comm.revoke()?,
                Err(other) => return Err(other.into()),
            }
            // All keep the new checkpoint, or none does.
            match comm.agree(trial.is_ok()) {
                Ok(true) => (checkpoint, step) = (trial?, step + CHECKPOINT_STEPS),
                _ => comm = comm.shrink()?,
            }
        }

        let (solution, allowed) = (exact(END_TIME), SPACING * SPACING);
        let points = checkpoint.as_flattened().iter().zip(solution.as_flattened());
        let error = points.map(|(ours, exact)| (ours - exact).abs()).fold(0.0, f64::max);
        assert!(error < allowed, "the largest error is {error:e}, where {allowed:.3e} is allowed");
        if comm.rank() == 0 {
            println!("{} of {ranks} ranks finished", comm.size());
            println!("largest error {error:e}, allowed {allowed:.3e}: correct");
        }
        Ok(())
    })
}
