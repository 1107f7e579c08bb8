//! The types that a setting can have, and their spellings.

use std::fmt;
use std::time::Duration;

use muster_transport::net::interfaces::{Filter, PortRange};

pub trait Kind {
    type Value;
    const ACCEPTS: &'static str;
    const IGNORES_CASE: bool = true;
    /// `text` is trimmed, and in lower case if that is ignored.
    fn parse(text: &str) -> Option<Self::Value>;
    fn show(value: &Self::Value) -> String;
}

pub struct Switch;

impl Kind for Switch {
    type Value = bool;
    const ACCEPTS: &'static str = "on or off";

    fn parse(text: &str) -> Option<bool> {
        match text {
            "on" | "1" | "true" | "yes" => Some(true),
            "off" | "0" | "false" | "no" => Some(false),
            _ => None,
        }
    }

    fn show(value: &bool) -> String {
        if *value { "on" } else { "off" }.to_owned()
    }
}

/// A size of at most `MAX_GIB` GiB.
pub struct Bytes<const MAX_GIB: u64>;

impl<const MAX_GIB: u64> Kind for Bytes<MAX_GIB> {
    type Value = usize;
    const ACCEPTS: &'static str = match MAX_GIB {
        1 => "bytes, with an optional K, M or G, up to 1G",
        1024 => "bytes, with an optional K, M or G, up to 1024G",
        _ => panic!("put this limit into words"),
    };

    fn parse(text: &str) -> Option<usize> {
        let (number, unit) = split_unit(text)?;
        let scale: u64 = match unit {
            "" | "b" => 1,
            "k" | "kb" | "kib" => 1 << 10,
            "m" | "mb" | "mib" => 1 << 20,
            "g" | "gb" | "gib" => 1 << 30,
            _ => return None,
        };
        number.checked_mul(scale).filter(|&bytes| bytes <= MAX_GIB << 30)?.try_into().ok()
    }

    fn show(value: &usize) -> String {
        in_largest_unit(*value as u128, &[(1 << 30, "G"), (1 << 20, "M"), (1 << 10, "K"), (1, "")])
    }
}

pub struct Time;

const TIME_UNITS: &[(u64, &str)] =
    &[(1_000_000_000, "s"), (1_000_000, "ms"), (1000, "us"), (1, "ns")];

impl Kind for Time {
    type Value = Duration;
    const ACCEPTS: &'static str = "0, or a whole number with ns, us, ms or s";

    fn parse(text: &str) -> Option<Duration> {
        match split_unit(text)? {
            (0, "") => Some(Duration::ZERO),
            (number, unit) => {
                let (scale, _) = TIME_UNITS.iter().find(|(_, name)| *name == unit)?;
                number.checked_mul(*scale).map(Duration::from_nanos)
            }
        }
    }

    fn show(value: &Duration) -> String {
        in_largest_unit(value.as_nanos(), TIME_UNITS)
    }
}

/// How ranks reach each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransportChoice {
    Auto,
    Shm,
    Tcp,
    Ofi,
}

impl Kind for TransportChoice {
    type Value = Self;
    const ACCEPTS: &'static str = "auto, shm, tcp or ofi";

    fn parse(text: &str) -> Option<Self> {
        [Self::Auto, Self::Shm, Self::Tcp, Self::Ofi].into_iter().find(|it| Self::show(it) == text)
    }

    fn show(value: &Self) -> String {
        value.to_string()
    }
}

impl fmt::Display for TransportChoice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_ascii_lowercase())
    }
}

impl Kind for Filter {
    type Value = Self;
    const ACCEPTS: &'static str =
        "all, or a list of interface names and subnets, with ^ before those to leave out";
    const IGNORES_CASE: bool = false;

    fn parse(text: &str) -> Option<Self> {
        Self::parse(text)
    }

    fn show(value: &Self) -> String {
        value.to_string()
    }
}

impl Kind for PortRange {
    type Value = Self;
    const ACCEPTS: &'static str = "any, a port, or a range such as 50000-50999";

    fn parse(text: &str) -> Option<Self> {
        Self::parse(text)
    }

    fn show(value: &Self) -> String {
        value.to_string()
    }
}

fn split_unit(text: &str) -> Option<(u64, &str)> {
    let (digits, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    Some((digits.parse().ok()?, unit.trim_start()))
}

fn in_largest_unit(value: u128, units: &[(u64, &str)]) -> String {
    match units.iter().find(|(scale, _)| value != 0 && value.is_multiple_of((*scale).into())) {
        Some((scale, name)) => format!("{}{name}", value / u128::from(*scale)),
        None => value.to_string(),
    }
}
