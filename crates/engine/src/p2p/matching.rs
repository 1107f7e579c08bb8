//! Pairs messages with receives, in the order that the standard demands.
//!
//! Most programs match one of the oldest few entries, so new entries go on a plain list. A search
//! that gets past those few moves the list into a hash index, which then holds the oldest entries.
//! Each entry moves at most once, so a deep queue costs little more than an empty one.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::Class;
use crate::Process;

/// The entries that a search looks at before it builds the index.
const SCAN: usize = 8;

const NONE: u32 = u32::MAX;

const TAG: u64 = u32::MAX as u64;
const PEER: u64 = ((1 << 28) - 1) << 32;
const CLASS_SHIFT: u32 = 60;

/// A message's envelope, or the pattern of a receive. Two words, so that it stays in registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub context: u64,
    /// The class, the peer and the tag. A field that is all ones is a wildcard.
    route: u64,
}

impl Key {
    /// `None` is a wildcard. A tag is not negative.
    #[inline]
    pub fn new(context: u64, class: Class, peer: Option<Process>, tag: Option<i32>) -> Self {
        let peer = peer.map_or(PEER, |peer| u64::from(peer.0) << 32);
        let tag = tag.map_or(TAG, |tag| u64::from(tag as u32));
        Self { context, route: (class as u64) << CLASS_SHIFT | peer | tag }
    }

    #[inline]
    pub fn class(self) -> Class {
        Class::ALL[(self.route >> CLASS_SHIFT) as usize]
    }

    #[inline]
    pub fn peer(self) -> Option<Process> {
        (!self.is_any(PEER)).then_some(self.process())
    }

    /// The other process, of an envelope.
    #[inline]
    pub fn process(self) -> Process {
        Process(((self.route & PEER) >> 32) as u32)
    }

    /// The tag, of an envelope.
    #[inline]
    pub fn tag(self) -> i32 {
        self.route as i32
    }

    #[inline]
    fn is_any(self, field: u64) -> bool {
        self.route & field == field
    }

    #[inline]
    pub fn accepts(self, envelope: Self) -> bool {
        let wild = |field| if self.is_any(field) { field } else { 0 };
        self.context == envelope.context && self.route == envelope.route | wild(PEER) | wild(TAG)
    }

    /// Every pattern that accepts this envelope, in the order of [`Self::form`].
    fn patterns(self) -> [Self; 4] {
        [0, PEER, TAG, PEER | TAG].map(|wild| Self { route: self.route | wild, ..self })
    }

    fn form(self) -> usize {
        usize::from(self.is_any(PEER)) + 2 * usize::from(self.is_any(TAG))
    }
}

/// For each key, a doubly linked list of nodes, oldest first.
#[derive(Default)]
struct Chains {
    ends: FxHashMap<Key, (u32, u32)>,
    /// Each node's previous and next.
    links: Vec<(u32, u32)>,
}

impl Chains {
    fn first(&self, key: Key) -> Option<u32> {
        self.ends.get(&key).map(|ends| ends.0)
    }

    fn push(&mut self, key: Key, node: u32) {
        let ends = self.ends.entry(key).or_insert((node, NONE));
        let previous = std::mem::replace(&mut ends.1, node);
        *slot(&mut self.links, node) = (previous, NONE);
        if previous != NONE {
            self.links[previous as usize].1 = node;
        }
    }

    fn remove(&mut self, key: Key, node: u32) {
        let Entry::Occupied(mut ends) = self.ends.entry(key) else {
            unreachable!("the node is in no chain");
        };
        let (previous, next) = self.links[node as usize];
        if (previous, next) == (NONE, NONE) {
            ends.remove();
            return;
        }
        *(if previous == NONE {
            &mut ends.get_mut().0
        } else {
            &mut self.links[previous as usize].1
        }) = next;
        *(if next == NONE { &mut ends.get_mut().1 } else { &mut self.links[next as usize].0 }) =
            previous;
    }
}

fn slot<T: Default>(table: &mut Vec<T>, index: u32) -> &mut T {
    let index = index as usize;
    if index >= table.len() {
        table.resize_with(index + 1, T::default);
    }
    &mut table[index]
}

/// Entries that are not in the index, oldest first.
#[derive(Default)]
struct Recent(VecDeque<(Key, u32)>);

impl Recent {
    /// Looks among the oldest few.
    #[inline]
    fn position(&self, wanted: impl Fn(Key, u32) -> bool) -> Option<usize> {
        self.0.iter().take(SCAN).position(|&(key, id)| wanted(key, id))
    }

    #[inline]
    fn remove(&mut self, position: usize) -> u32 {
        let entry = if position == 0 { self.0.pop_front() } else { self.0.remove(position) };
        entry.expect("the position was just found").1
    }

    #[inline]
    fn is_long(&self) -> bool {
        self.0.len() > SCAN
    }
}

/// Receives that wait for a message, by request.
#[derive(Default)]
pub(crate) struct Posted {
    recent: Recent,
    index: Chains,
    /// For each indexed receive, its place in the order of posting.
    order: Vec<u64>,
    next_order: u64,
    /// The indexed receives of each form, so that unused wildcards cost no lookup.
    forms: [u32; 4],
}

impl Posted {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.recent.0.is_empty() && self.index.ends.is_empty()
    }

    #[inline]
    pub fn push(&mut self, pattern: Key, request: u32) {
        self.recent.0.push_back((pattern, request));
    }

    /// Whether this receive is the oldest of all, and accepts `envelope`.
    #[inline(always)]
    pub fn begins_with(&self, request: u32, envelope: Key) -> bool {
        let fits = |&(pattern, first): &(Key, u32)| {
            first == request && (pattern == envelope || pattern.accepts(envelope))
        };
        self.index.ends.is_empty() && self.recent.0.front().is_some_and(fits)
    }

    /// Whether the receive so many places after the one that it [begins with](Self::begins_with)
    /// names this peer.
    #[inline(always)]
    pub fn awaits(&self, places: usize, peer: Process) -> bool {
        self.recent.0.get(places).is_some_and(|(pattern, _)| pattern.peer() == Some(peer))
    }

    /// Removes the receive that it [begins with](Self::begins_with).
    #[inline(always)]
    pub fn remove_first(&mut self) {
        self.recent.0.pop_front();
    }

    /// Removes the oldest receive that accepts `envelope`.
    #[inline(always)]
    pub fn take(&mut self, envelope: Key) -> Option<u32> {
        if !self.index.ends.is_empty() {
            return self.search(envelope);
        }
        let &(pattern, _) = self.recent.0.front()?;
        let is_first = pattern == envelope || pattern.accepts(envelope);
        if is_first { Some(self.recent.remove(0)) } else { self.search(envelope) }
    }

    #[inline(never)]
    fn search(&mut self, envelope: Key) -> Option<u32> {
        if !self.index.ends.is_empty()
            && let Some(request) = self.take_indexed(envelope)
        {
            return Some(request);
        }
        if let Some(position) = self.recent.position(|pattern, _| pattern.accepts(envelope)) {
            return Some(self.recent.remove(position));
        }
        if !self.recent.is_long() {
            return None;
        }
        self.build_index();
        self.take_indexed(envelope)
    }

    /// Removes a receive that was pushed with `pattern`.
    pub fn remove(&mut self, pattern: Key, request: u32) {
        self.build_index();
        self.remove_indexed(pattern, request);
    }

    fn take_indexed(&mut self, envelope: Key) -> Option<u32> {
        let (pattern, request) = (envelope.patterns().into_iter())
            .filter(|pattern| self.forms[pattern.form()] > 0)
            .filter_map(|pattern| Some((pattern, self.index.first(pattern)?)))
            .min_by_key(|&(_, request)| self.order[request as usize])?;
        self.remove_indexed(pattern, request);
        Some(request)
    }

    fn remove_indexed(&mut self, pattern: Key, request: u32) {
        self.index.remove(pattern, request);
        self.forms[pattern.form()] -= 1;
    }

    fn build_index(&mut self) {
        for (pattern, request) in self.recent.0.drain(..) {
            self.index.push(pattern, request);
            self.forms[pattern.form()] += 1;
            *slot(&mut self.order, request) = self.next_order;
            self.next_order += 1;
        }
    }
}

/// Messages that wait for a receive, by arrival. An indexed one is in a chain for each pattern.
#[derive(Default)]
pub(crate) struct Unexpected {
    recent: Recent,
    index: Chains,
    /// The envelope of each indexed message.
    envelopes: Vec<Key>,
}

impl Unexpected {
    #[inline]
    pub fn push(&mut self, envelope: Key, arrival: u32) {
        self.recent.0.push_back((envelope, arrival));
    }

    /// The oldest message that `pattern` accepts.
    #[inline(always)]
    pub fn find(&mut self, pattern: Key) -> Option<u32> {
        if self.is_empty() { None } else { self.search(pattern) }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.recent.0.is_empty() && self.index.ends.is_empty()
    }

    #[inline(never)]
    fn search(&mut self, pattern: Key) -> Option<u32> {
        if !self.index.ends.is_empty()
            && let Some(node) = self.index.first(pattern)
        {
            return Some(node / 4);
        }
        if let Some(position) = self.recent.position(|envelope, _| pattern.accepts(envelope)) {
            return Some(self.recent.0[position].1);
        }
        if !self.recent.is_long() {
            return None;
        }
        self.build_index();
        self.index.first(pattern).map(|node| node / 4)
    }

    /// Removes a message that is in the queue.
    #[inline]
    pub fn remove(&mut self, arrival: u32) {
        match self.recent.position(|_, id| id == arrival) {
            Some(position) => _ = self.recent.remove(position),
            None => self.remove_indexed(arrival),
        }
    }

    fn remove_indexed(&mut self, arrival: u32) {
        if self.recent.is_long() {
            self.build_index();
        }
        for (pattern, node) in
            self.envelopes[arrival as usize].patterns().into_iter().zip(4 * arrival..)
        {
            self.index.remove(pattern, node);
        }
    }

    /// The messages that `pattern` accepts, oldest first.
    pub fn accepted_by(&mut self, pattern: Key) -> impl Iterator<Item = u32> {
        self.build_index();
        let next = |&node: &u32| Some(self.index.links[node as usize].1).filter(|&n| n != NONE);
        std::iter::successors(self.index.first(pattern), next).map(|node| node / 4)
    }

    fn build_index(&mut self) {
        for (envelope, arrival) in self.recent.0.drain(..) {
            *slot(&mut self.envelopes, arrival) = envelope;
            for (pattern, node) in envelope.patterns().into_iter().zip(4 * arrival..) {
                self.index.push(pattern, node);
            }
        }
    }
}

#[cfg(test)]
#[path = "matching_tests.rs"]
mod tests;
