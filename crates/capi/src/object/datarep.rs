//! Data representations: how big each type is in a file, and how data gets there.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use muster_datatype::{Basic, Datatype, MAX_DEPTH};
use muster_engine::Buffer;
use muster_io::{Direction, Stage};
use parking_lot::Mutex;

use super::datatype::{self, DATATYPES, Object};
use super::recipe::{Ingredient, Recipe};
use crate::abi::*;
use crate::arg::Arg;
use crate::callback::DatarepFunctions;
use crate::error::{Result, ensure, error};
use crate::memory::Format;
use crate::table::Held;

#[derive(Clone)]
pub enum Datarep {
    /// Also `internal`.
    Native,
    External32,
    User(Arc<DatarepFunctions>),
}

static REGISTERED: Mutex<BTreeMap<Vec<u8>, Datarep>> = Mutex::new(BTreeMap::new());

fn predefined(name: &[u8]) -> Option<Datarep> {
    match &name.to_ascii_lowercase()[..] {
        b"native" | b"internal" => Some(Datarep::Native),
        b"external32" => Some(Datarep::External32),
        _ => None,
    }
}

pub fn register(name: Vec<u8>, functions: DatarepFunctions) -> Result {
    let (mut registered, shown) = (REGISTERED.lock(), name.escape_ascii().to_string());
    let is_new = predefined(&name).is_none() && !registered.contains_key(&name);
    ensure!(is_new, MPI_ERR_DUP_DATAREP, "there is a data representation \"{shown}\" already");
    registered.insert(name, Datarep::User(functions.into()));
    Ok(())
}

impl Datarep {
    pub fn named(name: &[u8]) -> Result<Self> {
        predefined(name).or_else(|| REGISTERED.lock().get(name).cloned()).ok_or_else(|| {
            let name = name.escape_ascii();
            error!(MPI_ERR_UNSUPPORTED_DATAREP, "there is no data representation \"{name}\"")
        })
    }

    /// The type as it lies in a file. Distances that count items are scaled, and those in bytes not.
    pub fn in_file(&self, handle: Arg<MPI_Datatype>) -> Result<Datatype> {
        match self {
            Self::Native => Ok(datatype::map(handle)?.clone()),
            _ => self.translate(&Ingredient::of(handle)?, &mut HashMap::new(), 0),
        }
    }

    fn translate(
        &self,
        ingredient: &Ingredient,
        done: &mut HashMap<*const Recipe, Datatype>,
        depth: usize,
    ) -> Result<Datatype> {
        let recipe = match ingredient {
            Ingredient::Derived(_, recipe) => recipe,
            Ingredient::Predefined(handle) => {
                let native = datatype::of_predefined(*handle);
                let extent = match self {
                    // The markers of bounds.
                    _ if native.size() == 0 => return Ok(native),
                    Self::User(functions) => functions.extent(*handle)?,
                    _ => native.external32_size() as i64,
                };
                return Ok(Datatype::new_contiguous(extent, Datatype::basic(Basic::Byte))?);
            }
        };
        if let Some(translated) = done.get(&Arc::as_ptr(recipe)) {
            return Ok(translated.clone());
        }
        ensure!(
            depth < MAX_DEPTH,
            MPI_ERR_TYPE,
            "a type of over {MAX_DEPTH} levels cannot be converted"
        );
        let parts = recipe.datatypes.iter().map(|part| self.translate(part, done, depth + 1));
        let translated = recipe.remake(&parts.collect::<Result<Vec<_>>>()?)?;
        done.insert(Arc::as_ptr(recipe), translated.clone());
        Ok(translated)
    }
}

/// A program's buffer, and a copy of it in a file's representation.
pub struct Converted {
    datarep: Datarep,
    data: Buffer,
    /// The program's functions are given its handle.
    datatype: Held<Object>,
    pub bytes: Buffer,
    _stage: Stage,
}

impl Converted {
    /// `None` if the data needs no conversion. For a write the copy is filled in.
    pub fn new(
        datarep: &Datarep,
        direction: Direction,
        data: &Buffer,
        datatype: Arg<MPI_Datatype>,
    ) -> Result<Option<Self>> {
        let item = match datarep {
            _ if data.size() == 0 => return Ok(None),
            Datarep::Native => return Ok(None),
            Datarep::External32 => data.datatype().external32_size(),
            Datarep::User(functions) if !functions.converts(direction) => return Ok(None),
            Datarep::User(_) => datarep.in_file(datatype)?.size(),
        };
        let mut stage = Stage::default();
        let bytes = stage.bytes(item.saturating_mul(data.count()))?;
        let (datarep, data, datatype) =
            (datarep.clone(), data.clone(), DATATYPES.hold(datatype.get()));
        let converted = Self { datarep, data, datatype, bytes, _stage: stage };
        if direction == Direction::Write {
            converted.convert(direction, &converted.data, converted.bytes.size())?;
        }
        Ok(Some(converted))
    }

    /// Converts the first `len` bytes of the copy, which are what `data` holds.
    fn convert(&self, direction: Direction, data: &Buffer, len: usize) -> Result {
        let bytes = self.bytes.items(0..len);
        match (&self.datarep, direction) {
            (Datarep::User(functions), _) => {
                let (datatype, size) = (self.data.datatype(), data.size());
                let elements = datatype.elements(size).expect("it holds whole elements");
                return functions.convert(
                    direction,
                    &self.data,
                    self.datatype.handle(),
                    elements,
                    &bytes,
                );
            }
            (_, Direction::Read) => Format::External32.unpack(data, &bytes),
            (_, Direction::Write) => Format::External32.pack(data, &bytes),
        }
        Ok(())
    }

    /// Takes in the first `len` bytes of the copy, if they were read, and gives their native size.
    /// Of an item that the file's end has cut, only a uniform type keeps the whole elements.
    pub fn finish(&self, direction: Direction, len: usize) -> Result<usize> {
        let (count, item) = (self.data.count(), self.bytes.size() / self.data.count());
        let uniform = self.data.datatype().uniform().filter(|_| !len.is_multiple_of(item));
        let Some(basic) = uniform else {
            let whole = self.data.items(0..count.min(len / item));
            if direction == Direction::Read && whole.count() > 0 {
                self.convert(direction, &whole, whole.count() * item)?;
            }
            return Ok(whole.size());
        };
        let element = item / (self.data.datatype().size() / basic.size());
        let (elements, datatype) = ((len / element) as i64, Datatype::basic(basic));
        let (run, mut stage) = (Datatype::new_contiguous(elements, datatype)?, Stage::default());
        let native = stage.bytes(run.extent() as usize)?.laid_out(run);
        self.convert(direction, &native, len / element * element)?;
        if let Datarep::External32 = self.datarep {
            self.data.copy_from(&native);
        }
        Ok(native.size())
    }
}
