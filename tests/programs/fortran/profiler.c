/* A profiling library, which counts calls at the C interface and, if asked, at Fortran's. */
#include <mpi.h>
#include <stdio.h>

static int barriers, ranks;

int MPI_Barrier(MPI_Comm comm)
{
    barriers++;
    return PMPI_Barrier(comm);
}

int MPI_Comm_rank(MPI_Comm comm, int *rank)
{
    ranks++;
    return PMPI_Comm_rank(comm, rank);
}

#ifdef IN_FORTRAN_TOO
void pmpi_barrier_(MPI_Fint *comm, MPI_Fint *code);

void mpi_barrier_(MPI_Fint *comm, MPI_Fint *code)
{
    barriers++;
    pmpi_barrier_(comm, code);
}
#endif

int MPI_Finalize(void)
{
    printf("%d barriers, %d ranks\n", barriers, ranks);
    return PMPI_Finalize();
}
