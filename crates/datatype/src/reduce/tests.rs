//! Kernels against scalar models.
