//! Peers that are silent, leaving or dead.
//!
//! To libfabric a stopped process and an unreachable one look alike. So a peer that owes an answer
//! for long is pinged over TCP. If its host is gone, TCP reports that. If the process answers there
//! and still not here, the fabric is at fault. If only its kernel does, it is stopped, and alive.
//!
//! A provider whose connection is reset makes a new one, and says nothing of the injected packets
//! that went with the old. Their receiver finds that out from the statuses that overtake them.

use std::time::{Duration, Instant};

use super::packet::URGES;
use super::peer::{Gap, Peer, Silence};
use super::{Arrival, Ofi};
use crate::net::{Occasion, Wire};
use crate::{Event, Header, Process};

const TICK: Duration = Duration::from_millis(50);
const PING: Header = [0; 3];
const PONG: Header = [1; 3];
/// Answers over TCP, a tick apart, that show a peer to be polling.
const PONGS: u32 = 10;
/// Statuses that show a packet which they overtake not to be waiting for a stopped sender.
const STATUSES: u32 = 10;
/// The patience for what must be found out even if failures never are.
const LAST_RESORT: Duration = Duration::from_secs(5);
/// Ticks for which a dead peer's last packets are awaited.
const LAST_WORDS: u32 = 2;
/// Ticks for which operations with a peer that is dead or has left may take to end.
const LAST_OPERATIONS: u32 = 10;

impl Ofi {
    pub(super) fn hear_witness(&mut self, now: Instant) {
        let occasion = Occasion { now, woken: true, armed: false };
        while self.witness.has_event() || self.witness.poll(occasion) && self.witness.has_event() {
            match self.witness.take_event() {
                Event::Frame { from, header: PING, .. } => _ = self.witness.send(from, &PONG, &[]),
                Event::Frame { from, .. } => {
                    let silence = self.peers.get_mut(&from).and_then(|peer| peer.silence.as_mut());
                    silence.into_iter().for_each(|silence| silence.pongs += 1);
                }
                _ => {}
            }
        }
    }

    /// True if there may be news.
    #[cold]
    pub(super) fn tick(&mut self, now: Instant) -> bool {
        self.next_tick = now + TICK;
        if !std::mem::take(&mut self.needs_tick) {
            return false;
        }
        for process in Vec::from_iter(self.peers.keys().copied()) {
            let (job, peer) = (self.witness.job(), self.peers.get_mut(&process).expect("listed"));
            if job.is_dead(process) && !peer.is_buried {
                self.mourn(process);
            } else if job.is_lost(process) {
                continue;
            } else if peer.owes_answer(self.is_leaving) {
                self.chase(process, now);
            } else if self.is_leaving && peer.lingered < LAST_OPERATIONS {
                peer.lingered += 1;
            } else {
                peer.silence = None;
                continue;
            }
            self.needs_tick = true;
        }
        self.is_leaving || !self.arrivals.is_empty()
    }

    fn chase(&mut self, process: Process, now: Instant) {
        let (patience, peer) =
            (self.witness.job().patience, self.peers.get_mut(&process).expect("listed"));
        let Some(silence) = &mut peer.silence else {
            // One that talks and acknowledges nothing would never be silent long enough for a probe.
            let is_probed = peer.chased.replace(peer.acknowledged) == Some(peer.acknowledged);
            peer.silence = Some(Silence { since: now, is_probed, pings: 0, pongs: 0 });
            if is_probed {
                self.send_status(process, URGES);
            }
            return;
        };
        // The peer may have left the job unnoticed.
        let patience = patience.or(self.is_leaving.then_some(LAST_RESORT));
        let (lasted, patience) = (now - silence.since, patience.unwrap_or(Duration::MAX));
        if !std::mem::replace(&mut silence.is_probed, true) {
            self.send_status(process, URGES);
        } else if lasted >= patience && silence.pongs >= PONGS {
            let fabric = self.endpoint.describe();
            self.fail(
                process,
                format!("it answers over TCP, but for {lasted:.1?} not over {fabric}"),
            );
        } else if lasted >= patience / 4 && silence.pings <= silence.pongs {
            silence.pings += u32::from(self.witness.send(process, &PING, &[]));
        }
    }

    /// Notes that a status has overtaken the packet whose turn it is.
    #[cold]
    pub(super) fn miss(&mut self, process: Process) {
        let (job, peer) = (self.witness.job(), self.peers.get_mut(&process).expect("listed"));
        let (number, now) = (peer.incoming.count(), Instant::now());
        peer.gap.take_if(|gap| gap.number != number);
        let gap = peer.gap.get_or_insert(Gap { number, since: now, statuses: 0 });
        gap.statuses += 1;
        if gap.statuses >= STATUSES && now - gap.since >= job.patience.unwrap_or(LAST_RESORT) {
            // A report on the sender would lapse if that one is leaving.
            let (me, fabric) = (job.me, self.endpoint.describe());
            self.fail(me, format!("a packet from rank {} was lost by {fabric}", process.0));
        }
    }

    /// Gives [`Event::Died`] once a dead peer's packets are in and its operations have ended.
    fn mourn(&mut self, process: Process) {
        let is_draining = self.complete();
        let peer = self.peers.get_mut(&process).expect("listed");
        peer.lingered += 1;
        let is_busy = peer.placements.iter().any(|placement| placement.writes > 0);
        let is_behind = std::mem::replace(&mut peer.mourned, peer.incoming.count()) != peer.mourned;
        let wait = if is_busy || is_draining { LAST_OPERATIONS } else { LAST_WORDS };
        if is_behind || peer.lingered < wait {
            return;
        }
        // The provider may keep their slots for ever, but they no longer count.
        self.posted -= peer.posted;
        peer.is_buried = true;
        peer.waiting.drain(..).for_each(|(slot, _)| self.endpoint.release(slot));
        peer.lent.clear();
        peer.placements.retain(|placement| placement.writes > 0);
        self.arrivals.push_back(Arrival::Other(Event::Died(process)));
    }

    /// Whether this process could end as far as one peer is concerned.
    pub(super) fn is_settled(&self, process: Process, peer: &Peer) -> bool {
        let has_left = peer.waiting.is_empty() && peer.posted == 0;
        self.witness.job().is_lost(process)
            || peer.trust.session().is_none()
            || !peer.owes_answer(self.is_leaving) && (has_left || peer.lingered >= LAST_OPERATIONS)
    }
}
