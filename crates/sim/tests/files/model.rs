//! Random views, memory layouts, rank counts and hints, against an array of bytes.

use std::sync::Arc;

use fastrand::Rng;
use muster_datatype::Datatype;
use muster_io::{Direction, File, Hints, Kind, Position, View};
use muster_sim::{Disk, Job, Layout, Rank, each_seed};

use crate::{byte, byte_at, bytes_of, hints, holding, open, open_to};

/// A datatype whose lower bound is zero, and by other means the offsets of its bytes.
struct Shape {
    datatype: Datatype,
    offsets: Vec<usize>,
    extent: usize,
}

impl Shape {
    /// Copies of a shape follow each other, or if it `overlaps` may also go back.
    fn draw(rng: &mut Rng, depth: u32, overlaps: bool) -> Self {
        if depth == 0 {
            let len = [rng.usize(..4), rng.usize(1..40)][rng.usize(..2)];
            let datatype = Datatype::new_contiguous(len as i64, byte()).unwrap();
            return Self { datatype, offsets: Vec::from_iter(0..len), extent: len };
        }
        let (count, kind) = (rng.usize(1..5), rng.u8(..3));
        let parts = Vec::from_iter((0..if kind == 2 { count } else { 1 }).map(|_| {
            let depth = rng.u32(..depth);
            Self::draw(rng, depth, overlaps)
        }));
        let (part, mut gap) = (|index: usize| &parts[index % parts.len()], rng.usize(..30));
        let (mut places, mut at) = (Vec::new(), if kind == 0 { 0 } else { rng.usize(..9) });
        for index in 0..count {
            places.push(at as i64);
            gap = if kind == 0 { gap } else { [0, rng.usize(..30)][rng.usize(..2)] };
            at += gap + if overlaps && gap % 2 == 1 { 0 } else { part(index).extent };
        }
        let (ones, first) = (vec![1; count], &part(0).datatype);
        let datatype = match kind {
            0 => Datatype::hvector(count as i64, 1, (at / count) as i64, first),
            1 => Datatype::hindexed(&ones, &places, first),
            _ => Datatype::new_struct(
                &ones,
                &places,
                &Vec::from_iter(parts.iter().map(|it| &it.datatype)),
            ),
        };
        let placed = |(index, &at): (usize, &i64)| {
            part(index).offsets.iter().map(move |it| it + at as usize)
        };
        let offsets = places.iter().enumerate().flat_map(placed).collect();
        Self {
            datatype: Datatype::resized(&datatype.unwrap(), 0, at as i64).unwrap(),
            offsets,
            extent: at,
        }
    }
}

/// What one rank does in one step: two calls in a row, from `skip` on.
struct Step {
    view: View,
    skip: usize,
    offsets: [Vec<usize>; 2],
}

impl Step {
    fn draw(seed: u64, step: u64, rank: usize) -> Self {
        let mut rng = Rng::with_seed(seed << 20 | step << 10 | rank as u64);
        let (depth, overlaps) =
            (rng.u32(..5), direction(step) == Direction::Read && rng.u8(..12) == 0);
        let shape = Shape::draw(&mut rng, depth, overlaps);
        let displacement = [0, rng.usize(..100), rng.usize(..5000)][rng.usize(..3)];
        let (skip, size) = (rng.usize(..50), shape.offsets.len());
        let offset = |it: usize| displacement + it / size * shape.extent + shape.offsets[it % size];
        let [first, second] =
            [(); 2].map(|()| if size == 0 { 0 } else { 16 * rng.usize(..20) * rng.usize(..3) });
        let offsets = [skip..skip + first, skip + first..skip + first + second]
            .map(|it| it.map(offset).collect());
        Self {
            view: View::new(displacement as u64, byte(), &shape.datatype).unwrap(),
            skip,
            offsets,
        }
    }
}

fn direction(step: u64) -> Direction {
    if step.is_multiple_of(2) { Direction::Write } else { Direction::Read }
}

fn any_hints(rng: &mut Rng) -> Hints {
    let mut switch = || ["enable", "enable", "automatic", "disable"][rng.usize(..4)];
    let switches = [switch(), switch(), switch()];
    let mut all = hints(&[
        ("romio_cb_read", &switches[0]),
        ("romio_cb_write", &switches[1]),
        ("romio_ds_read", &switches[2]),
        ("cb_nodes", &rng.u8(1..9)),
        ("cb_buffer_size", &[2, 30, 256, 1000, 1 << 20][rng.usize(..5)]),
        ("cb_config_list", &["*:1", "*:*", "h1:2", "h0:0,*:3"][rng.usize(..4)]),
        ("striping_unit", &rng.u32(5..600)),
        ("striping_factor", &rng.u8(1..5)),
    ]);
    all.0.retain(|_| rng.u8(..4) > 0);
    all
}

/// Starts both calls of a step, so that they are outstanding together, and checks what they read.
async fn perform(rank: &Rank, file: &Arc<File>, seed: u64, number: u64, model: &[u8]) {
    let mut rng = Rng::with_seed(seed << 8 | number);
    let (step, direction) = (Step::draw(seed, number, rank.process.index()), direction(number));
    let hints = if rng.bool() { any_hints(&mut rng) } else { Hints::default() };
    file.set_view(Ok((step.view, hints))).await.unwrap();
    file.set_atomicity(rng.u8(..10) == 0).await.unwrap();
    file.seek(step.skip as i64, muster_io::Whence::Set).unwrap();
    let mut calls = Vec::new();
    for offsets in step.offsets {
        let (collective, blocks) = (rng.u8(..4) > 0, rng.bool());
        let layouts = [Layout::Dense, Layout::Strided, Layout::Reversed, Layout::Pairs];
        let layout = layouts[(rng.usize(..4) + rank.process.index()) % 4];
        let before = Vec::from_iter(offsets.iter().map(|&offset| byte_at(offset, number)));
        let (mut after, mut count) = (before.clone(), before.len());
        if direction == Direction::Read {
            let found =
                Vec::from_iter(offsets.iter().map_while(|&offset| model.get(offset).copied()));
            count = found.len();
            after[..count].copy_from_slice(&found);
        }
        let (memory, file) = (holding(rank, &before, layout), Arc::clone(file));
        let access = file.accept(direction, Position::Individual, memory.buffer()).unwrap();
        calls.push(rank.spawn(async move {
            let moved = match collective {
                true => file.collective(Ok(access), false, blocks).await,
                false => file.independent(access, blocks).await,
            };
            assert_eq!((moved.unwrap(), bytes_of(&memory)), (count, after));
            memory.retire();
        }));
    }
    for call in calls {
        rank.engine.join(call).await.unwrap();
    }
    file.sync().await.unwrap();
}

#[test]
fn the_file_and_what_is_read_equal_the_model() {
    each_seed(0..1500, |seed| {
        let mut rng = Rng::with_seed(!seed);
        let ranks = if seed % 50 == 0 { 40 } else { rng.usize(1..8) };
        let mut models = vec![Vec::from_iter((0..rng.usize(..3000)).map(|at| byte_at(at, 99)))];
        for number in 0..4 {
            let mut model = models[number as usize].clone();
            let writers = (0..ranks).filter(|_| direction(number) == Direction::Write);
            for offset in writers.flat_map(|rank| Step::draw(seed, number, rank).offsets.concat()) {
                model.resize(model.len().max(offset + 1), 0);
                model[offset] = byte_at(offset, number);
            }
            models.push(model);
        }
        let (disk, models, hints) =
            (&Disk::holding(models[0].clone()), &Arc::new(models), &any_hints(&mut rng));
        disk.platter().kind = [Kind::Plain, Kind::Nfs, Kind::Lustre][rng.usize(..3)];
        disk.platter().longest_call = [7, usize::MAX][rng.usize(..2)];
        Job::new(seed, ranks).run(|rank| {
            let (disk, models, hints) = (disk.clone(), Arc::clone(models), hints.clone());
            async move {
                let reader = open_to(Direction::Read, &rank, &disk, hints.clone()).await;
                let files = [open(&rank, &disk, hints).await, reader];
                for (number, model) in (0..).zip(&models[1..]) {
                    perform(&rank, &files[number as usize % 2], seed, number, model).await;
                    assert!(disk.platter().bytes == *model, "the file differs after step {number}");
                }
                for file in files {
                    file.close().await.unwrap();
                }
            }
        });
    });
}

/// Runs of one and two bytes in turn are too many patterns for one reply.
#[test]
fn a_window_with_many_irregular_runs_takes_several_replies() {
    each_seed(0..10, |seed| {
        let disk = &Disk::holding(Vec::new());
        let mut job = Job::new(seed, 2);
        job.conditions.fragment = 4096;
        job.run(|rank| {
            let disk = disk.clone();
            async move {
                let file =
                    open(&rank, &disk, hints(&[("romio_cb_read", &"enable"), ("cb_nodes", &1)]))
                        .await;
                let places = [[0, 3], [1, 5]][rank.process.index()];
                let lengths = [[1, 2], [2, 1]][rank.process.index()];
                let runs = Datatype::hindexed(&lengths, &places, byte()).unwrap();
                let view = View::new(0, byte(), &Datatype::resized(&runs, 0, 6).unwrap()).unwrap();
                let offsets = (0..9600).map(|at| view.byte_offset(at).unwrap() as usize);
                let bytes = Vec::from_iter(offsets.map(|offset| byte_at(offset, 0)));
                file.set_view(Ok((view, Hints::default()))).await.unwrap();
                for (direction, before) in
                    [(Direction::Write, &bytes), (Direction::Read, &vec![0; 9600])]
                {
                    let memory = holding(&rank, before, Layout::Strided);
                    let access = file.accept(direction, Position::At(0), memory.buffer());
                    assert_eq!(file.collective(access, false, true).await.unwrap(), 9600);
                    assert!(bytes_of(&memory) == bytes);
                }
                file.close().await.unwrap();
            }
        });
        assert!(disk.platter().bytes.iter().copied().eq((0..19_200).map(|at| byte_at(at, 0))));
        assert!(disk.platter().calls.iter().all(|call| call.process.0 == 0));
    });
}
