/* For other launchers. With no argument, all pairs exchange large messages, and each rank prints
 * the first rank and the size of its host. `die RANK` kills that rank before it has spoken to any,
 * while all others wait for it. `idle` only waits. */
#include "check.h"
#include <signal.h>

enum { COUNT = 100000 };

static void exchange(int rank, int size)
{
    static int out[COUNT], in[COUNT];
    for (int step = 1; step < size; step++) {
        int to = (rank + step) % size, from = (rank + size - step) % size;
        for (int i = 0; i < COUNT; i++) out[i] = i * size + rank;
        CHECK_OK(MPI_Sendrecv(out, COUNT, MPI_INT, to, 0, in, COUNT, MPI_INT, from, 0,
                              MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        for (int i = 0; i < COUNT; i++) CHECK_EQ(in[i], i * size + from);
    }
}

/* A signal that the program blocks stays pending only if every other thread blocks it too. */
static void check_that_no_thread_takes_signals(void)
{
    sigset_t set;
    int taken;
    CHECK(sigemptyset(&set) == 0 && sigaddset(&set, SIGUSR2) == 0);
    CHECK_EQ(pthread_sigmask(SIG_BLOCK, &set, NULL), 0);
    CHECK_EQ(kill(getpid(), SIGUSR2), 0);
    CHECK(sigwait(&set, &taken) == 0 && taken == SIGUSR2);
}

int main(int argc, char **argv)
{
    CHECK_OK(MPI_Init(&argc, &argv));
    int rank = world_rank(), first, near, *tolerant, found;
    if (argc > 1) {
        int victim = argc > 2 ? atoi(argv[2]) : MPI_ANY_SOURCE;
        if (rank == victim) raise(SIGKILL);
        printf("ready %d\n", getpid());
        fflush(stdout);
        MPI_Recv(NULL, 0, MPI_INT, victim, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        FAIL("a message came from nobody");
    }
    check_that_no_thread_takes_signals();
    exchange(rank, world_size());
    MPI_Comm host;
    CHECK_OK(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host));
    CHECK_OK(MPI_Comm_size(host, &near));
    CHECK_OK(MPI_Allreduce(&rank, &first, 1, MPI_INT, MPI_MIN, host));
    CHECK_OK(MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, &tolerant, &found));
    CHECK(found && !*tolerant);
    printf("%d with %d among %d\n", rank, first, near);
    CHECK_OK(MPI_Finalize());
    return 0;
}
