//! How a rank joins its job.
