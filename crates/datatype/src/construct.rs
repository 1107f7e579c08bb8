//! The general constructors. Arguments come in the standard's order, with each count implied by
//! its arrays.

use crate::bounds::Bounds;
use crate::error::{has_length, non_negative};
use crate::program::Sequence;
use crate::signature::Signature;
use crate::{Datatype, Error};

/// `count` items of `datatype` at a displacement in bytes.
pub(crate) struct Block<'a> {
    pub count: usize,
    pub at: isize,
    pub datatype: &'a Datatype,
}

pub(crate) fn scaled(value: i64, unit: isize) -> Result<isize, Error> {
    isize::try_from(value).ok().and_then(|value| value.checked_mul(unit)).ok_or(Error::Overflow)
}

impl Datatype {
    /// `MPI_Type_contiguous`.
    pub fn new_contiguous(count: i64, old: &Datatype) -> Result<Datatype, Error> {
        old.repeated(non_negative("count", None, count)?, old.extent())
    }

    pub fn vector(
        count: i64,
        blocklength: i64,
        stride: i64,
        old: &Datatype,
    ) -> Result<Datatype, Error> {
        let stride = if count > 1 && blocklength > 0 { scaled(stride, old.extent())? } else { 0 };
        Datatype::hvector(count, blocklength, stride as i64, old)
    }

    pub fn hvector(
        count: i64,
        blocklength: i64,
        stride: i64,
        old: &Datatype,
    ) -> Result<Datatype, Error> {
        let count = non_negative("count", None, count)?;
        let blocklength = non_negative("blocklength", None, blocklength)?;
        old.repeated(blocklength, old.extent())?.repeated(count, scaled(stride, 1)?)
    }

    pub fn indexed(
        blocklengths: &[i64],
        displacements: &[i64],
        old: &Datatype,
    ) -> Result<Datatype, Error> {
        old.in_blocks(blocklengths, displacements, old.extent())
    }

    pub fn hindexed(
        blocklengths: &[i64],
        displacements: &[i64],
        old: &Datatype,
    ) -> Result<Datatype, Error> {
        old.in_blocks(blocklengths, displacements, 1)
    }

    pub fn indexed_block(
        blocklength: i64,
        displacements: &[i64],
        old: &Datatype,
    ) -> Result<Datatype, Error> {
        old.in_equal_blocks(blocklength, displacements, old.extent())
    }

    pub fn hindexed_block(
        blocklength: i64,
        displacements: &[i64],
        old: &Datatype,
    ) -> Result<Datatype, Error> {
        old.in_equal_blocks(blocklength, displacements, 1)
    }

    /// `MPI_Type_create_struct`. Unless a marker sets the upper bound, the extent is padded to the
    /// strictest alignment among the elements.
    pub fn new_struct(
        blocklengths: &[i64],
        displacements: &[i64],
        types: &[&Datatype],
    ) -> Result<Datatype, Error> {
        has_length("array_of_types", types, blocklengths.len())?;
        let joined = Datatype::join(&blocks(blocklengths, displacements, 1, |i| types[i])?)?;
        let bounds = joined.0.bounds.padded().ok_or(Error::Overflow)?;
        Datatype::derive(bounds, joined.0.program.clone(), joined.0.signature.clone())
    }

    pub fn resized(old: &Datatype, lb: i64, extent: i64) -> Result<Datatype, Error> {
        let bounds =
            old.0.bounds.resized(scaled(lb, 1)?, scaled(extent, 1)?).ok_or(Error::Overflow)?;
        Datatype::derive(bounds, old.0.program.clone(), old.0.signature.clone())
    }

    fn repeated(&self, count: usize, stride: isize) -> Result<Datatype, Error> {
        let bounds = self.0.bounds.repeated(count, stride).ok_or(Error::Overflow)?;
        let program = self.0.program.clone().repeated(count, stride);
        Datatype::derive(bounds, program, self.0.signature.clone())
    }

    fn in_blocks(
        &self,
        blocklengths: &[i64],
        displacements: &[i64],
        unit: isize,
    ) -> Result<Datatype, Error> {
        let blocks = blocks(blocklengths, displacements, unit, |_| self)?;
        match blocklengths {
            [first, rest @ ..] if rest.iter().all(|length| length == first) => {
                self.in_equal_blocks(*first, displacements, unit)
            }
            _ => Datatype::join(&blocks),
        }
    }

    fn in_equal_blocks(
        &self,
        blocklength: i64,
        displacements: &[i64],
        unit: isize,
    ) -> Result<Datatype, Error> {
        let block =
            self.repeated(non_negative("blocklength", None, blocklength)?, self.extent())?;
        let offsets = displacements.iter().map(|&displacement| scaled(displacement, unit));
        let offsets = offsets.collect::<Result<Vec<_>, _>>()?;
        let (low, high) = (offsets.iter().min().unwrap_or(&0), offsets.iter().max().unwrap_or(&0));
        let bounds = block.0.bounds.spread(offsets.len(), *low, *high).ok_or(Error::Overflow)?;
        Datatype::derive(
            bounds,
            block.0.program.clone().indexed(offsets),
            block.0.signature.clone(),
        )
    }

    /// The blocks in turn, with no padding.
    pub(crate) fn join(blocks: &[Block]) -> Result<Datatype, Error> {
        let mut bounds = Bounds::EMPTY;
        let mut sequence = Sequence::default();
        for &Block { count, at, datatype } in blocks {
            bounds = (datatype.0.bounds.repeated(count, datatype.extent()))
                .and_then(|block| bounds.joined(block.shifted(at)?))
                .ok_or(Error::Overflow)?;
            sequence
                .push(datatype.0.program.clone().repeated(count, datatype.extent()).shifted(at));
        }
        let parts = blocks.iter().map(|b| (b.count * b.datatype.size(), &b.datatype.0.signature));
        Datatype::derive(bounds, sequence.finish(), Signature::concatenate(parts))
    }
}

fn blocks<'a>(
    blocklengths: &[i64],
    displacements: &[i64],
    unit: isize,
    datatype: impl Fn(usize) -> &'a Datatype,
) -> Result<Vec<Block<'a>>, Error> {
    has_length("array_of_displacements", displacements, blocklengths.len())?;
    let block = |i| {
        let count = non_negative("array_of_blocklengths", Some(i), blocklengths[i])?;
        Ok(Block { count, at: scaled(displacements[i], unit)?, datatype: datatype(i) })
    };
    (0..blocklengths.len()).map(block).collect()
}
