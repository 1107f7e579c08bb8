/* One-sided communication, on every flavor of window. */
#include "outside.h"
#include "windows.h"
#include <sys/sysinfo.h>

enum { FENCE, GROUPS, LOCK, LOCK_ALL, EPOCHS };

#define NEXT ((rank + 1) % size)
#define PREVIOUS ((rank + size - 1) % size)

/* Each rank gets access to the next. */
static void begin(int epoch, MPI_Win win)
{
    MPI_Group next = group_of(NEXT), previous = group_of(PREVIOUS);
    if (epoch == FENCE) MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    if (epoch == GROUPS) MPI_Win_post(previous, 0, win), MPI_Win_start(next, 0, win);
    if (epoch >= LOCK) MPI_Barrier(WORLD);
    if (epoch == LOCK) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, NEXT, 0, win);
    if (epoch == LOCK_ALL) MPI_Win_lock_all(0, win);
    MPI_Group_free(&next);
    MPI_Group_free(&previous);
}

static void end(int epoch, MPI_Win win)
{
    if (epoch == FENCE) MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    if (epoch == GROUPS) MPI_Win_complete(win);
    for (int done = 0; epoch == GROUPS && rank % 2 && !done;) MPI_Win_test(win, &done);
    if (epoch == GROUPS && rank % 2 == 0) MPI_Win_wait(win);
    if (epoch == LOCK) MPI_Win_unlock(NEXT, win);
    if (epoch == LOCK_ALL) MPI_Win_unlock_all(win);
    if (epoch >= LOCK) MPI_Barrier(WORLD);
}

CASE(every_size_moves_in_every_epoch)
{
    char *own = allocate(SWITCHES_END);
    FOR_WINDOWS(w, SWITCHES_END + 1) FOR_SIZES(bytes) for (int epoch = 0; epoch < EPOCHS; epoch++) {
        begin(epoch, w.win);
        fill(own, bytes, rank + epoch);
        MPI_Put(own, bytes, MPI_BYTE, NEXT, w.at[NEXT], bytes, MPI_BYTE, w.win);
        end(epoch, w.win);
        CHECK_FILLED(w.base, bytes, PREVIOUS + epoch);
        CHECK_EQ(((char *)w.base)[bytes], 0);
        begin(epoch, w.win);
        MPI_Get(memset(own, 0, bytes), bytes, MPI_BYTE, NEXT, w.at[NEXT], bytes, MPI_BYTE, w.win);
        end(epoch, w.win);
        CHECK_FILLED(own, bytes, rank + epoch);
    }
}

enum { INTS = 40000, LAYOUTS = 5 };

/* `count` ints, which is a multiple of 4, within the first INTS. */
static MPI_Datatype layout(int which, int count)
{
    static int places[INTS], lengths[INTS];
    MPI_Datatype type, part;
    for (int i = 0; i < count; i++) places[i] = 3 * (count - 1 - i) + i % 2, lengths[i] = 1;
    if (which == 0) MPI_Type_contiguous(count, MPI_INT, &type);
    if (which == 1) MPI_Type_vector(count / 2, 2, 5, MPI_INT, &type);
    if (which == 2) MPI_Type_create_indexed_block(count, 1, places, MPI_INT, &type);
    if (which == 3) {
        for (int i = 0; i < count / 2; i++) places[i] = 5 * i + 1, lengths[i] = 1 + i % 2 * 2;
        MPI_Type_indexed(count / 2, lengths, places, MPI_INT, &type);
    }
    if (which == 4) {
        MPI_Type_vector(count - 1, 1, 2, MPI_INT, &part);
        MPI_Type_create_struct(2, lengths, (MPI_Aint[]){24, 4}, (MPI_Datatype[]){part, MPI_INT}, &type);
        MPI_Type_free(&part);
    }
    MPI_Type_commit(&type);
    return type;
}

static void copy(const int *from, MPI_Datatype from_type, int *to, MPI_Datatype to_type)
{
    MPI_Sendrecv(from, 1, from_type, 0, 0, to, 1, to_type, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

/* The window ends as a model that messages have laid out, gaps included. */
CASE(any_datatype_serves_at_either_end)
{
    static int own[INTS], got[INTS], model[INTS], expected[INTS];
    for (int i = 0; i < INTS; i++) own[i] = i + 1;
    FOR_WINDOWS(w, sizeof own) for (int count = 4; count < INTS / 3; count *= 7) {
        for (int pair = 0; pair < LAYOUTS * LAYOUTS; pair++) {
            MPI_Datatype near = layout(pair % LAYOUTS, count), far = layout(pair / LAYOUTS, count);
            memset(w.base, 0, sizeof own), memset(model, 0, sizeof own);
            memset(got, 0, sizeof own), memset(expected, 0, sizeof own);
            copy(own, near, model, far);
            copy(own, near, expected, near);
            MPI_Win_fence(0, w.win);
            MPI_Put(own, 1, near, NEXT, w.at[NEXT], 1, far, w.win);
            MPI_Win_fence(0, w.win);
            MPI_Accumulate(own, 1, near, NEXT, w.at[NEXT], 1, far, MPI_SUM, w.win);
            MPI_Get_accumulate(own, 1, near, got, 1, near, NEXT, w.at[NEXT], 1, far, MPI_SUM, w.win);
            MPI_Win_fence(0, w.win);
            for (int i = 0; i < INTS; i++) CHECK_EQ(got[i], 2 * expected[i]);
            MPI_Get(got, 1, near, NEXT, w.at[NEXT], 1, far, w.win);
            MPI_Type_free(&near);
            MPI_Type_free(&far);
            MPI_Win_fence(0, w.win);
            for (int i = 0; i < INTS; i++) CHECK_EQ(((int *)w.base)[i], 3 * model[i]);
            for (int i = 0; i < INTS; i++) CHECK_EQ(got[i], 3 * expected[i]);
        }
    }
}

CASE(bytes_add_up)
{
    struct window w = open_window(CREATED, 2);
    MPI_Win_fence(0, w.win);
    CHECK_OK(MPI_Accumulate((char[]){3, 4}, 2, MPI_BYTE, 0, 0, 2, MPI_BYTE, MPI_SUM, w.win));
    MPI_Win_fence(0, w.win);
    CHECK_EQ(((char *)w.base)[1], rank ? 0 : 4 * size);
    close_window(&w);
}

CASE(pairs_with_padding_are_combined)
{
    enum { PAIRS = 1000 };
    static struct { short value; int index; } own[PAIRS], *pairs;
    MPI_Datatype every_other;
    MPI_Type_vector(PAIRS / 2, 1, 2, MPI_SHORT_INT, &every_other);
    MPI_Type_commit(&every_other);
    for (int i = 0; i < PAIRS; i++) own[i].value = 1 + (i + rank) % size, own[i].index = rank;
    FOR_WINDOWS(w, 2 * sizeof own) {
        MPI_Aint second = w.at[0] + sizeof own;
        MPI_Win_fence(0, w.win);
        MPI_Accumulate(own, PAIRS, MPI_SHORT_INT, 0, w.at[0], PAIRS, MPI_SHORT_INT, MPI_MAXLOC, w.win);
        MPI_Accumulate(own, 1, every_other, 0, second, 1, every_other, MPI_MAXLOC, w.win);
        MPI_Win_fence(0, w.win);
        pairs = w.base;
        for (int i = 0; rank == 0 && i < 2 * PAIRS; i++) {
            int is_gap = i >= PAIRS && i % 2;
            CHECK_EQ(pairs[i].value, is_gap ? 0 : size);
            CHECK_EQ(pairs[i].index, is_gap ? 0 : size - 1 - i % PAIRS % size);
        }
    }
}

enum { THREADS = 3, ROUNDS = 300, LONGS = 700 };
static struct window *contested;

/* Adds to the first long in three ways, and to all in one. */
static void *add_in_every_way(void *unused)
{
    long ones[LONGS], seen = 0, before = -1;
    MPI_Win win = contested->win;
    MPI_Aint at = contested->at[0];
    for (int i = 0; i < LONGS; i++) ones[i] = 1;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Accumulate(ones, LONGS, MPI_LONG, 0, at, LONGS, MPI_LONG, MPI_SUM, win);
        MPI_Fetch_and_op(ones, &seen, MPI_LONG, 0, at, MPI_SUM, win);
        MPI_Win_flush_local(0, win);
        CHECK(seen > before);
        do {
            long next = (before = seen) + 1;
            MPI_Compare_and_swap(&next, &before, &seen, MPI_LONG, 0, at, win);
            MPI_Win_flush(0, win);
        } while (seen != before);
    }
    return unused;
}

THREADED_CASE(accumulates_are_atomic)
{
    FOR_WINDOWS(w, LONGS * sizeof(long)) {
        contested = &w;
        MPI_Win_lock_all(0, w.win);
        run_threads(THREADS, add_in_every_way);
        MPI_Win_unlock_all(w.win);
        MPI_Barrier(WORLD);
        for (int i = 0; rank == 0 && i < LONGS; i++)
            CHECK_EQ(((long *)w.base)[i], (i ? 1 : 3) * size * THREADS * ROUNDS);
    }
}

CASE(locks_exclude_each_other)
{
    FOR_WINDOWS(w, 2 * sizeof(int)) {
        for (int round = 0, pair[2]; round < ROUNDS; round++) {
            int writes = round % 3;
            MPI_Win_lock(writes ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, w.win);
            MPI_Get(pair, 2, MPI_INT, 0, w.at[0], 2, MPI_INT, w.win);
            MPI_Win_flush(0, w.win);
            CHECK_EQ(pair[0]++, pair[1]++);
            for (int i = 0; writes && i < 2; i++) {
                MPI_Put(&pair[i], 1, MPI_INT, 0, w.at[0] + i * sizeof(int), 1, MPI_INT, w.win);
                MPI_Win_flush_all(w.win);
            }
            MPI_Win_unlock(0, w.win);
        }
        MPI_Barrier(WORLD);
        if (rank == 0) CHECK_EQ(*(int *)w.base, size * ROUNDS / 3 * 2);
    }
}

CASE(requests_complete_before_or_after_a_flush)
{
    static int own[INTS], got[2][INTS];
    MPI_Request requests[2];
    FOR_WINDOWS(w, sizeof own) for (int count = 1; count <= INTS; count *= 200) {
        MPI_Aint at = w.at[NEXT];
        for (int i = 0; i < count; i++) own[i] = count + i;
        MPI_Win_lock_all(MPI_MODE_NOCHECK, w.win);
        MPI_Rput(own, count, MPI_INT, NEXT, at, count, MPI_INT, w.win, requests);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++) own[i] = 1;
        MPI_Win_flush(NEXT, w.win);
        MPI_Raccumulate(own, count, MPI_INT, NEXT, at, count, MPI_INT, MPI_SUM, w.win, requests);
        MPI_Rget_accumulate(NULL, 0, MPI_DATATYPE_NULL, got[0], count, MPI_INT, NEXT, at, count,
                            MPI_INT, MPI_NO_OP, w.win, requests + 1);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < count; i++) CHECK_EQ(got[0][i], count + i + 1);
        MPI_Rget(got[1], count, MPI_INT, NEXT, at, count, MPI_INT, w.win, requests);
        MPI_Rput(own, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, w.win, requests + 1);
        MPI_Win_unlock_all(w.win);
        CHECK(!memcmp(got[0], got[1], count * sizeof(int)));
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
}

CASE(a_rank_that_polls_its_own_window_sees_the_update)
{
    FOR_WINDOWS(w, sizeof(int)) {
        MPI_Win_lock_all(0, w.win);
        for (int turn = 1, seen = 0; turn <= 100; turn++) {
            while (seen < turn - (rank == 0)) {
                MPI_Fetch_and_op(NULL, &seen, MPI_INT, rank, w.at[rank], MPI_NO_OP, w.win);
                MPI_Win_flush(rank, w.win);
            }
            MPI_Accumulate(&turn, 1, MPI_INT, NEXT, w.at[NEXT], 1, MPI_INT, MPI_REPLACE, w.win);
            MPI_Win_flush(NEXT, w.win);
        }
        MPI_Win_unlock_all(w.win);
    }
}

CASE(passive_target_ends_while_the_target_is_outside)
{
    char *own = fill(allocate(MIB), MIB, 1);
    share_pids();
    FOR_WINDOWS(w, MIB) {
        if (rank == 1) {
            stay_outside();
            CHECK_FILLED(w.base, MIB, 1);
            continue;
        }
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, w.win);
        MPI_Put(own, MIB - 8, MPI_BYTE, 1, w.at[1], MIB - 8, MPI_BYTE, w.win);
        MPI_Accumulate(own + MIB - 8, 8, MPI_BYTE, 1, w.at[1] + MIB - 8, 8, MPI_BYTE, MPI_BOR, w.win);
        MPI_Win_unlock(1, w.win);
        call_back(1);
    }
}

CASE(a_long_epoch_needs_little_memory)
{
    FOR_WINDOWS(w, sizeof(int)) {
        long before = peak_memory();
        static const int one = 1;
        MPI_Win_fence(0, w.win);
        for (int i = 0; i < 200000; i++)
            MPI_Accumulate(&one, 1, MPI_INT, NEXT, w.at[NEXT], 1, MPI_INT, MPI_SUM, w.win);
        MPI_Win_fence(0, w.win);
        CHECK_EQ(*(int *)w.base, 200000);
        CHECK(peak_memory() - before < 8 * MIB + atol(getenv("MUSTER_UNEXPECTED_LIMIT")));
    }
}

/* Each request has a copy of the target's datatype, and this one is large. */
CASE(large_datatypes_need_little_memory)
{
    enum { BLOCKS = 50000 };
    static int places[BLOCKS], data[BLOCKS];
    MPI_Datatype scattered;
    for (int i = 0; i < BLOCKS; i++) places[i] = 4 * i + pattern(i, 0) % 3, data[i] = 1;
    MPI_Type_create_indexed_block(BLOCKS, 1, places, MPI_INT, &scattered);
    MPI_Type_commit(&scattered);
    struct window w = open_window(CREATED, 4 * sizeof data);
    long before = peak_memory();
    MPI_Win_fence(0, w.win);
    for (int i = 0; i < 200; i++) MPI_Accumulate(data, BLOCKS, MPI_INT, NEXT, 0, 1, scattered, MPI_SUM, w.win);
    MPI_Win_fence(0, w.win);
    CHECK_EQ(((int *)w.base)[places[BLOCKS - 1]], 200);
    CHECK(peak_memory() - before < 16 * MIB);
    close_window(&w);
}

CASE(the_null_process_stands_for_the_first_part_even_out_of_reach)
{
    char memory[16], *base;
    int unit;
    MPI_Aint bytes;
    MPI_Win win;
    MPI_Win_create(memory, 8 + rank, 1, MPI_INFO_NULL, WORLD, &win);
    CHECK_OK(MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &base));
    CHECK_EQ(bytes, rank ? 0 : 8);
    MPI_Win_free(&win);
}

CASE(shared_parts_adjoin_or_are_aligned)
{
    MPI_Win win;
    MPI_Info info;
    MPI_Aint bytes;
    int *own, *first, *part, unit;
    MPI_Win_allocate_shared(rank * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &own, &win);
    for (int i = 0; i < rank; i++) own[i] = rank;
    MPI_Win_fence(0, win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first);
    CHECK(bytes == sizeof(int) && unit == sizeof(int));
    for (int other = 1; other < size; other++) {
        MPI_Win_shared_query(win, other, &bytes, &unit, &part);
        CHECK(part == first + other * (other - 1) / 2 && part[other - 1] == other);
    }
    MPI_Win_free(&win);

    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", "true");
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "2097152");
    for (int shared = 0; shared < 2; shared++) {
        (shared ? MPI_Win_allocate_shared : MPI_Win_allocate)(rank, 1, info, WORLD, &own, &win);
        CHECK(rank ? own && (uintptr_t)own % (2 * MIB) == 0 : !shared || !own);
        MPI_Win_free(&win);
    }
}

static int handled, deleted;

static void note_error(MPI_Win *win, int *code, ...)
{
    CHECK(*win != MPI_WIN_NULL);
    MPI_Error_class(*code, &handled);
}

static int note_deletion(MPI_Win win, int key, void *value, void *state)
{
    (void)win, (void)key, (void)state;
    deleted += *(int *)value;
    return MPI_SUCCESS;
}

#define REFUSED(call, class) do { handled = 0; CHECK_CLASS(call, class); CHECK_EQ(handled, class); } while (0)

CASE(mistakes_reach_the_windows_handler)
{
    int own[4] = {0};
    float real = 0;
    MPI_Errhandler handler;
    MPI_Win_create_errhandler(note_error, &handler);
    FOR_WINDOWS(w, sizeof own) {
        MPI_Aint at = w.at[NEXT];
        MPI_Win_set_errhandler(w.win, handler);
        REFUSED(MPI_Put(own, 1, MPI_INT, NEXT, at, 1, MPI_INT, w.win), MPI_ERR_RMA_SYNC);
        REFUSED(MPI_Win_unlock(NEXT, w.win), MPI_ERR_RMA_SYNC);
        REFUSED(MPI_Win_flush_all(w.win), MPI_ERR_RMA_SYNC);
        REFUSED(MPI_Win_complete(w.win), MPI_ERR_RMA_SYNC);
        REFUSED(MPI_Win_wait(w.win), MPI_ERR_RMA_SYNC);
        REFUSED(MPI_Win_lock(-5, NEXT, 0, w.win), MPI_ERR_LOCKTYPE);
        REFUSED(MPI_Win_fence(1, w.win), MPI_ERR_ASSERT);
        REFUSED(MPI_Win_attach(w.win, w.base, 1),
                w.flavor == DYNAMIC ? MPI_ERR_RMA_ATTACH : MPI_ERR_RMA_FLAVOR);
        MPI_Win_fence(0, w.win);
        MPI_Win_lock(MPI_LOCK_SHARED, NEXT, 0, w.win);
        REFUSED(MPI_Win_lock(MPI_LOCK_SHARED, NEXT, 0, w.win), MPI_ERR_RMA_SYNC);
        REFUSED(MPI_Win_lock_all(0, w.win), MPI_ERR_RMA_SYNC);
        REFUSED(MPI_Win_fence(0, w.win), MPI_ERR_RMA_SYNC);
        REFUSED(MPI_Win_free(&w.win), MPI_ERR_RMA_SYNC);
        REFUSED(MPI_Get(own, 1, MPI_INT, size, at, 1, MPI_INT, w.win), MPI_ERR_RANK);
        REFUSED(MPI_Get(own, 1, MPI_INT, NEXT, at, 2, MPI_INT, w.win), MPI_ERR_TRUNCATE);
        REFUSED(MPI_Put(own, 1, MPI_INT, NEXT, -1, 1, MPI_INT, w.win), MPI_ERR_RMA_RANGE);
        REFUSED(MPI_Fetch_and_op(&real, own, MPI_FLOAT, NEXT, at, MPI_BAND, w.win), MPI_ERR_OP);
        REFUSED(MPI_Compare_and_swap(&real, &real, own, MPI_FLOAT, NEXT, at, w.win), MPI_ERR_TYPE);
        /* Only the target knows what a dynamic window holds, so there the flush tells. */
        int code = MPI_Put(fill(own, sizeof own, 1), 4, MPI_INT, NEXT, at + 1, 4, MPI_INT, w.win);
        CHECK_CLASS(code ? code : MPI_Win_flush(NEXT, w.win), MPI_ERR_RMA_RANGE);
        CHECK_OK(MPI_Win_unlock(NEXT, w.win));
        REFUSED(MPI_Put(own, 1, MPI_INT, NEXT, at, 1, MPI_INT, w.win), MPI_ERR_RMA_SYNC);
        MPI_Barrier(WORLD);
        for (int i = 0; i < 4; i++) CHECK_EQ(((int *)w.base)[i], 0);
    }
}

CASE(one_too_big_for_memory_fails_everywhere)
{
    MPI_Win win;
    void *base;
    MPI_Aint bytes = rank == size - 1 ? 1L << 45 : 8;
    return_errors();
    CHECK_CLASS(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_NO_MEM);
    CHECK_CLASS(MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_NO_MEM);
    /* Each part would fit alone. */
    struct sysinfo system;
    CHECK(!sysinfo(&system));
    bytes = (system.totalram + system.totalswap) * system.mem_unit / size + MIB;
    CHECK_CLASS(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_NO_MEM);
    CHECK_CLASS(MPI_Win_allocate(8, 0, MPI_INFO_NULL, WORLD, &base, &win), MPI_ERR_DISP);
    CHECK_CLASS(MPI_Win_create(&win, -1, 1, MPI_INFO_NULL, WORLD, &win), MPI_ERR_SIZE);
}

CASE(attributes_describe_the_window)
{
    static const int flavors[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE,
                                  MPI_WIN_FLAVOR_SHARED, MPI_WIN_FLAVOR_DYNAMIC};
    int key, found, *number, one = 1;
    MPI_Aint *bytes;
    void *base;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, note_deletion, &key, NULL);
    FOR_WINDOWS(w, 24) {
        MPI_Win_set_attr(w.win, key, &one);
        MPI_Win_get_attr(w.win, MPI_WIN_BASE, &base, &found);
        MPI_Win_get_attr(w.win, MPI_WIN_SIZE, &bytes, &found);
        MPI_Win_get_attr(w.win, MPI_WIN_CREATE_FLAVOR, &number, &found);
        CHECK(w.flavor == DYNAMIC ? base == MPI_BOTTOM && !*bytes : base == w.base && *bytes == 24);
        CHECK_EQ(*number, flavors[w.flavor]);
    }
    CHECK_EQ(deleted, FLAVORS);
}

CASE(making_and_freeing_leaks_nothing)
{
    long settled = 0;
    for (int round = 0; round < 1000; round++) {
        if (round == 100) settled = peak_memory();
        FOR_WINDOWS(w, 64 * KIB) MPI_Win_fence(0, w.win);
    }
    CHECK(peak_memory() - settled < 2 * MIB);
    CHECK(dup(0) < 64);
}
