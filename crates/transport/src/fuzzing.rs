//! Entry points that put any bytes through what decodes the network's. A panic is a finding.

use crate::net::Card;
use crate::net::auth::{Handshake, Party, Step};
use crate::ofi::packet::{self, WINDOW};
use crate::ofi::peer::Peer;
use crate::tcp::frame::{Decoder, Item};

/// A TCP stream gives the same items however it is cut. The first byte chooses the cuts.
pub fn frames(input: &[u8]) {
    let Some((&cut, stream)) = input.split_first() else { return };
    assert_eq!(
        decode(stream, usize::MAX, false),
        decode(stream, usize::from(cut) + 1, cut % 2 == 0)
    );
}

/// A record of the stream's items, read `most` bytes at a time and perhaps past the decoder.
fn decode(mut stream: &[u8], most: usize, direct: bool) -> Vec<u64> {
    let (mut decoder, mut record) = (Decoder::default(), Vec::new());
    let body = |token: u32, byte: &u8| u64::from(token) << 8 | u64::from(*byte);
    loop {
        match decoder.next() {
            Err(_) => return [record, vec![u64::MAX]].concat(),
            Ok(Some(Item::Farewell)) => record.push(u64::MAX - 1),
            Ok(Some(Item::Body { token, bytes })) => {
                record.extend(bytes.iter().map(|it| body(token, it)))
            }
            Ok(Some(Item::Frame)) => {
                let (header, payload) = decoder.take_frame();
                record.extend(header.into_iter().chain(payload.iter().map(|&byte| byte.into())));
            }
            Ok(None) if stream.is_empty() => return record,
            Ok(None) => {
                let most = most.min(stream.len());
                let len = if let Some((token, left)) = decoder.awaited_body().filter(|_| direct) {
                    let len = left.min(most);
                    record.extend(stream[..len].iter().map(|it| body(token, it)));
                    decoder.skip_body(len);
                    len
                } else {
                    let room = decoder.room(direct);
                    let len = room.len().min(most);
                    room[..len].copy_from_slice(&stream[..len]);
                    decoder.filled(len);
                    len
                };
                assert!(len > 0, "the decoder has no room");
                stream = &stream[len..];
            }
        }
    }
}

/// A libfabric peer's packets take their turns in order and once each, and acknowledge only what
/// was sent. Each packet follows a byte that gives its length.
pub fn packets(mut input: &[u8]) {
    let (mut peer, mut turns) = (Peer { sent: WINDOW, ..Peer::default() }, 0);
    while let Some((&len, rest)) = input.split_first() {
        let bytes;
        (bytes, input) = rest.split_at(rest.len().min(len.into()));
        let Some(head) = packet::Head::of(bytes) else { continue };
        let before = peer.acknowledged;
        peer.note(&head);
        assert!((before..=WINDOW).contains(&peer.acknowledged));
        let first = peer.incoming.admit(head.number.get(), bytes).then(|| bytes.to_vec());
        for due in first.into_iter().chain(std::iter::from_fn(|| peer.incoming.due())) {
            assert_eq!(packet::Head::of(&due).map(|head| head.number.get()), Some(turns));
            turns += 1;
        }
        assert_eq!(peer.incoming.count(), turns);
    }
}

/// Neither side of a handshake answers one who lacks the secret.
pub fn handshake(input: &[u8]) {
    let (secret, me) = (crate::net::random().unwrap(), Party::Rank(0));
    let caller = Handshake::call(&secret, me, Party::Rank(1)).unwrap().0;
    for mut side in [caller, Handshake::answer(&secret, me).unwrap()] {
        for piece in input.chunks(usize::from(input.last().copied().unwrap_or(0)) + 1) {
            assert!(matches!(side.receive(piece), Ok(Step::More) | Err(_)));
        }
    }
}

/// A card that decodes is the one that encodes so.
pub fn card(input: &[u8]) {
    if let Ok(card) = Card::decode(input) {
        assert_eq!(card.encode(), input);
    }
}

#[cfg(test)]
mod tests {
    use zerocopy::IntoBytes;

    use super::*;
    use crate::tcp::frame::{Head, MAX_PAYLOAD};

    #[test]
    fn repeated_and_cut_packets_keep_their_order() {
        for seed in 0..100 {
            let (mut random, mut input) = (fastrand::Rng::with_seed(seed), Vec::new());
            for _ in 0..60 {
                let (number, acknowledged) = (random.u32(..12).into(), random.u32(..200).into());
                let head = packet::Head { number, acknowledged, ..Default::default() };
                let len = packet::HEAD - usize::from(random.u8(..8) == 0);
                input.push(len as u8);
                input.extend(&head.as_bytes()[..len]);
            }
            packets(&input);
        }
    }

    #[test]
    fn damaged_streams_and_cards_decode_consistently() {
        let ips = ["10.0.0.1", "fd00::1"].map(|ip| ip.parse().unwrap());
        let whole = Card { choice: "tcp".into(), addresses: ips.into(), ..Card::default() };
        assert_eq!(Card::decode(&whole.encode()).as_ref(), Ok(&whole));
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut stream = vec![random.u8(..)];
            for _ in 0..8 {
                let len = [1, 40, 5000, MAX_PAYLOAD][random.usize(..4)];
                let heads = [Head::frame(&[1, 2, 3], len, false), Head::chunk(7, len)];
                stream.extend(heads[random.usize(..2)].as_bytes());
                stream.extend(std::iter::repeat_with(|| random.u8(..)).take(len));
            }
            let mut bytes = whole.encode();
            for input in [&mut stream, &mut bytes] {
                let at = random.usize(..input.len().min(80));
                input[at] = random.u8(..);
            }
            frames(&stream);
            handshake(&bytes);
            card(&bytes);
        }
    }
}
