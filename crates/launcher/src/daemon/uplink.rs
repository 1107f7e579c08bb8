//! A daemon's connections to the head, and the lease that it holds on its own life.
//!
//! Threads of their own send heartbeats and read their echoes, so that starting ranks or a slow
//! file system costs no lease. Each echo sets a kernel timer that sends this process SIGKILL, which
//! takes the ranks with it. That works even if the daemon is stopped or gets no CPU.

use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use muster_transport::net::auth::{Handshake, MESSAGE_LEN, Step};
use muster_transport::net::interfaces::{self, Filter};
use nix::sys::signal::{SigEvent, SigevNotify, Signal};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;
use rustix::net::sockopt;

use crate::Error;
use crate::events::{Mailbox, mailbox};
use crate::protocol::{HEAD, Order, Purpose, Report, Timing, frames};
use crate::start::Ticket;

/// The head start that each of the head's addresses has over the next.
const STAGGER: Duration = Duration::from_millis(200);
/// It counts the time for which the host is suspended.
const CLOCK: ClockId = ClockId::CLOCK_BOOTTIME;

pub struct Uplink {
    /// `None` comes last, when the connection has ended.
    pub orders: Mailbox<Option<Order>>,
    reports: mpsc::Sender<Report>,
    ticket: Ticket,
    address: SocketAddr,
}

impl Uplink {
    /// Also returns the connection for output.
    pub fn connect(ticket: Ticket) -> Result<(Self, TcpStream), Error> {
        let address = choose_address(&ticket)?;
        let output = call(&ticket, address, Purpose::Output).map_err(unreachable(address))?;
        let control = call(&ticket, address, Purpose::Control).map_err(unreachable(address))?;
        let (reports, outgoing) = mpsc::channel();
        let timing = ticket.contact.timing;
        let start = || {
            let (post, orders) = mailbox()?;
            let incoming = control.try_clone()?;
            thread::Builder::new().name("orders".into()).spawn(move || {
                // Whatever went wrong, the daemon ends its ranks and the head names the host.
                let _ = read_orders(incoming, timing, &post);
                post(None);
            })?;
            let write = move || write_reports(control, timing, outgoing);
            thread::Builder::new().name("reports".into()).spawn(write)?;
            io::Result::Ok(orders)
        };
        let orders = start().map_err(Error::system("start the heartbeat"))?;
        Ok((Self { orders, reports, ticket, address }, output))
    }

    pub fn open_input(&self) -> Result<TcpStream, Error> {
        call(&self.ticket, self.address, Purpose::Input).map_err(unreachable(self.address))
    }

    pub fn send(&self, report: Report) {
        // A failed connection shows among the orders.
        let _ = self.reports.send(report);
    }
}

fn unreachable(address: SocketAddr) -> impl FnOnce(io::Error) -> Error {
    Error::system(format!("reach mpiexec at {address}"))
}

/// The first address at which the head proves itself. Those in a subnet of ours go first.
fn choose_address(ticket: &Ticket) -> Result<SocketAddr, Error> {
    let mut addresses = ticket.contact.addresses.clone();
    if let [only] = addresses[..] {
        return Ok(only);
    }
    let own = interfaces::addresses(&Filter::default()).unwrap_or_default();
    addresses
        .sort_by_key(|to| !own.iter().any(|it| !it.is_side_road() && it.is_neighbour(to.ip())));
    let (tried, results) = mpsc::channel();
    let mut failures = Vec::new();
    for address in addresses {
        let (ticket, tried) = (ticket.clone(), tried.clone());
        thread::Builder::new()
            .spawn(move || tried.send((address, call(&ticket, address, Purpose::Probe).map(drop))))
            .map_err(Error::system("start a thread"))?;
        match results.recv_timeout(STAGGER) {
            Ok((address, Ok(()))) => return Ok(address),
            Ok((address, Err(cause))) => failures.push(format!("{address}: {cause}")),
            Err(_) => {}
        }
    }
    drop(tried);
    for (address, result) in results {
        let Err(cause) = result else { return Ok(address) };
        failures.push(format!("{address}: {cause}"));
    }
    Err(Error::system("reach mpiexec")(io::Error::other(failures.join("; "))))
}

const KEEPALIVE: Duration = Duration::from_secs(60);

fn call(ticket: &Ticket, address: SocketAddr, purpose: Purpose) -> io::Result<TcpStream> {
    let limit = ticket.contact.timing.dialling();
    let mut stream = TcpStream::connect_timeout(&address, limit)?;
    stream.set_nodelay(true)?;
    // Only the control connection has heartbeats, and a firewall forgets one that is idle.
    sockopt::set_tcp_keepidle(&stream, KEEPALIVE)?;
    sockopt::set_socket_keepalive(&stream, true)?;
    stream.set_read_timeout(Some(limit))?;
    let (mut handshake, hello) = Handshake::call(&ticket.secret, purpose.party(ticket.host), HEAD)?;
    stream.write_all(&hello)?;
    loop {
        let mut bytes = [0; MESSAGE_LEN];
        let count = match stream.read(&mut bytes[..handshake.wanted()]) {
            Ok(0) => return Err(io::Error::other("it closed the connection")),
            Ok(count) => count,
            Err(error) => match error.kind() {
                io::ErrorKind::Interrupted => continue,
                io::ErrorKind::WouldBlock => return Err(io::ErrorKind::TimedOut.into()),
                _ => return Err(error),
            },
        };
        if let Step::Done { reply: Some(proof), .. } =
            handshake.receive(&bytes[..count]).map_err(io::Error::other)?
        {
            stream.write_all(&proof)?;
            stream.set_read_timeout(None)?;
            return Ok(stream);
        }
    }
}

fn read_orders(stream: TcpStream, timing: Timing, post: &impl Fn(Option<Order>)) -> io::Result<()> {
    let kill = SigevNotify::SigevSignal { signal: Signal::SIGKILL, si_value: 0 };
    // The last lease stands when the connection ends.
    let mut timer = std::mem::ManuallyDrop::new(Timer::new(CLOCK, SigEvent::new(kill))?);
    let mut renew = |from: Duration| {
        let Some(lease) = timing.lease() else { return Ok(()) };
        let end = Expiration::OneShot(from.saturating_add(lease).into());
        timer.set(end, TimerSetTimeFlags::TFD_TIMER_ABSTIME)
    };
    renew(CLOCK.now()?.into())?;
    let mut stream = BufReader::new(stream);
    loop {
        match frames::read(&mut stream)? {
            Order::Echo(stamp) => renew(stamp)?,
            order => post(Some(order)),
        }
    }
}

fn write_reports(
    mut stream: TcpStream,
    timing: Timing,
    reports: mpsc::Receiver<Report>,
) -> io::Result<()> {
    loop {
        stream.write_all(&frames::encode(&Report::Beat(CLOCK.now()?.into())))?;
        let next_beat = Instant::now() + timing.beat();
        while let Some(time) = next_beat.checked_duration_since(Instant::now()) {
            match reports.recv_timeout(time) {
                Ok(first) => {
                    let batch = [first].into_iter().chain(reports.try_iter());
                    stream.write_all(&Vec::from_iter(batch.flat_map(|it| frames::encode(&it))))?;
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
        }
    }
}
