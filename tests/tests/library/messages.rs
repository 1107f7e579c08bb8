//! Messages and communicators at the sizes, counts and timings where MPIs tend to fail.

use std::collections::BTreeSet;

use muster_tests::{Job, program, tool};

use crate::{alone, case, cases, everywhere, on_each_transport, once, passes, shared};

cases! {
    probes {
        report_source_tag_and_count: everywhere [3];
        claimed_messages_are_hidden_and_received_in_any_order: everywhere [1, 2];
        empty_probes_disturb_nothing: everywhere [2];
        the_null_process_is_always_found: once [1];
    }
    meetings {
        a_small_receive_takes_only_its_own_message: exclusively [2];
        an_announced_message_arrives_once: everywhere [2];
        an_announced_message_with_gaps_arrives_once: everywhere [2];
    }
    truncation {
        stops_at_a_guard_page: everywhere [2];
        is_reported_by_send_receives: everywhere [2];
        is_reported_by_collectives: everywhere [2];
        a_message_that_ends_inside_an_element_is_of_another_type: everywhere [2];
    }
    huge {
        messages_arrive_whole: exclusively [2];
        broadcasts_arrive_whole: exclusively [2];
        reductions_cover_every_item: exclusively [2];
    }
    mixed_types {
        collectives_agree: everywhere [4];
    }
    flood {
        small_messages_stay_under_the_cap: capped [4];
        a_loop_of_reductions_stays_under_the_cap: capped [4];
        the_last_send_can_be_received_first: capped [4];
        outstanding_messages_keep_their_order: everywhere [2];
        outstanding_collectives_keep_their_order: everywhere [3];
    }
    churn {
        new_intercommunicators_work_at_once: on_two_cpus [8];
        a_message_left_behind_never_shows_again: everywhere [2];
        threads_duplicate_at_once: everywhere [3];
        many_live_at_once: everywhere [2];
        memory_stays_flat: exclusively [2];
    }
    crowds {
        broadcasts_of_every_size: on_two_cpus [3, 8];
        broadcasts_between_layouts: on_two_cpus [4];
        broadcasts_at_once: on_two_cpus [3];
        reductions_keep_rank_order: on_two_cpus [3, 8, 11];
    }
    same_bits {
        reductions: repeatably [3, 5, 6, 7];
    }
    threads {
        complete_each_others_requests: everywhere [1, 2];
        one_receives_what_another_sends_to_self: everywhere [1, 2];
        make_and_free_handles_at_once: once [1];
        each_replaced_attribute_is_deleted_once: once [1];
    }
    denied {
        by_seccomp_from_the_start: once [2];
        by_seccomp_on_one_rank_later: once [2];
        by_a_rank_that_turns_non_dumpable: once [2];
    }
}

fn exclusively(ranks: usize, program: &str, name: &str) {
    let jobs = on_each_transport(|| case(ranks, program, name));
    alone(|| jobs.for_each(|job| passes(ranks, job)));
}

fn on_two_cpus(ranks: usize, program: &str, name: &str) {
    crate::waiting::keep_cpus(2);
    exclusively(ranks, program, name);
}

#[test]
fn crowded_reductions_of_unequal_sizes_all_fail() {
    crate::waiting::keep_cpus(2);
    once(3, "crowds", "reductions_of_unequal_sizes_all_fail");
}

/// The limit is in blocks of 512 bytes, and has room for all of the segment but its boards.
#[test]
fn crowded_broadcasts_work_under_a_small_file_size_limit() {
    crate::waiting::keep_cpus(2);
    let job = Job::new("sh").args(["-c", "ulimit -f 20480 && exec \"$@\"", "sh"]);
    let job = job.arg(tool("mpiexec")).args(["-n", "3"]).arg(program("library/crowds"));
    shared(|| passes(3, job.arg("broadcasts_of_every_size")));
}

/// With a cap that the programs read too, so it is in plain bytes.
pub fn capped(ranks: usize, program: &str, name: &str) {
    let job = || case(ranks, program, name).env("MUSTER_UNEXPECTED_LIMIT", (8 << 20).to_string());
    shared(|| on_each_transport(job).for_each(|job| passes(ranks, job)));
}

/// Every run prints the same.
fn repeatably(ranks: usize, program: &str, name: &str) {
    let outputs = on_each_transport(|| case(ranks, program, name)).map(|job| {
        let outcome = shared(|| job.run());
        let lines = outcome.succeeded().silently().stdout.lines();
        let (passed, digests): (Vec<_>, Vec<_>) = lines.partition(|&line| line == "passed");
        assert!(passed.len() == ranks && !digests.is_empty(), "{outcome}");
        digests.join("\n")
    });
    let outputs: BTreeSet<_> = outputs.collect();
    assert_eq!(outputs.len(), 1, "{outputs:#?}");
}
