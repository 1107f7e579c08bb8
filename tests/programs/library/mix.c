/* Threads run a seeded mix of all kinds of call for the argument's seconds, while two ranks die.
 * Whatever succeeds has the right bytes, and memory and descriptors stay flat. */
#include "faults.h"

enum { THREADS = 2, STEPS = 40, MOST_RANKS = 8, LARGEST = 256 * KIB };

static struct worker {
    MPI_Comm comm;
    int rank, size, mark;
    unsigned seed; /* the same at all ranks */
    char path[32];
    unsigned char out[MOST_RANKS * LARGEST], in[MOST_RANKS * LARGEST];
} workers[THREADS];

#define TRY(call) do { int code_ = (call); if (code_) return code_; } while (0)

static int ahead(struct worker *w, int steps) { return (w->rank + steps) % w->size; }

/* Leaves no request behind. */
static int wait_for_both(struct worker *w, MPI_Request requests[2])
{
    int first = MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    if (first) MPIX_Comm_revoke(w->comm);
    int second = MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    return first ? first : second;
}

static int shift(struct worker *w, int bytes)
{
    MPI_Request requests[2];
    int from = ahead(w, w->size - 1);
    fill(w->out, bytes, w->mark + w->rank);
    CHECK_OK(MPI_Irecv(w->in, bytes, MPI_BYTE, from, 0, w->comm, &requests[0]));
    CHECK_OK((w->mark % 2 ? MPI_Issend : MPI_Isend)(w->out, bytes, MPI_BYTE, ahead(w, 1), 0, w->comm, &requests[1]));
    TRY(wait_for_both(w, requests));
    CHECK_FILLED(w->in, bytes, w->mark + from);
    return 0;
}

static int shift_with_gaps(struct worker *w, int bytes)
{
    MPI_Datatype gaps;
    int from = ahead(w, w->size - 1);
    for (int i = 0; i < bytes; i++) w->out[2 * i] = pattern(i, w->mark + w->rank);
    MPI_Type_vector(bytes, 1, 2, MPI_BYTE, &gaps);
    MPI_Type_commit(&gaps);
    int code = MPI_Sendrecv(w->out, 1, gaps, ahead(w, 1), 1, w->in, bytes, MPI_BYTE, from, 1, w->comm,
                            MPI_STATUS_IGNORE);
    MPI_Type_free(&gaps);
    if (!code) CHECK_FILLED(w->in, bytes, w->mark + from);
    return code;
}

static int sum(struct worker *w, int bytes)
{
    memset(w->out, w->rank + 1, bytes);
    TRY(MPI_Allreduce(w->out, w->in, bytes, MPI_UINT8_T, MPI_SUM, w->comm));
    for (int i = 0; i < bytes; i++) CHECK_EQ(w->in[i], w->size * (w->size + 1) / 2);
    return 0;
}

static int broadcast_beside_a_barrier(struct worker *w, int bytes)
{
    MPI_Request requests[2];
    int root = w->mark % w->size;
    fill(w->in, bytes, w->mark + (w->rank != root));
    CHECK_OK(MPI_Ibcast(w->in, bytes, MPI_BYTE, root, w->comm, &requests[0]));
    CHECK_OK(MPI_Ibarrier(w->comm, &requests[1]));
    TRY(wait_for_both(w, requests));
    CHECK_FILLED(w->in, bytes, w->mark);
    return 0;
}

static int transpose_on_a_duplicate(struct worker *w, int bytes)
{
    MPI_Comm copy;
    for (int to = 0; to < w->size; to++) fill(w->out + to * bytes, bytes, w->mark + 8 * w->rank + to);
    TRY(MPI_Comm_dup(w->comm, &copy));
    int code = MPI_Alltoall(w->out, bytes, MPI_BYTE, w->in, bytes, MPI_BYTE, copy);
    MPI_Comm_free(&copy);
    for (int from = 0; !code && from < w->size; from++)
        CHECK_FILLED(w->in + from * bytes, bytes, w->mark + 8 * from + w->rank);
    return code;
}

static int put(struct worker *w, int bytes)
{
    MPI_Win win;
    void *base = w->in;
    TRY(w->mark % 2 ? MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, w->comm, &base, &win)
                    : MPI_Win_create(base, bytes, 1, MPI_INFO_NULL, w->comm, &win));
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    fill(w->out, bytes, w->mark + w->rank);
    int code = MPI_Win_fence(0, win);
    if (!code) code = MPI_Put(w->out, bytes, MPI_BYTE, ahead(w, 1), 0, bytes, MPI_BYTE, win);
    if (!code) code = MPI_Win_fence(0, win);
    if (!code) CHECK_FILLED(base, bytes, w->mark + ahead(w, w->size - 1));
    int freed = MPI_Win_free(&win);
    return code ? code : freed;
}

static int write_and_read(struct worker *w, int bytes)
{
    MPI_File file;
    MPI_Offset block = bytes;
    TRY(MPI_File_open(w->comm, w->path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    fill(w->out, bytes, w->mark + w->rank);
    int code = MPI_File_write_at_all(file, w->rank * block, w->out, bytes, MPI_BYTE, MPI_STATUS_IGNORE);
    if (!code) code = MPI_File_read_at_all(file, ahead(w, 1) * block, w->in, bytes, MPI_BYTE, MPI_STATUS_IGNORE);
    if (!code) CHECK_FILLED(w->in, bytes, w->mark + ahead(w, 1));
    int closed = MPI_File_close(&file);
    return code ? code : closed;
}

static void *work(void *index)
{
    static int (*const steps[])(struct worker *, int) = {
        shift, shift_with_gaps, sum, broadcast_beside_a_barrier, transpose_on_a_duplicate, put, write_and_read,
    };
    struct worker *w = &workers[(intptr_t)index];
    int class = MPI_SUCCESS;
    for (int step = 0; step < STEPS && !class; step++) {
        int kind = rand_r(&w->seed) % LENGTH(steps), most = LARGEST >> rand_r(&w->seed) % 18;
        w->mark = rand_r(&w->seed) % 1000;
        class = class_of(steps[kind](w, rand_r(&w->seed) % most));
    }
    CHECK_MSG(!class || class == FAILED || class == MPIX_ERR_REVOKED, "a call gave the class %d", class);
    if (class) CHECK_OK(MPIX_Comm_revoke(w->comm));
    return NULL;
}

THREADED_CASE(everything_for_a_while)
{
    unsigned seed = atoi(getenv("SEED"));
    double seconds = atof(argument), start = MPI_Wtime();
    int first = rand_r(&seed) % size, second = (first + 1 + rand_r(&seed) % (size - 1)) % size;
    double shares[] = {rand_r(&seed) % 1000 / 1e3, rand_r(&seed) % 1000 / 1e3};
    CHECK(size <= MOST_RANKS);
    return_errors();
    if (rank == first || rank == second) die_after(1e6 * seconds * shares[rank == first]);

    long memory = 0, descriptors = 0;
    /* Tells a step at a death from a steady leak. */
    char history[20 * 40] = "";
    int samples = 0;
    for (int epoch = 0, goes_on = 1; goes_on; epoch++) {
        for (int thread = 0; thread < THREADS; thread++) {
            struct worker *w = &workers[thread];
            CHECK_OK(MPIX_Comm_shrink(WORLD, &w->comm));
            MPI_Comm_rank(w->comm, &w->rank);
            MPI_Comm_size(w->comm, &w->size);
            w->seed = rand_r(&seed);
            snprintf(w->path, sizeof w->path, "data%d", thread);
        }
        run_threads(THREADS, work);
        for (int thread = 0; thread < THREADS; thread++) CHECK_OK(MPI_Comm_free(&workers[thread].comm));
        int is_over = MPI_Wtime() > start + seconds;
        while (is_over && (rank == first || rank == second)) pause();
        goes_on = !is_over;
        MPIX_Comm_agree(WORLD, &goes_on);
        if (epoch == 0 || MPI_Wtime() < start + seconds / 4) memory = heap(), descriptors = count_entries("/proc/self/fd");
        if (samples < 20 && MPI_Wtime() >= start + seconds * samples / 16) {
            snprintf(history + strlen(history), 40, " %d:%d:%ld", epoch, workers[0].size, heap() / KIB);
            samples++;
        }
    }
    while (rank == first || rank == second) pause();
    CHECK_MSG(heap() - memory < 4 * MIB, "memory grew by %ld bytes; epoch:ranks:KiB were%s",
              heap() - memory, history);
    CHECK(count_entries("/proc/self/fd") <= descriptors + size);
}
