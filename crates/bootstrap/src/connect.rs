//! Choosing and opening a rank's transport.

use std::io;
use std::sync::Arc;

use muster_transport::abroad::{Name, Terms};
use muster_transport::net::{Card, CardError, Job, Mixed, interfaces};
use muster_transport::ofi::{Endpoint, Modes, Ofi, OfiError, Wish};
use muster_transport::shm::{self, Segment, SharedMemory};
use muster_transport::tcp::{Listener, Tcp};
use muster_transport::{Directory, Process, Transport};

use crate::membership::say;
use crate::settings::TransportChoice::{self, Auto, Shm};
use crate::{JoinError, Membership, Settings};

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(transparent)]
    Join(#[from] JoinError),
    #[error("MUSTER_TRANSPORT=shm cannot serve a job on several hosts")]
    SeveralHosts,
    #[error("cannot set up the network: {0}")]
    Network(#[from] io::Error),
    #[error("MUSTER_TRANSPORT=ofi cannot be had: {0}")]
    Ofi(OfiError),
    #[error("cannot work with rank {0}: {1}")]
    Card(usize, CardError),
    #[error("the ranks disagree on {what}: rank {rank} has {theirs}, and this one {ours}")]
    Disagreement { what: &'static str, rank: usize, theirs: String, ours: String },
}

/// Opens the transport to all ranks of the job. Every rank calls this, once.
pub fn connect(
    settings: &Settings,
    membership: &mut Membership,
) -> Result<Box<dyn Transport>, ConnectError> {
    let near = join_segment(settings, membership).map_err(JoinError::Segment)?;
    let (choice, one_host) = (settings.transport, membership.local_size == membership.size);
    let is_speaker = membership.verbose && membership.rank == 0;
    if matches!(choice, Auto | Shm) && one_host {
        membership.skip_exchange();
        if is_speaker {
            say(&format!("transport: {}", explain_shared_memory(choice)));
        }
        return Ok(Box::new(near));
    }
    let mut network =
        Network::open(settings, membership.size, one_host, membership.fault_tolerant)?;
    let directory = Arc::new(membership.exchange(&network.card.encode())?);
    network.agree(&directory)?;
    if is_speaker {
        say(&format!("transport: {}", network.explain()));
    }
    let (me, report) = (Process(membership.rank as u32), membership.reporter());
    let reporter = Box::new(move |rank: Process, reason: &str| report(rank.index(), reason));
    let job = Job::new(me, membership.secret, directory.clone(), settings.failure_time, reporter);
    let tcp = Tcp::new(network.listener, job)?;
    Ok(match network.endpoint {
        Ok(endpoint) => {
            Box::new(Mixed::new(near, Ofi::new(endpoint, tcp)?, directory, me, choice == Auto)?)
        }
        Err(_) => Box::new(Mixed::new(near, tcp, directory, me, choice == Auto)?),
    })
}

/// What the transport needs in order to reach other worlds.
pub fn terms(settings: &Settings, membership: &Membership) -> Terms {
    let (rank, size, report) =
        (membership.rank as u32, membership.size as u32, membership.reporter());
    Terms {
        name: Name { world: membership.world_id, rank, size },
        fate: membership.fate,
        interfaces: settings.interfaces.clone(),
        ports: settings.ports,
        failure_time: settings.failure_time,
        complain: Arc::new(move |process, reason| match process.is_foreign() {
            true => say(&format!("rank {rank} gives up on {reason}")),
            false => report(process.index(), reason),
        }),
    }
}

/// What a job on one host or on several would use, as far as this host can tell, and why.
pub fn explain_transport(settings: &Settings, one_host: bool) -> Result<String, ConnectError> {
    match settings.transport {
        choice @ (Auto | Shm) if one_host => Ok(explain_shared_memory(choice).to_owned()),
        _ => Ok(Network::open(settings, 1, one_host, false)?.explain()),
    }
}

fn explain_shared_memory(choice: TransportChoice) -> &'static str {
    match choice {
        Auto => "shm, since all ranks are on one host",
        _ => "shm, since MUSTER_TRANSPORT=shm",
    }
}

fn join_segment(settings: &Settings, membership: &mut Membership) -> io::Result<SharedMemory> {
    if let Some(launcher) = membership.launcher_pid.filter(|_| settings.single_copy) {
        shm::admit_descendants_of(launcher);
    }
    let file = membership.segment.take().expect("a new member has the segment");
    let segment = Segment::map(file, membership.local_size)?;
    let me = Process(membership.local_rank as u32);
    // SAFETY: the launcher gives each rank to one process, and its segment is taken only once.
    unsafe { SharedMemory::new(segment, me, settings.single_copy) }
}

/// All that a rank can offer, before it knows what the others can.
struct Network {
    choice: TransportChoice,
    listener: Listener,
    /// Or why libfabric is not used.
    endpoint: Result<Endpoint, String>,
    card: Card,
}

impl Network {
    fn open(
        settings: &Settings,
        ranks: usize,
        one_host: bool,
        fault_tolerant: bool,
    ) -> Result<Self, ConnectError> {
        let choice = settings.transport;
        if choice == Shm {
            return Err(ConnectError::SeveralHosts);
        }
        let listener = Listener::new(&settings.interfaces, settings.ports, one_host)?;
        let mut endpoint = Err(String::new());
        if choice != TransportChoice::Tcp {
            let all = interfaces::addresses(&settings.interfaces)?;
            let addresses = Vec::from_iter(listener.addresses().iter().chain(&all).map(|it| it.ip));
            let (hardware_only, modes) = (choice == Auto, Modes::AsOffered);
            let wish = Wish { ranks, hardware_only, fault_tolerant, addresses: &addresses, modes };
            endpoint = match Endpoint::open(wish) {
                Err(error) if choice != Auto => return Err(ConnectError::Ofi(error)),
                result => result.map_err(|error| error.to_string()),
            };
        }
        let mut card = Card { choice: choice.to_string(), ..Card::default() };
        listener.publish(&mut card);
        endpoint.iter().for_each(|endpoint| endpoint.publish(&mut card));
        Ok(Self { choice, listener, endpoint, card })
    }

    /// Keeps libfabric only if all have the same provider. All read the same cards, so all agree.
    fn agree(&mut self, directory: &Directory) -> Result<(), ConnectError> {
        for rank in 0..directory.size() {
            let card = match Card::decode(directory.card(Process(rank as u32))) {
                // It died before it had one.
                Err(CardError::Empty) => continue,
                card => card.map_err(|error| ConnectError::Card(rank, error))?,
            };
            let differ = |what, theirs, ours: &str| {
                Err(ConnectError::Disagreement { what, rank, theirs, ours: ours.to_owned() })
            };
            let ours = &self.card.provider;
            if card.choice != self.card.choice {
                return differ("MUSTER_TRANSPORT", card.choice, &self.card.choice);
            } else if card.provider != *ours && self.choice != Auto {
                return differ("libfabric's provider", card.provider, ours);
            } else if card.provider != *ours && self.endpoint.is_ok() {
                self.endpoint = Err(format!("rank {rank} lacks libfabric's provider {ours}"));
            }
        }
        Ok(())
    }

    fn explain(&self) -> String {
        let addresses = self.listener.addresses().iter().map(ToString::to_string);
        let network = match &self.endpoint {
            Ok(endpoint) => format!("ofi ({})", endpoint.describe()),
            Err(_) => format!("tcp ({})", Vec::from_iter(addresses).join(", ")),
        };
        let why = match (self.choice, &self.endpoint) {
            (Auto, Ok(_)) => "that is a hardware provider",
            (Auto, Err(reason)) => reason,
            (forced, _) => return format!("{network}, since MUSTER_TRANSPORT={forced}"),
        };
        format!("shm within a host and {network} between hosts, since {why}")
    }
}

#[cfg(test)]
mod tests {
    use muster_transport::create_directory;
    use muster_transport::net::interfaces::Filter;

    use super::*;

    /// A software provider on loopback stands in for a hardware one.
    #[test]
    fn libfabric_is_kept_only_if_every_living_rank_has_the_provider() {
        let interfaces = Filter::parse("127.0.0.1").unwrap();
        let settings =
            Settings { transport: TransportChoice::Ofi, interfaces, ..Settings::default() };
        let outcome = |choice: TransportChoice, provider: Option<&str>| {
            let mut network = Network::open(&settings, 3, true, false).unwrap();
            (network.choice, network.card.choice) = (choice, choice.to_string());
            let provider = provider.unwrap_or(&network.card.provider).to_owned();
            let other = Card { provider, ..network.card.clone() };
            let cards = [(0, network.card.encode()), (1, Vec::new()), (1, other.encode())];
            let agreed = network.agree(&Directory::map(create_directory(&cards).unwrap()).unwrap());
            agreed.map_or_else(|error| error.to_string(), |()| network.explain())
        };
        assert!(outcome(Auto, None).starts_with("shm within a host and ofi (libfabric"));
        assert!(
            outcome(Auto, Some(""))
                .contains("tcp (lo 127.0.0.1) between hosts, since rank 2 lacks")
        );
        assert!(outcome(TransportChoice::Ofi, Some("efa")).contains("provider: rank 2 has efa"));
    }
}
