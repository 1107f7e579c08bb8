//! Asking libfabric what it offers, and choosing among that.

use std::ffi::c_int;
use std::net::IpAddr;
use std::path::Path;
use std::ptr::{NonNull, null};

use super::library::{Library, OfiError, text};
use super::sys::*;

/// The providers that are used without being asked for, best first. The list is fixed so that a
/// new release of libfabric cannot change a job's network.
const HARDWARE: [&str; 5] = ["cxi", "efa", "opx", "psm2", "verbs"];
/// What their drivers make. Without any, loading libfabric would only cost time.
const DEVICES: [&str; 3] = ["/dev/infiniband", "/dev/cxi0", "/dev/hfi1_0"];
/// Providers that run over the host's IP interfaces, best first.
const SOFTWARE: [&str; 4] = ["tcp", "net", "sockets", "udp"];

/// Those whose adapter does the writing, and stops when a region is closed. Software goes on with a
/// write that it has begun, whenever the rest arrives, even after `fi_av_remove`.
const REVOKING: [&str; 2] = ["cxi", "verbs;ofi_rxm"];

/// Which provider to open.
#[derive(Clone, Copy)]
pub struct Wish<'a> {
    /// The size of the job.
    pub ranks: usize,
    pub hardware_only: bool,
    /// The job goes on after a death, so memory that is lent must be safe from the dead.
    pub fault_tolerant: bool,
    /// The addresses that a software provider may use, best first.
    pub addresses: &'a [IpAddr],
    pub modes: Modes,
}

/// Software providers demand nothing, so the tests make them behave as others do.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Modes {
    #[default]
    AsOffered,
    /// Local registration, virtual addresses and the provider's keys, as for `verbs`.
    Strict,
    NoRma,
}

/// One way to open an endpoint: an `fi_info`, and what matters in it.
pub struct Provider {
    pub(super) library: &'static Library,
    pub(super) info: NonNull<Info>,
    /// With its utility layers, as in `verbs;ofi_rxm`.
    pub name: String,
    pub domain: String,
    fabric: String,
    address: Option<IpAddr>,
    pub has_rma: bool,
    pub(super) mr_mode: c_int,
    pub(super) key_size: usize,
    pub(super) inject_size: usize,
    pub(super) max_message: usize,
    pub(super) receives: usize,
}

impl Provider {
    pub(super) fn choose(wish: Wish) -> Result<Self, OfiError> {
        if wish.hardware_only && !DEVICES.iter().any(|device| Path::new(device).exists()) {
            return Err(OfiError::NoProvider("the host has no RDMA device".to_owned()));
        }
        let library = Library::get()?;
        let mut offers = Vec::new();
        if wish.modes != Modes::NoRma {
            offers = Self::offers(library, FI_RMA | FI_WRITE | FI_REMOTE_WRITE, wish.modes)?;
        }
        offers.extend(Self::offers(library, 0, wish.modes)?);
        offers.retain(|it| !(it.has_rma && wish.fault_tolerant) || REVOKING.contains(&&*it.name));
        let mut names = Vec::from_iter(offers.iter().map(|offer| offer.name.clone()));
        let ranked = offers.into_iter().filter_map(|offer| Some((offer.rank(wish)?, offer)));
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, offer)| offer).ok_or_else(|| {
            names.sort();
            names.dedup();
            let lack = match names.join(", ") {
                names if names.is_empty() => "no provider of reliable datagrams".to_owned(),
                names if wish.hardware_only => format!("no hardware provider, only {names}"),
                names => format!("{names} on no interface that MUSTER_INTERFACES allows"),
            };
            let asked = std::env::var_os("FI_PROVIDER");
            let asked = asked.map(|it| format!(" for FI_PROVIDER={}", it.display()));
            let (version, asked) = (library.version(), asked.unwrap_or_default());
            OfiError::NoProvider(format!("libfabric {version} has {lack}{asked}"))
        })
    }

    /// Lower is better: a provider of its own goes before one with a utility layer.
    /// `None` will not do.
    fn rank(&self, wish: Wish) -> Option<(usize, bool, bool, usize)> {
        let class = HARDWARE.iter().chain(&SOFTWARE).position(|name| *name == self.core());
        let place = wish.addresses.iter().position(|ip| Some(*ip) == self.address);
        let is_allowed = place.is_some() || !SOFTWARE.contains(&self.core());
        // That fabric leaves it to the program to cope with a receiver that is not ready.
        (is_allowed && self.fabric != "efa-direct" && (self.is_hardware() || !wish.hardware_only))
            .then_some((
                class.unwrap_or(usize::MAX),
                self.name.contains(';'),
                self.name.ends_with("ofi_rxd"),
                place.unwrap_or(usize::MAX),
            ))
    }

    pub(super) fn core(&self) -> &str {
        self.name.split(';').next().unwrap_or_default()
    }

    fn is_hardware(&self) -> bool {
        HARDWARE.contains(&self.core())
    }

    pub(super) fn error(&self, call: &'static str, code: c_int) -> OfiError {
        self.library.error(&self.name, call, code)
    }

    /// The hints name every mode that is honoured, so no provider that needs another is offered.
    /// They ask for no ordering: packets are numbered.
    fn offers(library: &'static Library, caps: u64, modes: Modes) -> Result<Vec<Self>, OfiError> {
        // SAFETY: libfabric makes each `fi_info` with all its attributes, and frees it here.
        unsafe {
            let Some(hints) = (library.dupinfo)(null()).as_mut() else {
                return Err(library.error("any", "fi_allocinfo", libc::ENOMEM));
            };
            hints.caps = FI_MSG | FI_SEND | FI_RECV | FI_REMOTE_COMM | FI_LOCAL_COMM | caps;
            hints.mode = FI_CONTEXT | FI_CONTEXT2;
            (*hints.ep_attr).r#type = FI_EP_RDM;
            let domain = &mut *hints.domain_attr;
            (domain.threading, domain.data_progress) = (FI_THREAD_DOMAIN, FI_PROGRESS_MANUAL);
            domain.resource_mgmt = FI_RM_ENABLED;
            domain.mr_mode =
                if modes == Modes::Strict { FI_MR_BASIC } else { STRICT | FI_MR_ENDPOINT };
            let list = library.getinfo(hints);
            (library.freeinfo)(hints);
            let list = match list {
                Err(FI_ENODATA) => return Ok(Vec::new()),
                list => list.map_err(|code| library.error("any", "fi_getinfo", code))?,
            };
            let infos = std::iter::successors(list.as_ref(), |info| info.next.as_ref());
            let copies = infos.filter_map(|info| NonNull::new((library.dupinfo)(info)));
            let offers = copies.map(|info| Self::read(library, info, caps != 0)).collect();
            (library.freeinfo)(list);
            Ok(offers)
        }
    }

    /// # Safety
    /// `info` came from `fi_getinfo`, and becomes the result's.
    unsafe fn read(library: &'static Library, info: NonNull<Info>, has_rma: bool) -> Self {
        // SAFETY: such an `fi_info` has all its attributes, and an address of its format.
        unsafe {
            let it = info.as_ref();
            let (fabric, domain) = (&*it.fabric_attr, &*it.domain_attr);
            let is_ip = (FI_SOCKADDR..=FI_SOCKADDR_IN6).contains(&it.addr_format);
            let address = (is_ip && !it.src_addr.is_null())
                .then(|| ip_of(std::slice::from_raw_parts(it.src_addr, it.src_addrlen)));
            Self {
                library,
                info,
                name: text(fabric.prov_name),
                domain: text(domain.name),
                fabric: text(fabric.name),
                address: address.flatten(),
                has_rma,
                mr_mode: if domain.mr_mode & FI_MR_BASIC != 0 { STRICT } else { domain.mr_mode },
                key_size: domain.mr_key_size,
                inject_size: (*it.tx_attr).inject_size,
                max_message: (*it.ep_attr).max_msg_size,
                receives: (*it.rx_attr).size,
            }
        }
    }
}

const STRICT: c_int = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;

/// The address in a `sockaddr_in` or `sockaddr_in6`.
fn ip_of(socket_address: &[u8]) -> Option<IpAddr> {
    match u16::from_ne_bytes(*socket_address.first_chunk()?).into() {
        libc::AF_INET => Some((*socket_address.get(4..)?.first_chunk::<4>()?).into()),
        libc::AF_INET6 => Some((*socket_address.get(8..)?.first_chunk::<16>()?).into()),
        _ => None,
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        // SAFETY: it came from `dupinfo`.
        unsafe { (self.library.freeinfo)(self.info.as_ptr()) };
    }
}
