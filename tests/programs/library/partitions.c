/* Partitioned communication. Rank 0 sends, and the last rank receives. */
#include "cases.h"

#define LAST (size - 1)

static MPI_Request sender(void *buffer, int partitions, long count, MPI_Datatype type, int tag)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0)
        CHECK_OK(MPI_Psend_init(buffer, partitions, count, type, LAST, tag, WORLD, MPI_INFO_NULL, &request));
    return request;
}

static MPI_Request receiver(void *buffer, int partitions, long count, MPI_Datatype type, int tag)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == LAST)
        CHECK_OK(MPI_Precv_init(buffer, partitions, count, type, 0, tag, WORLD, MPI_INFO_NULL, &request));
    return request;
}

static int has_arrived(MPI_Request request, int partition)
{
    int flag;
    CHECK_OK(MPI_Parrived(request, partition, &flag));
    return flag;
}

CASE(the_two_sides_cut_differently)
{
    /* Three bytes of every four, so that some of the sender's partitions end inside an item. */
    MPI_Datatype three, gapped;
    MPI_Type_contiguous(3, MPI_BYTE, &three);
    MPI_Type_create_resized(three, 0, 4, &gapped);
    MPI_Type_commit(&gapped);
    for (int shape = 0; shape < 12; shape++) {
        long bytes = 3 * 5 * 4 * (shape & 1 ? 20000 : 1), has_gaps = shape & 2;
        int pieces = (int[]){1, 4, 60}[shape / 4];
        unsigned char *out = allocate(bytes), *in = allocate(bytes / 3 * 4);
        MPI_Request send = sender(out, pieces, bytes / pieces, MPI_BYTE, 7);
        MPI_Request recv = has_gaps ? receiver(in, 5, bytes / 15, gapped, 7)
                                    : receiver(in, 5, bytes / 5, MPI_BYTE, 7);
        for (int round = 0; round < 3; round++) {
            MPI_Status status;
            if (rank == LAST) MPI_Start(&recv);
            if (rank == 0) MPI_Start(&send);
            fill(out, bytes, round);
            for (int i = pieces - 1; rank == 0 && i >= 0; i--) MPI_Pready(i, send);
            while (!has_arrived(recv, 2)) {}
            MPI_Wait(&send, MPI_STATUS_IGNORE);
            MPI_Wait(&recv, &status);
            if (rank != LAST) continue;
            CHECK_STATUS(status, 0, 7, bytes);
            for (long i = 0; i < bytes; i++) CHECK_EQ(in[has_gaps ? i / 3 * 4 + i % 3 : i], pattern(i, round));
        }
        if (rank == 0) MPI_Request_free(&send);
        if (rank == LAST) MPI_Request_free(&recv);
    }
}

static void send_the_first_last(int count)
{
    int out[4] = {10, 11, 12, 13}, in[4] = {0};
    MPI_Request request = rank == 0 ? sender(out, 4, count, MPI_INT, 0)
                                    : receiver(in, 2, 2 * count, MPI_INT, 0);
    if (rank == LAST) CHECK(has_arrived(request, 0));
    MPI_Start(&request);
    if (rank == 0) MPI_Pready_range(1, 3, request);
    if (rank == LAST) {
        while (!has_arrived(request, 1)) {}
        CHECK(in[2] == 12 * count && in[3] == 13 * count && !has_arrived(request, 0));
    }
    MPI_Barrier(WORLD);
    if (rank == 0) MPI_Pready_list(1, (int[]){0}, request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == LAST) CHECK_EQ(in[0], 10 * count);
}

CASE(a_partition_arrives_before_the_others_are_ready)
{
    send_the_first_last(1);
    send_the_first_last(0);
}

CASE(pairs_form_in_the_order_of_creation)
{
    int data[3] = {0}, plain = 5;
    MPI_Request requests[3];
    for (int i = 0; i < 3; i++)
        requests[i] = rank == 0 ? sender(&data[i], 1, 1, MPI_INT, 3) : receiver(&data[i], 1, 1, MPI_INT, 3);
    MPI_Request_free(&requests[0]);
    for (int turn = 1; turn < 3; turn++) {
        int i = rank == 0 ? 3 - turn : turn;
        MPI_Start(&requests[i]);
        if (rank == 0) data[i] = i, MPI_Pready(0, requests[i]);
    }
    /* A plain receive meets nothing of theirs. */
    if (rank == 0) MPI_Send(&(int){6}, 1, MPI_INT, LAST, 3, WORLD);
    else MPI_Recv(&plain, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    CHECK(data[0] == 0 && data[1] == 1 && data[2] == 2 && plain == 5 + rank);
}

enum { THREADS = 4, EACH = 250 };
static MPI_Request shared;
static int numbers[THREADS * EACH];

static void *take_part(void *thread)
{
    for (int i = (intptr_t)thread; i < THREADS * EACH; i += THREADS) {
        if (rank == 0) numbers[i] = i + 1, MPI_Pready(i, shared);
        while (rank == LAST && !has_arrived(shared, i)) {}
        CHECK_EQ(numbers[i], i + 1);
    }
    return NULL;
}

THREADED_CASE(threads_share_a_request)
{
    shared = (rank == 0 ? sender : receiver)(numbers, THREADS * EACH, 1, MPI_INT, 0);
    for (int round = 0; round < 5; round++) {
        memset(numbers, 0, sizeof numbers);
        MPI_Start(&shared);
        run_threads(THREADS, take_part);
        MPI_Wait(&shared, MPI_STATUS_IGNORE);
    }
}

CASE(nothing_to_move)
{
    MPI_Request requests[4] = {sender(NULL, 0, 1, MPI_INT, 0), receiver(NULL, 2, 0, MPI_INT, 0)};
    MPI_Status statuses[4];
    MPI_Psend_init(&rank, 1, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_INFO_NULL, &requests[2]);
    MPI_Precv_init(&size, 1, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_INFO_NULL, &requests[3]);
    MPI_Startall(4, requests);
    MPI_Pready(0, requests[2]);
    CHECK(has_arrived(requests[3], 0));
    MPI_Waitall(4, requests, statuses);
    CHECK_STATUS(statuses[1], 0, 0, 0);
    CHECK_STATUS(statuses[3], MPI_PROC_NULL, MPI_ANY_TAG, 0);
}

CASE(bad_input)
{
    return_errors();
    int out[4] = {1, 2, 3, 4}, in[4] = {0}, flag;
    MPI_Request send = sender(out, 2, 2, MPI_INT, 0), recv = receiver(in, 3, 1, MPI_INT, 0), none;
    CHECK_CLASS(MPI_Psend_init(out, -1, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &none), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Psend_init(out, 4, LLONG_MAX, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &none), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Precv_init(in, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_INFO_NULL, &none), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Precv_init(in, 1, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD, MPI_INFO_NULL, &none), MPI_ERR_TAG);
    CHECK_CLASS(MPI_Pready(0, send), MPI_ERR_REQUEST);
    CHECK_OK(MPI_Start(&send));
    CHECK_OK(MPI_Start(&recv));
    CHECK_CLASS(MPI_Pready(0, recv), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Parrived(send, 0, &flag), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Parrived(recv, 3, &flag), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Pready_list(2, (int[]){0, 2}, send), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Pready_range(1, 0, send), MPI_ERR_ARG);
    CHECK_OK(MPI_Pready_range(0, 1, send));
    CHECK_CLASS(MPI_Pready(1, send), MPI_ERR_ARG);
    CHECK_OK(MPI_Wait(&send, MPI_STATUS_IGNORE));
    CHECK_CLASS(MPI_Wait(&recv, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    CHECK(in[2] == 3 && in[3] == 0);
}

/* Rank 0 sends one partition of two, and neither receives nor pairs. Then it dies or revokes. */
CASE(a_peer_is_lost)
{
    return_errors();
    int dies = !strcmp(argument, "kill"), data[2] = {1 - rank, 1 - rank}, flag = 0, code;
    int expected = dies ? MPIX_ERR_PROC_FAILED : MPIX_ERR_REVOKED;
    MPI_Request request = (rank == 0 ? sender : receiver)(data, 2, 1, MPI_INT, 0), unpaired, send;
    CHECK_OK(MPI_Start(&request));
    if (rank == 0) {
        CHECK_OK(MPI_Pready(0, request));
        MPI_Recv(NULL, 0, MPI_INT, LAST, 0, WORLD, MPI_STATUS_IGNORE);
        if (dies) raise(SIGKILL);
        MPIX_Comm_revoke(WORLD);
        CHECK_OK(MPI_Pready(1, request));
        CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), expected);
        return;
    }
    unpaired = receiver(&flag, 1, 1, MPI_INT, 1);
    CHECK_OK(MPI_Psend_init(allocate(MIB), 1, MIB, MPI_BYTE, 0, 0, WORLD, MPI_INFO_NULL, &send));
    CHECK_OK(MPI_Start(&send));
    CHECK_OK(MPI_Pready(0, send));
    while (!has_arrived(request, 0)) {}
    MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    while ((code = MPI_Parrived(request, 1, &flag)) == MPI_SUCCESS) CHECK(!flag);
    CHECK_CLASS(code, expected);
    CHECK(has_arrived(request, 0) && data[0] == 1);
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), expected);
    CHECK_CLASS(MPI_Wait(&send, MPI_STATUS_IGNORE), expected);
    for (int round = 0; round < 2; round++) {
        CHECK_OK(MPI_Start(&unpaired));
        CHECK_CLASS(MPI_Wait(&unpaired, MPI_STATUS_IGNORE), expected);
    }
}
