//! The addresses at which this host can be reached, and listening on them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::{fmt, io};

use ipnet::IpNet;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};

/// How the names of bridges and tunnels start, which seldom lead to the job's other hosts.
const SIDE_ROADS: &[&str] = &[
    "br-",
    "cali",
    "cilium",
    "cni",
    "docker",
    "flannel",
    "kube",
    "lxc",
    "lxd",
    "podman",
    "tailscale",
    "tap",
    "tun",
    "usb",
    "vboxnet",
    "veth",
    "virbr",
    "vmnet",
    "wg",
];

/// The longest name of an interface: `IFNAMSIZ` less its terminator.
const MAX_NAME: usize = 15;

/// One address of one interface.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub interface: String,
    pub ip: IpAddr,
    pub prefix_len: u8,
}

impl Address {
    /// Whether `other` is in this address's subnet.
    pub fn is_neighbour(&self, other: IpAddr) -> bool {
        IpNet::new(self.ip, self.prefix_len).is_ok_and(|subnet| subnet.contains(&other))
    }

    /// Whether it belongs to a container bridge, a tunnel or the like.
    pub fn is_side_road(&self) -> bool {
        SIDE_ROADS.iter().any(|start| self.interface.starts_with(start))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.interface, self.ip)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Pattern {
    Name(String),
    Subnet(IpNet),
}

impl Pattern {
    fn parse(text: &str) -> Option<Self> {
        let is_name = (1..=MAX_NAME).contains(&text.len())
            && !text.contains(|c: char| c.is_whitespace() || "/^*".contains(c));
        match text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)) {
            Ok(subnet) => Some(Self::Subnet(subnet)),
            Err(_) => is_name.then(|| Self::Name(text.to_owned())),
        }
    }

    fn matches(&self, address: &Address) -> bool {
        match self {
            Self::Name(name) => *name == address.interface,
            Self::Subnet(subnet) => subnet.contains(&address.ip),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Subnet(subnet) => subnet.fmt(f),
        }
    }
}

/// The user's choice of addresses, as in `ib0,10.1.0.0/16` or `^docker0`. By default, all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    wanted: Vec<Pattern>,
    excluded: Vec<Pattern>,
}

impl Filter {
    pub fn parse(text: &str) -> Option<Self> {
        let mut filter = Self::default();
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        for item in items.filter(|item| !item.eq_ignore_ascii_case("all")) {
            match item.strip_prefix('^') {
                Some(item) => filter.excluded.push(Pattern::parse(item.trim_start())?),
                None => filter.wanted.push(Pattern::parse(item)?),
            }
        }
        Some(filter)
    }

    /// Those of `all` that pass, best first. The order does not depend on that of `all`.
    pub fn select(&self, mut all: Vec<Address>) -> Vec<Address> {
        let place = |address: &Address| self.wanted.iter().position(|it| it.matches(address));
        all.retain(|address| {
            (self.wanted.is_empty() || place(address).is_some())
                && !self.excluded.iter().any(|it| it.matches(address))
        });
        all.sort_by_cached_key(|it| {
            let class = (it.ip.is_loopback(), it.is_side_road() || is_link_local(it.ip));
            (place(it), class, it.ip.is_ipv6(), it.interface.clone(), it.ip)
        });
        all
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let wanted = self.wanted.iter().map(Pattern::to_string);
        let items = Vec::from_iter(wanted.chain(self.excluded.iter().map(|it| format!("^{it}"))));
        if items.is_empty() { f.write_str("all") } else { f.write_str(&items.join(",")) }
    }
}

fn is_link_local(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}

/// The addresses of this host's running interfaces that pass `filter`, best first. Loopback ones,
/// which only this host can use, are among them. Having none is an error.
pub fn addresses(filter: &Filter) -> io::Result<Vec<Address>> {
    let running = if_addrs::get_if_addrs()?.into_iter().filter(|it| it.is_oper_up());
    let all = running.map(|it| {
        let prefix_len = match &it.addr {
            if_addrs::IfAddr::V4(address) => address.prefixlen,
            if_addrs::IfAddr::V6(address) => address.prefixlen,
        };
        Address { ip: it.ip(), prefix_len, interface: it.name }
    });
    // A link-local IPv6 address means nothing without the peer's own name for the link.
    let all = Vec::from_iter(all.filter(|it| !(it.ip.is_ipv6() && is_link_local(it.ip))));
    let chosen = filter.select(all.clone());
    if chosen.is_empty() {
        let all = Vec::from_iter(all.iter().map(Address::to_string)).join(", ");
        let all = if all.is_empty() { "no running interface" } else { &all };
        let message = format!("MUSTER_INTERFACES={filter} leaves no address; this host has {all}");
        return Err(io::Error::new(io::ErrorKind::AddrNotAvailable, message));
    }
    Ok(chosen)
}

/// The ports on which to listen. By default, any that the kernel picks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PortRange {
    first: u16,
    last: u16,
}

impl PortRange {
    /// Reads `any`, `50000`, `50000-50999` or `50000:50999`.
    pub fn parse(text: &str) -> Option<Self> {
        if text == "any" {
            return Some(Self::default());
        }
        let (first, last) = text.split_once(['-', ':']).unwrap_or((text, text));
        let (first, last) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        (1..=last).contains(&first).then_some(Self { first, last })
    }
}

impl fmt::Display for PortRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self { first: 0, .. } => f.write_str("any"),
            Self { first, last } if first == last => write!(f, "{first}"),
            Self { first, last } => write!(f, "{first}-{last}"),
        }
    }
}

/// A TCP socket for the family of `ip`: nonblocking, close-on-exec and above the standard streams.
pub fn socket(ip: IpAddr) -> io::Result<OwnedFd> {
    let family = if ip.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    super::above_stdio(rustix::net::socket_with(family, SocketType::STREAM, flags, None)?)
}

/// A nonblocking listener on one port of `ports`, which is reached at each of `addresses`. For
/// several, it is bound to all of the host's.
pub fn listen(addresses: &[Address], ports: PortRange) -> io::Result<TcpListener> {
    let ip = match addresses {
        [only] => only.ip,
        _ if addresses.iter().any(|it| it.ip.is_ipv6()) => Ipv6Addr::UNSPECIFIED.into(),
        _ => Ipv4Addr::UNSPECIFIED.into(),
    };
    // Processes that start together begin their search at different ports.
    let count = u32::from(ports.last - ports.first) + 1;
    for step in 0..count {
        let port = ports.first + ((std::process::id() + step) % count) as u16;
        let socket = socket(ip)?;
        // The last job's connections may linger on the port.
        sockopt::set_socket_reuseaddr(&socket, port != 0)?;
        if ip.is_ipv6() && ip.is_unspecified() {
            sockopt::set_ipv6_v6only(&socket, false)?;
        }
        let bound = rustix::net::bind(&socket, &SocketAddr::new(ip, port));
        match bound.and_then(|()| rustix::net::listen(&socket, i32::MAX)) {
            Ok(()) => return Ok(socket.into()),
            Err(Errno::ADDRINUSE | Errno::ACCESS) => {}
            Err(cause) => {
                return Err(io::Error::new(
                    cause.kind(),
                    format!("cannot listen on {ip}: {cause}"),
                ));
            }
        }
    }
    let message = format!(
        "no port of MUSTER_PORTS={ports} is free; each rank on a host needs its own, as does mpiexec"
    );
    Err(io::Error::new(io::ErrorKind::AddrInUse, message))
}
