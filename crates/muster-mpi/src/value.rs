//! Messages that hold any value, encoded as CBOR.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::data::zeroed;
use crate::request::Transfer;
use crate::{Comm, Error, Message, Request, Result, Root, Source, Status, Tag};

fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>> {
    let (mut bytes, name) = (Vec::new(), std::any::type_name::<T>());
    let explain = |cause| Error::WrongType(format!("cannot encode a {name}: {cause}"));
    ciborium::into_writer(value, &mut bytes).map(|()| bytes).map_err(explain)
}

/// In a collective, no bytes stand for a value that its rank could not encode.
fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let name = std::any::type_name::<T>();
    crate::error::ensure!(!bytes.is_empty(), WrongType, "a rank has given no {name}");
    let explain = |cause| Error::WrongType(format!("the message holds no {name}: {cause}"));
    ciborium::from_reader(bytes).map_err(explain)
}

/// The values that lie one after another.
fn decode_each<T: DeserializeOwned>(mut all: &[u8], lens: &[usize]) -> Result<Vec<T>> {
    lens.iter().map(|&len| decode(all.split_off(..len).unwrap_or_default())).collect()
}

fn room_for(lens: &[usize]) -> Result<Vec<u8>> {
    zeroed(lens.iter().copied().fold(0, usize::saturating_add))
}

/// # Any value
///
/// These need the feature `serde`. A message is the value in CBOR, which other languages can read
/// too. Values may nest 256 deep.
///
/// ```
/// use std::collections::BTreeMap;
///
/// muster_mpi::run(2, |world| {
///     let settings = (world.rank() == 0).then(|| BTreeMap::from([("steps".to_owned(), 100)]));
///     let settings = world.bcast_value(settings, 0)?;
///     assert_eq!(settings["steps"], 100);
///     Ok(())
/// });
/// ```
impl Comm {
    /// [`Self::send`] of a value.
    #[track_caller]
    pub fn send_value<T: Serialize + ?Sized>(&self, value: &T, dest: usize, tag: i32) -> Result {
        self.send(&encode(value)?, dest, tag)
    }

    /// [`Self::send_value`] that does not block.
    #[track_caller]
    pub fn isend_value<T: Serialize + ?Sized>(
        &self,
        value: &T,
        dest: usize,
        tag: i32,
    ) -> Result<Request<Transfer<Vec<u8>>>> {
        self.isend(encode(value)?, dest, tag)
    }

    /// [`Self::recv`] of a value. The status counts bytes.
    #[track_caller]
    pub fn recv_value<T: DeserializeOwned>(
        &self,
        source: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<(T, Status)> {
        self.mprobe(source, tag)?.recv_value()
    }

    /// [`Self::bcast`] of the value that the root gives, on an intracommunicator.
    #[track_caller]
    pub fn bcast_value<T: Serialize + DeserializeOwned>(
        &self,
        value: Option<T>,
        root: usize,
    ) -> Result<T> {
        self.check_intra("bcast_value")?;
        let own = value.filter(|_| self.rank() == root);
        let encoded = own.as_ref().map(encode).transpose();
        let (mut bytes, failure) = match encoded {
            Ok(bytes) => (bytes.unwrap_or_default(), None),
            Err(error) => (Vec::new(), Some(error)),
        };
        self.bcast_vec(&mut bytes, root)?;
        failure.map_or_else(|| own.map_or_else(|| decode(&bytes), Ok), Err)
    }

    /// [`Self::gather`] of a value from each rank. Only the root gets them.
    #[track_caller]
    pub fn gather_values<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
        root: impl Into<Root>,
    ) -> Result<Option<Vec<T>>> {
        let (root, encoded) = (root.into(), encode(value));
        let own = encoded.as_deref().unwrap_or_default();
        let lens = self.gather_one(own.len(), root)?;
        let counts = lens.as_deref().unwrap_or_default();
        let mut all = room_for(counts)?;
        self.gatherv(own, &mut all, counts, root)?;
        encoded.and_then(|_| lens.map(|lens| decode_each(&all, &lens)).transpose())
    }

    /// [`Self::allgather`] of a value from each rank.
    #[track_caller]
    pub fn allgather_values<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        let encoded = encode(value);
        let own = encoded.as_deref().unwrap_or_default();
        let lens = self.allgather_one(own.len())?;
        let mut all = room_for(&lens)?;
        self.allgatherv(own, &mut all, &lens)?;
        encoded.and_then(|_| decode_each(&all, &lens))
    }
}

impl Message {
    /// As [`Comm::recv_value`].
    #[track_caller]
    pub fn recv_value<T: DeserializeOwned>(self) -> Result<(T, Status)> {
        let (bytes, status) = self.recv_vec()?;
        Ok((decode(&bytes)?, status))
    }
}
