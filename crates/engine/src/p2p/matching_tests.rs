//! Both queues against a list that is searched from its start.

use fastrand::Rng;
use slab::Slab;

use super::*;

/// The model's own idea of an envelope, so that it shares no code with the queues.
type Plain = (u64, Class, Option<u32>, Option<i32>);

fn draw(random: &mut Rng, spread: u32, wildcards: bool) -> Plain {
    let mut field = || Some(random.u32(..spread)).filter(|_| !wildcards || random.u8(..5) > 0);
    let (peer, tag) = (field(), field().map(|tag| tag as i32));
    (random.u64(1..3), [Class::User, Class::Collective][random.usize(..2)], peer, tag)
}

fn key((context, class, peer, tag): Plain) -> Key {
    Key::new(context, class, peer.map(Process), tag)
}

fn fits(pattern: Plain, envelope: Plain) -> bool {
    (pattern.0, pattern.1) == (envelope.0, envelope.1)
        && pattern.2.is_none_or(|peer| Some(peer) == envelope.2)
        && pattern.3.is_none_or(|tag| Some(tag) == envelope.3)
}

/// Whether to add an entry, in waves so that the queue is empty at times and deep at others.
fn grows(random: &mut Rng, step: usize) -> bool {
    random.u8(..10) < [7, 4, 1][step / 300 % 3]
}

#[test]
fn a_message_meets_the_oldest_receive_that_accepts_it() {
    for seed in 0..200 {
        let (mut random, spread) = (Rng::with_seed(seed), 1 + seed as u32 % 5);
        let (mut posted, mut ids) = (Posted::default(), Slab::new());
        let mut model: Vec<(Plain, u32)> = Vec::new();
        for step in 0..3000 {
            if grows(&mut random, step) {
                let (pattern, id) = (draw(&mut random, spread, true), ids.insert(()) as u32);
                posted.push(key(pattern), id);
                model.push((pattern, id));
            } else if !model.is_empty() && random.u8(..20) == 0 {
                let (pattern, id) = model.remove(random.usize(..model.len()));
                posted.remove(key(pattern), id);
                ids.remove(id as usize);
            } else {
                let envelope = draw(&mut random, spread, false);
                let position = model.iter().position(|&(pattern, _)| fits(pattern, envelope));
                let expected = position.map(|position| model.remove(position).1);
                assert_eq!(posted.take(key(envelope)), expected, "seed {seed}, step {step}");
                expected.inspect(|&id| ids.remove(id as usize));
            }
        }
        model.iter().for_each(|&(pattern, id)| posted.remove(key(pattern), id));
        assert!(posted.index.ends.is_empty() && posted.forms == [0; 4], "seed {seed}");
    }
}

#[test]
fn a_receive_meets_the_oldest_message_that_it_accepts() {
    for seed in 0..200 {
        let (mut random, spread) = (Rng::with_seed(seed), 1 + seed as u32 % 5);
        let (mut queue, mut ids) = (Unexpected::default(), Slab::new());
        let mut model: Vec<(Plain, u32)> = Vec::new();
        for step in 0..3000 {
            if grows(&mut random, step) {
                let (envelope, id) = (draw(&mut random, spread, false), ids.insert(()) as u32);
                queue.push(key(envelope), id);
                model.push((envelope, id));
                continue;
            }
            let position = if !model.is_empty() && random.u8(..20) == 0 {
                let position = random.usize(..model.len());
                let envelope = model[position].0;
                if random.bool() {
                    let alike =
                        model.iter().filter(|entry| entry.0 == envelope).map(|entry| entry.1);
                    assert!(queue.accepted_by(key(envelope)).eq(alike), "seed {seed}");
                }
                Some(position)
            } else {
                let pattern = draw(&mut random, spread, true);
                let position = model.iter().position(|&(envelope, _)| fits(pattern, envelope));
                let expected = position.map(|position| model[position].1);
                assert_eq!(queue.find(key(pattern)), expected, "seed {seed}, step {step}");
                position.filter(|_| random.u8(..4) > 0)
            };
            if let Some((_, id)) = position.map(|position| model.remove(position)) {
                queue.remove(id);
                ids.remove(id as usize);
            }
        }
        model.iter().for_each(|&(_, id)| queue.remove(id));
        assert!(queue.index.ends.is_empty() && queue.recent.0.is_empty(), "seed {seed}");
    }
}
