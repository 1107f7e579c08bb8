/* Ranks describe one collective's data with different datatypes. */
#include "cases.h"

/* A block of ints, `stride` apart, as `count` items of `type`. */
struct view {
    MPI_Datatype type;
    int count, stride;
};

static struct view view(int style, int ints)
{
    struct view view = {MPI_INT, ints, 1};
    MPI_Datatype row;
    switch (style % 4) {
    case 0:
        return view;
    case 1:
        MPI_Type_contiguous(ints, MPI_INT, &view.type);
        view.count = 1;
        break;
    case 2:
        MPI_Type_vector(ints / 4, 1, 2, MPI_INT, &row);
        MPI_Type_create_resized(row, 0, ints / 4 * 2 * sizeof(int), &view.type);
        MPI_Type_free(&row);
        view.count = 4, view.stride = 2;
        break;
    default:
        MPI_Type_contiguous(8, MPI_INT, &view.type);
        view.count = ints / 8;
    }
    MPI_Type_commit(&view.type);
    return view;
}

static void number(int *buffer, struct view view, int block, int ints, int first)
{
    for (long i = 0; i < ints; i++) buffer[((long)block * ints + i) * view.stride] = first + i;
}

static void expect(int *buffer, struct view view, int block, int ints, int first)
{
    for (long i = 0; i < ints; i++) {
        int *item = &buffer[((long)block * ints + i) * view.stride];
        CHECK_EQ(*item, first + i);
        *item = -1;
    }
}

CASE(collectives_agree)
{
    int *out = allocate(32 * MIB), *in = allocate(32 * MIB), round = 0;
    for (long bytes = KIB; bytes <= 16 * MIB; bytes *= 4, round++) {
        int ints = bytes / sizeof(int), root = round % size;
        struct view all = view(rank + round, ints);
        if (rank == root) number(in, all, 0, ints, 7);
        MPI_Bcast(in, all.count, all.type, root, WORLD);
        expect(in, all, 0, ints, 7);

        ints /= size;
        struct view s = view(rank + round, ints), r = view(rank + round + 1, ints);
        for (int peer = 0; peer < size; peer++) number(out, s, peer, ints, 10 * rank + peer);
        MPI_Gather(out, s.count, s.type, in, r.count, r.type, root, WORLD);
        for (int peer = 0; peer < size && rank == root; peer++)
            expect(in, r, peer, ints, 10 * peer);
        MPI_Scatter(out, s.count, s.type, in, r.count, r.type, root, WORLD);
        expect(in, r, 0, ints, 10 * root + rank);
        MPI_Allgather(out, s.count, s.type, in, r.count, r.type, WORLD);
        for (int peer = 0; peer < size; peer++) expect(in, r, peer, ints, 10 * peer);
        MPI_Alltoall(out, s.count, s.type, in, r.count, r.type, WORLD);
        for (int peer = 0; peer < size; peer++) expect(in, r, peer, ints, 10 * peer + rank);
    }
}
