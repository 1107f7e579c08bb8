/* Fault tolerance, with real deaths. The argument "inter" splits the world after a third. */
#include "cases.h"
#include <mpi-ext.h>
#include <signal.h>
#include <sys/time.h>

enum { FAILED = MPIX_ERR_PROC_FAILED, PENDING = MPIX_ERR_PROC_FAILED_PENDING };

static int inter;

static MPI_Comm start(void)
{
    MPI_Comm comm;
    return_errors();
    inter = argument && !strcmp(argument, "inter");
    if (inter) comm = make_intercomm(size / 3);
    else CHECK_OK(MPI_Comm_dup(WORLD, &comm));
    /* Nobody leaves an agreement before all have entered it, so all have the communicator. */
    MPIX_Comm_agree(WORLD, &(int){0});
    return comm;
}

/* A bit for each member's world rank. Frees the group. */
static int bits(MPI_Group group)
{
    MPI_Group world;
    int count, found = 0;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_size(group, &count);
    for (int i = 0, member; i < count; i++) {
        MPI_Group_translate_ranks(group, 1, &i, world, &member);
        found |= 1 << member;
    }
    MPI_Group_free(&world);
    if (count) MPI_Group_free(&group);
    return found;
}

static int members(MPI_Comm comm)
{
    MPI_Group local, remote = MPI_GROUP_EMPTY;
    MPI_Comm_group(comm, &local);
    if (inter) MPI_Comm_remote_group(comm, &remote);
    return bits(local) | bits(remote);
}

/* Rank 0 dies or revokes while each other rank is blocked in another way. */
CASE(blocked_calls_return)
{
    int revokes = !strcmp(argument, "revoke"), expected = revokes ? MPIX_ERR_REVOKED : FAILED, flag;
    MPI_Comm comm = start();
    MPI_Message message;
    char *buffer = allocate(4 * MIB);
    switch (rank) {
    case 0:
        usleep(50000);
        if (!revokes) raise(SIGKILL);
        CHECK_OK(MPIX_Comm_revoke(comm));
        break;
    case 1: CHECK_CLASS(MPI_Recv(buffer, 1, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE), expected); break;
    case 2: CHECK_CLASS(MPI_Ssend(buffer, 1, MPI_BYTE, 0, 0, comm), expected); break;
    case 3: CHECK_CLASS(MPI_Send(buffer, 4 * MIB, MPI_BYTE, 0, 0, comm), expected); break;
    case 4: CHECK_CLASS(MPI_Probe(MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE), expected); break;
    case 5: CHECK_CLASS(MPI_Mprobe(0, 0, comm, &message, MPI_STATUS_IGNORE), expected); break;
    }
    CHECK_CLASS(MPI_Barrier(comm), expected);
    CHECK_CLASS(MPI_Iprobe(0, 0, comm, &flag, MPI_STATUS_IGNORE), expected);
    CHECK_OK(MPIX_Comm_is_revoked(comm, &flag));
    CHECK_EQ(flag, revokes);
    if (revokes) CHECK_OK(MPI_Barrier(WORLD));
}

CASE(wildcard_stays_posted)
{
    MPI_Comm comm = start();
    int value = 0, flag, index, count, *is_on;
    MPI_Request requests[2];
    MPI_Status status;
    MPI_Group group;
    CHECK_OK(MPI_Comm_get_attr(WORLD, MPIX_FT, &is_on, &flag));
    CHECK(flag && *is_on);
    if (rank == 1) raise(SIGKILL);
    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &requests[0]);
    MPI_Recv_init(&value, 1, MPI_INT, MPI_ANY_SOURCE, 1, comm, &requests[1]);
    MPI_Start(&requests[1]);
    for (MPI_Request *request = requests; request < requests + 2; request++) {
        CHECK_CLASS(MPI_Wait(request, &status), PENDING);
        CHECK_CLASS(MPI_Waitany(1, request, &index, &status), PENDING);
        CHECK_CLASS(MPI_Test(request, &flag, &status), PENDING);
        CHECK(!flag);
        CHECK_CLASS(MPI_Testany(1, request, &index, &flag, &status), PENDING);
        CHECK(!flag);
        CHECK_CLASS(MPI_Testall(1, request, &flag, &status), MPI_ERR_IN_STATUS);
        CHECK(!flag);
        CHECK_CLASS(MPI_Waitsome(1, request, &count, &index, &status), MPI_ERR_IN_STATUS);
        CHECK_CLASS(MPI_Waitall(1, request, &status), MPI_ERR_IN_STATUS);
        CHECK_CLASS(status.MPI_ERROR, PENDING);
    }
    CHECK_CLASS(MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 2, comm, &status), FAILED);
    CHECK_CLASS(MPIX_Comm_agree(comm, &flag), FAILED);
    CHECK_OK(MPIX_Comm_failure_get_acked(comm, &group));
    CHECK_EQ(bits(group), 0);
    CHECK_OK(MPIX_Comm_failure_ack(comm));
    CHECK_OK(MPIX_Comm_ack_failed(comm, 0, &count));
    CHECK_EQ(count, 1);
    CHECK_OK(MPIX_Comm_failure_get_acked(comm, &group));
    CHECK_EQ(bits(group), 2);
    CHECK_OK(MPIX_Comm_agree(comm, &flag));
    for (int tag = 0; tag < 2; tag++) {
        CHECK_OK(MPI_Send(&(int){7 + tag}, 1, MPI_INT, 0, tag, comm));
        CHECK_OK(MPI_Wait(&requests[tag], &status));
        CHECK_EQ(value, 7 + tag);
    }
}

static void die(int unused)
{
    (void)unused;
    raise(SIGKILL);
}

/* SEED picks two victims and their microseconds. Each survivor prints a digest of every flag,
 * class and group that it agreed on. */
CASE(random_kills)
{
    MPI_Comm comm = start(), next;
    srand(atoi(getenv("SEED")));
    int low = (1 << size / 3) - 1, first = rand() % size, second = rand() % size;
    int delays[] = {1 + rand() % 4000, 1 + rand() % 4000}, victims = 1 << first | 1 << second;
    signal(SIGALRM, die);
    if (victims >> rank & 1)
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = delays[rank == first]}, NULL);
    static int out[16 * KIB], in[16 * KIB];
    unsigned long digest = 0;
    for (int round = 0; members(comm) & victims; round++) {
        int before = members(comm), class, flag = ~(1 << rank), code;
        if (MPI_Allreduce(out, in, round % 3 ? 1 : LENGTH(in), MPI_INT, MPI_SUM, comm))
            CHECK_OK(MPIX_Comm_revoke(comm));
        if (round % 2) {
            MPI_Request requests[2];
            CHECK_OK(MPIX_Comm_iagree(comm, &flag, &requests[0]));
            CHECK_OK(MPIX_Comm_ishrink(comm, &next, &requests[1]));
            CHECK_OK(MPI_Wait(&requests[1], MPI_STATUS_IGNORE));
            code = MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        } else {
            code = MPIX_Comm_agree(comm, &flag);
            CHECK_OK(MPIX_Comm_shrink(comm, &next));
        }
        MPI_Error_class(code, &class);
        CHECK(class == MPI_SUCCESS || class == FAILED);
        int heard = before & (!inter ? ~0 : low >> rank & 1 ? ~low : low);
        CHECK_EQ(~flag & ~heard, 0);
        CHECK_EQ(flag & heard & (class ? ~victims : ~0), 0);
        CHECK_OK(MPI_Comm_free(&comm));
        int after = next == MPI_COMM_NULL ? 0 : members(next);
        digest = ((digest * 31 + class) * 31 + after) * 31 + (inter ? 0 : flag);
        if (!after) {
            CHECK(inter && !(heard & ~victims));
            break;
        }
        CHECK_EQ(after & ~victims, before & ~victims);
        comm = next;
    }
    while (victims >> rank & 1) pause();
    printf("%d %lx\n", __builtin_popcount(victims), digest);
}

CASE(only_finalizes) {}

/* Rank 2 dies. A wildcard that is only ever tested, and never acknowledged, still gets its message. */
CASE(an_interrupted_wildcard_makes_progress)
{
    int value = 0, flag = 0, index;
    MPI_Request request;
    MPI_Group failed;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 2) raise(SIGKILL);
    if (rank == 1) {
        CHECK_OK(MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK_OK(MPI_Send(&(int){7}, 1, MPI_INT, 0, 0, WORLD));
        return;
    }
    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    MPIX_Comm_get_failed(WORLD, &failed);
    MPI_Group_size(failed, &index);
    CHECK_EQ(index, 1);
    CHECK_OK(MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD));
    while (!flag) MPI_Testany(1, &request, &index, &flag, MPI_STATUS_IGNORE);
    CHECK_EQ(value, 7);
}

CASE(calls_that_send_nothing_report_a_revocation)
{
    int zeros[2] = {0};
    MPI_Comm alone, both, copy;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(WORLD, &both);
    MPI_Comm_split(WORLD, rank, 0, &alone);
    MPIX_Comm_revoke(alone);
    MPIX_Comm_revoke(both);
    CHECK_CLASS(MPI_Barrier(alone), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Comm_dup(alone, &copy), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, both), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Alltoallv(NULL, zeros, zeros, MPI_INT, NULL, zeros, zeros, MPI_INT, both),
                MPIX_ERR_REVOKED);
    CHECK_OK(MPI_Barrier(WORLD));
}
