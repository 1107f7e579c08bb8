//! The loop that joins the head to the user on one side and to the daemons on the other.

use std::io::Write;
use std::os::fd::AsFd;
use std::time::Instant;

use rustix::process::Pid;

use crate::events::{self, Event, Watch, readable};
use crate::front::{Console, Input};
use crate::head::{Action, Head};
use crate::output::{Forwarder, Progress};
use crate::protocol::Order;
use crate::{Error, own_line};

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
}

/// Runs the job to its end. That waits for a slow reader as long as it takes, unless we are told
/// to go.
pub fn run(head: Head, crew: &mut impl Crew, console: Console) -> Result<u8, Error> {
    let mut this = Supervisor { head, crew, console, forwarder: None, all_written: false };
    loop {
        this.settle();
        if this.all_written || this.head.is_out_of_patience(Instant::now()) {
            return Ok(this.head.status());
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
        let deadline = self.head.deadline().into_iter().chain(self.crew.deadline(&self.head)).min();
        for event in events::wait(watched, deadline)? {
            match event {
                Event::Console => self.read_console(),
                Event::Output => match self.forwarder.as_mut().map(Forwarder::progress) {
                    Some(Progress::Failed { status }) => self.head.fail(status, None),
                    _ => self.all_written = true,
                },
                _ => self.crew.handle(event, &mut self.head),
            }
            self.act();
        }
        Ok(())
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
            }
        }
        any
    }

    fn write(&mut self, lines: String) {
        match &mut self.forwarder {
            Some(forwarder) => forwarder.say(lines),
            // With standard error closed there is nowhere left to complain.
            None => _ = std::io::stderr().write_all(lines.as_bytes()),
        }
    }
}
