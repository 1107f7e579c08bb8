/* MPI_THREAD_MULTIPLE. */
#include "cases.h"
#include <stdatomic.h>

enum { THREADS = 8 };
static pthread_barrier_t together;

static void *complete_a_neighbour(void *index)
{
    static MPI_Request requests[THREADS][2];
    static char in[THREADS][SWITCHES_END], out[THREADS][SWITCHES_END];
    int own = (intptr_t)index, round = 0, to = (rank + 1) % size, from = (rank + size - 1) % size;
    FOR_SIZES(bytes) {
        int other = (own + 1 + round % (THREADS - 1)) % THREADS, done = 0, which;
        MPI_Irecv(in[own], bytes, MPI_BYTE, from, own, WORLD, &requests[own][0]);
        fill(out[own], bytes, own + round);
        MPI_Isend(out[own], bytes, MPI_BYTE, to, own, WORLD, &requests[own][1]);
        pthread_barrier_wait(&together);
        MPI_Request *theirs = requests[other];
        for (int i = 0; i < 2; i++) {
            if (own % 4 == 0) MPI_Wait(&theirs[i], MPI_STATUS_IGNORE);
            if (own % 4 == 1) MPI_Waitany(2, theirs, &which, MPI_STATUS_IGNORE);
        }
        if (own % 4 == 2) MPI_Waitall(2, theirs, MPI_STATUSES_IGNORE);
        while (own % 4 == 3 && !done) MPI_Testall(2, theirs, &done, MPI_STATUSES_IGNORE);
        CHECK(theirs[0] == MPI_REQUEST_NULL && theirs[1] == MPI_REQUEST_NULL);
        CHECK_FILLED(in[other], bytes, other + round);
        pthread_barrier_wait(&together);
        round++;
    }
    return NULL;
}

THREADED_CASE(complete_each_others_requests)
{
    pthread_barrier_init(&together, NULL, THREADS);
    run_threads(THREADS, complete_a_neighbour);
}

static void *talk_to_self(void *sends)
{
    char *buffer = allocate(SWITCHES_END);
    int is_main, round = 0;
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    FOR_SIZES(bytes) {
        round++;
        if (sends) {
            /* Sometimes long enough for the receiver to fall asleep. */
            if (round % 4 == 0) usleep(10000);
            fill(buffer, bytes, round);
            (round % 2 ? MPI_Send : MPI_Ssend)(buffer, bytes, MPI_BYTE, rank, 0, WORLD);
        } else {
            if (round % 3 == 0) MPI_Probe(rank, 0, WORLD, MPI_STATUS_IGNORE);
            MPI_Recv(buffer, bytes, MPI_BYTE, rank, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_FILLED(buffer, bytes, round);
        }
    }
    return NULL;
}

THREADED_CASE(one_receives_what_another_sends_to_self)
{
    run_threads(2, talk_to_self);
}

static void *make_and_free(void *index)
{
    int own = (intptr_t)index + 1, bytes, keys;
    for (int i = 0; i < 5000; i++) {
        MPI_Datatype type;
        MPI_Info info;
        MPI_Errhandler handler;
        MPI_Type_contiguous(own, MPI_INT, &type);
        MPI_Info_create(&info);
        MPI_Info_set(info, "key", "value");
        MPI_Comm_get_errhandler(WORLD, &handler);
        MPI_Comm_set_errhandler(WORLD, handler);
        MPI_Type_size(type, &bytes);
        MPI_Info_get_nkeys(info, &keys);
        CHECK(bytes == own * (int)sizeof(int) && keys == 1);
        MPI_Errhandler_free(&handler);
        MPI_Info_free(&info);
        MPI_Type_free(&type);
    }
    return NULL;
}

static void on_error(MPI_Comm *comm, int *code, ...)
{
    FAIL("error %d on %#x", *code, *comm);
}

THREADED_CASE(make_and_free_handles_at_once)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Errhandler_free(&handler);
    run_threads(THREADS, make_and_free);
}

enum { SETS = 200 };
static atomic_int deletions[THREADS][SETS];
static int shared_key;

static int count_deletion(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)state;
    ++*(atomic_int *)value;
    usleep(1);
    return MPI_SUCCESS;
}

static void *replace_attribute(void *index)
{
    for (int i = 0; i < SETS; i++)
        MPI_Comm_set_attr(WORLD, shared_key, &deletions[(intptr_t)index][i]);
    return NULL;
}

THREADED_CASE(each_replaced_attribute_is_deleted_once)
{
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, count_deletion, &shared_key, NULL);
    run_threads(THREADS, replace_attribute);
    MPI_Comm_delete_attr(WORLD, shared_key);
    for (int thread = 0; thread < THREADS; thread++)
        for (int i = 0; i < SETS; i++) CHECK_EQ(deletions[thread][i], 1);
}
