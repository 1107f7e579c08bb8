/* Exchanges messages between all pairs until some rank fails. The survivors then shrink the world,
 * exchange again and print what they are left with. Without fault tolerance it never ends well. */
#include "check.h"
#include <mpi-ext.h>

static int exchange(MPI_Comm comm)
{
    int size, me = world_rank(), status = MPI_SUCCESS, peers[64];
    MPI_Request requests[128];
    CHECK_OK(MPI_Comm_size(comm, &size));
    CHECK(size <= 64);
    for (int i = 0; i < size; i++) {
        status |= MPI_Irecv(&peers[i], 1, MPI_INT, i, 0, comm, &requests[2 * i]);
        status |= MPI_Isend(&me, 1, MPI_INT, i, 0, comm, &requests[2 * i + 1]);
    }
    CHECK_OK(status);
    for (int left = 2 * size, index; left > 0; left--) {
        if (MPI_Waitany(2 * size, requests, &index, MPI_STATUS_IGNORE) == MPI_SUCCESS) continue;
        CHECK_OK(MPIX_Comm_revoke(comm));
        status = 1;
    }
    int members = 0;
    for (int i = 0; i < size && !status; i++) members |= 1 << peers[i];
    return members;
}

int main(int argc, char **argv)
{
    MPI_Comm comm, next;
    CHECK_OK(MPI_Init(&argc, &argv));
    CHECK_OK(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    CHECK_OK(MPI_Comm_dup(MPI_COMM_WORLD, &comm));
    CHECK_EQ(exchange(comm), (1 << world_size()) - 1);
    puts("ready");
    while (exchange(comm)) usleep(20000);

    int members, all_did;
    do {
        CHECK_OK(MPIX_Comm_shrink(comm, &next));
        CHECK_OK(MPI_Comm_free(&comm));
        comm = next;
        members = exchange(comm);
        all_did = members != 0;
    } while (MPIX_Comm_agree(comm, &all_did) != MPI_SUCCESS || !all_did);
    printf("%d is among %#x\n", world_rank(), members);
    CHECK_OK(MPI_Finalize());
    return 0;
}
