//! Where a datatype's bytes lie: nested loops over runs of bytes.
//!
//! Loops are shared, never unrolled, so memory follows the description. Callers check the bounds
//! first: sizes cannot overflow here, and offsets that wrap on the way sum to ones that fit.

use crate::Basic;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub(crate) struct Program {
    pub offset: isize,
    /// Packed bytes.
    pub size: usize,
    pub shape: Shape,
}

#[derive(Clone, Debug)]
pub(crate) enum Shape {
    Run,
    /// The one predefined type with a gap inside. It cannot own a `Loop`, being a constant.
    ShortInt,
    Loop(Arc<Loop>),
}

/// No part of a loop is empty.
#[derive(Debug)]
pub(crate) enum Loop {
    Strided {
        stride: isize,
        body: Program,
    },
    Indexed {
        offsets: Box<[isize]>,
        body: Program,
    },
    Pieces(Box<[Piece]>),
    /// Each part with the packed offset at which it starts.
    Sequence {
        parts: Box<[(usize, Program)]>,
        depth: usize,
    },
}

/// A run of bytes in a list of runs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece {
    pub offset: isize,
    pub len: usize,
    /// The packed offset at which it starts.
    pub start: usize,
}

pub(crate) const SHORT_INT: &[Piece] =
    &[Piece { offset: 0, len: 2, start: 0 }, Piece { offset: 4, len: 4, start: 2 }];

type Ascent = (Range<isize>, usize);

/// A list of runs up to this long is copied into a sequence that holds it.
const INLINE_PIECES: usize = 16;

impl Program {
    const fn run(offset: isize, size: usize) -> Program {
        Program { offset, size, shape: Shape::Run }
    }

    pub const fn basic(basic: Basic) -> Program {
        match basic {
            Basic::ShortInt => Program { offset: 0, size: basic.size(), shape: Shape::ShortInt },
            _ => Program::run(0, basic.size()),
        }
    }

    fn looping(size: usize, body: Loop) -> Program {
        Program { offset: 0, size, shape: Shape::Loop(Arc::new(body)) }
    }

    pub const fn is_run(&self) -> bool {
        matches!(self.shape, Shape::Run)
    }

    fn as_loop(&self) -> Option<&Loop> {
        if let Shape::Loop(inner) = &self.shape { Some(inner) } else { None }
    }

    /// Its runs, if it is a plain list of several.
    pub fn pieces(&self) -> Option<&[Piece]> {
        match (&self.shape, self.as_loop()) {
            (Shape::ShortInt, _) => Some(SHORT_INT),
            (_, Some(Loop::Pieces(pieces))) => Some(pieces),
            _ => None,
        }
    }

    /// Cheap, since each loop between two sequences at least doubles the size.
    pub fn depth(&self) -> usize {
        match self.as_loop() {
            None => 0,
            Some(Loop::Pieces(_)) => 1,
            Some(Loop::Strided { body, .. } | Loop::Indexed { body, .. }) => 1 + body.depth(),
            Some(Loop::Sequence { depth, .. }) => *depth,
        }
    }

    /// Where its bytes start and end, and in how many runs, if each lies after the one before it.
    /// If runs `may_overlap`, only their starts count. Loops are shared, so `seen` keeps what is
    /// known of each.
    pub fn ascent(
        &self,
        may_overlap: bool,
        seen: &mut HashMap<*const Loop, Ascent>,
    ) -> Option<Ascent> {
        let chain = |parts: &mut dyn Iterator<Item = Option<Ascent>>| {
            parts.reduce(|before, part| {
                let ((before, runs), (part, more)) = (before?, part?);
                let joined = usize::from(before.end == part.start);
                (before.end <= part.start).then(|| (before.start..part.end, runs + more - joined))
            })?
        };
        let shift = |(span, runs): &Ascent, by: isize| {
            (span.start.wrapping_add(by)..span.end.wrapping_add(by), *runs)
        };
        let run = |len: usize| (0..if may_overlap { 0 } else { len as isize }, 1);
        let of_pieces = |pieces: &[Piece]| {
            chain(&mut pieces.iter().map(|piece| Some(shift(&run(piece.len), piece.offset))))
        };
        let whole = match self.as_loop() {
            Some(inner) if seen.contains_key(&(&raw const *inner)) => {
                seen[&(&raw const *inner)].clone()
            }
            None => self.pieces().map_or(Some(run(self.size)), of_pieces)?,
            Some(Loop::Pieces(pieces)) => of_pieces(pieces)?,
            Some(Loop::Strided { stride, body }) => {
                let ((first, runs), count) =
                    (body.ascent(may_overlap, seen)?, self.size / body.size);
                let end = first.end.wrapping_add(stride.wrapping_mul(count as isize - 1));
                (*stride >= first.end.wrapping_sub(first.start))
                    .then_some((first.start..end, runs * count))?
            }
            Some(Loop::Indexed { offsets, body }) => {
                let body = body.ascent(may_overlap, seen)?;
                chain(&mut offsets.iter().map(|&offset| Some(shift(&body, offset))))?
            }
            Some(Loop::Sequence { parts, .. }) => {
                chain(&mut parts.iter().map(|it| it.1.ascent(may_overlap, seen)))?
            }
        };
        // A strided loop may be shared by programs that go round it more or less often.
        if let Some(inner @ Loop::Sequence { .. }) = self.as_loop() {
            seen.insert(inner, whole.clone());
        }
        Some(shift(&whole, self.offset))
    }

    pub fn shifted(mut self, by: isize) -> Program {
        self.offset = self.offset.wrapping_add(by);
        self
    }

    pub fn repeated(self, count: usize, stride: isize) -> Program {
        let size = self.size * count;
        if size == 0 {
            return Program::run(0, 0);
        }
        let continues = match self.as_loop() {
            Some(Loop::Strided { stride: inner, body }) => {
                inner.checked_mul((self.size / body.size) as isize) == Some(stride)
            }
            _ => self.is_run() && stride == self.size as isize,
        };
        if count == 1 || continues {
            Program { size, ..self }
        } else {
            Program::looping(size, Loop::Strided { stride, body: self })
        }
    }

    /// One copy at each offset.
    pub fn indexed(self, offsets: Vec<isize>) -> Program {
        let stride = match offsets[..] {
            [first, second, ..] => second.wrapping_sub(first),
            _ => 0,
        };
        if self.size == 0 || offsets.windows(2).all(|w| w[1].wrapping_sub(w[0]) == stride) {
            return self.repeated(offsets.len(), stride).shifted(*offsets.first().unwrap_or(&0));
        }
        let size = self.size * offsets.len();
        Program::looping(size, Loop::Indexed { offsets: offsets.into(), body: self })
    }
}

/// Builds the program that runs several in turn.
#[derive(Default)]
pub(crate) struct Sequence {
    parts: Vec<(usize, Program)>,
    size: usize,
}

impl Sequence {
    pub fn push(&mut self, part: Program) {
        if part.size == 0 {
            return;
        }
        if let Some(pieces) = part.pieces().filter(|pieces| pieces.len() <= INLINE_PIECES) {
            for piece in pieces {
                self.push(Program::run(piece.offset, piece.len).shifted(part.offset));
            }
            return;
        }
        let start = self.size;
        self.size += part.size;
        match self.parts.last_mut() {
            Some((_, last))
                if last.is_run()
                    && part.is_run()
                    && last.offset.wrapping_add_unsigned(last.size) == part.offset =>
            {
                last.size += part.size;
            }
            _ => self.parts.push((start, part)),
        }
    }

    pub fn finish(self) -> Program {
        let Sequence { mut parts, size } = self;
        if parts.len() <= 1 {
            return parts.pop().map_or(Program::run(0, 0), |(_, part)| part);
        }
        if !parts.iter().all(|(_, part)| part.is_run()) {
            let depth = 1 + parts.iter().map(|(_, part)| part.depth()).max().unwrap_or(0);
            return Program::looping(size, Loop::Sequence { parts: parts.into(), depth });
        }
        // A short list stays a list: arrays of those have a copy loop of their own.
        let len = parts[0].1.size;
        if parts.len() > INLINE_PIECES && parts.iter().all(|(_, part)| part.size == len) {
            return Program::run(0, len).indexed(parts.iter().map(|(_, p)| p.offset).collect());
        }
        let pieces =
            parts.iter().map(|(start, p)| Piece { offset: p.offset, len: p.size, start: *start });
        Program::looping(size, Loop::Pieces(pieces.collect()))
    }
}
