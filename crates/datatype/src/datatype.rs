//! The datatype itself, and what can be asked of it.

use crate::bounds::Bounds;
use crate::program::Program;
use crate::signature::Signature;
use crate::walk::{self, Joiner, Visitor};
use crate::{Basic, Error};
use std::ops::Range;

/// How deeply loops and structs of unlike types may nest, which bounds the stack that packing and
/// dropping need. Levels that add neither, such as a duplicate or a resize, do not count.
pub const MAX_DEPTH: usize = 256;

/// An immutable type map. A clone shares all that is on the heap; predefined types have nothing
/// there.
#[derive(Clone, Debug)]
pub struct Datatype {
    pub(crate) bounds: Bounds,
    /// The largest count whose data is one run.
    contiguous_up_to: usize,
    predefined: Option<Basic>,
    pub(crate) program: Program,
    pub(crate) signature: Signature,
}

static PREDEFINED: [Datatype; Basic::ALL.len()] = {
    let mut table = [const { Datatype::predefine(Basic::Byte) }; Basic::ALL.len()];
    let mut i = 0;
    while i < table.len() {
        // Destructors cannot run at compile time, and these own nothing.
        std::mem::forget(std::mem::replace(&mut table[i], Datatype::predefine(Basic::ALL[i])));
        i += 1;
    }
    table
};

const fn contiguous_up_to(bounds: &Bounds, program: &Program) -> usize {
    match program.is_run() {
        true if bounds.size == 0 || bounds.extent == bounds.size as isize => usize::MAX,
        true => 1,
        false => 0,
    }
}

impl Datatype {
    const fn predefine(basic: Basic) -> Datatype {
        let bounds = Bounds::basic(basic);
        let program = Program::basic(basic);
        Datatype {
            bounds,
            contiguous_up_to: contiguous_up_to(&bounds, &program),
            predefined: Some(basic),
            program,
            signature: Signature::Uniform(if bounds.size == 0 { Basic::Byte } else { basic }),
        }
    }

    pub(crate) fn derive(
        bounds: Bounds,
        program: Program,
        signature: Signature,
    ) -> Result<Datatype, Error> {
        if program.depth().max(signature.depth()) > MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        let contiguous_up_to = contiguous_up_to(&bounds, &program);
        Ok(Datatype { bounds, contiguous_up_to, predefined: None, program, signature })
    }

    #[inline]
    pub const fn basic(basic: Basic) -> &'static Datatype {
        &PREDEFINED[basic as usize]
    }

    /// `MPI_Type_dup`: the same type map, but no longer predefined.
    pub fn dup(&self) -> Datatype {
        Datatype { predefined: None, ..self.clone() }
    }

    /// Which predefined type this is, if it is one.
    #[inline]
    pub fn predefined(&self) -> Option<Basic> {
        self.predefined
    }

    /// The one predefined type that all of its data is made of, if it has data and there is one.
    #[inline]
    pub fn uniform(&self) -> Option<Basic> {
        match self.signature {
            Signature::Uniform(basic) if self.size() > 0 => Some(basic),
            _ => None,
        }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.bounds.size
    }

    #[inline]
    pub fn lb(&self) -> isize {
        self.bounds.lb
    }

    #[inline]
    pub fn ub(&self) -> isize {
        self.bounds.lb + self.bounds.extent
    }

    #[inline]
    pub fn extent(&self) -> isize {
        self.bounds.extent
    }

    #[inline]
    pub fn true_lb(&self) -> isize {
        self.bounds.true_lb
    }

    #[inline]
    pub fn true_extent(&self) -> isize {
        self.bounds.true_extent
    }

    /// The offset from the buffer's base, if `count` items are one gapless run in order.
    #[inline]
    pub fn contiguous(&self, count: usize) -> Option<isize> {
        (count <= self.contiguous_up_to).then_some(self.bounds.true_lb)
    }

    /// The offsets from the buffer's base that the data of `count` items lies within. `None` if
    /// they or the packed size overflow.
    pub fn span(&self, count: usize) -> Option<Range<isize>> {
        let all = self.bounds.repeated(count, self.extent())?;
        Some(all.true_lb..all.true_lb + all.true_extent)
    }

    /// `MPI_Get_elements`: the elements in `bytes` packed bytes, or `None` if they end inside one.
    /// A pair is two elements.
    pub fn elements(&self, bytes: usize) -> Option<usize> {
        if self.size() == 0 {
            return (bytes == 0).then_some(0);
        }
        self.signature.convert(bytes, |period| period.bytes, |period| period.elements)
    }

    /// `MPI_Status_set_elements`: the packed bytes of the first `elements` elements. `None` if
    /// that overflows, or the type has no elements to count.
    pub fn bytes_of_elements(&self, elements: usize) -> Option<usize> {
        if self.size() == 0 {
            return (elements == 0).then_some(0);
        }
        self.signature.convert(elements, |period| period.elements, |period| period.bytes)
    }

    /// Visits the packed bytes `skip..skip + len` of an array of this type.
    #[inline]
    pub(crate) fn visit(&self, skip: usize, len: usize, visitor: &mut impl Visitor) {
        if len == 0 {
            return;
        }
        if self.contiguous_up_to == usize::MAX {
            visitor.run(self.true_lb().wrapping_add_unsigned(skip), len);
        } else {
            walk::strided(&self.program, 0, self.extent(), skip, len, visitor);
        }
    }

    /// The same, as the longest runs possible.
    pub(crate) fn runs(&self, skip: usize, len: usize, each: impl FnMut(isize, usize)) {
        let mut joiner = Joiner::new(each);
        self.visit(skip, len, &mut joiner);
        joiner.flush();
    }
}
