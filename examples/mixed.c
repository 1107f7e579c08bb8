/* The C ranks of the job that mixed.rs describes. */
#include <mpi.h>
#include <stddef.h>

struct report {
    char language[8];
    double area;
};

int main(int argc, char **argv)
{
    struct report own = {"C", 0};
    int rank, ranks, strips = 0;
    double pi;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Bcast(&strips, 1, MPI_INT, 0, MPI_COMM_WORLD);
    for (int strip = rank; strip < strips; strip += ranks) {
        double x = (strip + 0.5) / strips;
        own.area += 4 / (1 + x * x) / strips;
    }
    MPI_Allreduce(&own.area, &pi, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Gather(&own, sizeof own, MPI_BYTE, NULL, 0, MPI_BYTE, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
