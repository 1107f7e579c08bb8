//! Host lists and host files.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::Path;

use nix::unistd::{User, geteuid, gethostname};
use serde::{Deserialize, Serialize};

use crate::error::positive;
use crate::{Error, text_file};

/// One mention of a host. A host that is mentioned again gains slots.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub user: Option<String>,
    pub name: String,
    pub slots: usize,
    pub max_slots: Option<usize>,
}

#[derive(Debug, Default)]
pub struct Hosts {
    pub entries: Vec<Entry>,
    /// Replaces the entries' slots.
    pub ranks_per_host: Option<usize>,
}

/// A host that gets one daemon.
pub struct Host {
    pub name: String,
    /// Set if it is not the user who runs mpiexec.
    pub user: Option<String>,
    pub is_here: bool,
    /// Set if every mention gives one.
    pub max_slots: Option<usize>,
}

pub struct HostTable {
    /// In the order of their first mention.
    pub all: Vec<Host>,
    /// Each mention's host and slots.
    pub runs: Vec<(usize, usize)>,
    /// Otherwise there is just this host, with one slot.
    pub are_given: bool,
}

pub fn this_host() -> String {
    gethostname().map_or_else(|_| "localhost".into(), |name| name.to_string_lossy().into_owned())
}

impl Hosts {
    pub fn add_list(&mut self, list: &str) -> Result<(), Error> {
        list.trim_end_matches(',').split(',').try_for_each(|entry| self.add(entry))
    }

    pub fn add_file(&mut self, path: &Path) -> Result<(), Error> {
        self.add_text(path, &text_file::read(path)?)
    }

    pub fn add_text(&mut self, path: &Path, text: &str) -> Result<(), Error> {
        let add = |line: &str| self.add(line.split('#').next().unwrap_or_default());
        text_file::for_each_line(path, text, add)
    }

    fn add(&mut self, text: &str) -> Result<(), Error> {
        Entry::parse(text).map(|entry| self.entries.push(entry))
    }
}

impl Host {
    pub fn entry(&self, slots: usize) -> Entry {
        Entry { user: self.user.clone(), name: self.name.clone(), slots, max_slots: None }
    }
}

impl HostTable {
    pub fn new(entries: &[Entry]) -> Self {
        let local = this_host();
        let alone = [Entry { user: None, name: local.clone(), slots: 1, max_slots: None }];
        let (mut all, mut runs, mut numbers) = (Vec::new(), Vec::new(), HashMap::new());
        let is_us =
            |user: &str| matches!(User::from_name(user), Ok(Some(found)) if found.uid == geteuid());
        for entry in if entries.is_empty() { &alone } else { entries } {
            let is_here =
                names_this_host(&entry.name, &local) && entry.user.as_deref().is_none_or(is_us);
            let (name, user) =
                if is_here { (&local, None) } else { (&entry.name, entry.user.clone()) };
            let key = (name.trim_end_matches('.').to_ascii_lowercase(), user.clone());
            let number = *numbers.entry(key).or_insert_with(|| {
                // Slurm knows this host by the name that it gave.
                let is_short = local.starts_with(&entry.name);
                let name = if is_here && is_short { entry.name.clone() } else { name.clone() };
                all.push(Host { name, user, is_here, max_slots: Some(0) });
                all.len() - 1
            });
            let most = all[number].max_slots.zip(entry.max_slots);
            all[number].max_slots = most.map(|(so_far, more)| so_far.saturating_add(more));
            runs.push((number, entry.slots));
        }
        Self { all, runs, are_given: !entries.is_empty() }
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
        if !is_label(name) && parse_address(name).is_none() {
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
        if let Some(user) = user.filter(|user| !is_label(user)) {
            return Err(Error::bad_value("user", user, "letters, digits, and . _ or - after them"));
        }
        let slots = slots.or(max_slots).unwrap_or(1);
        if max_slots.is_some_and(|most| most < slots) {
            return Err(Error::Syntax(format!("{name} has more slots than its max_slots")));
        }
        Ok(Self { user: user.map(str::to_owned), name: name.to_owned(), slots, max_slots })
    }
}

/// Whether it is safe as a host's or a user's name: ssh takes it for no flag, and no shell that ssh
/// may hand it to, as for a `ProxyCommand`, sees anything in it.
pub fn is_label(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    !text.is_empty() && !text.starts_with('-') && text.chars().all(is_plain)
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
    let in_slurm = std::env::var("SLURMD_NODENAME").unwrap_or_else(|_| local.into());
    let ours = [local, short, &in_slurm, "localhost", "localhost.localdomain"];
    ours.iter().any(|ours| ours.eq_ignore_ascii_case(name.trim_end_matches('.')))
}

fn own_addresses() -> impl Iterator<Item = IpAddr> {
    nix::ifaddrs::getifaddrs().into_iter().flatten().filter_map(|interface| {
        let address = interface.address?;
        let v4 = address.as_sockaddr_in().map(|v4| IpAddr::from(v4.ip()));
        v4.or(address.as_sockaddr_in6().map(|v6| v6.ip().into()))
    })
}
