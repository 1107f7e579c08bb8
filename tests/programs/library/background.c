/* Operations make progress while a rank is outside MPI. */
#include "outside.h"

enum { LARGE = 24 * MIB };

CASE(a_large_send_arrives_while_its_sender_computes)
{
    MPI_Datatype gapped;
    MPI_Type_vector(LARGE / 16, 8, 16, MPI_BYTE, &gapped);
    MPI_Type_commit(&gapped);
    char *buffer = fill(allocate(LARGE), LARGE, rank);
    share_pids();
    for (int gaps = 0; gaps < 2; gaps++) {
        if (rank == 0) {
            MPI_Request request;
            MPI_Isend(buffer, gaps ? 1 : LARGE, gaps ? gapped : MPI_BYTE, 1, 0, WORLD, &request);
            stay_outside();
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Message message;
            MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, MPI_STATUS_IGNORE);
            MPI_Mrecv(buffer, LARGE, MPI_BYTE, &message, MPI_STATUS_IGNORE);
            if (!gaps) CHECK_FILLED(buffer, LARGE, 0);
            for (long i = 0; gaps && i < LARGE / 2; i++)
                CHECK_EQ((unsigned char)buffer[i], pattern(i / 8 * 16 + i % 8, 0));
            call_back(0);
        }
    }
}

THREADED_CASE(a_send_completes_or_is_cancelled_while_its_receiver_computes)
{
    MPI_Request request;
    MPI_Status status;
    char *buffer = fill(allocate(LARGE), LARGE, rank);
    int cancelled;
    share_pids();
    if (rank == 0) {
        MPI_Ssend(buffer, LARGE, MPI_BYTE, 1, 0, WORLD);
        MPI_Isend(buffer, LARGE, MPI_BYTE, 1, 1, WORLD, &request);
        MPI_Cancel(&request);
        MPI_Wait(&request, &status);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK(cancelled);
        call_back(1);
    } else {
        MPI_Irecv(buffer, LARGE, MPI_BYTE, 0, 0, WORLD, &request);
        stay_outside();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_FILLED(buffer, LARGE, 0);
    }
}

/* A call that has nothing to wait for makes no progress, and so must leave that to the thread. */
CASE(waits_for_nothing_do_not_hold_up_a_send)
{
    MPI_Request request, none[] = {MPI_REQUEST_NULL};
    int value = 7 * (rank == 0);
    share_pids();
    if (rank == 0) {
        MPI_Ssend(&value, 1, MPI_INT, 1, 0, WORLD);
        call_back(1);
    } else {
        MPI_Irecv(&value, 1, MPI_INT, 0, 0, WORLD, &request);
        while (sigtimedwait(&call, NULL, &(struct timespec){0}) < 0)
            MPI_Waitall(1, none, (MPI_Status[1]){{0}});
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQ(value, 7);
    }
}

static pthread_t main_thread;

static void add_on_the_main_thread(void *in, void *inout, int *count, MPI_Datatype *type)
{
    CHECK(*count == 1 && *type == MPI_INT && pthread_equal(pthread_self(), main_thread));
    *(int *)inout += *(int *)in;
}

/* The sum with the program's own function has to wait for the program. */
CASE(collectives_go_on_but_call_no_function_of_the_programs)
{
    int sums[2];
    MPI_Op op;
    MPI_Request requests[2];
    main_thread = pthread_self();
    MPI_Op_create(add_on_the_main_thread, 1, &op);
    share_pids();
    if (rank != 0) usleep(30000);
    MPI_Iallreduce(&rank, &sums[0], 1, MPI_INT, op, WORLD, &requests[0]);
    MPI_Iallreduce(&rank, &sums[1], 1, MPI_INT, MPI_SUM, WORLD, &requests[1]);
    for (int other = 1; rank == 0 && other < size; other++) stay_outside();
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    if (rank != 0) call_back(0);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    for (int i = 0; i < 2; i++) CHECK_EQ(sums[i], size * (size - 1) / 2);
}

/* Pauses of about the delay make the background thread come and go in the middle of traffic. */
CASE(the_program_and_the_thread_take_turns)
{
    enum { MOST = 100 * KIB };
    char *out = allocate(MOST), *in = allocate(MOST);
    srand(rank);
    for (int round = 0; round < 1500; round++) {
        MPI_Request requests[3];
        int bytes = round * 7919 % MOST, sum;
        MPI_Irecv(in, bytes, MPI_BYTE, (rank + size - 1) % size, 0, WORLD, &requests[0]);
        MPI_Isend(fill(out, bytes, round), bytes, MPI_BYTE, (rank + 1) % size, 0, WORLD, &requests[1]);
        MPI_Iallreduce(&round, &sum, 1, MPI_INT, MPI_SUM, WORLD, &requests[2]);
        usleep(rand() % 400);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        CHECK_FILLED(in, bytes, round);
        CHECK_EQ(sum, round * size);
    }
}

/* Two of the entries are "." and "..". */
CASE(threads_are_as_many_as_the_argument)
{
    CHECK_EQ(count_entries("/proc/self/task") - 2, atoi(argument));
}
