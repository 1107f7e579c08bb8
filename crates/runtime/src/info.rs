//! The contents of an info object.

/// Keys and values as the program gave them, in the order in which they were first set.
#[derive(Clone, Default)]
pub struct Info(pub Vec<(Vec<u8>, Vec<u8>)>);

impl Info {
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.0.iter().find(|entry| entry.0 == key.as_ref()).map(|entry| &entry.1[..])
    }

    pub fn set(&mut self, key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) {
        let (key, value) = (key.into(), value.into());
        match self.0.iter_mut().find(|entry| entry.0 == key) {
            Some(entry) => entry.1 = value,
            None => self.0.push((key, value)),
        }
    }

    /// What memory that is allocated with these hints is aligned to.
    pub fn alignment(&self) -> usize {
        const CACHE_LINE: usize = 64;
        let asked = self.get("mpi_minimum_memory_alignment").map(String::from_utf8_lossy);
        let asked = asked.and_then(|text| text.trim().parse().ok());
        asked.filter(|n: &usize| n.is_power_of_two()).unwrap_or(0).max(CACHE_LINE)
    }
}
