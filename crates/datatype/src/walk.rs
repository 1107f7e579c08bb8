//! Runs any range of a program's packed bytes past a visitor.
//!
//! A walk keeps no state between calls. It finds its start by division and binary search, which
//! makes every byte a place to resume at.

use crate::program::{Loop, Piece, Program, SHORT_INT, Shape};

/// Receives runs of bytes in type-map order. The bulk methods exist to be specialised.
pub(crate) trait Visitor {
    fn run(&mut self, at: isize, len: usize);

    fn strided(&mut self, at: isize, stride: isize, count: usize, len: usize) {
        for i in 0..count {
            self.run(step(at, stride, i), len);
        }
    }

    fn indexed(&mut self, at: isize, offsets: &[isize], len: usize) {
        for &offset in offsets {
            self.run(at.wrapping_add(offset), len);
        }
    }

    /// `count` records, each made of `pieces`.
    fn records(&mut self, at: isize, stride: isize, count: usize, pieces: &[Piece]) {
        for i in 0..count {
            for piece in pieces {
                self.run(step(at, stride, i).wrapping_add(piece.offset), piece.len);
            }
        }
    }
}

#[inline(always)]
pub(crate) fn step(at: isize, stride: isize, count: usize) -> isize {
    at.wrapping_add(stride.wrapping_mul(count as isize))
}

/// Visits the packed bytes `skip..skip + len` of copies of `body`, `stride` apart from `at` on.
/// Neither `len` nor `body` is empty.
pub(crate) fn strided<V: Visitor>(
    body: &Program,
    at: isize,
    stride: isize,
    skip: usize,
    len: usize,
    visitor: &mut V,
) {
    let place = |i| step(at, stride, i);
    copies(body, place, skip, len, visitor, |first, count, visitor| {
        let at = place(first).wrapping_add(body.offset);
        if body.is_run() {
            visitor.strided(at, stride, count, body.size);
        } else if let Some(pieces) = body.pieces() {
            visitor.records(at, stride, count, pieces);
        } else {
            (first..first + count).for_each(|i| walk(body, place(i), 0, body.size, visitor));
        }
    });
}

/// Splits a range into the end of one copy, whole copies, and the start of another.
#[inline(always)]
fn copies<V: Visitor>(
    body: &Program,
    place: impl Fn(usize) -> isize,
    skip: usize,
    mut len: usize,
    visitor: &mut V,
    whole: impl FnOnce(usize, usize, &mut V),
) {
    let (mut first, into) = (skip / body.size, skip % body.size);
    if into > 0 {
        let head = len.min(body.size - into);
        walk(body, place(first), into, head, visitor);
        first += 1;
        len -= head;
    }
    let (count, tail) = (len / body.size, len % body.size);
    if count > 0 {
        whole(first, count, visitor);
    }
    if tail > 0 {
        walk(body, place(first + count), 0, tail, visitor);
    }
}

fn walk<V: Visitor>(program: &Program, at: isize, skip: usize, len: usize, visitor: &mut V) {
    let at = at.wrapping_add(program.offset);
    let inner = match &program.shape {
        Shape::Run => return visitor.run(at.wrapping_add_unsigned(skip), len),
        Shape::ShortInt => return list(SHORT_INT, at, skip, len, visitor),
        Shape::Loop(inner) => &**inner,
    };
    match inner {
        Loop::Pieces(pieces) => list(pieces, at, skip, len, visitor),
        Loop::Strided { stride, body } => strided(body, at, *stride, skip, len, visitor),
        Loop::Indexed { offsets, body } => {
            let place = |i: usize| at.wrapping_add(offsets[i]);
            copies(body, place, skip, len, visitor, |first, count, visitor| {
                let whole = first..first + count;
                if body.is_run() {
                    visitor.indexed(at.wrapping_add(body.offset), &offsets[whole], body.size);
                } else {
                    whole.for_each(|i| walk(body, place(i), 0, body.size, visitor));
                }
            });
        }
        Loop::Sequence { parts, .. } => {
            let first = parts.partition_point(|(start, _)| *start <= skip) - 1;
            let end = skip + len;
            for (start, part) in parts[first..].iter().take_while(|(start, _)| *start < end) {
                let into = skip.saturating_sub(*start);
                walk(part, at, into, part.size.min(end - start) - into, visitor);
            }
        }
    }
}

fn list<V: Visitor>(pieces: &[Piece], at: isize, skip: usize, len: usize, visitor: &mut V) {
    let first = pieces.partition_point(|piece| piece.start <= skip) - 1;
    let end = skip + len;
    for piece in pieces[first..].iter().take_while(|piece| piece.start < end) {
        let into = skip.saturating_sub(piece.start);
        let at = at.wrapping_add(piece.offset).wrapping_add_unsigned(into);
        visitor.run(at, piece.len.min(end - piece.start) - into);
    }
}

/// The offset of packed byte `skip` of `program`, and the bytes left in its block.
pub(crate) fn locate(mut program: &Program, mut skip: usize) -> (isize, usize) {
    let mut at = 0isize;
    loop {
        at = at.wrapping_add(program.offset);
        let pieces = match &program.shape {
            Shape::Run => return (at.wrapping_add_unsigned(skip), program.size - skip),
            Shape::ShortInt => SHORT_INT,
            Shape::Loop(inner) => match &**inner {
                Loop::Pieces(pieces) => pieces,
                Loop::Strided { stride, body } => {
                    at = step(at, *stride, skip / body.size);
                    (program, skip) = (body, skip % body.size);
                    continue;
                }
                Loop::Indexed { offsets, body } => {
                    at = at.wrapping_add(offsets[skip / body.size]);
                    (program, skip) = (body, skip % body.size);
                    continue;
                }
                Loop::Sequence { parts, .. } => {
                    let (start, part) = &parts[parts.partition_point(|p| p.0 <= skip) - 1];
                    (program, skip) = (part, skip - start);
                    continue;
                }
            },
        };
        let piece = pieces[pieces.partition_point(|piece| piece.start <= skip) - 1];
        let into = skip - piece.start;
        return (at.wrapping_add(piece.offset).wrapping_add_unsigned(into), piece.len - into);
    }
}

/// Joins runs that touch before it hands them on.
pub(crate) struct Joiner<F> {
    at: isize,
    len: usize,
    each: F,
}

impl<F: FnMut(isize, usize)> Joiner<F> {
    pub fn new(each: F) -> Self {
        Joiner { at: 0, len: 0, each }
    }

    pub fn flush(&mut self) {
        if self.len > 0 {
            (self.each)(self.at, std::mem::take(&mut self.len));
        }
    }
}

impl<F: FnMut(isize, usize)> Visitor for Joiner<F> {
    #[inline]
    fn run(&mut self, at: isize, len: usize) {
        if self.at.wrapping_add_unsigned(self.len) != at {
            self.flush();
            self.at = at;
        }
        self.len += len;
    }
}
