//! Progress while the program computes.

use crate::{case, cases, everywhere, on_each_transport, passes, shared};

cases! {
    background {
        a_large_send_arrives_while_its_sender_computes: everywhere [2];
        a_send_completes_or_is_cancelled_while_its_receiver_computes: everywhere [2];
        waits_for_nothing_do_not_hold_up_a_send: everywhere [2];
        collectives_go_on_but_call_no_function_of_the_programs: everywhere [4];
        the_program_and_the_thread_take_turns: with_a_short_delay [2, 3];
    }
}

fn with_a_short_delay(ranks: usize, program: &str, name: &str) {
    let jobs = on_each_transport(|| case(ranks, program, name));
    shared(|| jobs.for_each(|job| passes(ranks, job.env("MUSTER_BACKGROUND_DELAY", "100us"))));
}

#[test]
fn no_thread_starts_with_a_delay_of_zero() {
    for (delay, threads) in [("0", "1"), ("", "3")] {
        let job = case(2, "background", "threads_are_as_many_as_the_argument").arg(threads);
        shared(|| passes(2, job.env("MUSTER_BACKGROUND_DELAY", delay)));
    }
}
