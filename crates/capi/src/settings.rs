//! The settings before the runtime starts: the environment's, and those that a tool has set.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use muster_bootstrap::{Settings, SettingsError};
use parking_lot::Mutex;

static WRITTEN: Mutex<BTreeMap<&str, OsString>> = Mutex::new(BTreeMap::new());

pub fn read() -> Result<Settings, SettingsError> {
    Settings::from_lookup(|name| {
        WRITTEN.lock().get(name).cloned().or_else(|| std::env::var_os(name))
    })
}

pub fn write(name: &'static str, value: Vec<u8>) -> Result<(), SettingsError> {
    let value = OsString::from_vec(value);
    Settings::from_lookup(|other| (other == name).then(|| value.clone()))?;
    WRITTEN.lock().insert(name, value);
    Ok(())
}
