//! What a process tells those of other worlds about itself. Nothing in it is secret.

use std::os::unix::ffi::OsStringExt;
use std::sync::LazyLock;

use sha2::{Digest, Sha256};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::net::auth::Party;
use crate::net::{Card, CardError};

/// Room for a card with all its addresses and no fabric.
const CARD: usize = 152;

/// A process's name, which is the same everywhere.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, FromBytes, IntoBytes, Immutable,
)]
#[repr(C)]
pub struct Name {
    /// The random number of its `MPI_COMM_WORLD`.
    pub world: u64,
    pub rank: u32,
    /// Of that world.
    pub size: u32,
}

/// All zeros stands for none.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Passport {
    pub name: Name,
    /// See [`super::Terms::fate`].
    pub(super) fate: u64,
    pub(super) machine: u64,
    /// Its public X25519 key.
    pub(super) key: [u8; 32],
    /// Among the hosts of its world.
    pub(super) host: u32,
    pub(super) card_len: u32,
    pub(super) card: [u8; CARD],
}

impl Passport {
    pub const WORDS: usize = size_of::<Self>() / size_of::<u64>();

    pub fn encode(self) -> [u64; Self::WORDS] {
        zerocopy::transmute!(self)
    }

    pub fn decode(words: [u64; Self::WORDS]) -> Option<Self> {
        let this: Self = zerocopy::transmute!(words);
        let Name { rank, size, .. } = this.name;
        (rank < size && this.host < size && this.card().is_ok()).then_some(this)
    }

    pub(super) fn card(&self) -> Result<Card, CardError> {
        Card::decode(self.card.get(..self.card_len as usize).ok_or(CardError::Malformed)?)
    }

    pub(super) fn set_card(&mut self, card: &Card) {
        let bytes = card.encode();
        self.card[..bytes.len()].copy_from_slice(&bytes);
        self.card_len = bytes.len() as u32;
    }

    pub(super) fn party(&self) -> Party {
        Party::Foreign(first_word(&self.key) | 1 << 63)
    }
}

fn first_word(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(*bytes.first_chunk().expect("a key or a digest"))
}

/// A number, never zero, that processes share exactly if they share a loopback interface.
pub fn machine() -> u64 {
    static MACHINE: LazyLock<u64> = LazyLock::new(|| {
        let boot = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let network = std::fs::read_link("/proc/self/ns/net").unwrap_or_default();
        let digest = Sha256::new()
            .chain_update(boot)
            .chain_update(network.into_os_string().into_vec())
            .chain_update(rustix::system::uname().nodename().to_bytes());
        first_word(&digest.finalize()) | 1
    });
    *MACHINE
}
