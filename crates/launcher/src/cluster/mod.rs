//! A job with ranks on other hosts. The head has this process to itself, and every daemon, this
//! host's too, connects straight to it: no host depends on another, or on what started it.

mod gate;
mod input;
mod link;

use std::net::{Shutdown, TcpStream};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use rustix::process::Pid;

use crate::events::{Event, Mailbox, Watch, mailbox};
use crate::front::{self, Stopping};
use crate::head::Head;
use crate::job::{Job, Layout};
use crate::output::{Forwarder, Routes};
use crate::protocol::{Order, Purpose, Report, frames};
use crate::start::{Agents, Contact, Ended};
use crate::supervisor::{self, Crew};
use crate::{Error, processes};
use gate::Gate;
use link::Link;

#[derive(Default)]
struct Host {
    link: Option<Link>,
    /// The output thread reads it.
    output: Option<Arc<TcpStream>>,
    capacity: Option<usize>,
}

enum Stage {
    /// Waiting for all daemons to call. With no layout, that depends on their topologies.
    Calling(Option<(Layout, Routes)>),
    Surveying,
    Assigned,
}

struct Cluster<'a> {
    job: &'a Job,
    stage: Stage,
    hosts: Vec<Host>,
    /// Closed once all connections are made.
    gate: Option<Gate>,
    awaits_input: bool,
    agents: Agents,
    endings: Mailbox<Ended>,
    forwarder: Option<Forwarder>,
}

/// With no `layout`, all hosts are started and asked how many ranks they take.
pub fn run(job: &Job, layout: Option<Layout>) -> Result<u8, Error> {
    let work = |console| {
        let hosts =
            &job.hosts.all[..layout.as_ref().map_or(job.hosts.all.len(), |it| it.ranks.len())];
        // Two connections a host, and as many on their way in.
        let files = 4 * hosts.len()
            + gate::MAX_STRANGERS
            + 5 * job.options.remote.fan_out().min(hosts.len());
        let ranks = layout.as_ref().map_or(0, |layout| layout.appnums.len());
        let files = files + ranks * job.options.output.files_per_rank();
        let user_limit = processes::allow_open_files(files, &format!("{} hosts", hosts.len()))?;
        let stage = Stage::Calling(layout.map(|layout| with_routes(job, layout)).transpose()?);

        let secret = job.secret;
        let gate = Gate::open(&job.settings, secret, hosts.len())
            .map_err(Error::system("listen for the other hosts"))?;
        let policy = job.policy(true);
        let contact = Contact { addresses: gate.addresses.clone(), timing: policy.timing };
        let (post, endings) = mailbox().map_err(Error::system("make a socket"))?;
        let head = Head::new(policy, hosts.iter().map(|host| host.name.clone()), Instant::now());
        let mut cluster = Cluster {
            job,
            stage,
            hosts: hosts.iter().map(|_| Host::default()).collect(),
            gate: Some(gate),
            awaits_input: job.options.stdin.0.is_some(),
            agents: Agents::start(job, hosts, contact, secret, user_limit, post)?,
            endings,
            forwarder: None,
        };
        let status = supervisor::run(head, &mut cluster, console, job);
        // Hanging up is what lets the daemons go.
        (0..cluster.hosts.len()).for_each(|host| cluster.drop_host(host));
        cluster.gate = None;
        cluster.agents.dismiss();
        status
    };
    front::run(Stopping::Told, work, Vec::new)
}

fn with_routes(job: &Job, layout: Layout) -> Result<(Layout, Routes), Error> {
    let routes = job.routes(&layout)?;
    Ok((layout, routes))
}

fn check(result: Result<(), Error>, head: &mut Head) {
    if let Err(error) = result {
        head.fail(error.status(), Some(error.to_string()));
    }
}

impl Cluster<'_> {
    fn admit(&mut self, head: &mut Head) -> Result<(), Error> {
        let Some(mut gate) = self.gate.take() else { return Ok(()) };
        let proven = gate.serve().map_err(Error::system("accept a daemon's connection"))?;
        self.gate = Some(gate);
        for (purpose, number, stream) in proven {
            match purpose {
                Purpose::Input if std::mem::take(&mut self.awaits_input) => {
                    input::forward(stream).map_err(Error::system("start forwarding input"))?
                }
                Purpose::Control | Purpose::Output if head.is_awaited(number) => {
                    let host = &mut self.hosts[number];
                    match purpose {
                        Purpose::Control => host.link = Some(Link::new(stream)),
                        _ => host.output = Some(Arc::new(stream)),
                    }
                    if host.link.is_some() && host.output.is_some() {
                        head.called(number, Instant::now());
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn serve(&mut self, number: usize, head: &mut Head) {
        let Host { link, capacity, .. } = &mut self.hosts[number];
        let deliver = |report| {
            if let Report::Capacity(ranks) = report {
                *capacity = Some(ranks);
            }
            head.report(number, report, Instant::now());
        };
        if let Some(Err(error)) = link.as_mut().map(|link| link.serve(deliver)) {
            *link = None;
            head.broken(number, &error.to_string());
        }
    }

    /// Takes the next step towards the start, if all daemons have taken the last.
    fn advance(&mut self, head: &mut Head) -> Result<(), Error> {
        let is_ready = |host: &Host| match self.stage {
            Stage::Calling(_) => host.link.is_some() && host.output.is_some(),
            Stage::Surveying => host.link.is_some() && host.capacity.is_some(),
            Stage::Assigned => false,
        };
        if !self.hosts.iter().all(is_ready) {
            return Ok(());
        }
        let job = self.job;
        let (layout, routes) = match std::mem::replace(&mut self.stage, Stage::Assigned) {
            Stage::Calling(Some(known)) => known,
            Stage::Calling(None) => {
                self.stage = Stage::Surveying;
                self.tell(None, Order::Survey(job.options.binding.clone()), head);
                return Ok(());
            }
            _ => {
                let capacities = Vec::from_iter(self.hosts.iter().filter_map(|host| host.capacity));
                with_routes(job, job.lay_out(Some(&capacities))?)?
            }
        };
        head.place(&layout.ranks);
        let outputs = self.hosts.iter().filter_map(|host| host.output.clone());
        // What is spawned on a host comes as one more rank.
        let streams = (layout.appnums.len() as u32..).zip(&layout.ranks);
        let streams = streams.map(|(spawned, ranks)| [&ranks[..], &[spawned]].concat());
        let forwarder = Forwarder::collect(routes, outputs.zip(streams).collect());
        self.forwarder = Some(forwarder.map_err(Error::system("start forwarding output"))?);
        for host in 0..layout.ranks.len() {
            self.tell(Some(host), Order::Prepare(Box::new(job.assignment(&layout, host))), head);
        }
        Ok(())
    }
}

impl Crew for Cluster<'_> {
    fn watch(&self) -> Vec<Watch<'_>> {
        let hosts = self.hosts.iter().enumerate();
        let links = hosts
            .filter_map(|(number, host)| Some((Event::Link(number), host.link.as_ref()?.watch())));
        links.chain(self.gate.iter().flat_map(Gate::watch)).chain([self.endings.watch()]).collect()
    }

    fn deadline(&self, head: &Head) -> Option<Instant> {
        head.call_deadline()
    }

    fn handle(&mut self, event: Event, head: &mut Head) {
        match event {
            Event::Link(number) => self.serve(number, head),
            Event::Callers => check(self.admit(head), head),
            _ => {
                for Ended { host, text } in self.endings.take_all() {
                    // Once a daemon has called, what started it is of no concern.
                    let names = match host.map(|host| host as usize) {
                        Some(host) => {
                            head.is_awaited(host).then(|| self.job.hosts.all[host].name.clone())
                        }
                        None => head.awaited(),
                    };
                    if let Some(names) = names {
                        head.fail(1, Some(format!("cannot start a daemon on {names}: {text}")));
                    }
                }
            }
        }
    }

    fn reap(&mut self, _: Option<Pid>, _: &mut Head) {}

    fn settle(&mut self, head: &mut Head) {
        if head.call_deadline().is_some_and(|at| Instant::now() >= at) {
            let limit = self.job.policy(true).timing.start().unwrap_or_default().as_secs_f64();
            let (names, said) = (head.awaited().unwrap_or_default(), self.agents.complaints());
            head.fail(1, Some(format!("no daemon has called from {names} in {limit} s{said}")));
        }
        check(self.advance(head), head);
        if matches!(self.stage, Stage::Assigned) && !self.awaits_input {
            self.gate = None;
        }
    }

    fn tell(&mut self, host: Option<usize>, order: Order, _: &mut Head) {
        let frame = Rc::from(frames::encode(&order));
        let hosts = host.map_or(0..self.hosts.len(), |host| host..host + 1);
        for link in self.hosts[hosts].iter_mut().filter_map(|host| host.link.as_mut()) {
            link.send(Rc::clone(&frame));
        }
    }

    fn drop_host(&mut self, host: usize) {
        if let Some(output) = std::mem::take(&mut self.hosts[host]).output {
            // The output thread reads what has come, and then sees the end, as it does if this fails.
            let _ = output.shutdown(Shutdown::Read);
        }
    }

    fn take_forwarder(&mut self) -> Option<Forwarder> {
        self.forwarder.take()
    }
}
