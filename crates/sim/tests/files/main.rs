//! Reads and writes of files, against a model and through failures.

mod failures;
mod model;
mod stripes;

use std::sync::Arc;

use muster_datatype::{Basic, Datatype};
use muster_io::{Amode, Direction, File, Hints, Opening, Position, Result, View};
use muster_sim::{Disk, Layout, Memory, Rank};

/// What a write with this `salt` puts at an offset, whichever rank does it.
fn byte_at(offset: usize, salt: u64) -> u8 {
    fastrand::Rng::with_seed(salt << 32 | offset as u64).u8(..)
}

fn hints(pairs: &[(&str, &dyn ToString)]) -> Hints {
    Hints(pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect())
}

async fn open(rank: &Rank, disk: &Disk, hints: Hints) -> Arc<File> {
    open_to(Direction::Write, rank, disk, hints).await
}

/// A file that is opened to write can be read too.
async fn open_to(direction: Direction, rank: &Rank, disk: &Disk, hints: Hints) -> Arc<File> {
    let amode = Amode { read: true, write: direction == Direction::Write, ..Amode::default() };
    let opening = Ok(Opening { name: "/file".into(), amode, hints });
    File::open(&rank.engine, disk.mounted_by(rank), rank.engine.world(), opening).await.unwrap()
}

fn byte() -> &'static Datatype {
    Datatype::basic(Basic::Byte)
}

/// Memory that holds whole words of bytes.
fn holding(rank: &Rank, bytes: &[u8], layout: Layout) -> Memory {
    let memory = rank.memory(bytes.len() / 8, layout, Basic::Uint64);
    memory.fill(&Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes)));
    memory
}

fn bytes_of(memory: &Memory) -> Vec<u8> {
    memory.values().into_iter().flat_map(u64::to_ne_bytes).collect()
}

const RECORD: usize = 16;

/// Has the ranks take turns in the file, a record each.
async fn interleave(rank: &Rank, file: &File) {
    let period = (RECORD * rank.engine.world().size()) as i64;
    let record = Datatype::new_contiguous(RECORD as i64, byte()).unwrap();
    let filetype = Datatype::resized(&record, 0, period).unwrap();
    let view = View::new((RECORD * rank.process.index()) as u64, byte(), &filetype).unwrap();
    file.set_view(Ok((view, Hints::default()))).await.unwrap();
}

/// Moves some of an [`interleave`]d rank's records, and checks those that it reads.
async fn move_records(
    rank: &Rank,
    file: &File,
    direction: Direction,
    records: std::ops::Range<usize>,
) -> Result<usize> {
    let (me, ranks) = (rank.process.index(), rank.engine.world().size());
    let offsets = records
        .clone()
        .flat_map(|record| (0..RECORD).map(move |it| (record * ranks + me) * RECORD + it));
    let expected = Vec::from_iter(offsets.map(|offset| byte_at(offset, 0)));
    let before =
        if direction == Direction::Write { expected.clone() } else { vec![0; expected.len()] };
    let memory = holding(rank, &before, Layout::Dense);
    let access =
        file.accept(direction, Position::At((records.start * RECORD) as u64), memory.buffer());
    let moved = file.collective(access, false, false).await;
    assert!(moved.is_err() || bytes_of(&memory) == expected);
    memory.retire();
    moved
}
