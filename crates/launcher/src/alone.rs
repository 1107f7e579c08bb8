//! A job on this host alone. Its head and its one daemon share a process, and no port is opened.

use std::time::Instant;

use rustix::process::Pid;

use crate::daemon::Daemon;
use crate::events::{Event, Watch};
use crate::front::{self, Stopping};
use crate::head::Head;
use crate::job::{Job, Layout};
use crate::output::Forwarder;
use crate::plan::Plan;
use crate::protocol::{Order, Report};
use crate::supervisor::{self, Crew};
use crate::{Error, say};

struct Alone<'a> {
    daemon: Daemon<'a>,
    forwarder: Option<Forwarder>,
}

pub fn run(job: &Job, layout: &Layout) -> Result<u8, Error> {
    let plan = Plan::new(job.assignment(layout, 0))?;
    if job.options.verbose {
        say(&format_args!("{} is this host, and the job's only one", plan.host));
    }
    plan.notes.iter().for_each(|note| say(note));
    let work = |console| {
        let now = Instant::now();
        let mut head = Head::new(job.policy(false), [plan.host.clone()], now);
        head.place(&layout.ranks);
        head.called(0, now);
        head.report(0, Report::Prepared(Vec::new()), now);
        let routes = || job.routes(layout);
        // The rank reads our own descriptor, in our process group, so input is never copied and
        // the terminal's job control works on the whole job.
        let (daemon, forwarder) = Daemon::start(&plan, job.secret, routes, None)?;
        supervisor::run(head, &mut Alone { daemon, forwarder: Some(forwarder) }, console, job)
    };
    front::run(Stopping::WithGroup, work, Vec::new)
}

impl Alone<'_> {
    fn deliver(&mut self, head: &mut Head) {
        for report in self.daemon.take_reports() {
            head.report(0, report, Instant::now());
        }
    }
}

impl Crew for Alone<'_> {
    fn watch(&self) -> Vec<Watch<'_>> {
        self.daemon.watch()
    }

    fn deadline(&self, _: &Head) -> Option<Instant> {
        self.daemon.deadline()
    }

    fn handle(&mut self, event: Event, head: &mut Head) {
        self.daemon.handle(event);
        self.deliver(head);
    }

    fn reap(&mut self, first: Option<Pid>, head: &mut Head) {
        self.daemon.reap(first);
        self.deliver(head);
    }

    fn settle(&mut self, head: &mut Head) {
        self.daemon.settle();
        self.deliver(head);
    }

    fn tell(&mut self, _: Option<usize>, order: Order, head: &mut Head) {
        self.daemon.obey(order);
        self.deliver(head);
    }

    fn drop_host(&mut self, _: usize) {}

    fn take_forwarder(&mut self) -> Option<Forwarder> {
        self.forwarder.take()
    }
}
