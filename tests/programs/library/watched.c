/* Right programs that take their time, for the deadlock detector, the status, traces and profiles. */
#include "cases.h"
#include <mpi-ext.h>

enum { LONG_US = 150000 };
static int word;

#define RECV(from, tag, comm) MPI_Recv(&word, 1, MPI_INT, from, tag, comm, MPI_STATUS_IGNORE)
#define SEND(to, tag, comm) MPI_Send(&word, 1, MPI_INT, to, tag, comm)

CASE(ranks_sleep_in_turn)
{
    for (int sleeper = 0; sleeper < size; sleeper++) {
        if (rank == sleeper) usleep(LONG_US / size);
        MPI_Barrier(WORLD);
    }
    if (rank == 0) usleep(LONG_US);
}

CASE(a_rank_polls_and_gives_up)
{
    if (rank == 0) {
        for (double end = MPI_Wtime() + 1e-6 * LONG_US; MPI_Wtime() < end;)
            MPI_Iprobe(1, 0, WORLD, &word, MPI_STATUS_IGNORE);
        SEND(1, 0, WORLD);
    }
    if (rank == 1) RECV(0, 0, WORLD);
}

CASE(a_cycle_is_revoked_from_outside)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    if (rank == 2) usleep(LONG_US), MPIX_Comm_revoke(comm);
    else CHECK_CLASS(RECV(1 - rank, 0, comm), MPIX_ERR_REVOKED);
}

CASE(what_was_waited_on_is_freed_at_once)
{
    for (int round = 0; round < 100; round++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        if (rank == 0) MPI_Probe(1, 0, comm, MPI_STATUS_IGNORE), RECV(1, 0, comm);
        else usleep(4000 + 60 * round), SEND(0, 0, comm);
        MPI_Comm_free(&comm);
        usleep(1000);
    }
}

CASE(a_blocked_rank_dies_later)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 1) die_after(LONG_US);
    CHECK_CLASS(RECV(1 - rank, 0, WORLD), MPIX_ERR_PROC_FAILED);
}

/* Rank 1 gives up on other news than the death, which has not even happened yet. */
CASE(a_collective_is_left_out_before_a_death_is_known)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 0) MPI_Bcast(&word, 1, MPI_INT, 0, WORLD);
    if (rank == 2) usleep(LONG_US), raise(SIGKILL);
}

CASE(a_lock_is_held_long)
{
    MPI_Win win;
    void *base;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    usleep(LONG_US / size);
    MPI_Win_unlock(0, win);
    MPI_Win_free(&win);
}

CASE(a_port_is_called_late)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm other;
    if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD);
    if (rank == 1) usleep(LONG_US);
    if (rank < 2) {
        (rank ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other);
        MPI_Comm_disconnect(&other);
    }
}

/* Its message is sent while it is stopped, and so stays in flight. */
CASE(a_blocked_rank_is_stopped)
{
    word = getpid();
    MPI_Bcast(&word, 1, MPI_INT, 1, WORLD);
    if (rank == 1) RECV(0, 0, WORLD), SEND(0, 0, WORLD);
    if (rank != 0) return;
    pid_t stopped = word;
    usleep(LONG_US / 3);
    CHECK(!kill(stopped, SIGSTOP));
    if (!fork()) usleep(LONG_US), _exit(kill(stopped, SIGCONT));
    SEND(1, 0, WORLD);
    RECV(1, 0, WORLD);
}

/* Rank 0 computes with two messages unread, and the others wait for it. */
CASE(one_computes)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_name(comm, argument);
    if (rank == 1) SEND(0, 1, WORLD), SEND(0, 2, WORLD);
    MPI_Barrier(WORLD);
    puts("ready");
    if (rank == 0) pause();
    RECV(0, 5, comm);
}

static void *wait_for_the_first_thread(void *unused)
{
    RECV(0, 0, MPI_COMM_SELF);
    return unused;
}

/* A second thread waits, with frames of libc's in its stack, until SIGUSR1 comes. */
THREADED_CASE(a_status_leaves_no_memory_behind)
{
    pthread_t thread;
    sigset_t go_on;
    sigemptyset(&go_on);
    sigaddset(&go_on, SIGUSR1);
    CHECK(!pthread_sigmask(SIG_BLOCK, &go_on, NULL));
    CHECK(!pthread_create(&thread, NULL, wait_for_the_first_thread, NULL));
    long memory = heap();
    puts("ready");
    CHECK_EQ(sigwaitinfo(&go_on, NULL), SIGUSR1);
    CHECK_MSG(heap() - memory < 128 * KIB, "memory grew by %ld bytes", heap() - memory);
    MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
    pthread_join(thread, NULL);
}

/* With ROUNDS messages round a ring, every other one large. Rank 0 is late for each. */
CASE(ring)
{
    static char data[100000];
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_name(comm, argument);
    int rounds = atoi(getenv("ROUNDS"));
    if (rank == 0) usleep(LONG_US);
    for (int round = 0; round < rounds; round++) {
        int bytes = round % 2 ? 8 : sizeof data;
        if (rank) MPI_Recv(data, bytes, MPI_BYTE, rank - 1, round, comm, MPI_STATUS_IGNORE);
        MPI_Send(data, bytes, MPI_BYTE, (rank + 1) % size, round, comm);
        if (!rank) MPI_Recv(data, bytes, MPI_BYTE, size - 1, round, comm, MPI_STATUS_IGNORE);
    }
    if (!getenv("CRASH")) return;
    if (rank == 0) raise(SIGKILL);
    RECV(0, 0, comm);
}
