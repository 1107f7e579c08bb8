//! A datatype's layout as words, so that another process can lay data out by it.

use crate::bounds::Bounds;
use crate::program::{Loop, Piece, Program, Shape};
use crate::signature::Signature;
use crate::{Basic, Datatype};

const RUN: u64 = 0;
const SHORT_INT: u64 = 1;
const STRIDED: u64 = 2;
const INDEXED: u64 = 3;
const PIECES: u64 = 4;
const SEQUENCE: u64 = 5;

impl Datatype {
    /// The bounds and where each byte lies, but not the signature.
    pub fn layout(&self) -> Vec<u64> {
        let Bounds { size, lb, extent, true_lb, true_extent, .. } = self.0.bounds;
        let mut words = [size as isize, lb, extent, true_lb, true_extent].map(|it| it as _).into();
        encode(&self.0.program, &mut words);
        words
    }

    /// The type that [`Self::layout`] described, taken to be made of `basic`. `None` if the words
    /// end too soon.
    pub fn from_layout(words: &[u64], basic: Basic) -> Option<Datatype> {
        let (&[size, lb, extent, true_lb, true_extent], rest) = words.split_first_chunk()?;
        let mut bounds = Bounds::EMPTY;
        (bounds.size, bounds.lb, bounds.extent) = (size as _, lb as _, extent as _);
        (bounds.true_lb, bounds.true_extent) = (true_lb as _, true_extent as _);
        let program = decode(&mut rest.iter().copied())?;
        Datatype::derive(bounds, program, Signature::Uniform(basic)).ok()
    }
}

fn encode(program: &Program, words: &mut Vec<u64>) {
    words.extend([program.offset as u64, program.size as u64]);
    match &program.shape {
        Shape::Run => words.push(RUN),
        Shape::ShortInt => words.push(SHORT_INT),
        Shape::Loop(inner) => match &**inner {
            Loop::Strided { stride, body } => {
                words.extend([STRIDED, *stride as u64]);
                encode(body, words);
            }
            Loop::Indexed { offsets, body } => {
                words.extend([INDEXED, offsets.len() as u64]);
                words.extend(offsets.iter().map(|&offset| offset as u64));
                encode(body, words);
            }
            Loop::Pieces(pieces) => {
                words.extend([PIECES, pieces.len() as u64]);
                words.extend(pieces.iter().flat_map(|it| [it.offset as u64, it.len as u64]));
            }
            Loop::Sequence { parts, .. } => {
                words.extend([SEQUENCE, parts.len() as u64]);
                parts.iter().for_each(|(_, part)| encode(part, words));
            }
        },
    }
}

fn decode(words: &mut impl Iterator<Item = u64>) -> Option<Program> {
    let (offset, size) = (words.next()? as isize, words.next()? as usize);
    let mut end = 0;
    let mut start_of = |len: usize| {
        end += len;
        end - len
    };
    let inner = match words.next()? {
        RUN => return Some(Program { offset, size, shape: Shape::Run }),
        SHORT_INT => return Some(Program { offset, size, shape: Shape::ShortInt }),
        STRIDED => Loop::Strided { stride: words.next()? as isize, body: decode(words)? },
        INDEXED => {
            let offsets = (0..words.next()?).map(|_| Some(words.next()? as isize));
            Loop::Indexed { offsets: offsets.collect::<Option<_>>()?, body: decode(words)? }
        }
        PIECES => {
            let pieces = (0..words.next()?).map(|_| {
                let (offset, len) = (words.next()? as isize, words.next()? as usize);
                Some(Piece { offset, len, start: start_of(len) })
            });
            Loop::Pieces(pieces.collect::<Option<_>>()?)
        }
        SEQUENCE => {
            let parts = (0..words.next()?).map(|_| decode(words).map(|it| (start_of(it.size), it)));
            let parts: Box<[_]> = parts.collect::<Option<_>>()?;
            Loop::Sequence { depth: 1 + parts.iter().map(|it| it.1.depth()).max()?, parts }
        }
        _ => return None,
    };
    Some(Program { offset, size, shape: Shape::Loop(inner.into()) })
}
