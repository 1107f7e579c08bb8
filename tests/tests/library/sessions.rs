//! Sessions, and the tool information interface.

use crate::faults::survives;
use crate::{case, cases, everywhere, once, shared};

cases! {
    sessions {
        come_and_go_with_no_world: everywhere [1, 3];
        one_outlasts_the_world: everywhere [2];
        groups_make_communicators: everywhere [5];
        finalizing_ends_the_sends_that_were_let_go: everywhere [2];
        groups_of_windows_and_files_keep_their_session: once [1];
        an_exit_handler_closes_the_last: once [2];
        mistakes_reach_the_sessions_handler: once [1];
    }
    tools {
        settings_are_control_variables: once [1];
        counters_follow_the_traffic: once [1];
        a_tools_thread_reads_beside_the_program: once [1];
        a_late_tool_gets_the_level_that_is_safe: once [1];
    }
}

#[test]
fn survivors_need_no_communicator_to_go_on() {
    survives(4, "sessions", &["survivors_need_no_communicator_to_go_on"], &[0]);
}

#[test]
fn an_exit_with_a_session_open_ends_the_job() {
    let outcome = shared(|| case(3, "sessions", "rank_0_leaves_one_open").run());
    assert!(!outcome.said(&["rank 0", "MPI_Finalize"]).status.success(), "{outcome}");
}
