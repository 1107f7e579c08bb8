//! Partitioned communication.
//!
//! When a send is made it sends one message with the user's tag, which pairs it with its receive and
//! tells its [`Layout`]. From then on each of the sender's partitions is a message with a tag of its
//! own, which leaves as soon as it is ready.

mod receive;
mod send;
mod tags;

pub use receive::PartitionedRecv;
pub use send::PartitionedSend;
pub use tags::PartitionTags;

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// What a receiver must know of its send.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Layout {
    first_tag: u32,
    partitions: u32,
    /// In each partition.
    bytes: u64,
}

impl Layout {
    fn tag(self, partition: usize) -> Option<i32> {
        Some((self.first_tag as usize + partition) as i32)
    }
}
