//! Reads the API table.
