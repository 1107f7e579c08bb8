/* parent before|after COMMAND: runs a shell command as a child of each rank. Before MPI_Init it
 * acts as a wrapper that first closes all descriptors. */
#include "check.h"

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 3);
    if (!strcmp(argv[1], "before")) {
        for (int fd = 3; fd < 4096; fd++) close(fd);
        return system(argv[2]) != 0;
    }
    CHECK_OK(MPI_Init(&argc, &argv));
    CHECK_EQ(system(argv[2]), 0);
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));
    CHECK_OK(MPI_Finalize());
    return 0;
}
