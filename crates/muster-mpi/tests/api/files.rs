//! Files.

use std::io::{ErrorKind, SeekFrom};
use std::path::PathBuf;

use muster_mpi::zerocopy::IntoBytes;
use muster_mpi::{File, Position, View, scope};

use super::*;

/// Gives all ranks the path of a file that does not exist yet.
fn with_path(ranks: usize, rank: fn(&Comm, PathBuf) -> Outcome) {
    job(ranks).test(|world| {
        let directory = (world.rank() == 0).then(tempfile::tempdir).transpose()?;
        rank(&world, world.bcast_value(directory.as_ref().map(|it| it.path().join("data")), 0)?)?;
        Ok(world.barrier()?)
    });
}

#[test]
fn ranks_that_take_turns_write_one_array() {
    with_path(3, |world, path| {
        let rank = world.rank();
        let own = Vec::from_iter((0..3000_u32).filter(|it| it / 2 % 3 == rank as u32));
        let file = File::options().read(true).write(true).create_new(true);
        let file = file.hint("cb_nodes", 3).hint("cb_nodes", 1).open(world, &path)?;
        assert!(file.hints().contains(&("cb_nodes".into(), "1".into())));
        file.set_view(View::ranges::<u32>(Some(2 * rank..2 * rank + 2), 6).after(4))?;
        file.write_all(Position::Individual, &own[..400])?;
        assert_eq!(file.iwrite_all(Position::Individual, own[400..].to_vec())?.wait()?.1, 600);
        file.sync()?;
        assert_eq!((file.size()?, file.seek(SeekFrom::Current(-10))?), (12_004, 990));

        let (mut tail, mut head) = ([0_u32; 20], [0_u32; 20]);
        assert_eq!(file.read(Position::Individual, &mut tail)?, 10);
        scope(|scope| file.iread_all(0, scope.lend_mut(&mut head)).map(drop))?;
        assert_eq!((&tail[..10], &head[..]), (&own[990..], &own[..20]));
        file.close()?;
        assert_eq!(std::fs::read(path)?[4..], *Vec::from_iter(0..3000_u32).as_bytes());
        Ok(())
    });
}

#[test]
fn the_shared_pointer_keeps_rank_order_and_create_empties() {
    with_path(3, |world, path| {
        let old = File::create(world, &path)?;
        old.set_size(100)?;
        // Closed by some ranks and dropped by others.
        if world.rank() == 0 {
            old.close()?
        } else {
            drop(old)
        };
        let file = File::create(world, &path)?;
        file.write_all(Position::Shared, &vec![world.rank() as u8; world.rank()])?;
        assert_eq!(file.shared_position()?, 3);
        file.seek_shared(SeekFrom::Start(0))?;
        let (byte, count) = file.iread(Position::Shared, vec![0_u8])?.wait()?;
        assert_eq!((count, world.allreduce_one(byte[0], muster_mpi::Op::SUM)?), (1, 5));
        assert_eq!(std::fs::read(path)?, [1, 2, 2]);
        Ok(())
    });
}

#[test]
fn a_close_waits_for_writes_that_nobody_else_does() {
    with_path(2, |world, path| {
        for is_dropped in [false, true] {
            let data = std::sync::Arc::<[u8]>::from(vec![1; LARGE]);
            let file = File::options().write(true).create(true).truncate(true);
            let file = file.delete_on_close(is_dropped).open(world, &path)?;
            let same = std::fs::File::open(&path)?;
            for _ in 0..16 {
                file.iwrite(Position::Shared, data.clone())?;
            }
            if is_dropped {
                drop(file);
                // It is deleted as it closes.
                while path.exists() {
                    world.iprobe(0, 0)?;
                }
            } else {
                file.close()?;
            }
            assert_eq!(same.metadata()?.len(), 32 * LARGE as u64);
        }
        Ok(())
    });
}

#[test]
fn one_ranks_error_is_that_of_all() {
    fn kind<T>(result: muster_mpi::Result<T>) -> Option<ErrorKind> {
        if let Err(Error::Io { kind, .. }) = result { Some(kind) } else { None }
    }
    with_path(2, |world, path| {
        assert_eq!(kind(File::open(world, &path)), Some(ErrorKind::NotFound));
        assert_refused(File::options().open(world, &path), "read or written");
        let file = File::create(world, &path)?;
        let fresh = File::options().write(true).create_new(true);
        assert_eq!(kind(fresh.open(world, &path)), Some(ErrorKind::AlreadyExists));
        let columns = 0..4 + world.rank();
        assert_refused(file.set_view(View::subarray::<u8, 1>([4], [columns.clone()])), "view");
        assert_refused(file.set_view(View::ranges::<u8>(Some(columns), 4)), "period");
        assert_refused(file.set_size(u64::MAX), "no file can have");
        file.set_view(View::subarray::<u8, 2>([4, 4], [0..4, 0..0]))?;
        assert_refused(file.write(0, b"lost"), "no room");

        let full = File::options().write(true).open(world, "/dev/full")?;
        let data = vec![0_u8; world.rank()];
        assert_eq!(kind(full.write_all(0, &data)), Some(ErrorKind::StorageFull));
        let dropped = scope(|scope| full.iwrite_all(0, scope.lend(&data)).map(drop));
        assert_eq!(kind(dropped), Some(ErrorKind::StorageFull));
        _ = full.close();
        Ok(())
    });
}
