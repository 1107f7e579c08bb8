/* Send modes, persistent requests and cancellation. Rank 0 sends to rank 1. */
#include "cases.h"

typedef int Blocking(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int Starting(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static const struct {
    Blocking *send;
    Starting *isend, *init;
} modes[] = {
    {MPI_Send, MPI_Isend, MPI_Send_init},
    {MPI_Ssend, MPI_Issend, MPI_Ssend_init},
    {MPI_Bsend, MPI_Ibsend, MPI_Bsend_init},
    {MPI_Rsend, MPI_Irsend, MPI_Rsend_init},
};

static char buffer[MIB], other[MIB];

static int was_cancelled(MPI_Request *request)
{
    int flag;
    MPI_Status status;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &flag);
    return flag;
}

CASE(every_mode_in_every_form)
{
    int tag = 0, attached;
    void *address;
    MPI_Buffer_attach(other, MIB);
    for (int mode = 0; mode < LENGTH(modes); mode++) FOR_SIZES(bytes) {
        for (int form = 0; form < 3; form++, tag++) {
            MPI_Request request = MPI_REQUEST_NULL;
            MPI_Status status;
            if (rank == 1 && form < 2) MPI_Irecv(buffer, MIB, MPI_BYTE, 0, tag, WORLD, &request);
            if (rank == 1 && form == 2) {
                MPI_Recv_init(buffer, MIB, MPI_BYTE, 0, tag, WORLD, &request);
                MPI_Start(&request);
            }
            MPI_Barrier(WORLD);
            if (rank == 0) {
                fill(buffer, bytes, tag);
                if (form == 0) modes[mode].send(buffer, bytes, MPI_BYTE, 1, tag, WORLD);
                if (form == 1) modes[mode].isend(buffer, bytes, MPI_BYTE, 1, tag, WORLD, &request);
                if (form == 2) modes[mode].init(buffer, bytes, MPI_BYTE, 1, tag, WORLD, &request);
                if (form == 2) MPI_Start(&request);
            }
            MPI_Wait(&request, &status);
            if (form == 2) MPI_Request_free(&request);
            CHECK_EQ(request, MPI_REQUEST_NULL);
            if (rank == 1) CHECK_STATUS(status, 0, tag, bytes);
            CHECK_FILLED(buffer, bytes, tag);
        }
    }
    MPI_Buffer_detach(&address, &attached);
    CHECK(address == other && attached == MIB);
}

CASE(a_synchronous_send_waits_for_its_receive)
{
    MPI_Request request;
    int done;
    if (rank == 0) MPI_Issend(NULL, 0, MPI_INT, 1, 0, WORLD, &request);
    else MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        CHECK(!done);
    }
    MPI_Barrier(WORLD);
    if (rank == 0) MPI_Wait(&request, MPI_STATUS_IGNORE);
    else MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

CASE(a_buffered_send_needs_room_and_no_receive)
{
    int room = 2 * (MIB + MPI_BSEND_OVERHEAD), attached;
    void *address;
    return_errors();
    if (rank == 0) {
        CHECK_CLASS(MPI_Bsend(buffer, 1, MPI_BYTE, 1, 9, WORLD), MPI_ERR_BUFFER);
        CHECK_OK(MPI_Buffer_attach(allocate(room), room));
        CHECK_CLASS(MPI_Buffer_attach(other, MIB), MPI_ERR_BUFFER);
        for (int tag = 0; tag < 2; tag++)
            CHECK_OK(MPI_Bsend(fill(buffer, MIB, tag), MIB, MPI_BYTE, 1, tag, WORLD));
        CHECK_CLASS(MPI_Bsend(buffer, MIB, MPI_BYTE, 1, 9, WORLD), MPI_ERR_BUFFER);
    }
    MPI_Barrier(WORLD);
    if (rank == 0) {
        CHECK_OK(MPI_Buffer_detach(&address, &attached));
        CHECK_EQ(attached, room);
        memset(address, 0, room);
        /* This one is left for MPI_Finalize to deliver. */
        CHECK_OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
        CHECK_OK(MPI_Bsend(fill(buffer, MIB, 2), MIB, MPI_BYTE, 1, 2, WORLD));
    }
    for (int tag = 0; tag < 3 && rank == 1; tag++) {
        usleep(20000);
        CHECK_OK(MPI_Recv(buffer, MIB, MPI_BYTE, 0, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE));
        CHECK_FILLED(buffer, MIB, tag);
    }
}

CASE(send_receives_shift_round_a_ring)
{
    int to = (rank + 1) % size, from = (rank + size - 1) % size;
    MPI_Status status;
    MPI_Request request;
    FOR_SIZES(bytes) {
        fill(other, bytes, rank);
        MPI_Sendrecv(other, bytes, MPI_BYTE, to, 1, buffer, MIB, MPI_BYTE, from, 1, WORLD, &status);
        CHECK_STATUS(status, from, 1, bytes);
        CHECK_FILLED(buffer, bytes, from);
        MPI_Sendrecv_replace(buffer, bytes, MPI_BYTE, from, 2, to, 2, WORLD, &status);
        CHECK_STATUS(status, to, 2, bytes);
        CHECK_FILLED(buffer, bytes, rank);
        MPI_Isendrecv(other, bytes, MPI_BYTE, to, 3, buffer, MIB, MPI_BYTE, from, 3, WORLD,
                      &request);
        MPI_Wait(&request, &status);
        CHECK_STATUS(status, from, 3, bytes);
        CHECK_FILLED(buffer, bytes, from);
        MPI_Isendrecv_replace(buffer, bytes, MPI_BYTE, from, 4, to, 4, WORLD, &request);
        MPI_Wait(&request, &status);
        CHECK_STATUS(status, to, 4, bytes);
        CHECK_FILLED(buffer, bytes, rank);
    }
}

CASE(persistent_requests_outlive_their_arguments)
{
    int out[3], in[3] = {-1, -1, -1}, peer = 1 - rank;
    MPI_Comm comm;
    MPI_Datatype ends;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Recv_init(in, 1, ends, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &requests[0]);
    MPI_Send_init(out, 1, ends, peer, 4, comm, &requests[1]);
    MPI_Type_free(&ends);
    MPI_Comm_free(&comm);
    for (int round = 0; round < 100; round++) {
        out[0] = round, out[2] = round + rank;
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
        CHECK_STATUS(statuses[0], peer, 4, 2 * sizeof(int));
        CHECK(in[0] == round && in[1] == -1 && in[2] == round + peer);
        MPI_Wait(&requests[0], statuses);
        CHECK_STATUS(statuses[0], MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    }
    MPI_Start(&requests[0]);
    CHECK(was_cancelled(&requests[0]));
    for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);
}

CASE(a_cancelled_message_never_arrives_and_any_other_does)
{
    MPI_Request request;
    MPI_Status status;
    FOR_SIZES(bytes) for (int mode = 0; mode < 2; mode++) {
        int cancelled = 0, found;
        if (rank == 0) {
            modes[mode].isend(fill(buffer, bytes, 1), bytes, MPI_BYTE, 1, 1, WORLD, &request);
            cancelled = was_cancelled(&request);
            CHECK(cancelled || mode == 0);
            MPI_Send(&cancelled, 1, MPI_INT, 1, 2, WORLD);
        } else {
            MPI_Irecv(other, MIB, MPI_BYTE, 0, 3, WORLD, &request);
            CHECK(was_cancelled(&request));
            MPI_Recv(&cancelled, 1, MPI_INT, 0, 2, WORLD, MPI_STATUS_IGNORE);
            MPI_Iprobe(0, 1, WORLD, &found, &status);
            CHECK_EQ(found, !cancelled);
            if (found) {
                MPI_Irecv(buffer, MIB, MPI_BYTE, 0, 1, WORLD, &request);
                CHECK(!was_cancelled(&request));
                CHECK_FILLED(buffer, bytes, 1);
            }
        }
        MPI_Barrier(WORLD);
    }
}

CASE(a_freed_send_still_arrives)
{
    MPI_Request request;
    if (rank == 0) {
        MPI_Isend(fill(buffer, MIB, 5), MIB, MPI_BYTE, 1, 0, WORLD, &request);
        MPI_Request_free(&request);
    } else {
        usleep(50000);
        MPI_Recv(buffer, MIB, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_FILLED(buffer, MIB, 5);
    }
}

CASE(an_empty_message_needs_no_datatype)
{
    MPI_Status status;
    MPI_Sendrecv(NULL, 0, MPI_DATATYPE_NULL, 0, 7, NULL, 0, MPI_DATATYPE_NULL, 0, MPI_ANY_TAG, WORLD,
                 &status);
    CHECK_EQ(status.MPI_TAG, 7);
}
