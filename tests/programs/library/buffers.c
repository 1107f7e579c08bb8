/* The buffers of buffered sends. A message of a MiB stays in one until it is received. */
#include "cases.h"

static int has_ended(MPI_Request *request)
{
    int flag;
    CHECK_OK(MPI_Test(request, &flag, MPI_STATUS_IGNORE));
    return flag;
}

CASE(only_the_nearest_buffer_counts)
{
    return_errors();
    MPI_Comm comm, copy;
    char small[MPI_BSEND_OVERHEAD + 4], *data = allocate(MIB);
    void *address;
    MPI_Count bytes;
    MPI_Comm_dup(WORLD, &comm);
    CHECK_OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, -1));
    CHECK_CLASS(MPI_Comm_attach_buffer(comm, small, -1), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Comm_attach_buffer(comm, NULL, 1), MPI_ERR_BUFFER);
    CHECK_OK(MPI_Comm_attach_buffer(comm, small, sizeof small));
    CHECK_CLASS(MPI_Comm_attach_buffer(comm, small, sizeof small), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Bsend(data, MIB, MPI_BYTE, 0, 0, comm), MPI_ERR_BUFFER);
    MPI_Comm_dup(comm, &copy);
    CHECK_OK(MPI_Bsend(data, MIB, MPI_BYTE, 0, 0, copy));
    CHECK_OK(MPI_Comm_flush_buffer(comm));
    CHECK_OK(MPI_Comm_detach_buffer_c(comm, &address, &bytes));
    CHECK(address == small && bytes == sizeof small);
    CHECK_OK(MPI_Bsend(data, MIB, MPI_BYTE, 0, 0, comm));
    MPI_Recv(data, MIB, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
    MPI_Recv(data, MIB, MPI_BYTE, 0, 0, copy, MPI_STATUS_IGNORE);
    CHECK_OK(MPI_Buffer_flush());
    CHECK_OK(MPI_Buffer_detach_c(&address, &bytes));
    CHECK(address == MPI_BUFFER_AUTOMATIC);
}

CASE(a_flush_waits_only_for_earlier_messages)
{
    char *data = allocate(MIB);
    MPI_Request first, second, freed;
    MPI_Comm_attach_buffer(WORLD, MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend(fill(data, MIB, 1), MIB, MPI_BYTE, 0, 1, WORLD);
    MPI_Comm_iflush_buffer(WORLD, &first);
    MPI_Comm_iflush_buffer(WORLD, &freed);
    MPI_Request_free(&freed);
    MPI_Bsend(fill(data, MIB, 2), MIB, MPI_BYTE, 0, 2, WORLD);
    MPI_Comm_iflush_buffer(WORLD, &second);
    CHECK(!has_ended(&first));
    MPI_Recv(data, MIB, MPI_BYTE, 0, 1, WORLD, MPI_STATUS_IGNORE);
    CHECK_FILLED(data, MIB, 1);
    MPI_Wait(&first, MPI_STATUS_IGNORE);
    CHECK(!has_ended(&second));
    MPI_Recv(data, MIB, MPI_BYTE, 0, 2, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&second, MPI_STATUS_IGNORE);
}

CASE(a_flush_ends_with_the_receiver)
{
    return_errors();
    MPI_Request request;
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 1, 1, WORLD, MPI_STATUS_IGNORE);
        raise(SIGKILL);
    }
    CHECK_OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    CHECK_OK(MPI_Bsend(allocate(MIB), MIB, MPI_BYTE, 0, 0, WORLD));
    CHECK_OK(MPI_Buffer_iflush(&request));
    CHECK(!has_ended(&request));
    MPI_Send(NULL, 0, MPI_INT, 0, 1, WORLD);
    CHECK_OK(MPI_Buffer_flush());
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
}
