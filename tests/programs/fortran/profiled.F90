! Makes a barrier through each of the three interfaces, for profiler.c to count.
program profiled
  use mpi_f08
  call MPI_Init()
  call MPI_Barrier(MPI_COMM_WORLD)
  call PMPI_Barrier(MPI_COMM_WORLD)
  call with_the_module
  call with_the_header
  call MPI_Finalize()
end program

subroutine with_the_module
  use mpi
  integer :: copy, e
  call MPI_Barrier(MPI_COMM_WORLD, e)
  call PMPI_Barrier(MPI_COMM_WORLD, e)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
end subroutine

subroutine with_the_header
  include 'mpif.h'
  integer :: rank, e
  call MPI_Barrier(MPI_COMM_WORLD, e)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
end subroutine
