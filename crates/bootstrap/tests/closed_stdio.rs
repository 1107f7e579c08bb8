//! The only test in its process, since it closes the standard streams.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use muster_bootstrap::wire::{Channel, Reply, listen};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};

fn without_stdio<T>(act: impl FnOnce() -> T) -> T {
    // SAFETY: nothing else in the process uses the three streams before they are put back.
    unsafe {
        let saved = [0, 1, 2].map(|stream| (libc::dup(stream), stream));
        saved.iter().for_each(|&(_, stream)| _ = libc::close(stream));
        let result = act();
        saved.iter().for_each(|&(copy, stream)| _ = libc::dup2(copy, stream));
        result
    }
}

#[test]
fn no_descriptor_takes_the_place_of_a_closed_stream() {
    let name = format!("muster-test.{}", std::process::id());
    let listener = listen(&name).unwrap();
    let (daemon, rank) =
        socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None).unwrap();
    Channel(daemon).send(&Reply::Singleton, &[listener.as_fd(); 2]).unwrap();
    let rank = Channel(rank);

    let (connected, received, alone) = without_stdio(|| {
        (Channel::connect(&name), rank.receive::<Reply>(), muster_bootstrap::join())
    });
    let mut opened: Vec<OwnedFd> = received.unwrap().1;
    opened.extend([connected.unwrap().0, alone.unwrap().segment.unwrap()]);
    let numbers: Vec<_> = opened.iter().map(AsRawFd::as_raw_fd).collect();
    assert!(numbers.len() == 4 && numbers.iter().all(|&number| number > 2), "{numbers:?}");
}
