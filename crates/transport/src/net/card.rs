//! What a rank publishes in the directory so that others can reach it.

use std::net::{IpAddr, Ipv6Addr};

use super::auth::{AuthError, PREAMBLE, check_preamble};

/// After the handshake's preamble and the port come four fields, each behind a byte for its length.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Card {
    /// The rank's `MUSTER_TRANSPORT`.
    pub choice: String,
    pub port: u16,
    /// Where it listens for TCP, best first. At most [`Self::MAX_ADDRESSES`].
    pub addresses: Vec<IpAddr>,
    /// Its libfabric provider, or nothing.
    pub provider: String,
    /// Its libfabric address.
    pub endpoint: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CardError {
    #[error("it gave no address")]
    Empty,
    #[error(transparent)]
    Foreign(#[from] AuthError),
    #[error("its address is malformed")]
    Malformed,
}

impl Card {
    pub const MAX_ADDRESSES: usize = 8;
    pub const MAX_FIELD: usize = u8::MAX as usize;

    pub fn encode(&self) -> Vec<u8> {
        let addresses = Vec::from_iter(self.addresses.iter().flat_map(|ip| match ip {
            IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
            IpAddr::V6(ip) => ip.octets(),
        }));
        let mut bytes = [&PREAMBLE[..], &self.port.to_le_bytes()].concat();
        for field in [self.choice.as_bytes(), &addresses, self.provider.as_bytes(), &self.endpoint]
        {
            bytes.push(field.len().try_into().expect("a field of a card is too long"));
            bytes.extend_from_slice(field);
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, CardError> {
        if bytes.is_empty() {
            return Err(CardError::Empty);
        }
        check_preamble(bytes)?;
        bytes.get(PREAMBLE.len()..).and_then(Self::decode_fields).ok_or(CardError::Malformed)
    }

    fn decode_fields(bytes: &[u8]) -> Option<Self> {
        let (port, mut rest) = bytes.split_first_chunk()?;
        let mut field = || {
            let len = *rest.split_off_first()?;
            rest.split_off(..usize::from(len))
        };
        let (choice, addresses, provider, endpoint) = (field()?, field()?, field()?, field()?);
        let (addresses, []) = addresses.as_chunks::<16>() else { return None };
        (rest.is_empty() && addresses.len() <= Self::MAX_ADDRESSES).then_some(Self {
            choice: str::from_utf8(choice).ok()?.to_owned(),
            port: u16::from_le_bytes(*port),
            addresses: addresses.iter().map(|&ip| Ipv6Addr::from(ip).to_canonical()).collect(),
            provider: str::from_utf8(provider).ok()?.to_owned(),
            endpoint: endpoint.to_vec(),
        })
    }
}
