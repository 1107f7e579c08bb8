/* How ranks share CPUs while they wait. */
#include "cases.h"
#include <sys/resource.h>

static int receive_token(const char *how, int from)
{
    int token, done = 0, index;
    MPI_Request request;
    if (!strcmp(how, "test") || !strcmp(how, "testany")) {
        MPI_Irecv(&token, 1, MPI_INT, from, 0, WORLD, &request);
        while (!done) {
            if (!strcmp(how, "test")) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
            else MPI_Testany(1, &request, &index, &done, MPI_STATUS_IGNORE);
        }
        return token;
    }
    while (!strcmp(how, "iprobe") && !done) MPI_Iprobe(from, 0, WORLD, &done, MPI_STATUS_IGNORE);
    MPI_Recv(&token, 1, MPI_INT, from, 0, WORLD, MPI_STATUS_IGNORE);
    return token;
}

/* Each hop needs another rank on the CPU. Ranks that spin until they are preempted take at least
 * a millisecond a hop, and so cannot finish within the time limit. */
CASE(pass_a_token)
{
    enum { HOPS = 160000 };
    for (int hop = rank; hop < HOPS; hop += size) {
        if (hop > 0) CHECK_EQ(receive_token(argument, (rank + size - 1) % size), hop - 1);
        if (hop < HOPS - 1) MPI_Send(&hop, 1, MPI_INT, (rank + 1) % size, 0, WORLD);
    }
}

static double cpu_seconds(void)
{
    struct rusage usage;
    CHECK_EQ(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_utime.tv_sec + usage.ru_stime.tv_sec
        + (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1e-6;
}

/* Rank 0 is a second late. The others wait for it, each in another call. */
CASE(a_second_costs_under_two_percent)
{
    int value = 0, index;
    MPI_Request request;
    MPI_Barrier(WORLD);
    double before = cpu_seconds();
    if (rank == 0) {
        sleep(1);
        for (int peer = 1; peer < size && peer < 4; peer++)
            MPI_Send(&value, 1, MPI_INT, peer, 0, WORLD);
        if (size > 4) MPI_Recv(&value, 1, MPI_INT, 4, 0, WORLD, MPI_STATUS_IGNORE);
    }
    if (rank == 2) MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1 || rank == 2) MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 3) {
        MPI_Irecv(&value, 1, MPI_INT, 0, 0, WORLD, &request);
        MPI_Waitany(1, &request, &index, MPI_STATUS_IGNORE);
    }
    if (rank == 4) MPI_Ssend(&value, 1, MPI_INT, 0, 0, WORLD);
    MPI_Barrier(WORLD);
    double used = cpu_seconds() - before;
    CHECK_MSG(used < 0.02, "waiting took %.3f s of CPU time", used);
}
