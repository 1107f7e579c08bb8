//! Variables that make another MPI's library fail in `MPI_Init` under our `mpiexec`. Without them it
//! would find no launcher of its own, and every process would run as rank 0 of 1.

/// MPICH and its offspring refuse an address with no colon, and Open MPI an unknown component.
pub const NAMES: [&str; 2] = ["PMI_PORT", "OMPI_MCA_pml"];
pub const VALUE: &str = "this_job_of_Muster_has_loaded_another_MPI";

/// Once this process is a rank, what it starts may use any MPI.
pub(crate) fn remove() {
    for name in
        NAMES.into_iter().filter(|name| std::env::var_os(name).is_some_and(|it| it == VALUE))
    {
        // SAFETY: glibc frees nothing here, so at worst a thread that reads the environment at this
        // moment misses a variable. Other MPIs change it in `MPI_Init` too.
        unsafe { std::env::remove_var(name) };
    }
}
