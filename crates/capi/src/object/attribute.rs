//! Attributes, which programs cache on objects.

use std::ffi::c_int;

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
    Window,
}

pub struct Key {
    owner: Owner,
    functions: KeyFunctions,
}

/// A key is an `int` on both ABIs.
pub type HeldKey = Held<Key, c_int>;

static KEYS: Table<Key, c_int> = Table::new(Kind {
    number: 9,
    noun: "an attribute key",
    class: MPI_ERR_KEYVAL,
    null: MPI_KEYVAL_INVALID,
});

pub fn create_key(owner: Owner, functions: KeyFunctions) -> Result<c_int> {
    KEYS.insert(Key { owner, functions })
}

pub fn key(handle: Arg<c_int>, owner: Owner) -> Result<HeldKey> {
    let name = handle.name();
    ensure!(
        KEYS.get(handle)?.owner == owner,
        MPI_ERR_KEYVAL,
        "{name} is for another kind of object"
    );
    Ok(KEYS.hold(handle.get()))
}

/// The key lives on while attributes use it. Until then it may be freed again, since libraries
/// do that in the delete callback, which runs once for each object.
pub fn free_key(handle: Arg<c_int>, owner: Owner) -> Result {
    let _held = key(handle, owner)?;
    KEYS.release(handle.get());
    Ok(())
}

#[derive(Clone)]
struct Attribute {
    key: HeldKey,
    value: Opaque,
    /// Its delete callback is running, and neither that nor another thread may start it again.
    leaving: bool,
}

impl Attribute {
    fn stays_under(&self, key: &HeldKey) -> bool {
        self.key.handle() == key.handle() && !self.leaving
    }

    fn call<R>(&self, call: impl FnOnce(&KeyFunctions, c_int, Opaque) -> R) -> R {
        let key = self.key.object().expect("an attribute holds its key");
        call(&key.functions, self.key.handle(), self.value)
    }
}

/// An object's attributes, oldest first. `owner` is the object's handle, for the callbacks.
#[derive(Default)]
pub struct Attributes(Mutex<Vec<Attribute>>);

impl Attributes {
    pub fn get(&self, key: &HeldKey) -> Option<Opaque> {
        self.0.lock().iter().rfind(|it| it.key.handle() == key.handle()).map(|it| it.value)
    }

    pub fn set(&self, owner: Handle, key: HeldKey, value: Opaque) -> Result {
        // Another thread may set the key while the old value's callback runs.
        loop {
            self.delete(owner, &key)?;
            let mut list = self.0.lock();
            if !list.iter().any(|it| it.stays_under(&key)) {
                list.push(Attribute { key, value, leaving: false });
                return Ok(());
            }
        }
    }

    /// The attribute stays if its callback fails.
    pub fn delete(&self, owner: Handle, key: &HeldKey) -> Result {
        self.delete_newest(owner, |it| it.stays_under(key)).map(drop)
    }

    /// Deletes all, newest first, as the standard demands of `MPI_COMM_SELF`.
    pub fn clear(&self, owner: Handle) -> Result {
        while self.delete_newest(owner, |it| !it.leaving)? {}
        Ok(())
    }

    /// False if no attribute is `chosen`.
    fn delete_newest(&self, owner: Handle, chosen: impl Fn(&Attribute) -> bool) -> Result<bool> {
        let claimed = self.0.lock().iter_mut().rfind(|it| chosen(it)).map(|it| {
            it.leaving = true;
            it.clone()
        });
        let Some(claimed) = claimed else { return Ok(false) };
        let result = claimed.call(|functions, key, value| functions.delete(owner, key, value));
        let identity = |it: &Attribute| (it.key.handle(), it.value.0, it.leaving);
        let mut list = self.0.lock();
        let index = list.iter().position(|it| identity(it) == identity(&claimed));
        let index = index.expect("only the call that claims an attribute removes it");
        match result {
            Ok(()) => _ = list.remove(index),
            Err(_) => list[index].leaving = false,
        }
        result.map(|()| true)
    }

    /// Gives a duplicate of `owner` what the keys' callbacks choose. If one fails, it gets none.
    pub fn copy_to(&self, owner: Handle, target: &Self, target_handle: Handle) -> Result {
        let attributes = self.0.lock().clone();
        let copy = |attribute: Attribute| {
            // An earlier callback may have replaced or deleted it.
            let current = self.0.lock().iter().find(|it| it.stays_under(&attribute.key)).cloned();
            let Some(attribute) = current else { return Ok(()) };
            let value =
                attribute.call(|functions, key, value| functions.copy(owner, key, value))?;
            target.0.lock().extend(value.map(|value| Attribute { value, ..attribute }));
            Ok(())
        };
        attributes.into_iter().try_for_each(copy).inspect_err(|_| _ = target.clear(target_handle))
    }
}
