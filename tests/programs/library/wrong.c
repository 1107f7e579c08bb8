/* Programs that are wrong. The test reads the report. */
#include "cases.h"

static int word, words[1 << 18];
enum { LARGE = LENGTH(words) };

#define RECV(from, tag, comm) MPI_Recv(&word, 1, MPI_INT, from, tag, comm, MPI_STATUS_IGNORE)
#define SEND(to, tag, comm) MPI_Send(&word, 1, MPI_INT, to, tag, comm)
#define NEXT ((rank + 1) % size)

static MPI_Comm named(const char *name)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_name(comm, name);
    return comm;
}

__attribute__((noinline)) static void pass_on(void)
{
    printf("line %d\n", __LINE__ + 1);
    RECV(NEXT, 7, WORLD);
    SEND((rank + size - 1) % size, 7, WORLD);
}

CASE(receive_cycle) { pass_on(); }

CASE(receive_from_self) { RECV(0, 1, MPI_COMM_SELF); }

CASE(wildcard_with_no_sender) { RECV(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD); }

CASE(probe_cycle) { MPI_Probe(NEXT, 3, WORLD, MPI_STATUS_IGNORE); }

CASE(large_send_cycle) { MPI_Send(words, LARGE, MPI_INT, NEXT, 2, WORLD); }

CASE(synchronous_send_cycle) { MPI_Ssend(&word, 1, MPI_INT, NEXT, 2, WORLD); }

CASE(wrong_tag) { rank ? RECV(0, 8, WORLD) : SEND(1, 9, WORLD); }

CASE(wrong_source)
{
    if (rank == 0) SEND(1, 4, WORLD);
    if (rank == 1) RECV(2, 4, WORLD);
}

CASE(wrong_destination)
{
    if (rank == 0) SEND(2, 4, WORLD);
    if (rank == 1) RECV(0, 4, WORLD);
}

CASE(wrong_communicator)
{
    MPI_Comm other = named(argument ? argument : "halo");
    rank ? RECV(0, 1, other) : SEND(1, 1, WORLD);
}

CASE(wait_all_cycle)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(words, 1, MPI_INT, NEXT, 1, WORLD, &requests[0]);
    MPI_Irecv(words + 1, 1, MPI_INT, NEXT, 2, WORLD, &requests[1]);
    SEND(NEXT, 1, WORLD);
    MPI_Waitall(2, requests, statuses);
}

CASE(wait_any_cycle)
{
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++) MPI_Irecv(words + i, 1, MPI_INT, NEXT, 5 + i, WORLD, &requests[i]);
    MPI_Waitany(2, requests, &word, MPI_STATUS_IGNORE);
}

CASE(cycle_beside_a_rank_that_computes)
{
    MPI_Request unrelated;
    if (rank == 2) pause();
    MPI_Irecv(words, 1, MPI_INT, 2, 0, WORLD, &unrelated);
    RECV(1 - rank, 0, WORLD);
}

CASE(detach_with_no_receiver)
{
    void *pool = allocate(2 * sizeof words);
    MPI_Buffer_attach(pool, 2 * sizeof words);
    if (rank == 0) MPI_Bsend(words, LARGE, MPI_INT, 1, 6, WORLD);
    MPI_Buffer_detach(&pool, &word);
}

CASE(partition_never_ready)
{
    MPI_Request request;
    if (rank) MPI_Precv_init(words, 2, 1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request);
    else MPI_Psend_init(words, 2, 1, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    if (!rank) MPI_Pready(0, request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(intercommunicator_cycle) { RECV(0, 0, make_intercomm(1)); }

CASE(skipped_barrier) { rank == size - 1 ? RECV(0, 0, WORLD) : MPI_Barrier(WORLD); }

CASE(skipped_allreduce_on_another_communicator)
{
    MPI_Comm other = named("solver");
    if (rank != 1) MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, other);
}

CASE(skipped_bcast_that_blocks_nobody)
{
    MPI_Comm other = named("solver");
    if (rank == 0) MPI_Bcast(&word, 1, MPI_INT, 0, other);
    MPI_Barrier(WORLD);
    if (argument) MPI_Comm_free(&other);
}

CASE(barriers_in_opposite_orders)
{
    MPI_Comm comms[] = {named("rows"), named("columns")};
    MPI_Barrier(comms[rank]);
    MPI_Barrier(comms[1 - rank]);
}

CASE(barrier_against_ibarrier)
{
    MPI_Request request;
    if (rank) MPI_Barrier(WORLD);
    else MPI_Ibarrier(WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(barrier_against_finalize)
{
    if (rank) MPI_Barrier(WORLD);
}

CASE(reduce_that_only_a_leaf_calls)
{
    if (rank == 3) MPI_Reduce(&word, NULL, 1, MPI_INT, MPI_SUM, 0, WORLD);
}

CASE(bcast_against_barrier) { rank ? MPI_Barrier(WORLD) : MPI_Bcast(&word, 1, MPI_INT, 0, WORLD); }

CASE(each_is_the_root) { MPI_Bcast(&word, 1, MPI_INT, rank, WORLD); }

CASE(each_is_the_root_without_blocking)
{
    MPI_Request request;
    MPI_Ibcast(&word, 1, MPI_INT, rank, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE(neither_is_the_root) { MPI_Bcast(&word, 1, MPI_INT, 1 - rank, WORLD); }

CASE(other_reduction) { MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, rank ? MPI_MAX : MPI_SUM, WORLD); }

CASE(short_bcast) { MPI_Bcast(words, 1 + rank, MPI_INT, 0, WORLD); }

/* The larger is halved, so that its first message has the size of the smaller. */
CASE(allreduce_of_twice_the_size) { MPI_Allreduce(MPI_IN_PLACE, words, 2048 << rank, MPI_INT, MPI_SUM, WORLD); }

CASE(short_gatherv)
{
    MPI_Gatherv(words, 1, MPI_INT, words + 8, (int[]){1, 2}, (int[]){0, 1}, MPI_INT, 0, WORLD);
}

CASE(alltoallv_that_one_end_takes_for_empty)
{
    int sends[] = {0, !rank}, none[] = {0, 0};
    MPI_Alltoallv(words, sends, none, MPI_INT, words + 8, none, none, MPI_INT, WORLD);
}

CASE(split_against_dup)
{
    MPI_Comm comm;
    rank ? MPI_Comm_dup(WORLD, &comm) : MPI_Comm_split(WORLD, 0, 0, &comm);
}

/* On 17 ranks, which form a tree on any number of CPUs. Rank 2 hands the data on to rank 3, which
 * must not take it for good. */
CASE(a_mismatch_reaches_those_below)
{
    return_errors();
    int expected = rank == 2 || rank == 3 ? MPI_ERR_NOT_SAME : MPI_SUCCESS;
    CHECK_CLASS(MPI_Bcast(words, rank == 2 ? 3 : 2, MPI_INT, 0, WORLD), expected);
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, WORLD));
}

static MPI_Win window(void)
{
    MPI_Win win;
    void *base;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_set_name(win, "grid");
    return win;
}

CASE(locks_in_opposite_orders)
{
    MPI_Win win = window();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - rank, 0, win);
}

CASE(lock_held_across_a_barrier)
{
    MPI_Win win = window();
    if (rank) RECV(0, 0, WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
    if (!rank) SEND(1, 0, WORLD);
    MPI_Barrier(WORLD);
}

CASE(start_with_no_post)
{
    MPI_Group all, other;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_excl(all, 1, &rank, &other);
    MPI_Win_start(other, 0, window());
}

CASE(fence_against_free)
{
    MPI_Win win = window();
    rank ? MPI_Win_free(&win) : MPI_Win_fence(0, win);
}

static MPI_File file(void)
{
    MPI_File fh;
    CHECK_OK(MPI_File_open(WORLD, "/dev/null", MPI_MODE_WRONLY, MPI_INFO_NULL, &fh));
    return fh;
}

CASE(skipped_collective_write)
{
    MPI_File fh = file();
    if (rank == 0) MPI_File_write_all(fh, &word, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&fh);
}

CASE(skipped_close)
{
    MPI_File fh = file();
    if (rank == 0) MPI_File_close(&fh);
}

static void *receive(void *tag)
{
    RECV(NEXT, (int)(intptr_t)tag, WORLD);
    return NULL;
}

THREADED_CASE(every_thread_receives)
{
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, receive, (void *)1), 0);
    receive(0);
}

static void *send_when_told(void *unused)
{
    while (access(argument, F_OK)) usleep(1000);
    SEND(NEXT, 0, WORLD);
    return unused;
}

/* Right, but it cannot be told from a deadlock until the file appears. */
THREADED_CASE(a_thread_sends_late)
{
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, send_when_told, NULL), 0);
    receive(0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

/* These three pass without --check, which reports the first two. */
CASE(relies_on_buffering)
{
    SEND(NEXT, 1, WORLD);
    RECV(NEXT, 1, WORLD);
}

CASE(leaks)
{
    MPI_Request requests[3];
    if (rank == 0) MPI_Isend(&word, 1, MPI_INT, 1, 11, WORLD, &requests[0]);
    if (rank == 1) MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 12, WORLD, &requests[1]);
    MPI_Ibarrier(MPI_COMM_SELF, &requests[2]);
    if (rank == 1) MPI_Wait(&requests[2], MPI_STATUS_IGNORE);
}

CASE(is_tidy)
{
    MPI_Request request;
    MPI_Win win = window();
    MPI_Buffer_attach(words, sizeof words);
    MPI_Bsend(&rank, 1, MPI_INT, NEXT, 1, WORLD);
    RECV(NEXT, 1, WORLD);
    MPI_Isend(&rank, 1, MPI_INT, NEXT, 2, WORLD, &request);
    MPI_Request_free(&request);
    RECV(NEXT, 2, WORLD);
    MPI_Win_fence(0, win);
    MPI_Put(&rank, 1, MPI_INT, NEXT, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}
