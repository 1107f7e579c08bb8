/* Communicators that are made and freed in great numbers, with no barrier between. */
#include "cases.h"

CASE(new_intercommunicators_work_at_once)
{
    int half_size = size / 2, out[half_size], in[half_size];
    for (int round = 0; round < 5000; round++) {
        MPI_Comm half, inter;
        int side = rank % 2, own = rank / 2, found;
        MPI_Comm_split(WORLD, side, rank, &half);
        MPI_Intercomm_create(half, 0, WORLD, 1 - side, 1, &inter);
        for (int peer = 0; peer < half_size; peer++) out[peer] = round * 100 + rank * 10 + peer;
        MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, inter);
        for (int peer = 0; peer < half_size; peer++)
            CHECK_EQ(in[peer], round * 100 + (2 * peer + 1 - side) * 10 + own);
        /* The second side sends messages that the first never receives. */
        if (side == 1) {
            MPI_Send(&round, 1, MPI_INT, own, round, inter);
        } else {
            MPI_Status status;
            MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, inter, &found, &status);
            if (found) CHECK_EQ(status.MPI_TAG, round);
        }
        MPI_Comm_free(&inter);
        MPI_Comm_free(&half);
    }
}

CASE(a_message_left_behind_never_shows_again)
{
    for (int round = 0; round < 5000; round++) {
        MPI_Comm comm;
        int stale = -1, got;
        MPI_Comm_dup(WORLD, &comm);
        if (rank == 1) {
            MPI_Send(&round, 1, MPI_INT, 0, 0, comm);
            MPI_Send(&stale, 1, MPI_INT, 0, 0, comm);
        } else {
            MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
            CHECK_EQ(got, round);
            if (round % 2) MPI_Probe(1, 0, comm, MPI_STATUS_IGNORE);
        }
        MPI_Comm_free(&comm);
    }
}

enum { THREADS = 4, IDUPS = 100 };
static MPI_Comm parents[THREADS];

static void check_and_free(MPI_Comm *comm, int mark)
{
    int sum;
    MPI_Allreduce(&mark, &sum, 1, MPI_INT, MPI_SUM, *comm);
    CHECK_EQ(sum, mark * size);
    MPI_Comm_free(comm);
}

static void *duplicate_and_broadcast(void *index)
{
    int thread = (intptr_t)index, values[IDUPS];
    MPI_Comm copies[IDUPS], blocking;
    MPI_Request requests[2 * IDUPS];
    for (int i = 0; i < IDUPS; i++) {
        values[i] = rank == i % size ? thread * 1000 + i : -1;
        MPI_Comm_idup(parents[thread], &copies[i], &requests[2 * i]);
        MPI_Ibcast(&values[i], 1, MPI_INT, i % size, parents[thread], &requests[2 * i + 1]);
        if (i % 10 == thread) {
            MPI_Comm_dup(parents[thread], &blocking);
            check_and_free(&blocking, thread);
        }
    }
    /* Each step is prime to the number of requests. */
    int steps[] = {1, 199, 7, 33}, step = steps[(rank + thread) % 4];
    for (int i = 1; i <= 2 * IDUPS; i++)
        MPI_Wait(&requests[i * step % (2 * IDUPS)], MPI_STATUS_IGNORE);
    for (int i = 0; i < IDUPS; i++) {
        CHECK_EQ(values[i], thread * 1000 + i);
        check_and_free(&copies[i], values[i]);
    }
    return NULL;
}

THREADED_CASE(threads_duplicate_at_once)
{
    for (int thread = 0; thread < THREADS; thread++) MPI_Comm_dup(WORLD, &parents[thread]);
    run_threads(THREADS, duplicate_and_broadcast);
}

CASE(many_live_at_once)
{
    enum { LIVE = 100000 };
    static MPI_Comm comms[LIVE];
    static MPI_Request requests[LIVE];
    static int values[LIVE];
    for (int i = 0; i < LIVE; i++) MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = LIVE - 1; i >= 0; i--)
        MPI_Irecv(&values[i], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], &requests[i]);
    for (int i = 0; i < LIVE; i++) MPI_Send(&i, 1, MPI_INT, (rank + 1) % size, 0, comms[i]);
    MPI_Waitall(LIVE, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < LIVE; i++) {
        CHECK_EQ(values[i], i);
        MPI_Comm_free(&comms[i]);
    }
}

CASE(memory_stays_flat)
{
    long settled = 0;
    for (int i = 0; i < 1000000; i++) {
        MPI_Comm comm;
        if (i == 50000) settled = peak_memory();
        MPI_Comm_dup(WORLD, &comm);
        MPI_Comm_free(&comm);
    }
    long grown = peak_memory() - settled;
    CHECK_MSG(grown < MIB, "memory grew by %ld bytes", grown);
}
