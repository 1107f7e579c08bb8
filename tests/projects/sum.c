/* Valid C and C++. */
#include <mpi.h>
#include <stdio.h>

#ifndef MUSTER_VERSION
#error "the build has found another MPI"
#endif

int main(void)
{
    int ranks = 1;
    MPI_Init(NULL, NULL);
    MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%d ranks\n", ranks);
    return MPI_Finalize();
}
