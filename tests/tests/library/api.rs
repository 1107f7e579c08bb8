//! Each family of calls, used as the standard means it to be.

use crate::{cases, everywhere, once};

cases! {
    sends {
        every_mode_in_every_form: everywhere [2];
        a_synchronous_send_waits_for_its_receive: everywhere [2];
        a_buffered_send_needs_room_and_no_receive: everywhere [2];
        send_receives_shift_round_a_ring: everywhere [1, 3];
        persistent_requests_outlive_their_arguments: everywhere [2];
        a_cancelled_message_never_arrives_and_any_other_does: everywhere [2];
        a_freed_send_still_arrives: everywhere [2];
        an_empty_message_needs_no_datatype: once [1];
    }
    completion {
        one: once [1];
        any: once [1];
        some: once [1];
        all: once [1];
        all_of_many: once [1];
        all_in_order: once [1];
        generalized: once [1];
        generalized_with_errors: once [1];
    }
    attributes {
        follow_communicators: once [2];
        follow_datatypes: once [1];
        a_failing_callback_fails_the_call: once [2];
        callbacks_may_change_attributes_and_keys: once [1];
        finalize_deletes_those_of_self_newest_first: once [2];
        describe_the_job: once [2];
        info_objects_work_at_any_time: once [2];
        hints_are_honoured: once [2];
    }
    datatypes {
        constructors_and_their_contents: once [1];
        contents_outlive_the_handles_they_name: once [1];
        packed_data_can_be_sent_and_unpacked: once [1];
        external32_has_the_standard_bytes: once [1];
        predefined_operations: once [1];
        a_type_with_two_names_answers_to_the_first: once [1];
        pairs_travel_without_their_padding: once [1];
    }
    communicators {
        groups: once [5];
        intracommunicators: everywhere [5];
        intercommunicators: everywhere [5];
        an_unfinished_duplicate_takes_local_calls: once [5];
        dimensions_are_as_close_as_they_can_be: once [1];
    }
    collectives {
        on_an_intracommunicator: everywhere [1, 2, 5];
        on_an_intercommunicator: everywhere [2, 5];
        a_blocking_one_may_overtake_a_nonblocking_one: once [3];
        a_persistent_reduction_outlives_its_operation_and_datatype: everywhere [1, 5];
    }
    topologies {
        a_grid_and_its_parts: once [7];
        neighbours_in_a_grid: everywhere [1, 2, 6];
        a_graph_with_repeated_edges: everywhere [4];
        a_distributed_graph: everywhere [1, 2, 5];
        large_blocks_cross: everywhere [1, 2, 3];
        bad_input: once [2];
    }
    partitions {
        the_two_sides_cut_differently: everywhere [1, 2];
        a_partition_arrives_before_the_others_are_ready: everywhere [2];
        pairs_form_in_the_order_of_creation: everywhere [2];
        threads_share_a_request: everywhere [2];
        nothing_to_move: once [1];
        bad_input: once [1];
    }
    buffers {
        only_the_nearest_buffer_counts: once [1];
        a_flush_waits_only_for_earlier_messages: once [1];
    }
    surroundings {
        splits_follow_the_binding: once [3];
        a_process_set_guides_a_split: once [3];
        the_abi_describes_itself: once [1];
        handles_survive_as_integers: once [1];
    }
    profiling {
        sees_each_call_once: once [2];
    }
}
