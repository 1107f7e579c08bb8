//! Random datatypes, each beside its type map written out as the standard defines it.

use fastrand::Rng;
use muster_datatype::{Basic, Datatype, Distribution, Order};

#[derive(Clone, Debug, Default)]
pub struct Map {
    /// Displacement and size of each element.
    pub elements: Vec<(i64, i64)>,
    lb_markers: Vec<i64>,
    ub_markers: Vec<i64>,
    /// The bounds of every part, which count even when they come from padding.
    edges: Vec<(i64, i64)>,
    alignment: i64,
}

impl Map {
    fn predefined(elements: &[(i64, i64)], extent: i64) -> Map {
        let alignment = elements.iter().map(|e| e.1).max().unwrap();
        Map { elements: elements.into(), edges: vec![(0, extent)], alignment, ..Map::default() }
    }

    pub fn lb(&self) -> i64 {
        let marked = self.lb_markers.iter().copied().min();
        marked.or(self.edges.iter().map(|e| e.0).min()).unwrap_or(0)
    }

    pub fn ub(&self) -> i64 {
        let marked = self.ub_markers.iter().copied().max();
        marked.or(self.edges.iter().map(|e| e.1).max()).unwrap_or(0)
    }

    pub fn extent(&self) -> i64 {
        self.ub() - self.lb()
    }

    /// Appends `count` items of `part` at `at`.
    fn place(&mut self, part: &Map, at: i64, count: i64) {
        let (lb, ub) = (part.lb(), part.ub());
        for at in (0..count).map(|i| at + i * (ub - lb)).filter(|_| !part.edges.is_empty()) {
            self.elements.extend(part.elements.iter().map(|e| (at + e.0, e.1)));
            self.lb_markers.extend(part.lb_markers.iter().map(|m| at + m));
            self.ub_markers.extend(part.ub_markers.iter().map(|m| at + m));
            self.edges.push((at + lb, at + ub));
            self.alignment = self.alignment.max(part.alignment);
        }
    }

    fn of(part: &Map, blocks: impl IntoIterator<Item = (i64, i64)>) -> Map {
        let mut map = Map::default();
        blocks.into_iter().for_each(|(at, count)| map.place(part, at, count));
        map
    }

    fn resized(self, lb: i64, extent: i64) -> Map {
        let ub = lb + extent;
        Map { lb_markers: vec![lb], ub_markers: vec![ub], edges: vec![(lb, ub)], ..self }
    }

    /// The offset of each packed byte of `count` items.
    pub fn bytes(&self, count: usize) -> Vec<isize> {
        let all = Map::of(self, [(0, count as i64)]);
        all.elements.iter().flat_map(|&(at, size)| at as isize..(at + size) as isize).collect()
    }

    /// The cells of an array for which `keep(dimension, index)` holds in every dimension.
    fn array(&self, sizes: &[i64], order: Order, keep: impl Fn(usize, i64) -> bool) -> Map {
        let mut fastest_first: Vec<_> = (0..sizes.len()).collect();
        if order == Order::C {
            fastest_first.reverse();
        }
        let (cells, extent): (i64, _) = (sizes.iter().product(), self.extent());
        let kept = (0..cells).filter(|&cell| {
            let mut rest = cell;
            fastest_first.iter().all(|&d| {
                let index = rest % sizes[d];
                rest /= sizes[d];
                keep(d, index)
            })
        });
        Map::of(self, kept.map(|cell| (cell * extent, 1))).resized(0, cells * extent)
    }
}

fn predefined(rng: &mut Rng) -> (Datatype, Map) {
    let marker = Map { edges: vec![(0, 0)], ..Map::default() };
    let (basic, map) = match rng.u8(..15) {
        0..2 => (Basic::Char, Map::predefined(&[(0, 1)], 1)),
        2..4 => (Basic::Short, Map::predefined(&[(0, 2)], 2)),
        4..6 => (Basic::Int, Map::predefined(&[(0, 4)], 4)),
        6..9 => (Basic::Double, Map::predefined(&[(0, 8)], 8)),
        9 => (Basic::LongDouble, Map::predefined(&[(0, 16)], 16)),
        10 => (Basic::ShortInt, Map::predefined(&[(0, 2), (4, 4)], 8)),
        11 => (Basic::DoubleInt, Map::predefined(&[(0, 8), (8, 4)], 16)),
        12 => (Basic::TwoInt, Map::predefined(&[(0, 4), (4, 4)], 8)),
        13 => (Basic::Lb, Map { lb_markers: vec![0], ..marker }),
        _ => (Basic::Ub, Map { ub_markers: vec![0], ..marker }),
    };
    (Datatype::basic(basic).clone(), map)
}

pub fn random(rng: &mut Rng, depth: u32) -> (Datatype, Map) {
    if depth == 0 {
        return predefined(rng);
    }
    let child = |rng: &mut Rng| {
        let depth = rng.u32(..depth).max(rng.u32(..depth));
        random(rng, depth)
    };
    let (old, map) = child(rng);
    if map.elements.len() > 200 {
        return (old, map);
    }
    let count = if depth == 1 && rng.u8(..4) == 0 { rng.i64(17..24) } else { rng.i64(0..5) };
    let mut list = |range: std::ops::Range<i64>| -> Vec<_> {
        (0..count).map(|_| rng.i64(range.clone())).collect()
    };
    let (lengths, places) = (list(0..4), list(-20..40));
    let (length, stride, extent) = (rng.i64(0..6), rng.i64(-9..20), map.extent());
    let in_bytes = rng.bool();
    let unit = if in_bytes { 1 } else { extent };
    let order = if rng.bool() { Order::C } else { Order::Fortran };
    let sizes: Vec<_> = (0..rng.usize(1..4)).map(|_| rng.i64(1..7)).collect();
    let (datatype, map) = match rng.u8(..10) {
        0 => (Datatype::new_contiguous(count, &old), Map::of(&map, [(0, count)])),
        1 | 2 => {
            let make = if in_bytes { Datatype::hvector } else { Datatype::vector };
            let blocks = (0..count).map(|i| (i * stride * unit, length));
            (make(count, length, stride, &old), Map::of(&map, blocks))
        }
        3 => {
            let make = if in_bytes { Datatype::hindexed } else { Datatype::indexed };
            let blocks = places.iter().map(|at| at * unit).zip(lengths.iter().copied());
            (make(&lengths, &places, &old), Map::of(&map, blocks))
        }
        4 => {
            let make = if in_bytes { Datatype::hindexed_block } else { Datatype::indexed_block };
            (
                make(length, &places, &old),
                Map::of(&map, places.iter().map(|at| (at * unit, length))),
            )
        }
        5 => (Datatype::resized(&old, length - 2, stride), map.resized(length - 2, stride)),
        6 => {
            let subsizes: Vec<_> = sizes.iter().map(|&size| rng.i64(0..=size)).collect();
            let starts: Vec<_> =
                sizes.iter().zip(&subsizes).map(|(n, s)| rng.i64(0..=n - s)).collect();
            let inside = |d: usize, i| (starts[d]..starts[d] + subsizes[d]).contains(&i);
            let made = Datatype::subarray(&sizes, &subsizes, &starts, order, &old);
            (made, map.array(&sizes, order, inside))
        }
        7 => return darray(rng, &sizes, order, &old, &map),
        _ => {
            let parts: Vec<_> = (0..count).map(|_| child(rng)).collect();
            let mut map = Map::default();
            for (i, (_, part)) in parts.iter().enumerate() {
                map.place(part, places[i], lengths[i]);
            }
            while map.ub_markers.is_empty() && map.extent() % map.alignment.max(1) != 0 {
                map.edges.push((map.lb(), map.ub() + 1));
            }
            let types: Vec<_> = parts.iter().map(|part| &part.0).collect();
            (Datatype::new_struct(&lengths, &places, &types), map)
        }
    };
    (datatype.unwrap(), map)
}

fn darray(
    rng: &mut Rng,
    sizes: &[i64],
    order: Order,
    old: &Datatype,
    map: &Map,
) -> (Datatype, Map) {
    let psizes: Vec<_> = sizes.iter().map(|_| rng.i64(1..4)).collect();
    let coordinates: Vec<_> = psizes.iter().map(|&p| rng.i64(0..p)).collect();
    let rank = psizes.iter().zip(&coordinates).fold(0, |rank, (p, c)| rank * p + c);
    let (distribs, blocks): (Vec<_>, Vec<_>) = (sizes.iter().zip(&psizes))
        .map(|(&size, &p)| match ((size + p - 1) / p, rng.i64(1..4), rng.u8(..5)) {
            (even, _, 0) => (Distribution::Block(None), even),
            (even, n, 1) => (Distribution::Block(Some(even + n)), even + n),
            (_, _, 2) => (Distribution::Cyclic(None), 1),
            (_, n, 3) => (Distribution::Cyclic(Some(n)), n),
            _ => (Distribution::None, size),
        })
        .unzip();
    let size = psizes.iter().product();
    let datatype = Datatype::darray(size, rank, sizes, &distribs, &psizes, order, old).unwrap();
    (datatype, map.array(sizes, order, |d, i| i / blocks[d] % psizes[d] == coordinates[d]))
}
