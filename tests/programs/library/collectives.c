/* The arguments of every collective reach it, in each of its forms. The simulator checks the
 * algorithms. */
#include "cases.h"

enum { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };
enum { MOST = 8, ROOM = 64, UNTOUCHED = -1 };

static MPI_Comm comm;
static int form, large, inter, in_place;
/* This rank's number and group size, and the size of the group that it talks to. */
static int own, locals, peers;
/* The world rank of that group's first member. */
static int first_peer;
static int out[ROOM], in[ROOM];

static void finish(MPI_Request *request)
{
    if (form == PERSISTENT) MPI_Start(request);
    MPI_Wait(request, MPI_STATUS_IGNORE);
    if (form == PERSISTENT) MPI_Request_free(request);
}

#define IN_FORM(name, iname, suffix, ...) do { \
    MPI_Request request = MPI_REQUEST_NULL; \
    if (form == BLOCKING) MPI_##name##suffix(__VA_ARGS__); \
    if (form == NONBLOCKING) MPI_##iname##suffix(__VA_ARGS__, &request); \
    if (form == PERSISTENT) MPI_##name##_init##suffix(__VA_ARGS__, MPI_INFO_NULL, &request); \
    finish(&request); \
} while (0)

/* Blocks of different sizes, last first and with gaps, in the arrays of both forms. */
struct layout {
    int counts[MOST], places[MOST];
    MPI_Count counts_c[MOST];
    MPI_Aint places_c[MOST];
};

/* In the arguments, COUNTS(layout) and PLACES(layout) are the arrays that the form takes. */
#define COUNTS(layout) _Generic(width, int: (layout).counts, long: (layout).counts_c)
#define PLACES(layout) _Generic(width, int: (layout).places, long: (layout).places_c)
#define CALL(name, iname, ...) do { \
    if (large) { \
        __attribute__((unused)) long width; \
        IN_FORM(name, iname, _c, __VA_ARGS__, comm); \
    } else { \
        __attribute__((unused)) int width; \
        IN_FORM(name, iname, , __VA_ARGS__, comm); \
    } \
} while (0)

static int place(int peer) { return 6 * (peers - peer); }

/* The block of world rank `w` has 1 + (w + shift) % 3 items. */
static int length(int world, int shift) { return 1 + (world + shift) % 3; }

static struct layout layout(int shift, int unit)
{
    struct layout layout = {0};
    for (int peer = 0; peer < peers; peer++) {
        layout.counts_c[peer] = layout.counts[peer] = length(first_peer + peer, shift);
        layout.places_c[peer] = layout.places[peer] = place(peer) * unit;
    }
    return layout;
}

/* Item `index` of what world rank `from` sends. */
static int item(int from, int index) { return 100 * (from + 1) + index; }

static void reset(void)
{
    for (int i = 0; i < ROOM; i++) out[i] = item(rank, i), in[i] = UNTOUCHED;
}

/* The send buffer, or MPI_IN_PLACE once `count` items have moved to `in + at`. */
static const void *source(int applies, int at, int count)
{
    if (!in_place || !applies) return out;
    memcpy(in + at, out, count * sizeof(int));
    return MPI_IN_PLACE;
}

static void got(int at, int count, int from, int index)
{
    for (int i = 0; i < count; i++) {
        CHECK_EQ(in[at + i], item(from, index + i));
        in[at + i] = UNTOUCHED;
    }
}

static void got_sum(int count, int senders, int index)
{
    for (int i = 0; i < count; i++) {
        for (int peer = 0; peer < senders; peer++) in[i] -= item(first_peer + peer, index + i);
        CHECK_EQ(in[i], 0);
        in[i] = UNTOUCHED;
    }
}

#define GOT_NOTHING_ELSE() do { \
    for (int i = 0; i < ROOM; i++) CHECK(in[i] == UNTOUCHED && out[i] == item(rank, i)); \
} while (0)

/* `world` is the root's world rank. Arguments that mean nothing at a rank are invalid there. */
static void rooted(int world)
{
    int is_root = rank == world, member = world >= first_peer && world < first_peer + peers;
    int root = member ? world - first_peer : is_root ? MPI_ROOT : MPI_PROC_NULL;
    int moved = in_place && is_root, their_peers = inter ? locals : peers;
    MPI_Datatype all = is_root ? MPI_INT : MPI_DATATYPE_NULL;
    MPI_Datatype one = member && !moved ? MPI_INT : MPI_DATATYPE_NULL;
    MPI_Datatype both = member || is_root ? MPI_INT : MPI_DATATYPE_NULL;
    int *gathered = is_root ? in : NULL, *scattered = is_root ? out : NULL;
    void *piece = moved ? MPI_IN_PLACE : member ? in : NULL;
    struct layout blocks = layout(0, 1);

    CALL(Bcast, Ibcast, is_root ? out : in, 3, both, root);
    if (member && !is_root) got(0, 3, world, 0);
    CALL(Gather, Igather, source(is_root, 2 * own, 2), 2, one, gathered, 2, all, root);
    for (int peer = 0; peer < peers && is_root; peer++) got(2 * peer, 2, first_peer + peer, 0);
    CALL(Gatherv, Igatherv, source(is_root, place(own), length(rank, 0)), length(rank, 0), one,
         gathered, COUNTS(blocks), PLACES(blocks), all, root);
    for (int peer = 0; peer < peers && is_root; peer++)
        got(place(peer), blocks.counts[peer], first_peer + peer, 0);
    CALL(Scatter, Iscatter, scattered, 2, all, piece, 2, one, root);
    if (member && !moved) got(0, 2, world, 2 * own);
    CALL(Scatterv, Iscatterv, scattered, COUNTS(blocks), PLACES(blocks), all, piece,
         length(rank, 0), one, root);
    if (member && !moved) got(0, length(rank, 0), world, 6 * (their_peers - own));
    CALL(Reduce, Ireduce, source(is_root, 0, 3), gathered, 3, both, MPI_SUM, root);
    if (is_root) got_sum(3, peers, 0);
    GOT_NOTHING_ELSE();
}

static void exchanges(void)
{
    MPI_Datatype sent = in_place ? MPI_DATATYPE_NULL : MPI_INT, types[MOST];
    struct layout blocks = layout(0, 1), pairs = layout(rank, 1), bytes = layout(rank, sizeof(int));
    for (int peer = 0; peer < MOST; peer++) types[peer] = MPI_INT;

    IN_FORM(Barrier, Ibarrier, , comm);
    CALL(Allgather, Iallgather, source(1, 2 * own, 2), 2, sent, in, 2, MPI_INT);
    for (int peer = 0; peer < peers; peer++) got(2 * peer, 2, first_peer + peer, 0);
    CALL(Allgatherv, Iallgatherv, source(1, place(own), length(rank, 0)), length(rank, 0), sent, in,
         COUNTS(blocks), PLACES(blocks), MPI_INT);
    for (int peer = 0; peer < peers; peer++)
        got(place(peer), blocks.counts[peer], first_peer + peer, 0);
    CALL(Alltoall, Ialltoall, source(1, 0, 2 * peers), 2, sent, in, 2, MPI_INT);
    for (int peer = 0; peer < peers; peer++) got(2 * peer, 2, first_peer + peer, 2 * own);
    GOT_NOTHING_ELSE();

    for (int typed = 0; typed < 2; typed++) {
        if (typed)
            CALL(Alltoallw, Ialltoallw, source(1, 0, ROOM), COUNTS(bytes), PLACES(bytes), types, in,
                 COUNTS(bytes), PLACES(bytes), types);
        else
            CALL(Alltoallv, Ialltoallv, source(1, 0, ROOM), COUNTS(pairs), PLACES(pairs), sent, in,
                 COUNTS(pairs), PLACES(pairs), MPI_INT);
        for (int peer = 0; peer < peers; peer++)
            got(place(peer), pairs.counts[peer], first_peer + peer, 6 * (locals - own));
        if (in_place) reset();
        GOT_NOTHING_ELSE();
    }
}

static void reductions(void)
{
    /* Both groups of an intercommunicator must reduce the same number of items. */
    int total = 2 * locals * peers, each = total / locals;
    struct layout shares = {0};
    for (int i = 0; i < locals; i++)
        shares.counts_c[i] = shares.counts[i] = i == 0 ? total - (locals - 1) : 1;

    CALL(Allreduce, Iallreduce, source(1, 0, 3), in, 3, MPI_INT, MPI_SUM);
    got_sum(3, peers, 0);
    GOT_NOTHING_ELSE();
    CALL(Reduce_scatter_block, Ireduce_scatter_block, source(1, 0, total), in, each, MPI_INT,
         MPI_SUM);
    got_sum(each, peers, each * own);
    if (in_place) reset();
    CALL(Reduce_scatter, Ireduce_scatter, source(1, 0, total), in, COUNTS(shares), MPI_INT,
         MPI_SUM);
    got_sum(shares.counts[own], peers, own ? shares.counts[0] + own - 1 : 0);
    if (in_place) reset();
    if (!inter) {
        CALL(Scan, Iscan, source(1, 0, 3), in, 3, MPI_INT, MPI_SUM);
        got_sum(3, own + 1, 0);
        CALL(Exscan, Iexscan, source(1, 0, 3), own || in_place ? in : NULL, 3, MPI_INT, MPI_SUM);
        if (own > 0 || in_place) got_sum(3, own ? own : 1, 0);
    }
    GOT_NOTHING_ELSE();
}

static void in_every_form(void)
{
    MPI_Comm_rank(comm, &own);
    MPI_Comm_size(comm, &locals);
    (inter ? MPI_Comm_remote_size : MPI_Comm_size)(comm, &peers);
    reset();
    for (form = 0; form < FORMS; form++) {
        for (large = 0; large < 2; large++) {
            for (int root = 0; root < size; root++) rooted(root);
            exchanges();
            reductions();
        }
    }
}

CASE(on_an_intracommunicator)
{
    comm = WORLD;
    for (in_place = 0; in_place < 2; in_place++) in_every_form();
}

CASE(on_an_intercommunicator)
{
    int first_of_high = size / 2;
    comm = make_intercomm(first_of_high);
    inter = 1;
    first_peer = rank < first_of_high ? first_of_high : 0;
    in_every_form();
}

/* Joins strings of decimal digits, which does not commute. */
struct digits {
    long value, gap, scale;
};

static MPI_Datatype digits_type;

static void join_large(void *left, void *right, MPI_Count *count, MPI_Datatype *type)
{
    int bytes;
    CHECK_EQ(*type, digits_type);
    MPI_Type_size(*type, &bytes);
    CHECK_EQ(bytes, 2 * sizeof(long));
    struct digits *l = left, *r = right;
    for (MPI_Count i = 0; i < *count; i++) {
        r[i].value += l[i].value * r[i].scale;
        r[i].scale *= l[i].scale;
    }
}

static void join(void *left, void *right, int *count, MPI_Datatype *type)
{
    join_large(left, right, &(MPI_Count){*count}, type);
}

CASE(a_persistent_reduction_outlives_its_operation_and_datatype)
{
    for (large = 0; large < 2; large++) {
        struct digits part[2], whole[2] = {{.gap = 77}};
        int commutes;
        MPI_Op op;
        MPI_Datatype type;
        MPI_Request request;
        MPI_Type_vector(2, 1, 2, MPI_LONG, &type);
        MPI_Type_commit(&type);
        digits_type = type;
        if (large) MPI_Op_create_c(join_large, 0, &op);
        else MPI_Op_create(join, 0, &op);
        MPI_Op_commutative(op, &commutes);
        CHECK(!commutes);
        MPI_Allreduce_init(part, whole, 2, type, op, WORLD, MPI_INFO_NULL, &request);
        MPI_Op_free(&op);
        MPI_Type_free(&type);
        for (int round = 0; round < 3; round++) {
            long expected = 0;
            for (int peer = 0; peer < size; peer++) expected = 10 * expected + peer + round;
            part[0] = part[1] = (struct digits){rank + round, 0, 10};
            MPI_Start(&request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            CHECK(whole[0].value == expected && whole[1].value == expected && whole[0].gap == 77);
        }
        MPI_Request_free(&request);
    }
}

/* The standard forbids this order, but MPICH allows it and mpi4py's wheel relies on that. */
CASE(a_blocking_one_may_overtake_a_nonblocking_one)
{
    int sum = 0;
    MPI_Request request;
    if (rank != 0) MPI_Barrier(WORLD);
    MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
    if (rank == 0) MPI_Barrier(WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(sum, size * (size - 1) / 2);
}
