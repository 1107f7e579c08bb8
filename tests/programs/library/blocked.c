/* Rank 0 dies or revokes, as the argument says, while the others are blocked on it. */
#include "faults.h"

static int revokes, expected;

static void strike(int count, MPI_Comm *comms)
{
    usleep(100000);
    if (!revokes) raise(SIGKILL);
    for (int i = 0; i < count; i++) CHECK_OK(MPIX_Comm_revoke(comms[i]));
}

static MPI_Comm begin(void)
{
    revokes = !strcmp(argument, "revoke");
    expected = revokes ? MPIX_ERR_REVOKED : FAILED;
    return start();
}

CASE(in_point_to_point_calls)
{
    MPI_Comm comm = begin();
    MPI_Message message;
    MPI_Request request;
    char *buffer = allocate(4 * MIB);
    int flag;
    switch (rank) {
    case 0: strike(1, &comm); break;
    case 1: CHECK_CLASS(MPI_Recv(buffer, 1, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE), expected); break;
    case 2: CHECK_CLASS(MPI_Ssend(buffer, 1, MPI_BYTE, 0, 0, comm), expected); break;
    case 3: CHECK_CLASS(MPI_Send(buffer, 4 * MIB, MPI_BYTE, 0, 0, comm), expected); break;
    case 4: CHECK_CLASS(MPI_Probe(MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE), expected); break;
    case 5: CHECK_CLASS(MPI_Mprobe(0, 0, comm, &message, MPI_STATUS_IGNORE), expected); break;
    case 6:
        CHECK_CLASS(MPI_Sendrecv_replace(buffer, MIB, MPI_BYTE, 0, 0, 0, 0, comm, MPI_STATUS_IGNORE),
                    expected);
        break;
    case 7:
        CHECK_OK(MPI_Issend(buffer, 1, MPI_BYTE, 0, 0, comm, &request));
        CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), expected);
        break;
    }
    CHECK_CLASS(MPI_Barrier(comm), expected);
    CHECK_CLASS(MPI_Iprobe(0, 0, comm, &flag, MPI_STATUS_IGNORE), expected);
    CHECK_OK(MPIX_Comm_is_revoked(comm, &flag));
    CHECK_EQ(flag, revokes);
    if (revokes) CHECK_OK(MPI_Barrier(WORLD));
}

/* Each kind has a thread for one element, and one for enough to get its other algorithm. */
enum { KINDS = 14, THREADS = 2 * KINDS, WHOLE = 256 * KIB, BLOCK = 4 * KIB };
static MPI_Comm comms[THREADS];

static void *block_in_a_collective(void *argument)
{
    int index = (intptr_t)argument, whole = index % 2 ? WHOLE : 1, each = index % 2 ? BLOCK : 1, code;
    int *out = allocate(WHOLE * sizeof(int)), *in = allocate(WHOLE * sizeof(int)), needs_rank_0 = 1;
    MPI_Comm comm = comms[index], made;
    MPI_Group group;
    MPI_Comm_group(comm, &group);
    switch (index / 2) {
    case 0: code = MPI_Barrier(comm); break;
    case 1: code = MPI_Bcast(in, whole, MPI_INT, 0, comm); break;
    case 2: code = MPI_Scatter(out, each, MPI_INT, in, each, MPI_INT, 0, comm); break;
    case 3: code = MPI_Allgather(out, each, MPI_INT, in, each, MPI_INT, comm); break;
    case 4: code = MPI_Alltoall(out, each, MPI_INT, in, each, MPI_INT, comm); break;
    case 5: code = MPI_Allreduce(out, in, whole, MPI_INT, MPI_SUM, comm); break;
    case 6: code = MPI_Reduce_scatter_block(out, in, each, MPI_INT, MPI_SUM, comm); break;
    case 7: code = MPI_Scan(out, in, each, MPI_INT, MPI_SUM, comm); break;
    case 8: code = MPI_Exscan(out, in, each, MPI_INT, MPI_SUM, comm); break;
    case 9: code = index % 2 ? MPI_Comm_dup(comm, &made) : MPI_Comm_split(comm, 0, 0, &made); break;
    case 10: code = MPI_Comm_create(comm, group, &made); break;
    case 11: code = MPI_Comm_create_group(comm, group, 0, &made); break;
    case 12:
        needs_rank_0 = rank == 1;
        code = MPI_Gather(out, each, MPI_INT, in, each, MPI_INT, 1, comm);
        break;
    default:
        needs_rank_0 = rank == 1;
        code = MPI_Reduce(out, in, whole, MPI_INT, MPI_SUM, 1, comm);
    }
    CHECK_MSG(class_of(code) == expected || (code == MPI_SUCCESS && !needs_rank_0),
              "collective %d gave class %d", index, class_of(code));
    return NULL;
}

THREADED_CASE(in_every_collective)
{
    for (int i = 0; i < THREADS; i++) comms[i] = begin();
    if (rank == 0) strike(THREADS, comms);
    else run_threads(THREADS, block_in_a_collective);
}
