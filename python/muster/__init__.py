"""Muster, an implementation of MPI. Use it through mpi4py; `muster.ulfm` adds fault tolerance."""
