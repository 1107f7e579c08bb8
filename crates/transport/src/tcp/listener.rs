//! Where a rank listens, and at which addresses it calls another.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};

use crate::net::Card;
use crate::net::interfaces::{self, Address, Filter, PortRange};

/// A rank's port, before it knows its peers.
pub struct Listener {
    pub(crate) socket: TcpListener,
    pub(crate) place: Place,
    port: u16,
}

/// This host's place in the network.
pub(crate) struct Place {
    pub addresses: Vec<Address>,
    /// The user has not chosen among them.
    pub is_default: bool,
}

impl Listener {
    /// A job on `one_host` listens on loopback alone, if the filter allows that.
    pub fn new(filter: &Filter, ports: PortRange, one_host: bool) -> io::Result<Self> {
        let place = Place::new(filter, one_host)?;
        let socket = interfaces::listen(&place.addresses, ports)?;
        Ok(Self { port: socket.local_addr()?.port(), socket, place })
    }

    pub fn addresses(&self) -> &[Address] {
        &self.place.addresses
    }

    /// Writes its part of this rank's card.
    pub fn publish(&self, card: &mut Card) {
        (card.port, card.addresses) = (self.port, self.place.ips().collect());
    }
}

impl Place {
    pub fn new(filter: &Filter, one_host: bool) -> io::Result<Self> {
        let mut addresses = interfaces::addresses(filter)?;
        if let Some(loopback) = addresses.iter().find(|it| one_host && it.ip.is_loopback()) {
            addresses = vec![loopback.clone()];
        }
        addresses.truncate(Card::MAX_ADDRESSES);
        Ok(Self { addresses, is_default: *filter == Filter::default() })
    }

    fn ips(&self) -> impl Iterator<Item = IpAddr> {
        self.addresses.iter().map(|address| address.ip)
    }

    /// The addresses on a peer's card that can lead there, best first.
    pub fn routes(&self, card: &Card, same_host: bool) -> Vec<SocketAddr> {
        let mut ips = card.addresses.clone();
        // Hosts that have all addresses in common are one machine under two names.
        if same_host || self.ips().eq(ips.iter().copied()) {
            ips.sort_by_key(|ip| !ip.is_loopback());
        } else {
            ips.retain(|&ip| !ip.is_loopback() && !self.ips().any(|own| own == ip));
            let roads = || self.addresses.iter().filter(|own| !own.is_side_road());
            ips.sort_by_key(|&ip| self.is_default && !roads().any(|own| own.is_neighbour(ip)));
        }
        ips.into_iter().map(|ip| SocketAddr::new(ip, card.port)).collect()
    }
}
