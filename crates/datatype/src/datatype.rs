//! The datatype itself, and what can be asked of it.

use crate::bounds::Bounds;
use crate::program::Program;
use crate::shared::Shared;
use crate::signature::Signature;
use crate::walk::{self, Joiner, Visitor};
use crate::{Basic, Error};
use std::ops::Range;

/// How deeply loops and structs of unlike types may nest, which bounds the stack that packing and
/// dropping need. Levels that add neither, such as a duplicate or a resize, do not count.
pub const MAX_DEPTH: usize = 256;

/// An immutable type map, one pointer wide. Clones share it, and those of a predefined type are
/// not even counted.
#[derive(Debug)]
pub struct Datatype(pub(crate) Shared);

#[derive(Clone, Debug)]
pub(crate) struct Description {
    pub bounds: Bounds,
    /// The largest count whose data is one run.
    pub contiguous_up_to: usize,
    pub predefined: Option<Basic>,
    pub program: Program,
    pub signature: Signature,
}

static PREDEFINED: [Datatype; Basic::ALL.len()] = {
    let mut table = [const { Datatype(Shared::predefined(Basic::Byte)) }; Basic::ALL.len()];
    let mut i = 0;
    while i < table.len() {
        // Destructors cannot run at compile time, and these own nothing.
        std::mem::forget(std::mem::replace(&mut table[i].0, Shared::predefined(Basic::ALL[i])));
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

impl Description {
    pub const fn basic(basic: Basic) -> Description {
        let bounds = Bounds::basic(basic);
        let program = Program::basic(basic);
        Description {
            bounds,
            contiguous_up_to: contiguous_up_to(&bounds, &program),
            predefined: Some(basic),
            program,
            signature: Signature::Uniform(if bounds.size == 0 { Basic::Byte } else { basic }),
        }
    }
}

impl Clone for Datatype {
    #[inline]
    fn clone(&self) -> Datatype {
        Datatype(self.0.clone())
    }
}

impl Datatype {
    pub(crate) fn derive(
        bounds: Bounds,
        program: Program,
        signature: Signature,
    ) -> Result<Datatype, Error> {
        if program.depth().max(signature.depth()) > MAX_DEPTH {
            return Err(Error::TooDeep);
        }
        let contiguous_up_to = contiguous_up_to(&bounds, &program);
        let description =
            Description { bounds, contiguous_up_to, predefined: None, program, signature };
        Ok(Datatype(Shared::derived(description)))
    }

    #[inline]
    pub const fn basic(basic: Basic) -> &'static Datatype {
        &PREDEFINED[basic as usize]
    }

    /// `MPI_Type_dup`: the same type map, but no longer predefined.
    pub fn dup(&self) -> Datatype {
        Datatype(Shared::derived(Description::clone(&self.0)))
    }

    /// Which predefined type this is, if it is one.
    #[inline]
    pub fn predefined(&self) -> Option<Basic> {
        self.0.predefined
    }

    /// The one predefined type that all of its data is made of, if it has data and there is one.
    #[inline]
    pub fn uniform(&self) -> Option<Basic> {
        match self.0.signature {
            Signature::Uniform(basic) if self.size() > 0 => Some(basic),
            _ => None,
        }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.0.bounds.size
    }

    #[inline]
    pub fn lb(&self) -> isize {
        self.0.bounds.lb
    }

    #[inline]
    pub fn ub(&self) -> isize {
        self.0.bounds.lb + self.0.bounds.extent
    }

    #[inline]
    pub fn extent(&self) -> isize {
        self.0.bounds.extent
    }

    #[inline]
    pub fn true_lb(&self) -> isize {
        self.0.bounds.true_lb
    }

    #[inline]
    pub fn true_extent(&self) -> isize {
        self.0.bounds.true_extent
    }

    /// The offset from the buffer's base, if `count` items are one gapless run in order.
    #[inline]
    pub fn contiguous(&self, count: usize) -> Option<isize> {
        (count <= self.0.contiguous_up_to).then_some(self.0.bounds.true_lb)
    }

    /// The offsets from the buffer's base that the data of `count` items lies within. `None` if
    /// they or the packed size overflow.
    pub fn span(&self, count: usize) -> Option<Range<isize>> {
        let all = self.0.bounds.repeated(count, self.extent())?;
        Some(all.true_lb..all.true_lb + all.true_extent)
    }

    /// About how many runs one item has, if each of its bytes lies after the one before it.
    pub fn ascending_runs(&self) -> Option<usize> {
        self.0.program.ascent(false, &mut Default::default()).map(|(_, runs)| runs)
    }

    /// Whether some run of one item starts before the one that it follows.
    pub fn goes_back(&self) -> bool {
        self.0.program.ascent(true, &mut Default::default()).is_none()
    }

    /// `MPI_Get_elements`: the elements in `bytes` packed bytes, or `None` if they end inside one.
    /// A pair is two elements.
    pub fn elements(&self, bytes: usize) -> Option<usize> {
        if self.size() == 0 {
            return (bytes == 0).then_some(0);
        }
        self.0.signature.convert(bytes, |period| period.bytes, |period| period.elements)
    }

    /// `MPI_Status_set_elements`: the packed bytes of the first `elements` elements. `None` if
    /// that overflows, or the type has no elements to count.
    pub fn bytes_of_elements(&self, elements: usize) -> Option<usize> {
        if self.size() == 0 {
            return (elements == 0).then_some(0);
        }
        self.0.signature.convert(elements, |period| period.elements, |period| period.bytes)
    }

    /// Visits the packed bytes `skip..skip + len` of an array of this type.
    #[inline]
    pub(crate) fn visit(&self, skip: usize, len: usize, visitor: &mut impl Visitor) {
        if len == 0 {
            return;
        }
        if self.0.contiguous_up_to == usize::MAX {
            visitor.run(self.true_lb().wrapping_add_unsigned(skip), len);
        } else {
            walk::strided(&self.0.program, 0, self.extent(), skip, len, visitor);
        }
    }

    /// The same, as the longest runs possible.
    pub(crate) fn runs(&self, skip: usize, len: usize, each: impl FnMut(isize, usize)) {
        let mut joiner = Joiner::new(each);
        self.visit(skip, len, &mut joiner);
        joiner.flush();
    }
}
