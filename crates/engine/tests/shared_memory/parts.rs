//! Messages of several frames.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use muster_datatype::{Basic, Datatype};
use muster_engine::watch::Observer;
use muster_engine::{Buffer, Config, Engine, Mode, Outcome, Process, Source};
use muster_transport::shm::create_segment;
use muster_watch::Passage;

use crate::{engines_with, lend};

/// Their eager messages have up to four frames, and the others go through the ring too.
fn pair_for_parts(unexpected_limit: usize) -> [Arc<Engine>; 2] {
    let (eager_limit, direct_threshold) = (64 << 10, usize::MAX);
    let adjust = |config| Config { eager_limit, direct_threshold, unexpected_limit, ..config };
    engines_with(&create_segment(2).unwrap(), adjust)
}

/// All are sent before any is read, so that the ring fills, and the reader's turns end, at all
/// points in a message.
fn send_in_parts(words: usize, capacity: usize, stride: usize) {
    const MESSAGES: usize = 60;
    let [sender, receiver] = &pair_for_parts(64 << 20);
    let mut given = Vec::from_iter(1..=(MESSAGES * words) as u64);
    let mut rooms = vec![0_u64; MESSAGES * capacity * stride];
    let word = Datatype::basic(Basic::Uint64);
    let spaced = Datatype::vector(capacity as i64, 1, stride as i64, word).unwrap();
    let receives = Vec::from_iter(rooms.chunks_mut(capacity * stride).map(|room| {
        // SAFETY: `rooms` is left alone until all requests have ended.
        let buffer = unsafe { Buffer::new(room.as_mut_ptr().cast(), 1, spaced.clone()) };
        receiver.irecv(receiver.world(), Source::Rank(0), Some(0), &buffer).unwrap()
    }));
    let sends = Vec::from_iter(given.chunks_mut(words).map(|message| {
        // SAFETY: likewise.
        let buffer = unsafe { Buffer::new(message.as_mut_ptr().cast(), words, word.clone()) };
        sender.isend(sender.world(), Some(1), 0, &buffer, Mode::Standard).unwrap()
    }));
    let waiting = sends.iter().find(|&&send| sender.peek(send).unwrap().is_none()).unwrap();
    if words == 7000 {
        // Half of it has gone, so this is too late.
        sender.cancel(*waiting).unwrap();
    }
    while receiver.progress() | sender.progress() {}
    for (send, receive) in sends.into_iter().zip(receives) {
        assert!(!sender.test(send).unwrap().unwrap().into_result().unwrap().cancelled);
        let Outcome { status, failure } = receiver.test(receive).unwrap().unwrap();
        assert_eq!((status.bytes, failure.is_some()), (8 * words.min(capacity), words > capacity));
    }
    for (room, message) in rooms.chunks(capacity * stride).zip(given.chunks(words)) {
        let expected = |at: usize| message.get(at / stride).filter(|_| at.is_multiple_of(stride));
        assert!((0..room.len()).all(|at| room[at] == expected(at).copied().unwrap_or(0)));
    }

    // The search for deadlocks relies on both ends counting the same frames.
    let [theirs, ours] = [sender, receiver].map(|engine| {
        engine.irecv(engine.world(), Source::Any, None, &Buffer::empty()).unwrap();
        engine.testify(&[0, 1].into_iter().collect()).unwrap()
    });
    assert_eq!((theirs.sent, theirs.received), (ours.received, ours.sent));
}

#[test]
fn messages_in_parts_fill_receives_of_any_size_and_layout() {
    for words in [3000, 5000, 7000, 8192, 8193, 20_000] {
        for capacity in [1, 2048, 2049, words - 1, words, words + 3000] {
            [1, 2].into_iter().for_each(|stride| send_in_parts(words, capacity, stride));
        }
    }
}

#[test]
fn a_send_in_parts_takes_credit_and_heeds_a_revocation() {
    let mut words = vec![0; 5000];
    let mut send = |sender: &Engine| {
        let send =
            lend(&mut words, |it| sender.isend(sender.world(), Some(1), 0, &it, Mode::Standard));
        sender.test(send.unwrap()).unwrap().map(|outcome| outcome.failure.is_none())
    };
    // The sender's share is enough for two messages.
    let [sender, _receiver] = pair_for_parts(200_000);
    assert_eq!([(); 3].map(|()| send(&sender)), [Some(true), Some(true), None]);
    let [sender, _receiver] = pair_for_parts(200_000);
    sender.revoke(sender.world());
    assert_eq!(send(&sender), Some(false));
}

#[test]
fn an_observer_hears_of_every_part() {
    struct Frames(AtomicUsize);
    impl Observer for Frames {
        fn sent(&self, _: Passage) {}
        fn received(&self, _: Passage) {}
        fn heard(&self, _: Process) {
            self.0.fetch_add(1, Relaxed);
        }
    }
    let ([sender, receiver], frames) = (pair_for_parts(1 << 20), Arc::new(Frames(0.into())));
    receiver.set_observer(frames.clone());
    lend(&mut [1; 8192], |it| sender.send(sender.world(), Some(1), 0, &it, Mode::Standard))
        .unwrap();
    lend(&mut [0; 8192], |it| receiver.recv(receiver.world(), Source::Any, None, &it))
        .into_result()
        .unwrap();
    assert_eq!(frames.0.load(Relaxed), 4);
}
