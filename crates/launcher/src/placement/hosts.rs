//! Host lists and host files.

use std::net::IpAddr;
use std::path::Path;

use nix::unistd::{User, geteuid, gethostname};

use crate::error::positive;
use crate::{Error, text_file};

/// One mention of a host. A host that is mentioned again gains slots.
#[derive(Debug, PartialEq, Eq)]
pub struct Entry {
    pub user: Option<String>,
    pub name: String,
    pub slots: usize,
    pub max_slots: Option<usize>,
}

#[derive(Debug, Default)]
pub struct Hosts {
    entries: Vec<Entry>,
    /// Replaces the entries' slots.
    pub ranks_per_host: Option<usize>,
}

pub fn this_host() -> String {
    gethostname().map_or_else(|_| "localhost".into(), |name| name.to_string_lossy().into_owned())
}

impl Hosts {
    pub fn add_list(&mut self, list: &str) -> Result<(), Error> {
        list.trim_end_matches(',').split(',').try_for_each(|entry| self.add(entry))
    }

    pub fn add_file(&mut self, path: &Path) -> Result<(), Error> {
        text_file::for_each_line(path, |line| self.add(line.split('#').next().unwrap_or_default()))
    }

    fn add(&mut self, text: &str) -> Result<(), Error> {
        let entry = Entry::parse(text)?;
        let local = this_host();
        if !names_this_host(&entry.name, &local) {
            return Err(Error::RemoteHost { host: entry.name, local });
        }
        let is_us =
            |user| matches!(User::from_name(user), Ok(Some(found)) if found.uid == geteuid());
        if let Some(user) = entry.user.as_deref().filter(|user| !is_us(user)) {
            let reason = "ranks run as the user who starts mpiexec";
            return Err(Error::Unsupported { flag: format!("user {user}"), reason });
        }
        self.entries.push(entry);
        Ok(())
    }

    /// The slots on offer, if the user gave any.
    pub fn slots(&self) -> Option<usize> {
        self.ranks_per_host.or(self
            .entries
            .iter()
            .map(|entry| entry.slots)
            .reduce(usize::saturating_add))
    }

    /// The most ranks allowed, if every entry sets a limit.
    pub fn max_slots(&self) -> Option<usize> {
        let limits = self.entries.iter().map(|entry| entry.max_slots);
        limits.reduce(|a, b| Some(a?.saturating_add(b?))).flatten()
    }
}

impl Entry {
    /// Reads `[user@]host[:slots] [slots=N] [max_slots=N]`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let text = close_up(&close_up(text, '='), ':');
        let mut words = text.split_whitespace();
        let first = words.next().unwrap_or_default();
        let (mut user, address) = match first.split_once('@') {
            Some((user, address)) => (Some(user), address),
            None => (None, first),
        };
        let (name, mut slots) = match address.rsplit_once(':') {
            Some((name, slots)) if parse_address(address).is_none() => {
                (name, Some(positive("slots", slots)?))
            }
            _ => (address, None),
        };
        let is_label = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let is_name = !name.is_empty() && !name.starts_with('-') && name.chars().all(is_label);
        if !is_name && parse_address(name).is_none() {
            return Err(Error::bad_value("host", name, "a host name or an address"));
        }
        let mut max_slots = None;
        for word in words {
            match word.split_once('=') {
                Some((key @ ("slots" | "cpu" | "count"), value)) => {
                    slots = Some(positive(key, value)?)
                }
                Some((key @ ("max_slots" | "max-slots"), value)) => {
                    max_slots = Some(positive(key, value)?)
                }
                Some(("user", value)) => user = Some(value),
                _ => {
                    return Err(Error::bad_value(
                        "field",
                        word,
                        "slots=N, max_slots=N or user=NAME",
                    ));
                }
            }
        }
        let slots = slots.or(max_slots).unwrap_or(1);
        if max_slots.is_some_and(|most| most < slots) {
            return Err(Error::Syntax(format!("{name} has more slots than its max_slots")));
        }
        Ok(Self { user: user.map(str::to_owned), name: name.to_owned(), slots, max_slots })
    }
}

/// Removes the spaces around each `separator`.
fn close_up(text: &str, separator: char) -> String {
    text.split(separator).map(str::trim).collect::<Vec<_>>().join(&separator.to_string())
}

fn parse_address(text: &str) -> Option<IpAddr> {
    text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text).parse().ok()
}

/// Asks no name server: a local job must start even where this host's own name does not resolve.
pub fn names_this_host(name: &str, local: &str) -> bool {
    if let Some(address) = parse_address(name) {
        return address.is_loopback() || own_addresses().any(|own| own == address);
    }
    // Only our own name may be shortened: w.1.test is not w.2.test.
    let short = local.split('.').next().unwrap_or(local);
    let ours = [local, short, "localhost", "localhost.localdomain"];
    ours.iter().any(|ours| ours.eq_ignore_ascii_case(name.trim_end_matches('.')))
}

fn own_addresses() -> impl Iterator<Item = IpAddr> {
    nix::ifaddrs::getifaddrs().into_iter().flatten().filter_map(|interface| {
        let address = interface.address?;
        let v4 = address.as_sockaddr_in().map(|v4| IpAddr::from(v4.ip()));
        v4.or(address.as_sockaddr_in6().map(|v6| v6.ip().into()))
    })
}
