//! Datatype constructors. `large` says that the `_c` form was called.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use muster_datatype::{Basic, Datatype, Order};
use parking_lot::Mutex;

use super::prelude::*;
use crate::object::datatype::{self, DATATYPES, Object};
use crate::object::recipe::{self, Ingredient, Recipe};

type NewType = Out<MPI_Datatype>;

/// Notes a constructor's arguments as it reads them, which it does in the order of its signature.
struct Builder {
    recipe: Recipe,
    large: bool,
}

/// Where an argument goes in the contents of a type that the plain form made. The `_c` form puts
/// all but `Integer` among the large counts.
#[derive(Clone, Copy)]
enum Slot {
    Integer,
    Number,
    Address,
}

use Slot::{Address, Integer, Number};

impl Builder {
    fn new(combiner: c_int, large: bool) -> Self {
        Self { recipe: Recipe::new(combiner), large }
    }

    fn slot(&mut self, slot: Slot) -> &mut Vec<i64> {
        match (slot, self.large) {
            (Integer, _) | (Number, false) => &mut self.recipe.integers,
            (Address, false) => &mut self.recipe.addresses,
            (_, true) => &mut self.recipe.large_counts,
        }
    }

    fn one(&mut self, slot: Slot, value: Arg<impl Int>) -> i64 {
        self.slot(slot).push(value.widen().get());
        value.widen().get()
    }

    /// The argument that says how long the arrays are.
    fn length(&mut self, slot: Slot, value: Arg<impl Int>, class: c_int) -> Result<usize> {
        self.one(slot, value);
        value.natural(class)
    }

    fn many(&mut self, slot: Slot, array: Arg<*const impl Int>, len: usize) -> Result<Vec<i64>> {
        let values = array.array(len)?.widen();
        self.slot(slot).extend(&values);
        Ok(values)
    }

    fn order(&mut self, order: Arg<c_int>) -> Result<Order> {
        let order = self.one(Integer, order) as c_int;
        recipe::order(order).ok_or_else(|| {
            error!(MPI_ERR_ARG, "order is {order}, not MPI_ORDER_C or MPI_ORDER_FORTRAN")
        })
    }

    fn datatype(&mut self, handle: TypeArg) -> Result<Datatype> {
        self.recipe.datatypes.push(Ingredient::of(handle)?);
        Ok(datatype::map(handle)?.clone())
    }

    fn insert(self, datatype: Datatype, committed: bool) -> Result<MPI_Datatype> {
        DATATYPES.insert(Object::new(datatype, Some(Arc::new(self.recipe)), committed))
    }
}

fn build(
    combiner: c_int,
    large: bool,
    newtype: NewType,
    make: impl FnOnce(&mut Builder) -> Result<Datatype>,
) -> Result {
    let mut builder = Builder::new(combiner, large);
    let datatype = make(&mut builder)?;
    newtype.put(builder.insert(datatype, false)?)
}

pub fn type_contiguous(count: Count, oldtype: TypeArg, newtype: NewType, large: bool) -> Result {
    build(MPI_COMBINER_CONTIGUOUS, large, newtype, |b| {
        Ok(Datatype::new_contiguous(b.one(Number, count), &b.datatype(oldtype)?)?)
    })
}

pub fn type_vector(
    count: Count,
    blocklength: Count,
    stride: Count,
    oldtype: TypeArg,
    newtype: NewType,
    large: bool,
) -> Result {
    build(MPI_COMBINER_VECTOR, large, newtype, |b| {
        let [count, blocklength, stride] =
            [count, blocklength, stride].map(|arg| b.one(Number, arg));
        Ok(Datatype::vector(count, blocklength, stride, &b.datatype(oldtype)?)?)
    })
}

pub fn type_create_hvector(
    count: Count,
    blocklength: Count,
    stride: Count,
    oldtype: TypeArg,
    newtype: NewType,
    large: bool,
) -> Result {
    build(MPI_COMBINER_HVECTOR, large, newtype, |b| {
        let [count, blocklength] = [count, blocklength].map(|arg| b.one(Number, arg));
        Ok(Datatype::hvector(count, blocklength, b.one(Address, stride), &b.datatype(oldtype)?)?)
    })
}

pub fn type_indexed<T: Int>(
    count: Count,
    blocklengths: Arg<*const T>,
    displacements: Arg<*const T>,
    oldtype: TypeArg,
    newtype: NewType,
    large: bool,
) -> Result {
    build(MPI_COMBINER_INDEXED, large, newtype, |b| {
        let len = b.length(Number, count, MPI_ERR_COUNT)?;
        let (lengths, places) =
            (b.many(Number, blocklengths, len)?, b.many(Number, displacements, len)?);
        Ok(Datatype::indexed(&lengths, &places, &b.datatype(oldtype)?)?)
    })
}

pub fn type_create_hindexed(
    count: Count,
    blocklengths: Arg<*const impl Int>,
    displacements: Arg<*const impl Int>,
    oldtype: TypeArg,
    newtype: NewType,
    large: bool,
) -> Result {
    build(MPI_COMBINER_HINDEXED, large, newtype, |b| {
        let len = b.length(Number, count, MPI_ERR_COUNT)?;
        let (lengths, places) =
            (b.many(Number, blocklengths, len)?, b.many(Address, displacements, len)?);
        Ok(Datatype::hindexed(&lengths, &places, &b.datatype(oldtype)?)?)
    })
}

pub fn type_create_indexed_block(
    count: Count,
    blocklength: Count,
    displacements: Arg<*const impl Int>,
    oldtype: TypeArg,
    newtype: NewType,
    large: bool,
) -> Result {
    build(MPI_COMBINER_INDEXED_BLOCK, large, newtype, |b| {
        let (len, length) = (b.length(Number, count, MPI_ERR_COUNT)?, b.one(Number, blocklength));
        Ok(Datatype::indexed_block(
            length,
            &b.many(Number, displacements, len)?,
            &b.datatype(oldtype)?,
        )?)
    })
}

pub fn type_create_hindexed_block(
    count: Count,
    blocklength: Count,
    displacements: Arg<*const impl Int>,
    oldtype: TypeArg,
    newtype: NewType,
    large: bool,
) -> Result {
    build(MPI_COMBINER_HINDEXED_BLOCK, large, newtype, |b| {
        let (len, length) = (b.length(Number, count, MPI_ERR_COUNT)?, b.one(Number, blocklength));
        Ok(Datatype::hindexed_block(
            length,
            &b.many(Address, displacements, len)?,
            &b.datatype(oldtype)?,
        )?)
    })
}

pub fn type_create_struct(
    count: Count,
    blocklengths: Arg<*const impl Int>,
    displacements: Arg<*const impl Int>,
    types: Arg<*const MPI_Datatype>,
    newtype: NewType,
    large: bool,
) -> Result {
    build(MPI_COMBINER_STRUCT, large, newtype, |b| {
        let len = b.length(Number, count, MPI_ERR_COUNT)?;
        let (lengths, places) =
            (b.many(Number, blocklengths, len)?, b.many(Address, displacements, len)?);
        let types: Vec<_> =
            types.array(len)?.iter().map(|handle| b.datatype(handle)).collect::<Result<_>>()?;
        Ok(Datatype::new_struct(&lengths, &places, &types.iter().collect::<Vec<_>>())?)
    })
}

pub fn type_create_subarray<T: Int>(
    ndims: Arg<c_int>,
    sizes: Arg<*const T>,
    subsizes: Arg<*const T>,
    starts: Arg<*const T>,
    order: Arg<c_int>,
    oldtype: TypeArg,
    newtype: NewType,
    large: bool,
) -> Result {
    build(MPI_COMBINER_SUBARRAY, large, newtype, |b| {
        let len = b.length(Integer, ndims, MPI_ERR_ARG)?;
        let [sizes, subsizes, starts] =
            [sizes, subsizes, starts].map(|array| b.many(Number, array, len));
        Ok(Datatype::subarray(
            &sizes?,
            &subsizes?,
            &starts?,
            b.order(order)?,
            &b.datatype(oldtype)?,
        )?)
    })
}

pub fn type_create_darray(
    size: Arg<c_int>,
    rank: Arg<c_int>,
    ndims: Arg<c_int>,
    gsizes: Arg<*const impl Int>,
    distribs: Arg<*const c_int>,
    dargs: Arg<*const c_int>,
    psizes: Arg<*const c_int>,
    order: Arg<c_int>,
    oldtype: TypeArg,
    newtype: NewType,
    large: bool,
) -> Result {
    let distribution = |(kind, darg): (i64, i64)| {
        let name = distribs.name();
        recipe::distribution(kind, darg)
            .ok_or_else(|| error!(MPI_ERR_ARG, "{name} holds {kind}, which is no distribution"))
    };
    build(MPI_COMBINER_DARRAY, large, newtype, |b| {
        let (size, rank) = (b.one(Integer, size), b.one(Integer, rank));
        let len = b.length(Integer, ndims, MPI_ERR_ARG)?;
        let gsizes = b.many(Number, gsizes, len)?;
        let [kinds, dargs, psizes] =
            [distribs, dargs, psizes].map(|array| b.many(Integer, array, len));
        let kinds: Vec<_> =
            kinds?.into_iter().zip(dargs?).map(distribution).collect::<Result<_>>()?;
        Ok(Datatype::darray(
            size,
            rank,
            &gsizes,
            &kinds,
            &psizes?,
            b.order(order)?,
            &b.datatype(oldtype)?,
        )?)
    })
}

pub fn type_create_resized(
    oldtype: TypeArg,
    lb: Count,
    extent: Count,
    newtype: NewType,
    large: bool,
) -> Result {
    build(MPI_COMBINER_RESIZED, large, newtype, |b| {
        Ok(Datatype::resized(&b.datatype(oldtype)?, b.one(Address, lb), b.one(Address, extent))?)
    })
}

pub fn type_dup(oldtype: TypeArg, newtype: NewType) -> Result {
    let (old, mut builder) = (datatype::get(oldtype)?, Builder::new(MPI_COMBINER_DUP, false));
    let datatype = builder.datatype(oldtype)?.dup();
    let handle = builder.insert(datatype, old.committed.load(Ordering::Relaxed))?;
    let copy = DATATYPES.find(handle).expect("it was just made");
    let copied = old.attributes.copy_to(oldtype.get(), &copy.attributes, handle);
    copied.inspect_err(|_| _ = DATATYPES.release(handle))?;
    newtype.put(handle)
}

/// The same arguments always give the same handle, which is never freed.
fn fortran90(combiner: c_int, arguments: &[Arg<c_int>], basic: Basic, newtype: NewType) -> Result {
    static MADE: Mutex<BTreeMap<(c_int, Vec<i64>), MPI_Datatype>> = Mutex::new(BTreeMap::new());
    let mut builder = Builder::new(combiner, false);
    let arguments = arguments.iter().map(|&argument| builder.one(Integer, argument)).collect();
    newtype.put(match MADE.lock().entry((combiner, arguments)) {
        Entry::Occupied(made) => *made.get(),
        Entry::Vacant(place) => {
            *place.insert(builder.insert(Datatype::basic(basic).clone(), true)?)
        }
    })
}

fn defined(argument: Arg<c_int>) -> Option<i64> {
    (argument.get() != MPI_UNDEFINED).then(|| argument.get().into())
}

pub fn type_create_f90_integer(r: Arg<c_int>, newtype: NewType) -> Result {
    fortran90(MPI_COMBINER_F90_INTEGER, &[r], Basic::f90_integer(r.get().into())?, newtype)
}

pub fn type_create_f90_real(p: Arg<c_int>, r: Arg<c_int>, newtype: NewType) -> Result {
    fortran90(MPI_COMBINER_F90_REAL, &[p, r], Basic::f90_real(defined(p), defined(r))?, newtype)
}

pub fn type_create_f90_complex(p: Arg<c_int>, r: Arg<c_int>, newtype: NewType) -> Result {
    fortran90(
        MPI_COMBINER_F90_COMPLEX,
        &[p, r],
        Basic::f90_complex(defined(p), defined(r))?,
        newtype,
    )
}
