//! The tests of mpi4py that are not run, and why.

use Reason::*;

#[cfg_attr(not(test), expect(dead_code, reason = "only the test below reads the reasons"))]
pub enum Reason {
    /// It needs this function, which `spec/` marks as pending.
    Needs(&'static str),
}

/// A module, or a pattern for `module.Class.test`.
pub const LEFT_OUT: &[(&str, Reason)] = &[
    ("test_spawn", Needs("MPI_Comm_spawn")),
    ("test_util_pool.TestProcessPool.*", Needs("MPI_Comm_spawn")),
    ("test_dynproc", Needs("MPI_Open_port")),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_left_out_comes_back_with_its_function() {
        let pending = muster_spec::pending_functions();
        for (name, Needs(function)) in LEFT_OUT {
            let is_pending = pending.iter().any(|pending| pending == function);
            assert!(is_pending, "{function} is done, so {name} must run");
        }
    }
}
