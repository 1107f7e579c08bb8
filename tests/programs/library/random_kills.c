/* SEED picks two victims, and the microseconds at which SIGKILL strikes them. */
#include "faults.h"

static int victims;

static void doom_victims(int within)
{
    srand(atoi(getenv("SEED")));
    int first = rand() % size, second = rand() % size;
    int delays[] = {1 + rand() % within, 1 + rand() % within};
    victims = 1 << first | 1 << second;
    if (victims >> rank & 1) die_after(delays[rank == first]);
}

static void await_doom(void)
{
    while (victims >> rank & 1) pause();
}

static int work(MPI_Comm comm, int kind)
{
    enum { COUNT = 16 * KIB };
    static _Thread_local int out[COUNT], in[COUNT];
    MPI_Comm made;
    int code;
    switch (kind % 6) {
    case 0: return MPI_Allreduce(out, in, COUNT, MPI_INT, MPI_SUM, comm);
    case 1: return MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, comm);
    case 2: return MPI_Alltoall(out, COUNT / 16, MPI_INT, in, COUNT / 16, MPI_INT, comm);
    case 3: return MPI_Barrier(comm);
    case 4: code = MPI_Comm_dup(comm, &made); break;
    default: code = MPI_Comm_split(comm, 0, -rank, &made);
    }
    if (code != MPI_SUCCESS) return code;
    /* Some members may have failed to make it, so it is revoked whatever happens here. */
    CHECK_OK(MPIX_Comm_revoke(made));
    return MPI_Comm_free(&made);
}

/* Works and shrinks until the victims are out. Returns a digest of every flag, class and group
 * that it agreed on. */
static unsigned long recover(MPI_Comm comm)
{
    int low = (1 << size / 3) - 1;
    unsigned long digest = 0;
    for (int round = 0; members(comm) & victims; round++) {
        MPI_Comm next;
        int before = members(comm), flag = ~(1 << rank), class = class_of(work(comm, victims + round));
        CHECK(class == MPI_SUCCESS || class == FAILED || class == MPIX_ERR_REVOKED);
        if (class) CHECK_OK(MPIX_Comm_revoke(comm));
        if (round % 2) {
            MPI_Request requests[2];
            CHECK_OK(MPIX_Comm_iagree(comm, &flag, &requests[0]));
            CHECK_OK(MPIX_Comm_ishrink(comm, &next, &requests[1]));
            CHECK_OK(MPI_Wait(&requests[1], MPI_STATUS_IGNORE));
            class = class_of(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
        } else {
            class = class_of(MPIX_Comm_agree(comm, &flag));
            CHECK_OK(MPIX_Comm_shrink(comm, &next));
        }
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
    return digest;
}

/* Each survivor prints the same line. */
static void report(unsigned long digest)
{
    await_doom();
    printf("%d %lx\n", __builtin_popcount(victims), digest);
}

CASE(in_recovery)
{
    MPI_Comm comm = start();
    doom_victims(4000);
    report(recover(comm));
}

enum { THREADS = 3 };
static MPI_Comm comms[THREADS];
static _Atomic unsigned long digests;

static void *recover_on_a_thread(void *index)
{
    digests += recover(comms[(intptr_t)index]);
    return NULL;
}

THREADED_CASE(in_threads)
{
    for (int i = 0; i < THREADS; i++) comms[i] = start();
    doom_victims(8000);
    run_threads(THREADS, recover_on_a_thread);
    report(digests);
}

BARE_CASE(in_finalize)
{
    MPI_Init(NULL, NULL);
    rank = world_rank(), size = world_size();
    start();
    doom_victims(200);
    CHECK_OK(MPI_Finalize());
    report(0);
}
