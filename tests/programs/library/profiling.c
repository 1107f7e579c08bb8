/* A profiling layer sees each call of the program once, and none that the library makes itself. */
#include "cases.h"

static char seen[256];

#define INTERPOSE(name, parameters, arguments) \
    int MPI_##name parameters \
    { \
        strcat(seen, " " #name); \
        return PMPI_##name arguments; \
    }

INTERPOSE(Send, (const void *b, int n, MPI_Datatype t, int to, int tag, MPI_Comm c),
          (b, n, t, to, tag, c))
INTERPOSE(Send_c, (const void *b, MPI_Count n, MPI_Datatype t, int to, int tag, MPI_Comm c),
          (b, n, t, to, tag, c))
INTERPOSE(Irecv, (void *b, int n, MPI_Datatype t, int from, int tag, MPI_Comm c, MPI_Request *r),
          (b, n, t, from, tag, c, r))
INTERPOSE(Wait, (MPI_Request *r, MPI_Status *s), (r, s))
INTERPOSE(Barrier, (MPI_Comm c), (c))
INTERPOSE(Comm_dup, (MPI_Comm c, MPI_Comm *copy), (c, copy))
INTERPOSE(Comm_free, (MPI_Comm *c), (c))
INTERPOSE(Get_address, (const void *at, MPI_Aint *address), (at, address))
INTERPOSE(Init_thread, (int *argc, char ***argv, int level, int *got), (argc, argv, level, got))
INTERPOSE(Finalize, (void), ())

BARE_CASE(sees_each_call_once)
{
    int values[3] = {0}, sent = 5;
    MPI_Aint address;
    MPI_Comm comm;
    MPI_Request requests[3];
    MPI_Init(NULL, NULL);
    int peer = 1 - world_rank();
    MPI_Comm_dup(WORLD, &comm);
    for (int i = 0; i < 3; i++) MPI_Irecv(&values[i], 1, MPI_INT, peer, 0, comm, &requests[i]);
    MPI_Barrier(comm);
    MPI_Send(&sent, 1, MPI_INT, peer, 0, comm);
    MPI_Send_c(&sent, 1, MPI_INT, peer, 0, comm);
    /* These share their code with calls that are interposed. */
    MPI_Rsend(&sent, 1, MPI_INT, peer, 0, comm);
    MPI_Address(values, &address);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    MPI_Comm_disconnect(&comm);
    MPI_Pcontrol(1, "ignored");
    MPI_Finalize();
    CHECK(values[0] == 5 && values[1] == 5 && values[2] == 5);
    CHECK_STR(seen, " Comm_dup Irecv Irecv Irecv Barrier Send Send_c Wait Finalize");
}
