//! An open connection to one peer.

use std::collections::VecDeque;
use std::io::{self, IoSliceMut};
use std::time::Duration;

use rustc_hash::FxHashMap;
use rustix::event::epoll::EventFlags;
use rustix::net::sockopt;
use zerocopy::IntoBytes;

use super::frame::{Decoder, HEAD, Head, Item, MAX_CHUNK, MAX_PAYLOAD};
use super::run::Run;
use super::{Events, Token, socket};
use crate::net::Span;
use crate::net::poller::Watched;
use crate::{Event, Header, Process};

/// Checks in a row that must find the other host silent. One may fall just before an answer.
const SILENT_CHECKS: u32 = 3;

struct Placement {
    /// This process's token, and the lender's.
    tokens: (u32, u32),
    rest: Span,
}

pub struct Link {
    socket: Watched,

    input: Decoder,
    lent: FxHashMap<u32, Span>,
    /// Bytes have come since the last [`Self::take_urge`].
    has_read: bool,
    pub heard_farewell: bool,

    /// What the kernel has had no room for.
    output: Vec<u8>,
    placements: VecDeque<Placement>,
    /// What is left of the current chunk's body, and how much of `output` goes before it.
    body: usize,
    before_body: usize,
    is_blocked: bool,
    /// Why writing failed. What had come by then can still be read.
    pub failure: Option<io::Error>,
    ends_in_farewell: bool,
    /// The other host may not have acknowledged everything.
    is_in_flight: bool,
    silent_checks: u32,

    pub run: Run,
    /// The kernel collects frames while earlier ones are not acknowledged.
    pub is_batching: bool,
}

impl Link {
    pub fn new(mut socket: Watched, peer: Process) -> Self {
        socket.rewatch(Token::Link(peer).encode(), EventFlags::IN);
        Self {
            socket,
            input: Decoder::default(),
            lent: FxHashMap::default(),
            has_read: false,
            heard_farewell: false,
            output: Vec::new(),
            placements: VecDeque::new(),
            body: 0,
            before_body: 0,
            is_blocked: false,
            failure: None,
            ends_in_farewell: false,
            is_in_flight: false,
            silent_checks: 0,
            run: Run::default(),
            is_batching: false,
        }
    }

    pub fn lend(&mut self, token: u32, span: Span) {
        self.lent.insert(token, span);
    }

    /// Works through what has been read. True if a whole frame is next.
    #[inline]
    pub fn decode(&mut self, events: &mut Events) -> io::Result<bool> {
        while let Some(item) = self.input.next().map_err(io::Error::other)? {
            match item {
                Item::Frame => return Ok(true),
                Item::Farewell => self.heard_farewell = true,
                Item::Body { token, bytes } => {
                    room_in(&mut self.lent, token, bytes.len())?.copy_from_slice(bytes);
                    note_landed(&mut self.lent, token, bytes.len(), events);
                }
            }
        }
        Ok(false)
    }

    /// Once [`Self::decode`] has found no frame: whether the peer's kernel has newly begun to hold
    /// frames back until [`Self::acknowledge`].
    #[inline]
    pub fn take_urge(&mut self) -> bool {
        std::mem::take(&mut self.has_read) && self.input.is_urged()
    }

    /// Acknowledges what has come, and lets the kernel delay the next acknowledgement again.
    pub fn acknowledge(&self) {
        // If this fails, the acknowledgement only comes later.
        _ = sockopt::set_tcp_quickack(&self.socket, true);
        _ = sockopt::set_tcp_quickack(&self.socket, false);
    }

    #[inline]
    pub fn take_frame(&mut self) -> (Header, &[u8]) {
        self.input.take_frame()
    }

    /// Reads once, after [`Self::decode`] has found no frame. False if nothing had come.
    #[inline]
    pub fn read(&mut self, events: &mut Events) -> io::Result<bool> {
        let mut direct = 0;
        let len = match self.input.awaited_body() {
            None => socket::read(&self.socket, self.input.room(!self.lent.is_empty()))?,
            Some((token, left)) => {
                let parts = [room_in(&mut self.lent, token, left)?, self.input.room(true)];
                let result = rustix::io::readv(&self.socket, &mut parts.map(IoSliceMut::new));
                let len = socket::checked_read(result)?;
                direct = len.min(left);
                self.input.skip_body(direct);
                note_landed(&mut self.lent, token, direct, events);
                len
            }
        };
        self.input.filled(len - direct);
        self.has_read |= len > 0;
        Ok(len > 0)
    }

    pub fn is_readable(&self) -> bool {
        rustix::io::ioctl_fionread(&self.socket).is_ok_and(|bytes| bytes > 0)
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.output.len() < MAX_PAYLOAD && self.failure.is_none()
    }

    /// Sends an item that comes in two parts, and keeps what the kernel does not take.
    #[inline]
    pub fn send(&mut self, first: &[u8], second: &[u8]) {
        self.ends_in_farewell = false;
        let mut sent = 0;
        if !self.is_blocked {
            self.is_in_flight = true;
            match socket::write(&self.socket, first, second) {
                Ok(len) if len == first.len() + second.len() => return,
                Ok(len) => sent = len,
                Err(error) => return self.fail(error),
            }
        }
        self.output.extend_from_slice(&first[sent.min(first.len())..]);
        self.output.extend_from_slice(&second[sent.saturating_sub(first.len())..]);
        self.set_blocked(true);
    }

    pub fn say_farewell(&mut self) {
        self.send(Head::farewell().as_bytes(), &[]);
        self.ends_in_farewell = true;
    }

    pub fn place(&mut self, tokens: (u32, u32), rest: Span, events: &mut Events) {
        self.ends_in_farewell = false;
        self.set_batching(false);
        self.placements.push_back(Placement { tokens, rest });
        if !self.is_blocked {
            self.flush(events);
        }
    }

    /// Writes as much as fits of what waits, and of one chunk.
    pub fn flush(&mut self, events: &mut Events) {
        let mut body: &[u8] = &[];
        let mut lead = self.output.len();
        if let Some(Placement { tokens, rest }) = self.placements.front() {
            if self.body == 0 {
                self.body = rest.len().min(MAX_CHUNK);
                self.output.extend_from_slice(Head::chunk(tokens.1, self.body).as_bytes());
                self.before_body = self.output.len();
            }
            (lead, body) = (self.before_body, &rest.bytes()[..self.body]);
        }
        self.is_in_flight = true;
        let sent = match socket::write_long(&self.socket, &self.output[..lead], body) {
            Ok(sent) => sent,
            Err(error) => return self.fail(error),
        };
        self.output.drain(..sent.min(lead));
        self.before_body = lead.saturating_sub(sent);
        if let Some(Placement { tokens, rest }) = self.placements.front_mut() {
            self.body -= sent.saturating_sub(lead);
            rest.advance(sent.saturating_sub(lead));
            if rest.len() == 0 {
                events.push_back(Event::Placed(tokens.0));
                self.placements.pop_front();
            }
        }
        self.set_blocked(!self.output.is_empty() || !self.placements.is_empty());
    }

    fn set_blocked(&mut self, is_blocked: bool) {
        if std::mem::replace(&mut self.is_blocked, is_blocked) != is_blocked {
            let flags = if is_blocked { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN };
            self.socket.rewatch_for(flags);
        }
    }

    /// Ending a batch sends what the kernel has collected.
    pub fn set_batching(&mut self, is_batching: bool) {
        if std::mem::replace(&mut self.is_batching, is_batching) != is_batching {
            // A connection that has failed says so when it is read.
            _ = sockopt::set_tcp_nodelay(&self.socket, !is_batching);
        }
    }

    #[cold]
    fn fail(&mut self, error: io::Error) {
        self.failure.get_or_insert(error);
        (self.output, self.placements, self.body) = Default::default();
        self.set_blocked(false);
        // Reading now ends after what has come, whatever the error was.
        _ = rustix::net::shutdown(&self.socket, rustix::net::Shutdown::Both);
    }

    /// Whether the other host has all frames. It keeps them even if this end is reset.
    pub fn is_flushed(&self) -> bool {
        let spare = if self.ends_in_farewell { HEAD } else { 0 };
        self.failure.is_some()
            || !self.is_blocked
                && (!self.is_in_flight || socket::unacknowledged(&self.socket) <= spare)
    }

    /// Fails the link if the other host has ignored it for `patience`. Keepalives do that only
    /// while nothing is in flight. True if it must be checked again.
    pub fn check(&mut self, patience: Option<Duration>) -> bool {
        self.is_in_flight = self.is_in_flight
            && self.failure.is_none()
            && (self.is_blocked || socket::unacknowledged(&self.socket) > 0);
        let silence = self.is_in_flight.then(|| socket::silence(&self.socket)).flatten();
        self.silent_checks = if silence.is_some() { self.silent_checks + 1 } else { 0 };
        if let Some((silence, patience)) = silence.zip(patience)
            && silence >= patience
            && self.silent_checks >= SILENT_CHECKS
        {
            self.fail(io::Error::other(format!("its host has not answered for {silence:.1?}")));
        }
        self.is_in_flight
    }
}

fn room_in(lent: &mut FxHashMap<u32, Span>, token: u32, len: usize) -> io::Result<&mut [u8]> {
    let room = lent.get_mut(&token).and_then(|span| span.bytes_mut().get_mut(..len));
    room.ok_or_else(|| io::Error::other("it sent more of a message than was asked for"))
}

fn note_landed(lent: &mut FxHashMap<u32, Span>, token: u32, len: usize, events: &mut Events) {
    let span = lent.get_mut(&token).expect("it had room");
    span.advance(len);
    if span.len() == 0 {
        lent.remove(&token);
        events.push_back(Event::Landed(token));
    }
}
