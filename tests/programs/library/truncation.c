/* Messages that do not fit their receives. Rank 1 sends to rank 0. */
#include "cases.h"
#include <sys/mman.h>

enum { RECV, MRECV, WAIT_POSTED_FIRST, WAIT_SENT_FIRST, WAITALL, WAYS };

/* The address of a page that faults when it is touched, after `room` usable bytes. */
static char *guard_page(long room)
{
    long page = sysconf(_SC_PAGESIZE), usable = (room / page + 1) * page;
    char *start =
        mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED && mprotect(start + usable, page, PROT_NONE) == 0);
    return start + usable;
}

static void receive_too_much(int way, char *buffer, long room, int tag)
{
    MPI_Status statuses[2];
    MPI_Request requests[2];
    MPI_Message message;
    if (way != WAIT_POSTED_FIRST) MPI_Barrier(WORLD);
    if (way == WAIT_SENT_FIRST) MPI_Probe(1, tag, WORLD, MPI_STATUS_IGNORE);
    if (way == RECV) {
        CHECK_CLASS(MPI_Recv(buffer, room, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, statuses),
                    MPI_ERR_TRUNCATE);
    } else if (way == MRECV) {
        CHECK_OK(MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, MPI_STATUS_IGNORE));
        CHECK_CLASS(MPI_Mrecv(buffer, room, MPI_BYTE, &message, statuses), MPI_ERR_TRUNCATE);
    } else {
        CHECK_OK(MPI_Irecv(buffer, room, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, requests));
        if (way == WAIT_POSTED_FIRST) MPI_Barrier(WORLD);
        if (way == WAITALL) {
            CHECK_OK(MPI_Irecv(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, WORLD, &requests[1]));
            statuses[1].MPI_ERROR = -1;
            CHECK_EQ(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
            CHECK_CLASS(statuses[0].MPI_ERROR, MPI_ERR_TRUNCATE);
            CHECK_OK(statuses[1].MPI_ERROR);
        } else {
            CHECK_CLASS(MPI_Wait(requests, statuses), MPI_ERR_TRUNCATE);
        }
        CHECK_EQ(requests[0], MPI_REQUEST_NULL);
    }
    CHECK_STATUS(statuses[0], 1, tag, room);
    CHECK_FILLED(buffer, room, tag);
}

static void overflow(char *guard, long room, char *data, long bytes)
{
    for (int way = 0, tag = 10; way < WAYS; way++, tag += 2) {
        if (rank == 0) {
            receive_too_much(way, guard - room, room, tag);
            MPI_Status status;
            CHECK_OK(MPI_Recv(data, bytes, MPI_BYTE, 1, MPI_ANY_TAG, WORLD, &status));
            CHECK_STATUS(status, 1, tag + 1, bytes);
            CHECK_FILLED(data, bytes, tag + 1);
        } else {
            MPI_Barrier(WORLD);
            for (int next = tag; next <= tag + 1; next++)
                CHECK_OK(MPI_Send(fill(data, bytes, next), bytes, MPI_BYTE, 0, next, WORLD));
        }
    }
}

CASE(stops_at_a_guard_page)
{
    return_errors();
    long uncached = 8 * MIB + 77;
    char *guard = guard_page(uncached), *data = allocate(9 * MIB);
    fill(data + 3, uncached, 1);
    MPI_Gather(data + 3, uncached, MPI_BYTE, guard - uncached, uncached, MPI_BYTE, 0, MPI_COMM_SELF);
    CHECK_FILLED(guard - uncached, uncached, 1);
    overflow(guard, uncached, data, uncached + 1);
    overflow(guard, 4, data, 200000);
    overflow(guard, 4, data, 8 * MIB);
    overflow(guard, 0, data, 200000);
    FOR_SIZES(room) overflow(guard, room, data, room + 1);
}

CASE(is_reported_by_send_receives)
{
    int out[2] = {1, 2}, *in = (int *)guard_page(4) - 1, peer = 1 - rank;
    MPI_Status status;
    MPI_Request request;
    return_errors();
    CHECK_CLASS(MPI_Sendrecv(out, 2, MPI_INT, peer, 3, in, 1, MPI_INT, peer, 3, WORLD, &status),
                MPI_ERR_TRUNCATE);
    CHECK_STATUS(status, peer, 3, sizeof(int));
    CHECK_OK(MPI_Isendrecv(out, 2, MPI_INT, peer, 4, in, 1, MPI_INT, peer, 4, WORLD, &request));
    CHECK_CLASS(MPI_Wait(&request, &status), MPI_ERR_TRUNCATE);
    CHECK_STATUS(status, peer, 4, sizeof(int));
}

CASE(is_reported_by_collectives)
{
    int out[2] = {1, 2}, *in = (int *)guard_page(4) - 1;
    MPI_Comm self = MPI_COMM_SELF;
    return_errors();
    if (rank == 0) CHECK_OK(MPI_Bcast(out, 2, MPI_INT, 0, WORLD));
    else CHECK_CLASS(MPI_Bcast(in, 1, MPI_INT, 0, WORLD), MPI_ERR_TRUNCATE);
    /* A rank's own block is no message, and must not be cut silently either. */
    CHECK_CLASS(MPI_Gather(out, 2, MPI_INT, in, 1, MPI_INT, 0, self), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Scatter(out, 2, MPI_INT, in, 1, MPI_INT, 0, self), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Allgather(out, 2, MPI_INT, in, 1, MPI_INT, self), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Alltoall(out, 2, MPI_INT, in, 1, MPI_INT, self), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Alltoall((int[4]){0}, 2, MPI_INT, in - 1, 1, MPI_INT, WORLD), MPI_ERR_TRUNCATE);
    CHECK_OK(MPI_Barrier(WORLD));
}

CASE(a_message_that_ends_inside_an_element_is_of_another_type)
{
    static int data[100000];
    MPI_Datatype scattered;
    MPI_Request request;
    return_errors();
    for (int count = 2; count <= 50000; count *= 100) {
        MPI_Type_vector(count, 1, 2, MPI_INT, &scattered);
        MPI_Type_commit(&scattered);
        for (int less = 3; less <= 4; less++) {
            int class = less == 4 ? MPI_SUCCESS : MPI_ERR_TYPE;
            for (int i = 0; i < 2 && rank == 1; i++) MPI_Send(data, 4 * count - less, MPI_BYTE, 0, 0, WORLD);
            if (rank == 1) continue;
            CHECK_CLASS(MPI_Recv(data, 1, scattered, 1, 0, WORLD, MPI_STATUS_IGNORE), class);
            MPI_Irecv(data, 1, scattered, 1, 0, WORLD, &request);
            CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), class);
        }
        MPI_Type_free(&scattered);
    }
}
