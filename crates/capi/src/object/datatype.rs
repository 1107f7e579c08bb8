//! Datatypes: type maps, with their names, attributes and the calls that made them.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use muster_datatype::{Basic, Datatype};
use parking_lot::Mutex;

use super::attribute::Attributes;
use super::recipe::Recipe;
use crate::abi::*;
use crate::arg::Arg;
use crate::error::{Result, ensure};
use crate::table::{Kind, Ref, Table};

pub static DATATYPES: Table<Object> = Table::new(Kind {
    number: 3,
    noun: "a datatype",
    class: MPI_ERR_TYPE,
    null: MPI_DATATYPE_NULL,
});

pub struct Object {
    pub datatype: Datatype,
    /// Missing for a named type.
    pub recipe: Option<Arc<Recipe>>,
    pub committed: AtomicBool,
    pub name: Mutex<Vec<u8>>,
    pub attributes: Attributes,
}

impl Object {
    pub fn new(datatype: Datatype, recipe: Option<Arc<Recipe>>, committed: bool) -> Self {
        let (name, attributes) = Default::default();
        Self { datatype, recipe, committed: committed.into(), name, attributes }
    }

    /// Named types and Fortran 90's parameterised ones, which cannot be freed.
    pub fn is_predefined(&self) -> bool {
        let f90 = [MPI_COMBINER_F90_INTEGER, MPI_COMBINER_F90_REAL, MPI_COMBINER_F90_COMPLEX];
        self.recipe.as_ref().is_none_or(|recipe| f90.contains(&recipe.combiner))
    }
}

#[derive(Clone, Copy)]
struct Named {
    handle: MPI_Datatype,
    basic: Basic,
    /// Zero if an array of it has gaps.
    dense_size: u8,
}

/// The named types in an open-addressed table, built at compile time from the ABI's handles.
static NAMED: [Option<Named>; 256] = {
    let (mut table, mut next) = ([None; 256], 0);
    while next < PREDEFINED_DATATYPES.len() {
        let (handle, name) = PREDEFINED_DATATYPES[next];
        let mut slot = home(handle);
        while table[slot as usize].is_some() {
            slot = slot.wrapping_add(1);
        }
        let basic = Basic::from_name(name).expect("a known type");
        let dense_size = if basic.is_dense() { basic.size() as u8 } else { 0 };
        table[slot as usize] = Some(Named { handle, basic, dense_size });
        next += 1;
    }
    table
};

const fn home(handle: MPI_Datatype) -> u8 {
    (handle ^ (handle >> 24 & 0x80)) as u8
}

#[inline(always)]
fn look_up(handle: MPI_Datatype) -> Option<&'static Named> {
    let mut slot = home(handle);
    loop {
        match NAMED[slot as usize].as_ref()? {
            found if found.handle == handle => return Some(found),
            _ => slot = slot.wrapping_add(1),
        }
    }
}

#[inline(always)]
pub fn named(handle: MPI_Datatype) -> Option<Basic> {
    look_up(handle).map(|it| it.basic)
}

/// The size of a named type whose arrays have no gaps.
#[inline(always)]
pub fn dense_size(handle: MPI_Datatype) -> Option<usize> {
    look_up(handle).map(|it| it.dense_size.into()).filter(|&size| size > 0)
}

pub fn handle_of(basic: Basic) -> MPI_Datatype {
    NAMED.iter().flatten().find(|it| it.basic == basic).map_or(MPI_DATATYPE_NULL, |it| it.handle)
}

/// The type map of a named type, or of one of Fortran 90's.
pub fn of_predefined(handle: MPI_Datatype) -> Datatype {
    let parameterised = || DATATYPES.find(handle).expect("it is never freed").datatype.clone();
    named(handle).map_or_else(parameterised, |basic| Datatype::basic(basic).clone())
}

/// Any datatype with its name and attributes.
pub fn get(handle: Arg<MPI_Datatype>) -> Result<Arc<Object>> {
    static OBJECTS: LazyLock<Vec<Arc<Object>>> = LazyLock::new(|| {
        let object = |basic| Object::new(Datatype::basic(basic).clone(), None, true);
        let with_name =
            |&basic: &Basic| Object { name: Mutex::new(basic.name().into()), ..object(basic) };
        Basic::ALL.iter().map(with_name).map(Arc::new).collect()
    });
    match named(handle.get()) {
        Some(basic) => Ok(Arc::clone(&OBJECTS[basic as usize])),
        None => Ok(Arc::clone(&*DATATYPES.get(handle)?)),
    }
}

/// A type map, for the length of a call.
pub enum Map {
    Named(&'static Datatype),
    Derived(Ref<Object>),
}

impl Deref for Map {
    type Target = Datatype;

    #[inline(always)]
    fn deref(&self) -> &Datatype {
        match self {
            Self::Named(datatype) => datatype,
            Self::Derived(object) => &object.datatype,
        }
    }
}

#[inline(always)]
pub fn map(handle: Arg<MPI_Datatype>) -> Result<Map> {
    match named(handle.get()) {
        Some(basic) => Ok(Map::Named(Datatype::basic(basic))),
        None => DATATYPES.get(handle).map(Map::Derived),
    }
}

#[inline(always)]
pub fn committed(handle: Arg<MPI_Datatype>) -> Result<Map> {
    let (map, name) = (map(handle)?, handle.name());
    if let Map::Derived(object) = &map {
        ensure!(
            object.committed.load(Ordering::Relaxed),
            MPI_ERR_TYPE,
            "{name} has not been committed"
        );
    }
    Ok(map)
}
