//! Parts of multidimensional arrays: `MPI_Type_create_subarray` and `MPI_Type_create_darray`.

use crate::construct::{Block, scaled};
use crate::error::{has_length, non_negative, within};
use crate::{Datatype, Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    C,
    Fortran,
}

/// How one dimension is dealt out. An argument of `None` is `MPI_DISTRIBUTE_DFLT_DARG`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    Block(Option<i64>),
    Cyclic(Option<i64>),
    None,
}

/// Of `size` indices, `length` are taken from `start` on, and again every `period`.
struct Dimension {
    size: i64,
    start: i64,
    length: i64,
    period: i64,
}

impl Datatype {
    /// Empty dimensions are allowed, as in MPICH.
    pub fn subarray(
        sizes: &[i64],
        subsizes: &[i64],
        starts: &[i64],
        order: Order,
        old: &Datatype,
    ) -> Result<Datatype, Error> {
        has_length("array_of_subsizes", subsizes, sizes.len())?;
        has_length("array_of_starts", starts, sizes.len())?;
        let dimension = |i| {
            let size = non_negative("array_of_sizes", Some(i), sizes[i])? as i64;
            let length = within("array_of_subsizes", Some(i), subsizes[i], 0, size)?;
            let start = within("array_of_starts", Some(i), starts[i], 0, size - length)?;
            Ok(Dimension { size, start, length, period: size.max(1) })
        };
        select((0..sizes.len()).map(dimension).collect::<Result<_, _>>()?, order, old)
    }

    pub fn darray(
        size: i64,
        rank: i64,
        gsizes: &[i64],
        distribs: &[Distribution],
        psizes: &[i64],
        order: Order,
        old: &Datatype,
    ) -> Result<Datatype, Error> {
        within("size", None, size, 1, i64::MAX)?;
        within("rank", None, rank, 0, size - 1)?;
        has_length("array_of_distribs", distribs, gsizes.len())?;
        has_length("array_of_psizes", psizes, gsizes.len())?;
        // The process grid is in row-major order, whatever the array's order is.
        let mut inner_ranks = size;
        let mut dimensions = Vec::new();
        for (i, &distribution) in distribs.iter().enumerate() {
            let gsize = non_negative("array_of_gsizes", Some(i), gsizes[i])? as i64;
            let psize = within("array_of_psizes", Some(i), psizes[i], 1, size)?;
            if inner_ranks % psize != 0 {
                return Err(Error::ProcessGrid { size });
            }
            inner_ranks /= psize;
            let darg = |darg: Option<i64>, least| {
                within("array_of_dargs", Some(i), darg.unwrap_or(least), least, i64::MAX)
            };
            let length = match distribution {
                Distribution::Block(given) => darg(given, (gsize - 1).max(0) / psize + 1)?,
                Distribution::Cyclic(given) => darg(given, 1)?,
                Distribution::None => gsize.max(1),
            };
            let start = length.saturating_mul(rank / inner_ranks % psize).min(gsize);
            let period = length.saturating_mul(psize);
            dimensions.push(Dimension { size: gsize, start, length, period });
        }
        if inner_ranks != 1 {
            return Err(Error::ProcessGrid { size });
        }
        select(dimensions, order, old)
    }
}

fn select(mut dimensions: Vec<Dimension>, order: Order, old: &Datatype) -> Result<Datatype, Error> {
    within("ndims", None, dimensions.len() as i64, 1, i64::MAX)?;
    if order == Order::C {
        dimensions.reverse();
    }
    dimensions.iter().try_fold(old.clone(), |item, dimension| dimension.select(&item))
}

impl Dimension {
    fn select(&self, item: &Datatype) -> Result<Datatype, Error> {
        let left = self.size - self.start;
        let (mut count, mut rest) = (left / self.period, left % self.period);
        if rest >= self.length {
            (count, rest) = (count + 1, 0);
        }
        let whole = Datatype::vector(count, self.length.min(left), self.period, item)?;
        let taken = Datatype::join(&[
            Block { count: 1, at: scaled(self.start, item.extent())?, datatype: &whole },
            Block {
                count: rest as usize,
                at: scaled(self.size - rest, item.extent())?,
                datatype: item,
            },
        ])?;
        Datatype::resized(&taken, 0, scaled(self.size, item.extent())? as i64)
    }
}
