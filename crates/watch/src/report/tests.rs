use super::*;
use crate::*;

fn world(rank: u32, size: u32) -> Venue {
    Venue { id: 1, role: Role::Communicator, name: "MPI_COMM_WORLD".into(), rank, size }
}

fn peer(rank: u32) -> Peer {
    Peer { rank, world_rank: Some(rank) }
}

fn job(size: u32, state: impl Fn(u32) -> (&'static str, Awaited)) -> Answers {
    let answer = |rank| {
        let (call, awaited) = state(rank);
        let waits = vec![Wait { on: world(rank, size), awaited }];
        let waiters = vec![Waiter { call: call.into(), waits, ..Waiter::default() }];
        (
            rank,
            Ok(Box::new(Portrait { activity: Activity::Waiting, waiters, ..Default::default() })),
        )
    };
    (0..size).map(answer).collect()
}

fn report(answers: &Answers) -> Vec<String> {
    deadlock(answers, &answers.keys().copied().collect(), true)
}

fn receive(source: u32, tag: i32) -> (&'static str, Awaited) {
    ("MPI_Recv", Awaited::Receive { source: Some(peer(source)), tag: Some(tag) })
}

#[test]
fn a_ring_of_a_thousand_takes_two_lines() {
    assert_eq!(
        report(&job(1000, |rank| receive((rank + 999) % 1000, 7))),
        [
            "deadlock: rank 0 waits for rank 999, and so on through 1000 ranks to rank 1, which \
             waits for rank 0",
            "  ranks 0-999: MPI_Recv waits for a message from rank r-1 with tag 7 on MPI_COMM_WORLD"
        ]
    );
}

#[test]
fn a_thousand_different_states_fit_on_a_screen() {
    let lines = report(&job(1000, |rank| receive(rank ^ 1, rank as i32)));
    assert_eq!(lines.len(), MOST_GROUPS + 2);
    assert_eq!(lines[MOST_GROUPS + 1], "  ranks 12-999: in other states");
}

#[test]
fn a_collective_waits_for_the_rank_that_is_not_in_it() {
    let barrier = |from| {
        let (place, call) = ("collective 1".into(), "MPI_Barrier".into());
        ("MPI_Barrier", Awaited::Collective { place, call, peer: peer(from) })
    };
    let answers = job(4, |rank| if rank == 3 { receive(0, 1) } else { barrier(rank + 1) });
    assert_eq!(
        report(&answers),
        [
            "deadlock: rank 0 waits for rank 3, which waits for rank 0",
            "  ranks 0-2: MPI_Barrier waits for collective 1 on MPI_COMM_WORLD",
            "  rank 3: MPI_Recv waits for a message from rank 0 with tag 1 on MPI_COMM_WORLD",
        ]
    );
}

#[test]
fn a_name_cannot_break_a_line() {
    let venue = Venue { name: "a\n\x1b[2J\"".into(), ..world(0, 1) };
    assert_eq!(venue.to_string(), r#"communicator "a\n\u{1b}[2J\"""#);
}

#[test]
fn a_profile_gives_each_call_its_spread_and_names_who_was_waited_for() {
    let millis = Duration::from_millis;
    let tally = |barrier, waits| Tally {
        world: 0,
        elapsed: millis(2000),
        calls: vec![("MPI_Barrier".into(), 3, millis(barrier))],
        waits,
    };
    let tallies = [tally(1500, vec![(1, millis(1400))]), tally(100, vec![(0, millis(1))])];
    assert_eq!(
        profile((0..).zip(&tallies)),
        [
            "profile of ranks 0-1, over 2.000 s:",
            "  CALL         COUNT  SHARE  MEAN s  LEAST (RANK)  MOST (RANK)",
            "  all of MPI       6  40.0%   0.800     0.100 (1)    1.500 (0)",
            "  MPI_Barrier      6  40.0%   0.800     0.100 (1)    1.500 (0)",
            "  rank 0 waited 1.400 s in all for rank 1",
        ]
    );
}
