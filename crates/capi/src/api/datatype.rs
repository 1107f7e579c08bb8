//! Datatypes' lifetimes, and questions about them.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use muster_datatype::{Basic, TypeClass};

use super::prelude::*;
use crate::object::datatype::{self, DATATYPES};
use crate::object::recipe::Recipe;

pub fn type_commit(datatype: Out<MPI_Datatype>) -> Result {
    datatype::get(datatype.get())?.committed.store(true, Ordering::Relaxed);
    Ok(())
}

pub fn type_free(datatype: Out<MPI_Datatype>) -> Result {
    let (object, handle) = (datatype::get(datatype.get())?, datatype.get());
    ensure!(
        !object.is_predefined(),
        MPI_ERR_TYPE,
        "{} is predefined, and cannot be freed",
        handle.name()
    );
    DATATYPES.check_owned(handle)?;
    object.attributes.clear(handle.get())?;
    DATATYPES.release(handle.get());
    datatype.put(MPI_DATATYPE_NULL)
}

#[inline]
pub fn type_size(datatype: TypeArg, size: Out<impl Int>) -> Result {
    size.put_or_undefined(Some(datatype::map(datatype)?.size() as i64))
}

pub fn type_get_extent<T: Int>(datatype: TypeArg, lb: Out<T>, extent: Out<T>) -> Result {
    let map = datatype::map(datatype)?;
    lb.put_checked(map.lb() as i64)?;
    extent.put_checked(map.extent() as i64)
}

pub fn type_get_true_extent<T: Int>(datatype: TypeArg, lb: Out<T>, extent: Out<T>) -> Result {
    let map = datatype::map(datatype)?;
    lb.put_checked(map.true_lb() as i64)?;
    extent.put_checked(map.true_extent() as i64)
}

pub fn type_extent(datatype: TypeArg, extent: Out<MPI_Aint>) -> Result {
    extent.put(datatype::map(datatype)?.extent())
}

pub fn type_lb(datatype: TypeArg, displacement: Out<MPI_Aint>) -> Result {
    displacement.put(datatype::map(datatype)?.lb())
}

pub fn type_ub(datatype: TypeArg, displacement: Out<MPI_Aint>) -> Result {
    displacement.put(datatype::map(datatype)?.ub())
}

pub fn type_set_name(datatype: TypeArg, name: Text) -> Result {
    *datatype::get(datatype)?.name.lock() = name.bytes()?;
    Ok(())
}

pub fn type_get_name(datatype: TypeArg, name: Arg<*mut c_char>, resultlen: Out<c_int>) -> Result {
    let text = match datatype.get() {
        MPI_DATATYPE_NULL => b"MPI_DATATYPE_NULL".to_vec(),
        _ => datatype::get(datatype)?.name.lock().clone(),
    };
    resultlen.put(name.write_text(&text, MPI_MAX_OBJECT_NAME)?)
}

pub fn type_match_size(
    typeclass: Arg<c_int>,
    size: Arg<c_int>,
    datatype: Out<MPI_Datatype>,
) -> Result {
    let class = match typeclass.get() {
        MPI_TYPECLASS_INTEGER => TypeClass::Integer,
        MPI_TYPECLASS_REAL => TypeClass::Real,
        MPI_TYPECLASS_COMPLEX => TypeClass::Complex,
        #[cfg(abi = "standard")]
        MPIX_TYPECLASS_LOGICAL => TypeClass::Logical,
        other => return Err(error!(MPI_ERR_ARG, "typeclass is {other}, which is no type class")),
    };
    datatype.put(datatype::handle_of(Basic::match_size(class, size.get().into())?))
}

pub fn type_get_value_index(
    value_type: TypeArg,
    index_type: TypeArg,
    pair_type: Out<MPI_Datatype>,
) -> Result {
    let both = datatype::map(value_type)?.predefined().zip(datatype::map(index_type)?.predefined());
    let pair = both.and_then(|(value, index)| Basic::value_index(value, index));
    pair_type.put(pair.map_or(MPI_DATATYPE_NULL, datatype::handle_of))
}

pub fn get_address(location: Input, address: Out<MPI_Aint>) -> Result {
    address.put(location.get().expose_provenance() as MPI_Aint)
}

pub fn aint_add(base: MPI_Aint, disp: MPI_Aint) -> MPI_Aint {
    base.wrapping_add(disp)
}

pub fn aint_diff(addr1: MPI_Aint, addr2: MPI_Aint) -> MPI_Aint {
    addr1.wrapping_sub(addr2)
}

/// The recipe of any type, for a call that has room for large counts or not.
fn recipe(datatype: TypeArg, large: bool) -> Result<Arc<Recipe>> {
    let recipe = datatype::get(datatype)?.recipe.clone();
    let recipe = recipe.unwrap_or_else(|| Arc::new(Recipe::new(MPI_COMBINER_NAMED)));
    let name = datatype.name();
    ensure!(
        large || recipe.large_counts.is_empty(),
        MPI_ERR_TYPE,
        "{name} was made by a _c call, so this needs the _c form"
    );
    Ok(recipe)
}

fn envelope<T: Int>(
    recipe: &Recipe,
    [integers, addresses, datatypes]: [Out<T>; 3],
    combiner: Out<c_int>,
) -> Result {
    integers.put_checked(recipe.integers.len() as i64)?;
    addresses.put_checked(recipe.addresses.len() as i64)?;
    datatypes.put_checked(recipe.datatypes.len() as i64)?;
    combiner.put(recipe.combiner)
}

pub fn type_get_envelope(
    datatype: TypeArg,
    integers: Out<c_int>,
    addresses: Out<c_int>,
    datatypes: Out<c_int>,
    combiner: Out<c_int>,
) -> Result {
    envelope(&*recipe(datatype, false)?, [integers, addresses, datatypes], combiner)
}

pub fn type_get_envelope_c(
    datatype: TypeArg,
    integers: Out<MPI_Count>,
    addresses: Out<MPI_Count>,
    large_counts: Out<MPI_Count>,
    datatypes: Out<MPI_Count>,
    combiner: Out<c_int>,
) -> Result {
    let recipe = recipe(datatype, true)?;
    large_counts.set(recipe.large_counts.len() as MPI_Count);
    envelope(&recipe, [integers, addresses, datatypes], combiner)
}

/// An output array with the argument that says how long it is.
type Room<T> = (Count, Arg<*mut T>);

fn room<T: Copy>((max, array): Room<T>, len: usize) -> Result<crate::arg::ArrayMut<T>> {
    ensure!(
        max.get() >= len as i64,
        MPI_ERR_ARG,
        "{} is {}, but {len} are needed",
        max.name(),
        max.get()
    );
    array.array(len)
}

fn fill(out: Room<impl Int>, values: &[i64]) -> Result {
    let out = room(out, values.len())?;
    values.iter().enumerate().try_for_each(|(index, &value)| out.at(index).put_checked(value))
}

fn contents(
    recipe: &Recipe,
    integers: Room<c_int>,
    addresses: Room<MPI_Aint>,
    datatypes: Room<MPI_Datatype>,
) -> Result {
    ensure!(
        recipe.combiner != MPI_COMBINER_NAMED,
        MPI_ERR_TYPE,
        "datatype is a named type, which has no contents"
    );
    fill(integers, &recipe.integers)?;
    fill(addresses, &recipe.addresses)?;
    let out = room(datatypes, recipe.datatypes.len())?;
    recipe
        .datatypes
        .iter()
        .enumerate()
        .try_for_each(|(index, ingredient)| out.at(index).put(ingredient.hand_out()?))
}

pub fn type_get_contents(
    datatype: TypeArg,
    max_integers: Arg<c_int>,
    max_addresses: Arg<c_int>,
    max_datatypes: Arg<c_int>,
    integers: Arg<*mut c_int>,
    addresses: Arg<*mut MPI_Aint>,
    datatypes: Arg<*mut MPI_Datatype>,
) -> Result {
    contents(
        &*recipe(datatype, false)?,
        (max_integers.widen(), integers),
        (max_addresses.widen(), addresses),
        (max_datatypes.widen(), datatypes),
    )
}

pub fn type_get_contents_c(
    datatype: TypeArg,
    max_integers: Count,
    max_addresses: Count,
    max_large_counts: Count,
    max_datatypes: Count,
    integers: Arg<*mut c_int>,
    addresses: Arg<*mut MPI_Aint>,
    large_counts: Arg<*mut MPI_Count>,
    datatypes: Arg<*mut MPI_Datatype>,
) -> Result {
    let recipe = recipe(datatype, true)?;
    fill((max_large_counts, large_counts), &recipe.large_counts)?;
    contents(
        &recipe,
        (max_integers, integers),
        (max_addresses, addresses),
        (max_datatypes, datatypes),
    )
}
