//! Blocking messages, probes and values.

use std::collections::BTreeMap;

use muster_mpi::zerocopy::{FromBytes, Immutable, IntoBytes};
use muster_mpi::{Any, Op};

use super::*;

#[derive(Clone, Copy, Debug, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Cell {
    heat: f32,
    id: u32,
}

#[test]
fn messages_of_every_size_arrive_whole() {
    on_each_transport(job(2), |world| {
        for len in [0, 1, 5, 4000, LARGE] {
            let cells = Vec::from_iter((0..len as u32).map(|id| Cell { heat: 0.5, id }));
            if world.rank() == 0 {
                world.send(&cells, 1, 1)?;
                world.ssend(&cells, 1, i32::MAX)?;
                continue;
            }
            let envelope = world.probe(Any, Any)?;
            assert_eq!((envelope.source, envelope.tag, envelope.bytes), (0, 1, 8 * len));
            let mut room = vec![Cell { heat: 0.0, id: 0 }; len + 3];
            let status = world.recv(&mut room, 0, 1)?;
            assert_eq!(room[..status.count], cells);
            let (all, status) = world.recv_vec::<Cell>(Any, Any)?;
            assert_eq!((all, status.tag, status.count), (cells, i32::MAX, len));
        }
        Ok(())
    });
}

#[test]
fn a_message_that_does_not_fit_is_an_error_and_the_next_is_intact() {
    job(2).test(|world| {
        if world.rank() == 0 {
            for len in [LARGE, 7, 7, 0, 4] {
                world.send(&vec![1_u8; len], 1, 0)?;
            }
            return Ok(());
        }
        let mut room = [0_u32; 4];
        assert!(matches!(world.recv(&mut room[..2], 0, 0), Err(Error::Truncated(_))));
        assert_eq!(room[2..], [0, 0]);
        assert!(
            matches!(world.recv(&mut room, 0, 0), Err(Error::WrongType(it)) if it.contains("u32"))
        );
        assert!(matches!(world.recv_vec::<u32>(0, 0), Err(Error::WrongType(_))));
        assert!(matches!(world.recv_one::<u32>(0, 0), Err(Error::WrongType(_))));
        assert_eq!(world.recv_one::<u32>(0, 0)?.0, 0x0101_0101);

        assert_refused(world.send(&[0], 2, 0), "rank 2 is outside a group of 2");
        assert_refused(world.send(&[0], 1 << 32, 0), "outside");
        assert_refused(world.irecv(vec![0], 0, -1), "negative");
        assert_refused(world.sendrecv(&[0], None, &mut [0], 2, 0), "outside");
        assert_eq!(world.sendrecv(&[0], None, &mut [0], None, 0)?, None);
        Ok(())
    });
}

#[test]
fn a_claimed_message_is_hidden_and_a_dropped_one_frees_its_sender() {
    on_each_transport(job(2), |world| {
        if world.rank() == 0 {
            let first = world.isend(vec![1; LARGE], 1, 1)?;
            world.ssend(&[2; 10], 1, 2)?;
            return Ok(first.wait().map(drop)?);
        }
        let (first, second) = (world.mprobe(0, 1)?, world.mprobe(Any, Any)?);
        assert!(world.iprobe(Any, Any)?.is_none() && world.improbe(Any, Any)?.is_none());
        assert_eq!(second.envelope().tag, 2);
        drop(second);
        assert_eq!(first.irecv(vec![0; LARGE])?.wait()?.0, [1; LARGE]);
        Ok(())
    });
}

#[test]
fn threads_join_in_while_the_first_is_busy() {
    on_each_transport(job(2), |world| {
        let trade = |tag: i32, comm: Comm| {
            for round in 0..300 {
                let mut theirs = [0];
                world.sendrecv(
                    &[tag + round],
                    1 - world.rank(),
                    &mut theirs,
                    1 - world.rank(),
                    tag,
                )?;
                assert_eq!(comm.allreduce_one(theirs[0], Op::SUM)?, 2 * (tag + round));
            }
            muster_mpi::Result::<()>::Ok(())
        };
        let comms = [world.dup()?, world.dup()?, world.dup()?];
        std::thread::scope(|scope| {
            for (tag, comm) in (1..).zip(comms) {
                scope.spawn(move || trade(tag, comm).unwrap());
            }
            Ok(trade(0, world.clone())?)
        })
    });
}

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(untagged)]
enum Setting {
    Number(i64),
    Words(Vec<String>),
    #[serde(skip)]
    Secret,
}

#[test]
fn any_value_travels() {
    job(3).test(|world| {
        let rank = world.rank();
        let of = |rank| Setting::Words(vec!["é".into(); rank]);
        let table = || BTreeMap::from([(1, Setting::Number(-5)), (2, of(2))]);
        assert_eq!(world.bcast_value((rank == 1).then(table), 1)?, table());
        assert_eq!(world.allgather_values(&of(rank))?, [0, 1, 2].map(of));
        assert_eq!(
            world.gather_values(&of(rank), 2)?,
            (rank == 2).then(|| [0, 1, 2].map(of).into())
        );

        let sent = world.isend_value("text", rank, 0)?;
        world.send_value(&7, rank, 0)?;
        assert_eq!(world.recv_value::<String>(rank, 0)?.0, "text");
        assert!(matches!(world.recv_value::<String>(rank, 0), Err(Error::WrongType(_))));
        sent.wait()?;

        // One rank's bad value leaves nobody waiting.
        let bad = if rank == 0 { Setting::Secret } else { of(1) };
        assert!(matches!(world.allgather_values(&bad), Err(Error::WrongType(_))));
        assert!(matches!(world.bcast_value(Some(bad), 0), Err(Error::WrongType(_))));
        assert!(matches!(world.bcast_value(None::<u8>, 0), Err(Error::WrongType(_))));
        Ok(())
    });
}
