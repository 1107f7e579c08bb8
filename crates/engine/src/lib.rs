//! MPI's semantics.
