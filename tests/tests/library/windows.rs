//! One-sided communication.

use crate::faults::survives;
use crate::messages::capped;
use crate::{case, cases, everywhere, on_each_transport, once, passes, shared};

cases! {
    windows {
        every_size_moves_in_every_epoch: everywhere [1, 3];
        any_datatype_serves_at_either_end: everywhere [2];
        bytes_add_up: everywhere [2];
        pairs_with_padding_are_combined: everywhere [3];
        accumulates_are_atomic: everywhere [3];
        locks_exclude_each_other: everywhere [4];
        requests_complete_before_or_after_a_flush: everywhere [2];
        a_rank_that_polls_its_own_window_sees_the_update: with_no_thread [3];
        passive_target_ends_while_the_target_is_outside: everywhere [2];
        a_long_epoch_needs_little_memory: capped [2];
        large_datatypes_need_little_memory: once [2];
        the_null_process_stands_for_the_first_part_even_out_of_reach: once [2];
        shared_parts_adjoin_or_are_aligned: everywhere [6];
        mistakes_reach_the_windows_handler: everywhere [1, 2];
        one_too_big_for_memory_fails_everywhere: everywhere [1, 3];
        attributes_describe_the_window: once [2];
        making_and_freeing_leaks_nothing: once [2];
    }
}

fn with_no_thread(ranks: usize, program: &str, name: &str) {
    let jobs = on_each_transport(|| case(ranks, program, name));
    shared(|| jobs.for_each(|job| passes(ranks, job.env("MUSTER_BACKGROUND_DELAY", "0"))));
}

fn outlives_the_last_rank(name: &str) {
    for flavor in ["0", "1", "2", "3"] {
        survives(4, "window_faults", &[name, flavor], &[3]);
    }
}

#[test]
fn a_lock_that_the_dead_holds_fails_its_waiters() {
    outlives_the_last_rank("a_lock_that_the_dead_holds_fails_its_waiters");
}

#[test]
fn active_epochs_end_with_the_error() {
    outlives_the_last_rank("active_epochs_end_with_the_error");
}

#[test]
fn traffic_ends_when_a_member_dies_amid_it() {
    outlives_the_last_rank("traffic_ends_when_a_member_dies_amid_it");
}
