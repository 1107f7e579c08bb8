//! A project whose only dependency is `muster-mpi`.

use muster_mpi::zerocopy::{FromBytes, Immutable, IntoBytes};
use muster_mpi::{Comm, Op, Result};

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[zerocopy(crate = "muster_mpi::zerocopy")]
#[repr(C)]
struct Tally {
    ranks: u32,
    sum: u32,
}

fn tally(world: &Comm) -> Result<Tally> {
    let add = Op::commutative(|a: Tally, b| Tally { ranks: a.ranks + b.ranks, sum: a.sum + b.sum });
    world.allreduce_one(Tally { ranks: 1, sum: world.rank() as u32 }, add)
}

fn main() {
    muster_mpi::run(4, |world| {
        let Tally { ranks, sum } = tally(&world)?;
        println!("rank {} of {ranks} has the sum {sum}", world.rank());
        Ok(())
    })
}

#[test]
fn passes() {
    muster_mpi::test(4, |world| {
        assert_eq!(tally(&world)?.sum, 6);
        Ok(())
    });
}

#[test]
#[ignore = "it is meant to fail"]
fn fails() {
    muster_mpi::test(4, |world| {
        assert!(world.rank() != 2, "two is unlucky");
        Ok(tally(&world).map(drop)?)
    });
}
