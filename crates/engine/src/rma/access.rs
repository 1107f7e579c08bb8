//! Put, get and the accumulates: their checks, and the way that each takes to its target.

use muster_datatype::{Datatype, Op};

use super::place::{MAX_SWAPPED, Place, combine, swap_if_equal};
use super::{Error, Flavor, Result, Window};
use crate::buffer::Region;
use crate::{Buffer, RequestId};

/// From this size on the kernel's copy beats a request even where no reply is awaited.
const ATTACH_THRESHOLD: usize = 8 << 10;

/// The data that an operation names in a window.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    /// In the window's group.
    pub rank: usize,
    pub displacement: isize,
    pub count: usize,
    pub datatype: &'a Datatype,
}

#[derive(Clone, Copy)]
pub enum Operation<'a> {
    Put(&'a Buffer),
    Get(&'a Buffer),
    /// `op` is defined for the target's datatype. `result` gets what was there before.
    Accumulate {
        origin: &'a Buffer,
        op: Op,
        result: Option<&'a Buffer>,
    },
    /// All three and the target are one item of one predefined type.
    CompareAndSwap {
        origin: &'a Buffer,
        compare: &'a Buffer,
        result: &'a Buffer,
    },
}

/// What tells the program that an operation's buffers are its own again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Completion {
    BySynchronisation,
    /// The request that is returned does too.
    ByRequest,
}

impl Operation<'_> {
    #[inline(always)]
    fn check_sizes(self, target_size: usize, datatype: &Datatype) -> Result<()> {
        let fits = |size, capacity| match size <= capacity {
            true => Ok(()),
            false => Err(Error::Truncated { size, capacity }),
        };
        match self {
            Self::Put(origin) => fits(origin.size(), target_size),
            Self::Get(result) => fits(target_size, result.size()),
            Self::Accumulate { origin, op, result } => {
                let size = origin.size();
                if size != target_size
                    && let Some(basic) = datatype.uniform().filter(|_| op != Op::Replace)
                    && !size.is_multiple_of(basic.size())
                {
                    return Err(Error::Fraction { size, name: basic.name() });
                }
                fits(size, target_size)?;
                result.map_or(Ok(()), |result| fits(target_size, result.size()))
            }
            Self::CompareAndSwap { .. } => fits(target_size, MAX_SWAPPED),
        }
    }
}

impl Window {
    /// Starts an operation. The request is [`RequestId::SENT`] unless one was asked for.
    #[inline(always)]
    pub fn operate(
        &self,
        operation: Operation,
        target: Target,
        completion: Completion,
    ) -> Result<RequestId> {
        let Target { rank, count, datatype, .. } = target;
        let is_passive = self.check_access(rank)?;
        let size = count.saturating_mul(datatype.size());
        operation.check_sizes(size, datatype)?;
        if size == 0 {
            return Ok(RequestId::SENT);
        }
        let place = self.locate(target)?;
        if self.is_near(rank) {
            // SAFETY: it has been located in the part, and is used at once.
            let target = unsafe { self.exposed.buffer(&place) }.ok_or(Error::Detached(rank))?;
            self.apply(rank, &target, operation)?;
        } else if !((is_passive || size >= ATTACH_THRESHOLD) && self.copy(rank, &place, operation))
        {
            return self.request(rank, &place, operation, completion);
        }
        Ok(RequestId::SENT)
    }

    #[inline(always)]
    fn locate<'a>(
        &self,
        Target { rank, displacement, count, datatype }: Target<'a>,
    ) -> Result<Place<'a>> {
        let part = &self.parts[rank];
        let offset = displacement as i128 * part.disp_unit as i128;
        let (start, end) = match datatype.contiguous(count) {
            Some(start) => (start as i128, start as i128 + count as i128 * datatype.size() as i128),
            None => {
                datatype.span(count).map_or((0, i128::MAX / 2), |it| (it.start as _, it.end as _))
            }
        };
        let (start, end) = (offset + start, offset + end);
        let size = if self.flavor == Flavor::Dynamic { isize::MAX as usize } else { part.size };
        if start < 0 || end > size as i128 {
            return Err(Error::Range { rank, start, end, size });
        }
        Ok(Place { address: part.base.wrapping_add(offset as usize), count, datatype })
    }

    #[inline(always)]
    fn apply(&self, rank: usize, target: &Buffer, operation: Operation) -> Result<()> {
        let is_dead = |holder| {
            let process = self.comm.group().process(holder);
            self.engine.failed(&self.comm).contains(process)
        };
        match operation {
            Operation::Put(origin) => target.copy_from(origin),
            Operation::Get(result) => result.copy_from(target),
            Operation::Accumulate { origin, op, result } => {
                self.control(rank).accumulate(self.comm.rank(), is_dead, || {
                    result.inspect(|result| result.copy_from(target));
                    combine(target, origin, op)
                })?;
            }
            Operation::CompareAndSwap { origin, compare, result } => {
                let swap = || swap_if_equal(target, origin, compare, result);
                self.control(rank).accumulate(self.comm.rank(), is_dead, swap);
            }
        }
        Ok(())
    }

    /// Has the kernel do a put or a get with no gaps, so that the target need not. False if it
    /// did not.
    fn copy(&self, rank: usize, place: &Place, operation: Operation) -> bool {
        let (Operation::Put(own) | Operation::Get(own)) = operation else { return false };
        let Some(offset) = place.datatype.contiguous(place.count).filter(|_| self.may_attach)
        else {
            return false;
        };
        let (peer, mut region) = (self.comm.group().process(rank), Region::new(own));
        let address = place.address.wrapping_add_signed(offset) as u64;
        let range = 0..own.size().min(place.count * place.datatype.size());
        self.engine.with(|state| {
            let transport = &mut *state.transport;
            !state.troubled
                && transport.is_direct(peer)
                && match operation {
                    Operation::Put(_) => region.push(transport, peer, address, range).is_ok(),
                    _ => region.pull(transport, peer, address, range).is_ok(),
                }
        })
    }
}
