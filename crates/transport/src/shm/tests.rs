use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::time::Duration;

use super::*;

const A: Process = Process(0);
const B: Process = Process(1);
const C: Process = Process(2);
const LONG: Duration = Duration::from_secs(60);

fn ranks<const N: usize>(direct: bool) -> (OwnedFd, [SharedMemory; N]) {
    let file = create_segment(N).unwrap();
    let ranks = std::array::from_fn(|rank| {
        let segment = Segment::map(&file, N).unwrap();
        // SAFETY: each rank joins once.
        unsafe { SharedMemory::new(segment, Process(rank as u32), direct) }.unwrap()
    });
    (file, ranks)
}

fn send(from: &mut SharedMemory, to: Process, payload: &[u8]) -> bool {
    let Some(room) = from.reserve(to, payload.len()) else { return false };
    room.copy_from_slice(payload);
    from.commit(to, &[1, 2, 3]);
    true
}

fn frame(from: Process, payload: &[u8]) -> Option<Event<'_>> {
    Some(Event::Frame { from, header: [1, 2, 3], payload })
}

#[test]
fn a_death_is_reported_once_after_the_last_frame() {
    let (file, [mut a, mut b]) = ranks(false);
    assert!(send(&mut a, B, b"last") && send(&mut a, B, &[7; 2000]));
    Segment::map(&file, 2).unwrap().declare_dead(A);
    assert_eq!(b.receive(), frame(A, b"last"));
    assert_eq!(b.receive(), frame(A, &[7; 2000]));
    assert_eq!(b.receive(), Some(Event::Died(A)));
    assert_eq!(b.receive(), None);
}

#[test]
fn a_flood_from_one_peer_does_not_starve_another() {
    let (_file, [mut a, mut b, mut c]) = ranks(false);
    while send(&mut a, C, b"flood") {}
    assert!(send(&mut b, C, b"drop"));
    assert!((0..=BURST + 1).any(|_| c.receive() == frame(B, b"drop")));
}

#[test]
fn a_favoured_peer_comes_first_but_starves_no_other() {
    let (_file, [mut a, mut b, mut c]) = ranks(false);
    while send(&mut a, C, b"flood") {}
    assert!(send(&mut b, C, b"first") && send(&mut b, C, b"second"));
    assert!(c.receive() == frame(B, b"first"));
    c.favour(A);
    assert_eq!(c.receive(), frame(A, b"flood"));
    assert!((0..BURST).any(|_| {
        c.favour(A);
        c.receive() == frame(B, b"second")
    }));
}

#[test]
fn a_burst_leaves_what_is_refused_and_starves_no_other_peer() {
    let (_file, [mut a, mut b, mut c]) = ranks(false);
    assert!(c.burst().is_none());
    assert!((0..100).all(|number| send(&mut a, C, &[number])));
    assert_eq!(c.receive(), frame(A, &[0]));
    assert!(send(&mut b, C, b"drop"));
    let (mut burst, mut next) = (c.burst().unwrap(), 1);
    assert!(burst.from == A && !burst.offer(|_, _| false));
    while burst.offer(|header, payload| (header, payload) == (&[1, 2, 3], &[next])) {
        next += 1;
    }
    assert_eq!(u32::from(next), BURST);
    assert_eq!(c.receive(), frame(B, b"drop"));
    assert_eq!(c.receive(), frame(A, &[next]));
}

#[test]
fn an_awaited_frame_is_taken_only_if_all_is_as_expected() {
    let (_file, [mut a, mut b]) = ranks(false);
    assert!(send(&mut a, B, b"opens"));
    assert_eq!(b.receive(), frame(A, b"opens"));
    assert_eq!(b.burst().unwrap().await_small(&[0; 3], 0), None);
    assert_eq!(b.receive(), None);
    assert!(send(&mut a, B, b"four") && send(&mut a, B, &[7; 33]));
    let mut burst = b.burst().unwrap();
    for (header, len) in [([0, 2, 3], 4), ([1, 0, 3], 4), ([1, 2, 0], 4), ([1, 2, 3], 3)] {
        assert_eq!(burst.await_small(&header, len), None);
    }
    assert_eq!(burst.await_small(&[1, 2, 3], 4), Some(&b"four"[..]));
    assert_eq!(burst.await_small(&[1, 2, 3], 33), None);
    assert_eq!(b.receive(), frame(A, &[7; 33]));
}

#[test]
fn awaited_frames_starve_no_other_peer() {
    let (_file, [mut a, mut b, mut c]) = ranks(false);
    while send(&mut a, C, b"flood") {}
    assert_eq!(c.receive(), frame(A, b"flood"));
    assert!(send(&mut b, C, b"drop"));
    assert!((0..BURST).any(|_| c.burst().unwrap().await_small(&[1, 2, 3], 5).is_none()));
    assert_eq!(c.receive(), frame(B, b"drop"));

    // A wait in vain ends the turn too.
    assert_eq!(c.burst().unwrap().await_small(&[1, 2, 3], 4), None);
    assert!(send(&mut b, C, b"drop"));
    assert_eq!(c.receive(), frame(A, b"flood"));
}

/// Takes parts of `peer` into so much room, if they have the header of [`send`] up to `changes_at`.
fn parts(rank: &mut SharedMemory, peer: Process, room: usize, changes_at: usize) -> (u64, Vec<u8>) {
    let (mut room, header_at) = (vec![0; room], |at| [1, 2, 3 + u64::from(at >= changes_at)]);
    // SAFETY: the room has its length.
    let parts = unsafe { rank.receive_parts(peer, &header_at, room.as_mut_ptr(), room.len()) };
    assert!(room.split_off(parts.bytes).iter().all(|&byte| byte == 0));
    (parts.frames, room)
}

#[test]
fn parts_are_taken_from_slots_shuttles_and_the_ring_while_they_suit() {
    let (_file, [mut a, mut b, mut c]) = ranks(false);
    assert_eq!(parts(&mut c, A, 100, usize::MAX), (0, vec![]));
    let lengths = [1, 32, 33, 2048, 2049, 5000, 5000, 5000, 5000, 5000, 3, 5000, 5000];
    let all = Vec::from_iter((0..lengths.iter().sum()).map(|at: usize| (1 + at % 251) as u8));
    let mut rest = &all[..];
    assert!(send(&mut a, C, b"first"));
    assert!(lengths.iter().all(|&len| send(&mut a, C, rest.split_off(..len).unwrap())));
    assert_eq!(c.receive(), frame(A, b"first"));
    assert!(send(&mut b, C, b"other"));
    assert_eq!(parts(&mut c, B, all.len(), usize::MAX), (0, vec![]));
    assert_eq!(parts(&mut c, A, all.len(), 33), (2, all[..33].to_vec()));
    assert_eq!(parts(&mut c, A, 33 + 2047, usize::MAX), (1, all[33..66].to_vec()));
    let last = all.len() - 5000;
    assert_eq!(parts(&mut c, A, all.len() - 66 - 1, usize::MAX), (9, all[66..last].to_vec()));
    assert_eq!(c.receive(), frame(A, &all[last..]));
}

#[test]
fn parts_starve_no_other_peer_and_keep_no_room_from_their_own() {
    let (_file, [mut a, mut b, mut c]) = ranks(false);
    while send(&mut a, C, b"flood") {}
    assert_eq!(c.receive(), frame(A, b"flood"));
    assert!(send(&mut b, C, b"drop"));
    assert_eq!(parts(&mut c, A, 10_000, usize::MAX).0, u64::from(BURST) - 1);
    assert_eq!(c.receive(), frame(B, b"drop"));

    let (_file, [mut a, mut b]) = ranks(false);
    while send(&mut a, B, &[7; 64 << 10]) {}
    assert!(b.receive().is_some());
    // The other shuttles, and just over an eighth of the ring.
    assert_eq!(parts(&mut b, A, 2 << 20, usize::MAX).0, 7 + 3);
    assert!(b.receive().is_some() && send(&mut a, B, &[7; 64 << 10]));
}

#[test]
fn fragments_grow_with_the_root_of_the_message() {
    let totals = [0, 32 << 10, 64 << 10, 128 << 10, 129 << 10, 1 << 20, isize::MAX as usize];
    for (tuning, near, distant) in [
        (&Tuning::USUAL, [8, 8, 16, 16, 32, 64, 64], [8, 8, 16, 16, 32, 64, 64]),
        (&Tuning::ZEN_5, [16, 16, 16, 16, 32, 64, 64], [64; 7]),
    ] {
        let (_file, [mut a, _b]) = ranks(false);
        a.tuning = tuning;
        assert_eq!(totals.map(|total| a.fragment(B, total) >> 10), near);
        a.writer(B).seem_distant();
        assert_eq!(totals.map(|total| a.fragment(B, total) >> 10), distant);
        a.writer(A).seem_distant();
        assert_eq!(totals.map(|total| a.fragment(A, total) >> 10), near);
    }
}

#[test]
fn frames_are_favoured_unless_the_ring_is_small() {
    assert!(ranks::<16>(true).1[0].favours_frames(B));
    assert!(!ranks::<32>(true).1[0].favours_frames(B));
}

#[test]
fn a_peer_is_near_until_its_lines_come_late() {
    let (_file, [mut a, _b]) = ranks(true);
    a.tuning = &Tuning::USUAL;
    assert!(!a.is_distant(B));
    a.writer(B).seem_distant();
    assert!(a.is_distant(B));
    a.tuning = &Tuning::ZEN_5;
    assert!(!a.is_distant(B));
}

#[test]
fn frames_room_and_deaths_ring_the_bell() {
    let (file, [mut a, mut b]) = ranks(false);
    let (bell_a, bell_b) = (a.doorbell(), b.doorbell());
    assert!(!bell_b.sleep(bell_b.arm(), Duration::from_millis(1)));

    assert!(send(&mut a, B, b"opens the ring"));
    let ticket = bell_b.arm();
    let sleeper = std::thread::spawn(move || bell_b.sleep(ticket, LONG));
    while send(&mut a, B, b"fills it") {}
    assert!(sleeper.join().unwrap());

    let ticket = bell_a.arm();
    while b.receive().is_some() {}
    assert!(bell_a.sleep(ticket, LONG));

    let ticket = bell_a.arm();
    Segment::map(&file, 2).unwrap().declare_dead(B);
    assert!(bell_a.sleep(ticket, LONG));
}

#[test]
fn direct_copies_go_both_ways_until_one_is_denied() {
    let (_file, [mut a, _b]) = ranks(true);
    let (mut theirs, mut mine) = ([1u8; 100], [0u8; 100]);
    let remote = theirs.as_mut_ptr() as u64;
    // SAFETY: both arrays have 100 bytes, and the kernel refuses the address 8.
    unsafe {
        assert_eq!(a.read_direct(B, remote, mine.as_mut_ptr(), 100), Ok(()));
        assert_eq!(a.write_direct(B, remote, [2; 100].as_ptr(), 100), Ok(()));
        assert_eq!(a.read_direct(B, 8, mine.as_mut_ptr(), 100), Err(Denied));
    }
    assert_eq!((mine, theirs), ([1; 100], [2; 100]));
    assert!(!a.is_direct(B));
}

#[test]
fn a_board_is_given_once_and_read_without_the_kernel() {
    let (_file, [mut a, mut b, _c]) = ranks(false);
    let mut board = a.take_board().unwrap();
    assert!(a.take_board().is_none());
    let (start, len) = (board.bytes().addr().get() as u64, board.bytes().len());
    let (source, mut copy) = (Vec::from_iter((0..len).map(|it| (it % 251) as u8)), [0; 5000]);
    // SAFETY: the source has the board's length.
    unsafe { board.fill(source.as_ptr(), len) };
    let last = start + (len - 5000) as u64;
    // SAFETY: the array has so many bytes.
    let mut read = |peer, at| unsafe { b.read_direct(peer, at, copy.as_mut_ptr(), 5000) };
    let elsewhere = [(A, start - 1), (A, last + 1), (C, last), (C, 0)];
    assert_eq!(elsewhere.map(|(peer, at)| read(peer, at)), [Err(Denied); 4]);
    assert_eq!(read(A, last), Ok(()));
    assert_eq!(copy, source[len - 5000..]);
}

#[test]
fn a_pid_is_not_trusted_without_the_published_word() {
    let (_file, [mut a, mut b, _c]) = ranks(true);
    **b.identity.as_mut().unwrap() ^= 1;
    assert!(!a.is_direct(B));
    assert!(a.is_direct(C));
}

#[test]
fn a_segment_of_the_wrong_size_is_refused() {
    assert!(create_segment(0).is_err() && create_segment(MAX_RANKS + 1).is_err());
    assert!(Segment::map(create_segment(2).unwrap(), 3).is_err());
}

/// Where the next payload lies.
fn place_of_next(at: &mut SharedMemory, expected: &[u8]) -> usize {
    let Some(Event::Frame { payload, .. }) = at.receive() else { panic!("no frame has come") };
    assert_eq!(payload, expected);
    payload.as_ptr().addr()
}

#[test]
fn an_answer_goes_back_in_the_shuttle_that_brought_the_question() {
    let (_file, [mut a, mut b]) = ranks(false);
    assert!(send(&mut a, B, &[1; 5000]));
    let brought = place_of_next(&mut b, &[1; 5000]);
    assert_eq!(b.reserve(A, 4000).map(|room| room.as_ptr().addr()), Some(brought));
}

#[test]
fn exchanges_of_mixed_sizes_settle_on_one_place_for_each_size() {
    let (_file, [mut a, mut b]) = ranks(false);
    let mut exchange = |lens: &[usize]| {
        let one_way = |from: &mut SharedMemory, to: &mut SharedMemory| {
            assert!(lens.iter().all(|&len| send(from, to.me, &vec![7; len])));
            // Each end has a mapping of its own.
            let start = std::ptr::from_ref(to.segment.mailbox(A)).addr();
            Vec::from_iter(lens.iter().map(|&len| place_of_next(to, &vec![7; len]) - start))
        };
        [one_way(&mut a, &mut b), one_way(&mut b, &mut a)]
    };
    // These leave no shuttle warm for more.
    exchange(&[100; 16]);
    let lens = [16_384, 16_384, 7000, 100];
    (0..200).for_each(|_| drop(exchange(&lens)));
    let [there, back] = exchange(&lens);
    assert_eq!(there[2..], back[2..]);
    assert_eq!([back[1], back[0]], there[..2]);
}

#[test]
fn payloads_arrive_whole_and_in_order_whoever_has_the_shuttles() {
    const RANKS: usize = 3;
    let (_file, mut ranks) = ranks::<RANKS>(false);
    let mut unread: [[VecDeque<Vec<u8>>; RANKS]; RANKS] = Default::default();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let (me, to) = (random.usize(..RANKS), random.usize(..RANKS));
        for _ in 0..random.usize(..20) {
            let len =
                [MIN_FRAGMENT, MIN_FRAGMENT + 1, 2000, 9000, LARGEST_FRAGMENT][random.usize(..5)];
            let payload = vec![random.u8(..); len];
            if send(&mut ranks[me], Process(to as u32), &payload) {
                unread[to][me].push_back(payload);
            }
        }
        for _ in 0..random.usize(..20) {
            if let Some(mut burst) = ranks[me].burst() {
                let unread = &mut unread[me][burst.from.index()];
                burst.offer(|_, payload| {
                    assert_eq!(payload, unread[0]);
                    random.bool() && unread.pop_front().is_some()
                });
            }
            match ranks[me].receive() {
                Some(Event::Frame { from, payload, .. }) => {
                    assert!(unread[me][from.index()].pop_front().is_some_and(|it| it == payload));
                }
                _ => assert!(unread[me].iter().all(VecDeque::is_empty)),
            }
        }
    }
}
