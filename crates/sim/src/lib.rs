//! Many engines on a seeded network.
