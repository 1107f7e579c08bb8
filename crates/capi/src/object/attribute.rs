//! Attributes, which programs cache on objects.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::abi::*;
use crate::arg::Arg;
use crate::callback::{KeyFunctions, Opaque};
use crate::error::{Result, ensure};
use crate::table::{Held, Kind, Table};

/// The kind of object that a key is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Comm,
    Datatype,
}

pub struct Key {
    owner: Owner,
    functions: KeyFunctions,
    /// The program has let go of it. It lives on while attributes use it.
    freed: AtomicBool,
}

static KEYS: Table<Key> = Table::new(Kind {
    number: 9,
    noun: "an attribute key",
    class: MPI_ERR_KEYVAL,
    null: MPI_KEYVAL_INVALID,
});

pub fn create_key(owner: Owner, functions: KeyFunctions) -> Result<c_int> {
    KEYS.insert(Key { owner, functions, freed: false.into() })
}

pub fn key(handle: Arg<c_int>, owner: Owner) -> Result<Held<Key>> {
    let name = handle.name();
    ensure!(
        KEYS.get(handle)?.owner == owner,
        MPI_ERR_KEYVAL,
        "{name} is for another kind of object"
    );
    Ok(KEYS.hold(handle.get()))
}

pub fn free_key(handle: Arg<c_int>, owner: Owner) -> Result {
    let _held = key(handle, owner)?;
    if KEYS.get(handle)?.freed.swap(true, Ordering::Relaxed) {
        return Err(KEYS.refuse(handle));
    }
    KEYS.release(handle.get());
    Ok(())
}

#[derive(Clone)]
struct Attribute {
    key: Held<Key>,
    value: Opaque,
}

impl Attribute {
    fn call<R>(&self, call: impl FnOnce(&KeyFunctions, c_int, Opaque) -> R) -> R {
        let key = self.key.object().expect("an attribute holds its key");
        call(&key.functions, self.key.handle(), self.value)
    }
}

/// An object's attributes, oldest first. `owner` is the object's handle, for the callbacks.
#[derive(Default)]
pub struct Attributes(Mutex<Vec<Attribute>>);

impl Attributes {
    fn find(&self, key: &Held<Key>) -> Option<Attribute> {
        self.0.lock().iter().find(|attribute| attribute.key.handle() == key.handle()).cloned()
    }

    pub fn get(&self, key: &Held<Key>) -> Option<Opaque> {
        self.find(key).map(|attribute| attribute.value)
    }

    pub fn set(&self, owner: c_int, key: Held<Key>, value: Opaque) -> Result {
        self.delete(owner, &key)?;
        self.0.lock().push(Attribute { key, value });
        Ok(())
    }

    /// The attribute stays if its callback fails.
    pub fn delete(&self, owner: c_int, key: &Held<Key>) -> Result {
        if let Some(attribute) = self.find(key) {
            attribute.call(|functions, key, value| functions.delete(owner, key, value))?;
            self.0.lock().retain(|other| other.key.handle() != key.handle());
        }
        Ok(())
    }

    /// Deletes all, newest first, as the standard demands of `MPI_COMM_SELF`.
    pub fn clear(&self, owner: c_int) -> Result {
        let newest = || self.0.lock().last().map(|attribute| attribute.key.clone());
        std::iter::from_fn(newest).try_for_each(|key| self.delete(owner, &key))
    }

    /// Gives a duplicate of `owner` what the keys' callbacks choose. If one fails, it gets none.
    pub fn copy_to(&self, owner: c_int, target: &Self, target_handle: c_int) -> Result {
        let attributes = self.0.lock().clone();
        let copy = |attribute: Attribute| {
            let value =
                attribute.call(|functions, key, value| functions.copy(owner, key, value))?;
            target.0.lock().extend(value.map(|value| Attribute { value, ..attribute }));
            Ok(())
        };
        attributes.into_iter().try_for_each(copy).inspect_err(|_| _ = target.clear(target_handle))
    }
}
