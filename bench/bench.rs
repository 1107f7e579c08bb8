//! Some kernels of `bench.c` on the Rust API, with the same orders and the same timing.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::time::Instant;

use muster_mpi::zerocopy::FromBytes;
use muster_mpi::{Any, Comm, Op, Outcome, Result};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

const WINDOW: usize = 64;
const PAGE: usize = 4096;
const WARM_SECONDS: f64 = 0.004;
const TIMED_SECONDS: f64 = 0.012;

struct Bench<'a> {
    world: &'a Comm,
    out: &'a [u8],
    room: &'a mut [u8],
}

type Kernel = fn(&mut Bench) -> Result;

fn pingpong(Bench { world, out, room }: &mut Bench) -> Result {
    let peer = world.rank() ^ 1;
    if peer == 1 {
        world.send(out, peer, 0)?;
    }
    world.recv(room, peer, 0)?;
    if peer == 0 { world.send(out, peer, 0) } else { Ok(()) }
}

fn mprobe(Bench { world, out, room }: &mut Bench) -> Result {
    let peer = world.rank() ^ 1;
    if peer == 1 {
        world.send(out, peer, 0)?;
    }
    world.mprobe(Any, 0)?.recv(room)?;
    if peer == 0 { world.send(out, peer, 0) } else { Ok(()) }
}

fn stream(Bench { world, out, room }: &mut Bench) -> Result {
    let (peer, bytes) = (world.rank() ^ 1, out.len() / WINDOW);
    muster_mpi::scope(|scope| match peer {
        1 => out.chunks(bytes).try_for_each(|it| world.isend(scope.lend(it), peer, 0).map(drop)),
        _ => room
            .chunks_mut(bytes)
            .try_for_each(|it| world.irecv(scope.lend_mut(it), peer, 0).map(drop)),
    })?;
    if peer == 1 { world.recv::<u8>(&mut [], peer, 1).map(drop) } else { world.send(b"", peer, 1) }
}

fn barrier(bench: &mut Bench) -> Result {
    bench.world.barrier()
}

fn allreduce(Bench { world, out, room }: &mut Bench) -> Result {
    let (operands, _) = <[f64]>::ref_from_prefix(out).expect("it is aligned");
    let (results, _) = <[f64]>::mut_from_prefix(room).expect("it is aligned");
    world.allreduce(operands, results, Op::SUM)
}

/// The slowest rank's time for some runs.
fn timed(bench: &mut Bench, kernel: Kernel, runs: u32) -> Result<f64> {
    bench.world.barrier()?;
    let start = Instant::now();
    (0..runs).try_for_each(|_| kernel(bench))?;
    bench.world.allreduce_one(start.elapsed().as_secs_f64(), Op::MAX)
}

/// Puts the ranks on different CPUs, and gives each its own mask back.
fn spread(world: &Comm) -> Outcome {
    let (mask, mut one) = (sched_getaffinity(None)?, CpuSet::new());
    let mut cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).cycle();
    one.set(cpus.nth(world.rank()).ok_or("the CPU mask is empty")?);
    sched_setaffinity(None, &one)?;
    world.barrier()?;
    Ok(sched_setaffinity(None, &mask)?)
}

fn page_aligned(memory: &mut [u8], len: usize) -> &mut [u8] {
    let start = memory.as_ptr().align_offset(PAGE);
    &mut memory[start..start + len]
}

/// Microseconds for each operation.
fn measure(world: &Comm, name: &str, bytes: usize) -> Outcome<f64> {
    let (kernel, operations, blocks, delivers): (Kernel, _, _, _) = match name {
        "pingpong" => (pingpong, 2, 1, true),
        "mprobe" => (mprobe, 2, 1, true),
        "stream" if bytes > 0 => (stream, WINDOW, WINDOW, true),
        "barrier" => (barrier, 1, 1, false),
        "allreduce" => (allreduce, 1, 1, false),
        _ => return Err(format!("there is no kernel {name}:{bytes}").into()),
    };
    let len = bytes * blocks;
    let [mut out, mut room] = [64 + world.rank() as u8, 1].map(|byte| vec![byte; len + PAGE]);
    let (out, room) = (page_aligned(&mut out, len), page_aligned(&mut room, len));
    let bench = &mut Bench { world, out, room };

    spread(world)?;
    let (mut runs, mut time) = (1, timed(bench, kernel, 1).and(timed(bench, kernel, 1))?);
    while time < WARM_SECONDS {
        runs *= 2;
        time = timed(bench, kernel, runs)?;
    }
    runs = 1 + (f64::from(runs) * TIMED_SECONDS / time) as u32;
    time = timed(bench, kernel, runs)?;
    let has_arrived = bench.room.iter().all(|&byte| byte == 64);
    assert!(!delivers || world.rank() != 1 || has_arrived, "the data did not arrive");
    Ok(1e6 * time / f64::from(runs) / operations as f64)
}

fn main() {
    muster_mpi::run(2, |world| {
        let [_, directory, threads] = &Vec::from_iter(std::env::args())[..] else {
            return Err("usage: bench DIRECTORY single|multiple".into());
        };
        if threads == "multiple" {
            // The lock comes on with the first call from another thread.
            std::thread::scope(|scope| drop(scope.spawn(|| world.is_revoked())));
        }
        std::env::set_current_dir(directory)?;
        let driver = UnixStream::connect("socket")?;
        (&driver).write_all(format!("{} Muster for Rust\n", world.rank()).as_bytes())?;
        for order in BufReader::new(&driver).lines() {
            let order = order?;
            let (name, bytes) = order.split_once(' ').ok_or("an order is KERNEL BYTES")?;
            let time = measure(&world, name, bytes.parse()?)?;
            (&driver).write_all(format!("{time}\n").as_bytes())?;
        }
        Ok(())
    })
}
