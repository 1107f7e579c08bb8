/* Senders that run far ahead of their receiver, and counters that run high. */
#include "cases.h"

enum { NEVER_SENT = 99 };

/* Takes in whatever the library will take, without receiving any of it. */
static void dawdle(void)
{
    for (double end = MPI_Wtime() + 0.3; MPI_Wtime() < end;) {
        int found;
        MPI_Iprobe(MPI_ANY_SOURCE, NEVER_SENT, WORLD, &found, MPI_STATUS_IGNORE);
    }
}

static void check_growth(long before)
{
    long grown = peak_memory() - before, limit = atol(getenv("MUSTER_UNEXPECTED_LIMIT"));
    CHECK_MSG(grown <= limit, "memory grew by %ld bytes, and the cap is %ld", grown, limit);
}

CASE(small_messages_stay_under_the_cap)
{
    long before = peak_memory(), each = 10000000 / (size - 1) + 1;
    if (rank > 0) {
        for (long i = 0; i < each; i++) MPI_Send(&i, 1, MPI_LONG, 0, 0, WORLD);
    } else {
        dawdle();
        /* One sender at a time, so that the others stay ahead throughout. */
        for (int source = 1; source < size; source++) {
            for (long i = 0, got; i < each; i++) {
                MPI_Recv(&got, 1, MPI_LONG, source, 0, WORLD, MPI_STATUS_IGNORE);
                CHECK_EQ(got, i);
            }
        }
    }
    check_growth(before);
}

CASE(a_loop_of_reductions_stays_under_the_cap)
{
    long before = peak_memory(), own[128] = {0}, sum[128];
    if (rank == 0) dawdle();
    for (long i = 0; i < 200000; i++) {
        own[0] = own[127] = i + rank;
        MPI_Reduce(own, sum, 128, MPI_LONG, MPI_SUM, 0, WORLD);
        if (rank == 0) CHECK(sum[0] == i * size + size * (size - 1) / 2 && sum[127] == sum[0]);
    }
    check_growth(before);
}

CASE(the_last_send_can_be_received_first)
{
    enum { SENDS = 100000 };
    static int values[SENDS];
    static MPI_Request requests[SENDS];
    if (rank > 0) {
        for (int i = 0; i < SENDS; i++) {
            values[i] = i;
            MPI_Isend(&values[i], 1, MPI_INT, 0, i == SENDS - 1, WORLD, &requests[i]);
        }
        MPI_Waitall(SENDS, requests, MPI_STATUSES_IGNORE);
        return;
    }
    for (int source = 1, got; source < size; source++) {
        MPI_Recv(&got, 1, MPI_INT, source, 1, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(got, SENDS - 1);
        for (int i = 0; i < SENDS - 1; i++) {
            MPI_Recv(&got, 1, MPI_INT, source, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
            CHECK_EQ(got, i);
        }
    }
}

CASE(outstanding_messages_keep_their_order)
{
    enum { MESSAGES = 200000 };
    static int values[MESSAGES];
    static MPI_Request requests[MESSAGES];
    for (int first = 0; first < 2; first++) {
        if (rank != first) MPI_Barrier(WORLD);
        for (int i = 0; i < MESSAGES; i++) {
            int source = i % 3 ? 0 : MPI_ANY_SOURCE, tag = i % 5 ? 7 : MPI_ANY_TAG;
            values[i] = rank == 0 ? i : -1;
            if (rank == 1) MPI_Irecv(&values[i], 1, MPI_INT, source, tag, WORLD, &requests[i]);
            else if (i % 7) MPI_Isend(&values[i], 1, MPI_INT, 1, 7, WORLD, &requests[i]);
            else MPI_Issend(&values[i], 1, MPI_INT, 1, 7, WORLD, &requests[i]);
        }
        if (rank == first) MPI_Barrier(WORLD);
        MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < MESSAGES; i++) CHECK_EQ(values[i], i);
    }
}

/* The tags of collectives start just short of their wrap, so this crosses it. */
CASE(outstanding_collectives_keep_their_order)
{
    enum { CALLS = 70000 };
    static int values[CALLS];
    static MPI_Request requests[CALLS];
    for (int i = 0; i < CALLS; i++) {
        values[i] = rank == i % size ? i : 0;
        if (i % 2) MPI_Ibcast(&values[i], 1, MPI_INT, i % size, WORLD, &requests[i]);
        else MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, WORLD, &requests[i]);
    }
    MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < CALLS; i++) {
        CHECK_EQ(values[i], i);
        int value = rank == 0 ? i : -1;
        MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
        CHECK_EQ(value, i);
    }
}
