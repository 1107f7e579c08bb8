//! Starts and watches ranks.
