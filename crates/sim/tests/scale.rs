//! What a rank costs grows no faster than the logarithm of its job.
//!
//! This is a program of its own, with one test, since it counts the whole process's heap.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use muster_datatype::{Basic, Kernel, Op};
use muster_engine::coll::{Collective, Reduction, Root};
use muster_sim::{Job, Rank};

struct Counting;

static FREED: AtomicUsize = AtomicUsize::new(0);

// SAFETY: it is the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        FREED.fetch_add(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static HEAP: Counting = Counting;

/// What most programs do as they start and as they end.
async fn start_and_end(rank: Rank) {
    let (engine, world) = (&rank.engine, rank.engine.world());
    let comm = engine.dup(world).await.unwrap();
    let memory = rank.memory(1, muster_sim::Layout::Dense, Basic::Uint64);
    memory.fill(&[1]);
    let buffer = memory.buffer();
    let op = Reduction::Predefined(Kernel::new(Op::Sum, buffer.datatype()).unwrap());
    for call in [
        Collective::Bcast { buffer: buffer.clone(), root: Root::Rank(0) },
        Collective::Allreduce { send: None, recv: buffer, op },
    ] {
        engine.run_collective(&comm, &call).await.unwrap();
    }
    assert_eq!(memory.values(), [world.size() as u64]);
    engine.agree(&comm, 1).await.1.unwrap();
    engine.run_collective(world, &Collective::Barrier).await.unwrap();
}

/// The most that any rank has: bytes in its engine, peers that it has sent to, and frames sent.
fn costs(ranks: usize, (run, hosts): (u32, u32)) -> [usize; 3] {
    let mut job = Job::new(0, ranks);
    (job.config.eager_limit, job.config.unexpected_limit) = (32 << 10, 64 << 20);
    (job.conditions.fragment, job.conditions.capacity) = (4096, 1000);
    (job.conditions.run, job.conditions.hosts) = (run, hosts);
    let mut ending = job.run_killing(&[], start_and_end);
    // The last one would take the network with it.
    let _last = ending.engines.pop();
    let bytes = ending.engines.into_iter().map(|engine| {
        let before = FREED.load(Relaxed);
        drop(std::sync::Arc::into_inner(engine).expect("nothing else holds it"));
        FREED.load(Relaxed) - before
    });
    [bytes.max(), ending.peers.into_iter().max(), ending.frames.into_iter().max()]
        .map(Option::unwrap)
}

/// The large job is the square of the small one, so a logarithm doubles.
#[test]
fn memory_connections_and_messages_are_logarithmic() {
    type Placement = fn(u32) -> (u32, u32);
    let placements: [(&str, Placement); 3] = [
        ("one a host", |ranks| (1, ranks)),
        ("2 a host, in blocks", |ranks| (2, ranks / 2)),
        ("8 a host, in turn", |ranks| (1, ranks / 8)),
    ];
    for (name, placement) in placements {
        // Among n hosts the growth is in the logarithm of n, so it is n that is squared.
        let hosts = placement(16_384).1;
        let few = 16_384 / hosts * (1 << hosts.ilog2().div_ceil(2));
        let [small, large] = [few, 16_384].map(|ranks| costs(ranks as usize, placement(ranks)));
        println!(
            "{name}: bytes, peers and frames are {small:?} at {few} ranks, {large:?} at 16,384"
        );
        assert!(small.iter().zip(large).all(|(&small, large)| small > 0 && large <= 2 * small + 1));
    }
}
