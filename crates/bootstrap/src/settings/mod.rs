//! Every `MUSTER_*` setting, declared once.

mod kinds;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::fmt;

pub use kinds::TransportChoice;
use kinds::{Bytes, Kind, Switch, Time};
use muster_transport::net::interfaces::{Filter, PortRange};

/// One row of the table, as `muster info` and the manual show it.
#[derive(Debug)]
pub struct Declaration {
    pub name: &'static str,
    /// The values that are accepted, in words.
    pub accepts: &'static str,
    pub default: &'static str,
    pub help: &'static str,
}

macro_rules! settings {
    ($($field:ident: $kind:ty = $name:literal, $default:literal, $help:literal;)*) => {
        /// The value of every setting.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct Settings {
            $(#[doc = $help] pub $field: <$kind as Kind>::Value,)*
        }

        /// All settings, in the order of [`Settings::values`].
        pub const DECLARATIONS: &[Declaration] = &[$(Declaration {
            name: $name,
            accepts: <$kind>::ACCEPTS,
            default: $default,
            help: $help,
        },)*];

        impl Settings {
            /// Reads the settings from any environment. An empty value means the default.
            pub fn from_lookup(
                lookup: impl Fn(&str) -> Option<OsString>,
            ) -> Result<Self, SettingsError> {
                Ok(Self { $($field: read::<$kind>($name, lookup($name), $default)?,)* })
            }

            /// Each value, spelt so that its variable would accept it.
            pub fn values(&self) -> Vec<String> {
                vec![$(<$kind>::show(&self.$field),)*]
            }
        }
    };
}

settings! {
    transport: TransportChoice = "MUSTER_TRANSPORT", "auto",
        "Forces one transport between all ranks; auto is shared memory on a host and a network between hosts.";
    interfaces: Filter = "MUSTER_INTERFACES", "all",
        "The addresses that TCP may use, best first.";
    ports: PortRange = "MUSTER_PORTS", "any",
        "The TCP ports on which ranks and mpiexec listen, one each.";
    single_copy: Switch = "MUSTER_SINGLE_COPY", "on",
        "Move large messages by cross-memory attach, where the kernel allows it.";
    eager_limit: Bytes<1> = "MUSTER_EAGER_LIMIT", "64K",
        "The largest message that is sent without waiting for its receive; over TCP, four times as much.";
    unexpected_limit: Bytes<1024> = "MUSTER_UNEXPECTED_LIMIT", "64M",
        "The payload that a rank buffers for messages it has not asked for yet.";
    spin_time: Time = "MUSTER_SPIN_TIME", "2ms",
        "How long a waiting rank stays awake before it sleeps.";
    background_delay: Time = "MUSTER_BACKGROUND_DELAY", "10ms",
        "How long a rank is outside MPI before a thread makes progress for it; 0 starts no thread.";
    failure_time: Time = "MUSTER_FAILURE_TIME", "10s",
        "The longest that a dead host or a cut link goes unreported; 0 waits for ever.";
    grace_time: Time = "MUSTER_GRACE_TIME", "3s",
        "How long ranks have to exit after a signal or a time limit, before SIGKILL.";
    join_time: Time = "MUSTER_JOIN_TIME", "120s",
        "How long a spawn waits for its children, a connect for an accept, and MPI_Init under another launcher for the other ranks; 0 waits for ever.";
    deadlock_time: Time = "MUSTER_DEADLOCK_TIME", "5s",
        "How long ranks are blocked before mpiexec looks for a deadlock; 0 turns that and the warning off.";
    stall_time: Time = "MUSTER_STALL_TIME", "60s",
        "How long ranks are blocked before mpiexec warns of a deadlock that it cannot prove; 0 never warns.";
    check_collectives: Switch = "MUSTER_CHECK_COLLECTIVES", "on",
        "Fail a collective whose call, root, reduction or size differs between ranks.";
    check: Switch = "MUSTER_CHECK", "off",
        "Make standard sends synchronous, and list leaked requests and messages in MPI_Finalize.";
}

impl Settings {
    /// Reads the settings from this process's environment.
    pub fn from_env() -> Result<Self, SettingsError> {
        Self::from_lookup(|name| std::env::var_os(name))
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::from_lookup(|_| None).expect("the table's defaults are valid")
    }
}

/// A setting has a value that it does not accept.
#[derive(Debug, thiserror::Error)]
#[error("{name}={value:?} is not valid: expected {accepts}")]
pub struct SettingsError {
    pub name: &'static str,
    pub value: String,
    pub accepts: &'static str,
}

fn read<K: Kind>(
    name: &'static str,
    value: Option<OsString>,
    default: &str,
) -> Result<K::Value, SettingsError> {
    let value = value.unwrap_or_default().to_string_lossy().into_owned();
    let text = if value.trim().is_empty() { default } else { value.trim() };
    let text = if K::IGNORES_CASE { text.to_ascii_lowercase() } else { text.to_owned() };
    K::parse(&text).ok_or(SettingsError { name, value, accepts: K::ACCEPTS })
}

/// A variable that looks like a setting and is none. It displays as the warning.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnknownSetting {
    pub name: String,
    pub nearest: &'static str,
}

impl UnknownSetting {
    /// Judges the name of one environment variable.
    pub fn check(name: &std::ffi::OsStr) -> Option<Self> {
        let name = name.to_string_lossy();
        let known =
            name == crate::wire::JOB_VARIABLE || DECLARATIONS.iter().any(|d| d.name == name);
        if known || !name.starts_with("MUSTER_") {
            return None;
        }
        let upper = name.to_ascii_uppercase();
        let distance = |name: &str| (!name.starts_with(&upper), strsim::osa_distance(name, &upper));
        let nearest = DECLARATIONS.iter().min_by_key(|d| distance(d.name))?;
        Some(Self { name: name.into_owned(), nearest: nearest.name })
    }
}

impl fmt::Display for UnknownSetting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (name, nearest) = (self.name.escape_debug(), self.nearest);
        write!(f, "warning: {name} is not a setting and is ignored; the nearest is {nearest}")
    }
}
