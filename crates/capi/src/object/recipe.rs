//! How a derived datatype was made.

use std::ffi::c_int;
use std::sync::Arc;

use muster_datatype::{Datatype, Distribution, Order};

use super::datatype::{self, DATATYPES, Object};
use crate::abi::*;
use crate::arg::Arg;
use crate::error::Result;

/// A constructor's arguments, as `MPI_Type_get_contents` returns them.
pub struct Recipe {
    pub combiner: c_int,
    pub integers: Vec<i64>,
    pub addresses: Vec<i64>,
    pub large_counts: Vec<i64>,
    pub datatypes: Vec<Ingredient>,
}

/// A datatype that another was made of. It does not depend on a handle that may be freed.
pub enum Ingredient {
    Predefined(MPI_Datatype),
    Derived(Datatype, Arc<Recipe>),
}

impl Ingredient {
    pub fn of(handle: Arg<MPI_Datatype>) -> Result<Self> {
        let object = datatype::get(handle)?;
        Ok(match object.recipe.clone().filter(|_| !object.is_predefined()) {
            Some(recipe) => Self::Derived(object.datatype.clone(), recipe),
            None => Self::Predefined(handle.get()),
        })
    }

    /// A handle that the program must free, unless it is predefined.
    pub fn hand_out(&self) -> Result<MPI_Datatype> {
        match self {
            Self::Predefined(handle) => Ok(*handle),
            Self::Derived(map, recipe) => {
                DATATYPES.insert(Object::new(map.clone(), Some(Arc::clone(recipe)), true))
            }
        }
    }
}

pub fn order(order: c_int) -> Option<Order> {
    match order {
        MPI_ORDER_C => Some(Order::C),
        MPI_ORDER_FORTRAN => Some(Order::Fortran),
        _ => None,
    }
}

pub fn distribution(kind: i64, darg: i64) -> Option<Distribution> {
    let darg = Some(darg).filter(|&darg| darg != MPI_DISTRIBUTE_DFLT_DARG.into());
    match kind as c_int {
        MPI_DISTRIBUTE_BLOCK => Some(Distribution::Block(darg)),
        MPI_DISTRIBUTE_CYCLIC => Some(Distribution::Cyclic(darg)),
        MPI_DISTRIBUTE_NONE => Some(Distribution::None),
        _ => None,
    }
}

impl Recipe {
    pub fn new(combiner: c_int) -> Self {
        let (integers, addresses, large_counts, datatypes) = Default::default();
        Self { combiner, integers, addresses, large_counts, datatypes }
    }

    /// The arguments that are numbers, in the order of the constructor's signature.
    fn numbers(&self) -> Vec<i64> {
        // The `_c` form keeps apart all but the `int`s, and only arrays have those.
        let (before, after) = self.integers.split_at(match self.combiner {
            MPI_COMBINER_SUBARRAY if !self.large_counts.is_empty() => 1,
            MPI_COMBINER_DARRAY if !self.large_counts.is_empty() => 3,
            _ => self.integers.len(),
        });
        [before, &self.addresses, &self.large_counts, after].concat()
    }

    /// What the same call gives with other `types` in place of its own.
    pub fn remake(&self, types: &[Datatype]) -> Result<Datatype> {
        let (numbers, checked) = (self.numbers(), "the constructor has checked it");
        let halves = || numbers[1..].split_at(numbers[0] as usize);
        let order = || numbers.last().and_then(|&last| order(last as c_int)).expect(checked);
        Ok(match (self.combiner, &numbers[..], types) {
            (MPI_COMBINER_STRUCT, ..) => {
                Datatype::new_struct(halves().0, halves().1, &Vec::from_iter(types))
            }
            (MPI_COMBINER_CONTIGUOUS, &[count], [old]) => Datatype::new_contiguous(count, old),
            (MPI_COMBINER_VECTOR, &[count, len, stride], [old]) => {
                Datatype::vector(count, len, stride, old)
            }
            (MPI_COMBINER_HVECTOR, &[count, len, stride], [old]) => {
                Datatype::hvector(count, len, stride, old)
            }
            (MPI_COMBINER_INDEXED, _, [old]) => Datatype::indexed(halves().0, halves().1, old),
            (MPI_COMBINER_HINDEXED, _, [old]) => Datatype::hindexed(halves().0, halves().1, old),
            (MPI_COMBINER_INDEXED_BLOCK, [_, len, at @ ..], [old]) => {
                Datatype::indexed_block(*len, at, old)
            }
            (MPI_COMBINER_HINDEXED_BLOCK, [_, len, at @ ..], [old]) => {
                Datatype::hindexed_block(*len, at, old)
            }
            (MPI_COMBINER_RESIZED, &[lb, extent], [old]) => Datatype::resized(old, lb, extent),
            (MPI_COMBINER_SUBARRAY, [dimensions, arrays @ .., _], [old]) => {
                let array = |index| &arrays[index * *dimensions as usize..][..*dimensions as usize];
                Datatype::subarray(array(0), array(1), array(2), order(), old)
            }
            (MPI_COMBINER_DARRAY, [size, rank, dimensions, arrays @ .., _], [old]) => {
                let array = |index| &arrays[index * *dimensions as usize..][..*dimensions as usize];
                let kinds =
                    array(1).iter().zip(array(2)).map(|(&kind, &darg)| distribution(kind, darg));
                let kinds = kinds.collect::<Option<Vec<_>>>().expect(checked);
                Datatype::darray(*size, *rank, array(0), &kinds, array(3), order(), old)
            }
            (MPI_COMBINER_DUP, _, [old]) => Ok(old.clone()),
            _ => unreachable!("no constructor notes such arguments"),
        }?)
    }
}

impl Drop for Recipe {
    /// A chain of duplicates can be of any length, so this must not recurse.
    fn drop(&mut self) {
        while let Some(ingredient) = self.datatypes.pop() {
            if let Ingredient::Derived(_, recipe) = ingredient
                && let Some(mut recipe) = Arc::into_inner(recipe)
            {
                self.datatypes.append(&mut recipe.datatypes);
            }
        }
    }
}
