//! A daemon in a process of its own, which takes its orders over the network.

use std::io::{self, PipeReader, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsFd;

use muster_transport::net::auth::Secret;

use super::Daemon;
use super::uplink::Uplink;
use crate::events::{self, Event, readable};
use crate::front::{Console, Input};
use crate::output::{Progress, Routes};
use crate::placement::Topology;
use crate::plan::Plan;
use crate::protocol::{Order, Report};
use crate::start::Ticket;
use crate::{Error, processes, signals};

/// Serves until the head hangs up. An error means that the head was never reached.
pub fn serve(ticket: Ticket, console: Console) -> Result<u8, Error> {
    let secret = ticket.secret;
    let (uplink, output) = Uplink::connect(ticket)?;
    if let Err(error) = work(&uplink, output, secret, console) {
        uplink.send(error.into());
        processes::kill_descendants(&[]);
        uplink.send(Report::Done(Vec::new()));
        while uplink.orders.next().flatten().is_some() {}
    }
    Ok(0)
}

fn work(
    uplink: &Uplink,
    output: TcpStream,
    secret: Secret,
    mut console: Console,
) -> Result<(), Error> {
    let Some((plan, input)) = prepare(uplink)? else { return Ok(()) };
    let routes = || Routes::relay(plan.ranks.len(), output);
    let (mut daemon, forwarder) = Daemon::start(&plan, secret, routes, input)?;
    let (mut forwarder, mut finishing) = (Some(forwarder), false);
    loop {
        daemon.settle();
        daemon.take_reports().into_iter().for_each(|report| uplink.send(report));
        if daemon.is_done() && !std::mem::replace(&mut finishing, true) {
            forwarder.iter_mut().for_each(|forwarder| forwarder.finish(String::new()));
        }
        let mut watched = console.watch();
        watched.push(uplink.orders.watch());
        watched.extend(forwarder.iter().map(|it| readable(Event::Output, it.as_fd())));
        watched.extend(daemon.watch());
        for event in events::wait(watched, daemon.deadline())? {
            match event {
                Event::Console => read_console(&mut console, &mut daemon, uplink),
                Event::Mail => {
                    for order in uplink.orders.take_all() {
                        match order {
                            // The user's terminal is not ours.
                            Some(Order::Interrupt { signal, .. }) => {
                                daemon.obey(Order::Interrupt { signal, from_terminal: false })
                            }
                            Some(order) => daemon.obey(order),
                            None => {
                                daemon.obey(Order::Kill);
                                return Ok(());
                            }
                        }
                    }
                }
                Event::Output => match forwarder.as_mut().map(|it| it.progress()) {
                    Some(Progress::Failed { .. }) => daemon.obey(Order::Kill),
                    _ => forwarder = None,
                },
                _ => daemon.handle(event),
            }
        }
    }
}

fn read_console(console: &mut Console, daemon: &mut Daemon, uplink: &Uplink) {
    while let Some(input) = console.read() {
        match input {
            Input::Signal(received) if signals::ENDING.contains(&received.signal) => {
                uplink.send(Report::Signalled(received.signal as i32))
            }
            Input::Children(first) => daemon.reap(first),
            // Whatever started us has done its part.
            Input::Signal(_) | Input::FrontDied => {}
        }
    }
}

/// All that comes before the order to start. `None` if the head hangs up instead.
fn prepare(uplink: &Uplink) -> Result<Option<(Plan, Option<PipeReader>)>, Error> {
    let mut prepared = None;
    while let Some(order) = uplink.orders.next().flatten() {
        match order {
            Order::Survey(binding) => {
                let capacity = binding.capacity(&binding.narrow(Topology::inherited()?)?);
                uplink.send(Report::Capacity(capacity.unwrap_or(0)));
            }
            Order::Prepare(mut assignment) => {
                assignment.move_here()?;
                let plan = Plan::new(*assignment)?;
                let input = plan.stdin_rank.map(|_| pipe_from(uplink.open_input()?)).transpose()?;
                uplink.send(Report::Prepared(plan.notes.clone()));
                prepared = Some((plan, input));
            }
            Order::Start => return Ok(prepared),
            _ => {}
        }
    }
    Ok(None)
}

/// The socket itself would not do: a program cannot open it as `/dev/stdin`.
fn pipe_from(mut socket: TcpStream) -> Result<PipeReader, Error> {
    let (reader, mut writer) = io::pipe().map_err(Error::system("make a pipe"))?;
    let copy = move || {
        // Not `io::copy`: its splice locks the pipe while it waits, and the rank could not exit.
        let mut chunk = vec![0; 64 << 10];
        loop {
            match socket.read(&mut chunk) {
                Ok(count @ 1..) if writer.write_all(&chunk[..count]).is_ok() => {}
                Ok(_) => return,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // The rank must not take input that was cut off for all of it.
                Err(_) => return std::mem::forget(writer),
            }
        }
    };
    let thread = std::thread::Builder::new().name("input".into());
    thread.spawn(copy).map_err(Error::system("start forwarding input"))?;
    Ok(reader)
}
