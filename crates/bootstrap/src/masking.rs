//! Passes a secret through a channel that others can read but not alter, such as another launcher's.

use std::io;

use sha2::{Digest, Sha256};
use x25519_dalek::{PublicKey, StaticSecret};

use crate::wire::Secret;

/// A new X25519 key.
#[derive(Clone)]
pub struct KeyPair(StaticSecret);

impl KeyPair {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Secret::random()?.0.into()))
    }

    pub fn public(&self) -> [u8; 32] {
        PublicKey::from(&self.0).to_bytes()
    }

    /// The peer undoes this by doing the same. No pair of keys may mask more than one secret.
    pub fn mask(&self, peer: [u8; 32], secret: [u8; 32]) -> [u8; 32] {
        let pad = Sha256::digest(self.0.diffie_hellman(&peer.into()).as_bytes());
        std::array::from_fn(|index| secret[index] ^ pad[index])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_peer_finds_the_secret() {
        let [sender, peer, other] = [(); 3].map(|()| KeyPair::new().unwrap());
        let masked = sender.mask(peer.public(), [7; 32]);
        let finds = |key: &KeyPair| key.mask(sender.public(), masked) == [7; 32];
        assert_eq!((masked == [7; 32], finds(&peer), finds(&other)), (false, true, false));
    }
}
