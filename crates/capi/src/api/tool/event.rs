//! Events and their sources. The standard lets a library have none, so no index or handle is valid.

use super::*;

pub fn t_event_get_num(num_events: Out<c_int>) -> Result {
    count::<()>(&[], num_events)
}

pub use t_event_get_num as t_source_get_num;

pub fn t_event_get_index(name: Text, index: Out<c_int>) -> Result {
    find(std::iter::empty(), name, index)
}

/// Functions that take these arguments, of any types, and refuse the first with a class.
macro_rules! refusing {
    ($($class:ident { $($name:ident($($argument:ident),+);)+ })+) => {$($(
        pub fn $name($($argument: impl Sized),+) -> Result {
            _ = ($($argument),+);
            check_initialized().and(Err(refuse($class)))
        }
    )+)+};
}

refusing! {
    MPI_T_ERR_INVALID_INDEX {
        t_event_get_info(
            index, name, name_len, verbosity, datatypes, displacements, elements, enumtype, info,
            desc, desc_len, bind
        );
        t_event_handle_alloc(index, object, info, registration);
        t_source_get_info(index, name, name_len, desc, desc_len, ordering, rate, most, info);
        t_source_get_timestamp(index, timestamp);
    }
    MPI_T_ERR_INVALID_HANDLE {
        t_event_callback_get_info(registration, safety, info);
        t_event_callback_set_info(registration, safety, info);
        t_event_handle_free(registration, state, callback);
        t_event_handle_get_info(registration, info);
        t_event_handle_set_info(registration, info);
        t_event_register_callback(registration, safety, info, state, callback);
        t_event_set_dropped_handler(registration, callback);
        t_event_copy(instance, buffer);
        t_event_get_source(instance, index);
        t_event_get_timestamp(instance, timestamp);
        t_event_read(instance, index, buffer);
    }
}
