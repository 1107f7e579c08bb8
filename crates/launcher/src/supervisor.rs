//! The loop that joins the head to the user on one side and to the daemons on the other.

use std::collections::HashMap;
use std::io::Write;
use std::os::fd::AsFd;
use std::time::Instant;

use muster_bootstrap::names::NameCall;
use muster_bootstrap::wire::Message;
use rustix::process::Pid;

use crate::events::{self, Event, Watch, readable};
use crate::front::{Console, Input};
use crate::head::{Action, Head};
use crate::job::Job;
use crate::output::{Forwarder, Progress};
use crate::protocol::Order;
use crate::spawned::Commission;
use crate::status::Desk;
use crate::trace::Trace;
use crate::{Error, own_line, say};

/// The job's daemons, as the head's process sees them.
pub trait Crew {
    fn watch(&self) -> Vec<Watch<'_>>;
    fn deadline(&self, head: &Head) -> Option<Instant>;
    fn handle(&mut self, event: Event, head: &mut Head);
    /// Children of this process have ended, and this one was the first.
    fn reap(&mut self, first: Option<Pid>, head: &mut Head);
    /// Ends a round of events.
    fn settle(&mut self, head: &mut Head);
    /// To one host, or to all.
    fn tell(&mut self, host: Option<usize>, order: Order, head: &mut Head);
    fn drop_host(&mut self, host: usize);
    /// Gives it up once, as soon as it exists.
    fn take_forwarder(&mut self) -> Option<Forwarder>;
}

struct Supervisor<'a, C> {
    head: Head,
    crew: &'a mut C,
    console: Console,
    forwarder: Option<Forwarder>,
    all_written: bool,
    commission: Option<&'a Commission>,
    /// What the job and its offspring have published, unless a job above keeps that.
    names: HashMap<String, Vec<u8>>,
    desk: Desk,
    trace: Option<Trace>,
}

/// Runs the job to its end. That waits for a slow reader as long as it takes, unless we are told
/// to go.
pub fn run(mut head: Head, crew: &mut impl Crew, console: Console, job: &Job) -> Result<u8, Error> {
    let (commission, names) = (job.commission.as_ref(), HashMap::new());
    commission.inspect(|_| head.set_spawned());
    let desk = Desk::open(job).map_err(Error::system("listen for `muster status`"))?;
    let trace = job.trace.as_ref().map(|(path, file)| Trace::start(file.try_clone()?, path));
    let trace = trace.transpose().map_err(Error::system("start the trace"))?;
    let (forwarder, all_written) = (None, false);
    let mut this =
        Supervisor { head, crew, console, forwarder, all_written, commission, names, desk, trace };
    loop {
        this.settle();
        if this.all_written || this.head.is_out_of_patience(Instant::now()) {
            commission.inspect(|it| it.conclude(this.head.cause(), this.head.ending()));
            let unwritten = this.trace.and_then(|trace| trace.finish().err()).inspect(|it| say(it));
            let status = Some(this.head.status()).filter(|&status| status != 0);
            return Ok(status.or(unwritten.map(|error| error.status())).unwrap_or(0));
        }
        this.wait()?;
    }
}

impl<C: Crew> Supervisor<'_, C> {
    fn wait(&mut self) -> Result<(), Error> {
        // Deaths come before messages: an abort may be only the echo of a death.
        let mut watched = self.console.watch();
        watched.extend(self.forwarder.iter().map(|it| readable(Event::Output, it.as_fd())));
        watched.extend(self.crew.watch());
        watched.extend(self.commission.and_then(Commission::watch));
        watched.extend(self.desk.watch().into_iter().chain(self.trace.iter().map(Trace::watch)));
        let deadline = self.head.deadline().into_iter().chain(self.crew.deadline(&self.head)).min();
        for event in events::wait(watched, deadline)? {
            match event {
                Event::Console => self.read_console(),
                Event::Output => match self.forwarder.as_mut().map(Forwarder::progress) {
                    Some(Progress::Failed { status }) => self.head.fail(status, None),
                    _ => self.all_written = true,
                },
                Event::Root => _ = self.commission.inspect(|it| it.hear(&mut self.head)),
                Event::Asker => self
                    .desk
                    .accept()
                    .into_iter()
                    .for_each(|asker| self.head.ask_for_status(asker, Instant::now())),
                Event::Traced => self.confirm_trace(),
                _ => self.crew.handle(event, &mut self.head),
            }
            self.act();
        }
        Ok(())
    }

    fn confirm_trace(&mut self) {
        for written in self.trace.iter().flat_map(Trace::take_written) {
            match written {
                Ok(host) => self.crew.tell(Some(host), Order::Traced, &mut self.head),
                Err(error) => self.head.fail(error.status(), Some(error.to_string())),
            }
        }
    }

    fn read_console(&mut self) {
        while let Some(input) = self.console.read() {
            match input {
                Input::Signal(received) => self.head.signalled(received, Instant::now()),
                Input::Children(first) => self.crew.reap(first, &mut self.head),
                Input::FrontDied => self.head.abandon(Instant::now()),
            }
            self.act();
        }
    }

    fn settle(&mut self) {
        loop {
            self.crew.settle(&mut self.head);
            self.forwarder = self.forwarder.take().or_else(|| self.crew.take_forwarder());
            self.head.tick(Instant::now());
            if self.act() {
                continue;
            }
            let Some(words) = self.head.last_words(Instant::now()) else { return };
            match &mut self.forwarder {
                Some(forwarder) => forwarder.finish(words),
                None => {
                    self.write(words);
                    self.all_written = true;
                }
            }
        }
    }

    /// Does what the head has decided. Returns whether there was anything.
    fn act(&mut self) -> bool {
        let actions = self.head.take_actions();
        let any = !actions.is_empty();
        for action in actions {
            match action {
                Action::Tell(host, order) => self.crew.tell(Some(host), order, &mut self.head),
                Action::TellAll(order) => self.crew.tell(None, order, &mut self.head),
                Action::Drop(host) => self.crew.drop_host(host),
                Action::Say(line) => self.write(own_line(&line)),
                Action::Status(asker, ranks) => self.desk.answer(asker, ranks),
                Action::Trace { host, rank, records } => {
                    if let Some(trace) = &self.trace {
                        trace.add(host, rank, records);
                    }
                }
                Action::Name(host, errand, call) => {
                    let port = NameCall::decode(&call).and_then(|call| self.answer(call));
                    let order = Order::Port { errand, port: port.unwrap_or_default() };
                    self.crew.tell(Some(host), order, &mut self.head);
                }
            }
        }
        any
    }

    fn answer(&mut self, call: NameCall) -> Option<Vec<u8>> {
        if let Some(daemon) = self.commission.and_then(Commission::daemon) {
            return call.ask(daemon).ok();
        }
        match call {
            // A rank that replaces a dead one may take its name over.
            NameCall::Publish(service, port) => self.names.insert(service, port),
            NameCall::Unpublish(service, port) if self.names.get(&service) == Some(&port) => {
                self.names.remove(&service)
            }
            NameCall::Unpublish(..) => None,
            NameCall::Lookup(service) => self.names.get(&service).cloned(),
        }
    }

    fn write(&mut self, lines: String) {
        match &mut self.forwarder {
            Some(forwarder) => forwarder.say(lines),
            // With standard error closed there is nowhere left to complain.
            None => _ = std::io::stderr().write_all(lines.as_bytes()),
        }
    }
}
