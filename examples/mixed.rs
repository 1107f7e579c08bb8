//! The Rust ranks of a job that also has those of `mixed.c` and `mixed.py`. Rank 0 is one of these.
//!
//!     cargo build --example mixed && mpicc examples/mixed.c -o mixed-c
//!     mpiexec -n 2 target/debug/examples/mixed : -n 2 ./mixed-c : -n 1 python examples/mixed.py

use muster_mpi::Op;
use muster_mpi::zerocopy::{FromBytes, Immutable, IntoBytes};

/// As `struct report` in C.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Report {
    language: [u8; 8],
    area: f64,
}

fn main() {
    muster_mpi::run(2, |world| {
        // Each rank adds up its share of the strips under a curve whose area is pi.
        let mut strips = [if world.rank() == 0 { 100_000_i32 } else { 0 }];
        world.bcast(&mut strips, 0)?;
        let width = 1.0 / f64::from(strips[0]);
        let middles = (0..strips[0]).skip(world.rank()).step_by(world.size());
        let height = |strip| 4.0 / (1.0 + ((f64::from(strip) + 0.5) * width).powi(2));
        let area = middles.map(height).sum::<f64>() * width;
        let pi = world.allreduce_one(area, Op::SUM)?;

        let own = Report { language: *b"Rust\0\0\0\0", area };
        if let Some(reports) = world.gather_one(own, 0)? {
            for (rank, Report { language, area }) in reports.iter().enumerate() {
                let language = str::from_utf8(language)?.trim_end_matches('\0');
                println!("rank {rank}, in {language}, found {area:.3}");
            }
            println!("pi is {pi:.9}");
        }
        Ok(())
    })
}
