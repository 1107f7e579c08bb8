/* Large collectives among ranks that outnumber the CPUs, which have algorithms of their own. */
#include "cases.h"

CASE(broadcasts_of_every_size)
{
    long sizes[] = {64 * KIB, 64 * KIB + 1, 300007, 4 * MIB, 4 * MIB + 1, 70 * KIB};
    char *buffer = allocate(5 * MIB);
    for (int i = 0; i < 2 * LENGTH(sizes); i++) {
        long bytes = sizes[i % LENGTH(sizes)];
        int root = i < LENGTH(sizes) ? 1 : i % size;
        char *at = fill(buffer + rank + i, bytes + 1, rank == root ? i : 99);
        MPI_Bcast(at, bytes, MPI_BYTE, root, WORLD);
        CHECK_FILLED(at, bytes, i);
        CHECK_EQ((unsigned char)at[bytes], pattern(bytes, rank == root ? i : 99));
    }
    free(buffer);
}

/* Odd ranks leave a gap after each item. */
CASE(broadcasts_between_layouts)
{
    enum { COUNT = 50000 };
    static int items[2 * COUNT];
    int stride = 1 + rank % 2;
    MPI_Datatype layout;
    MPI_Type_vector(COUNT, 1, stride, MPI_INT, &layout);
    MPI_Type_commit(&layout);
    for (int root = 0; root < 2; root++) {
        memset(items, 0, sizeof items);
        for (int i = 0; rank == root && i < COUNT; i++) items[i * stride] = i + root + 1;
        MPI_Bcast(items, 1, layout, root, WORLD);
        for (int i = 0; i < COUNT * stride; i++)
            CHECK_EQ(items[i], i % stride ? 0 : i / stride + root + 1);
    }
    MPI_Type_free(&layout);
}

/* The root starts them all before anyone receives, so no two may share its working memory. */
CASE(broadcasts_at_once)
{
    enum { CALLS = 4, BYTES = 200000 };
    static char buffers[CALLS][BYTES];
    MPI_Request requests[CALLS];
    for (int round = 0; round < 2; round++) {
        if (rank > 0) MPI_Barrier(WORLD);
        for (int i = 0; i < CALLS; i++) {
            if (rank == 0) fill(buffers[i], BYTES, round * CALLS + i);
            MPI_Ibcast(buffers[i], BYTES, MPI_BYTE, 0, WORLD, &requests[i]);
        }
        if (rank == 0) MPI_Barrier(WORLD);
        MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < CALLS; i++) CHECK_FILLED(buffers[i], BYTES, round * CALLS + i);
    }
}

/* Each item is the function `a * x + b`, and they are composed, which does not commute. */
struct affine {
    unsigned a, b;
};

static struct affine then(struct affine first, struct affine second)
{
    return (struct affine){second.a * first.a, second.a * first.b + second.b};
}

static void compose(void *left, void *right, int *count, MPI_Datatype *type)
{
    struct affine *first = left, *second = right;
    for (int i = 0; i < *count; i++) second[i] = then(first[i], second[i]);
    (void)type;
}

static struct affine operand(int of, int index)
{
    return (struct affine){2u * (of + index) + 3, 7u * of * of + index};
}

/* The counts leave some ranks a short share in the last round, and some none. */
CASE(reductions_keep_rank_order)
{
    int counts[] = {2048 * size - 1, 2048 * size, 8192 * size + 1, 8192 * (2 * size + 1) + 5};
    MPI_Op op;
    MPI_Op_create(compose, 0, &op);
    for (int i = 0; i < 2 * LENGTH(counts); i++) {
        int count = counts[i / 2], in_place = i % 2;
        struct affine *in = allocate(count * sizeof *in);
        struct affine *out = in_place ? in : allocate(count * sizeof *out);
        for (int at = 0; at < count; at++) in[at] = operand(rank, at);
        MPI_Allreduce(in_place ? MPI_IN_PLACE : in, out, count, MPI_2INT, op, WORLD);
        for (int at = 0; at < count; at++) {
            struct affine expected = {1, 0};
            for (int of = 0; of < size; of++) expected = then(expected, operand(of, at));
            CHECK(out[at].a == expected.a && out[at].b == expected.b);
            CHECK(in_place || in[at].b == operand(rank, at).b);
        }
        if (!in_place) free(out);
        free(in);
    }
    MPI_Op_free(&op);
}

/* Rank 0's operand takes one round, and that of the others two. */
CASE(reductions_of_unequal_sizes_all_fail)
{
    static char in[200 * KIB], out[200 * KIB];
    return_errors();
    int code = MPI_Allreduce(in, out, (rank ? 200 : 190) * KIB, MPI_BYTE, MPI_BOR, WORLD);
    MPI_Error_class(code, &code);
    CHECK(code == MPI_ERR_NOT_SAME || code == MPI_ERR_TRUNCATE);
}
