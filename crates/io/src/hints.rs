//! The hints that programs pass to ROMIO. As the standard allows, a value that makes no sense is
//! ignored, and `MPI_File_get_info` shows what is in force instead.

use crate::Stripes;

/// Offsets in a window are 32 bits.
const LARGEST_BUFFER: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Switch {
    Automatic,
    Enable,
    Disable,
}

impl Switch {
    fn parse(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "automatic" => Some(Self::Automatic),
            "enable" => Some(Self::Enable),
            "disable" => Some(Self::Disable),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Automatic => "automatic",
            Self::Enable => "enable",
            Self::Disable => "disable",
        }
    }
}

/// Keys and values, as a program gave them.
#[derive(Clone, Debug, Default)]
pub struct Hints(pub Vec<(String, String)>);

impl Hints {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| name == key).map(|(_, value)| value.trim())
    }

    fn positive(&self, key: &str) -> Option<u64> {
        self.get(key)?.parse().ok().filter(|number| (1..=i64::MAX as u64).contains(number))
    }

    /// `file_perm`, which is octal.
    pub(crate) fn permissions(&self) -> Option<u32> {
        u32::from_str_radix(self.get("file_perm")?, 8).ok().filter(|&bits| bits <= 0o7777)
    }

    pub(crate) fn stripes(&self) -> Option<Stripes> {
        let [size, count] = ["striping_unit", "striping_factor"].map(|key| self.positive(key));
        size.or(count).map(|_| Stripes { size: size.unwrap_or(0), count: count.unwrap_or(0) })
    }

    /// One text, from which [`Self::decode`] gives back the hints that have no NUL in them.
    pub(crate) fn encode(&self) -> String {
        self.0.iter().map(|(key, value)| format!("{key}\0{value}\0")).collect()
    }

    pub(crate) fn decode(text: &str) -> Self {
        let mut words = text.split('\0').map(String::from);
        Self(std::iter::from_fn(|| words.next().zip(words.next())).collect())
    }
}

/// What the hints so far come to. The same on every rank.
#[derive(Clone, Debug)]
pub(crate) struct Tuning {
    pub cb_read: Switch,
    pub cb_write: Switch,
    pub ds_read: Switch,
    pub cb_buffer_size: u64,
    pub cb_nodes: Option<u64>,
    pub cb_config_list: Option<String>,
    pub stripes: Option<Stripes>,
}

impl Default for Tuning {
    fn default() -> Self {
        let (cb_nodes, cb_config_list, stripes) = Default::default();
        let [cb_read, cb_write, ds_read] = [Switch::Automatic; 3];
        let cb_buffer_size = 2 << 20;
        Self { cb_read, cb_write, ds_read, cb_buffer_size, cb_nodes, cb_config_list, stripes }
    }
}

impl Tuning {
    pub fn apply(&mut self, hints: &Hints) {
        match hints.get("collective_buffering").map(str::to_ascii_lowercase).as_deref() {
            Some("false") => (self.cb_read, self.cb_write) = (Switch::Disable, Switch::Disable),
            Some("true") if !self.buffers() => {
                (self.cb_read, self.cb_write) = (Switch::Automatic, Switch::Automatic);
            }
            _ => {}
        }
        for (key, switch) in [
            ("romio_cb_read", &mut self.cb_read),
            ("romio_cb_write", &mut self.cb_write),
            ("romio_ds_read", &mut self.ds_read),
        ] {
            *switch = hints.get(key).and_then(Switch::parse).unwrap_or(*switch);
        }
        let size = hints.positive("cb_buffer_size").unwrap_or(self.cb_buffer_size);
        self.cb_buffer_size = size.clamp(2, LARGEST_BUFFER);
        self.cb_nodes = hints.positive("cb_nodes").or(self.cb_nodes);
        if let Some(list) = hints.get("cb_config_list").filter(|list| quota(list, "").is_some()) {
            self.cb_config_list = Some(list.to_owned());
        }
        self.stripes = hints.stripes().or(self.stripes);
    }

    /// The value of `collective_buffering`.
    pub fn buffers(&self) -> bool {
        (self.cb_read, self.cb_write) != (Switch::Disable, Switch::Disable)
    }
}

/// How many aggregators a `cb_config_list` such as `a:2,b,*:*` allows on a host. `None` if the list
/// is malformed.
pub(crate) fn quota(list: &str, host: &str) -> Option<u64> {
    let (mut named, mut others) = (None, 0);
    for entry in list.split(',') {
        let (name, count) = entry.split_once(':').unwrap_or((entry, "1"));
        let count = if count.trim() == "*" { u64::MAX } else { count.trim().parse().ok()? };
        match name.trim() {
            "" => return None,
            "*" => others = count,
            name if name == host => _ = named.get_or_insert(count),
            _ => {}
        }
    }
    Some(named.unwrap_or(others))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_gets_its_own_entry_or_else_the_wildcard() {
        let quotas = ["a", "b", "c"].map(|host| quota("a:2, b ,*:*", host));
        assert_eq!(quotas, [Some(2), Some(1), Some(u64::MAX)]);
        assert_eq!(quota("a:2", "c"), Some(0));
        assert_eq!(["", "a:", "a:-1", "a,,b"].map(|list| quota(list, "a")), [None; 4]);
    }
}
