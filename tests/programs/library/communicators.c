/* Groups, communicators and intercommunicators, on 5 ranks. */
#include "cases.h"

/* The members' world ranks, as digits. It frees the group. */
static const char *members(MPI_Group group)
{
    static char text[8];
    int count, ranks[] = {0, 1, 2, 3, 4}, own;
    MPI_Group world;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_size(group, &count);
    MPI_Group_rank(group, &own);
    MPI_Group_translate_ranks(group, count, ranks, world, ranks);
    for (int i = 0; i < count; i++) {
        CHECK_EQ(ranks[i] == rank, i == own);
        text[i] = '0' + ranks[i];
    }
    text[count] = 0;
    MPI_Group_free(&world);
    MPI_Group_free(&group);
    CHECK_EQ(group, MPI_GROUP_NULL);
    return text;
}

static MPI_Group group_of(const char *digits)
{
    int ranks[5], count = strlen(digits);
    MPI_Group world, group;
    for (int i = 0; i < count; i++) ranks[i] = digits[i] - '0';
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, count, ranks, &group);
    return group;
}

/* The communicator has these groups, carries messages between them, and can be freed. */
static void check_comm(MPI_Comm comm, const char *local, const char *remote)
{
    if (!strchr(local, '0' + rank)) {
        CHECK_EQ(comm, MPI_COMM_NULL);
        return;
    }
    int inter, peers[5];
    MPI_Group group;
    MPI_Comm_group(comm, &group);
    CHECK_STR(members(group), local);
    MPI_Comm_test_inter(comm, &inter);
    CHECK_EQ(inter, remote != NULL);
    if (remote) {
        MPI_Comm_remote_group(comm, &group);
        CHECK_STR(members(group), remote);
    }
    const char *expected = remote ? remote : local;
    MPI_Allgather(&rank, 1, MPI_INT, peers, 1, MPI_INT, comm);
    for (int i = 0; expected[i]; i++) CHECK_EQ(peers[i], expected[i] - '0');
    MPI_Comm_free(&comm);
    CHECK_EQ(comm, MPI_COMM_NULL);
}

#define YIELDS(expected, function, ...) do { \
    MPI_Group group; \
    function(__VA_ARGS__, &group); \
    CHECK_STR(members(group), expected); \
} while (0)

#define COMPARES(expected, function, one, other) do { \
    int result; \
    function(one, other, &result); \
    CHECK_EQ(result, expected); \
} while (0)

CASE(groups)
{
    MPI_Group all = group_of("01234"), a = group_of("301"), b = group_of("143");
    int ranges[][3] = {{4, 0, -3}, {2, 2, 1}}, ranks[] = {1, MPI_PROC_NULL, 0};
    YIELDS("3014", MPI_Group_union, a, b);
    YIELDS("31", MPI_Group_intersection, a, b);
    YIELDS("0", MPI_Group_difference, a, b);
    YIELDS("", MPI_Group_difference, a, all);
    YIELDS("31", MPI_Group_excl, a, 1, ranks);
    YIELDS("412", MPI_Group_range_incl, all, 2, ranges);
    YIELDS("03", MPI_Group_range_excl, all, 2, ranges);
    COMPARES(MPI_IDENT, MPI_Group_compare, a, group_of("301"));
    COMPARES(MPI_SIMILAR, MPI_Group_compare, a, group_of("013"));
    COMPARES(MPI_UNEQUAL, MPI_Group_compare, a, b);
    CHECK_EQ(group_of(""), MPI_GROUP_EMPTY);
    MPI_Group_translate_ranks(a, 3, ranks, b, ranks);
    CHECK(ranks[0] == MPI_UNDEFINED && ranks[1] == MPI_PROC_NULL && ranks[2] == 2);
}

CASE(intracommunicators)
{
    MPI_Comm comm = MPI_COMM_NULL;
    if (rank == 4 || rank == 1) MPI_Comm_create_group(WORLD, group_of("41"), 3, &comm);
    check_comm(comm, "41", NULL);
    MPI_Comm_create(WORLD, group_of(rank % 2 ? "31" : "20"), &comm);
    check_comm(comm, rank % 2 ? "31" : "20", NULL);
    MPI_Comm_split(WORLD, rank == 2 ? MPI_UNDEFINED : rank % 2, rank % 2 ? 0 : -rank, &comm);
    check_comm(comm, rank % 2 ? "13" : "40", NULL);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL, &comm);
    COMPARES(MPI_SIMILAR, MPI_Comm_compare, comm, WORLD);
    check_comm(comm, "43210", NULL);
    MPI_Comm_dup(WORLD, &comm);
    COMPARES(MPI_CONGRUENT, MPI_Comm_compare, comm, WORLD);
    COMPARES(MPI_IDENT, MPI_Comm_compare, comm, comm);
    COMPARES(MPI_UNEQUAL, MPI_Comm_compare, comm, MPI_COMM_SELF);
    check_comm(comm, "01234", NULL);
}

CASE(intercommunicators)
{
    int high = rank >= 2, count;
    MPI_Comm inter = make_intercomm(2), comm;
    MPI_Request request;
    MPI_Status status;
    const char *sides[] = {"01", "234"}, *parts[] = {"1", "42"}, *odd[] = {"1", "3"};
    const char *even[] = {"0", "42"}, **split = rank % 2 ? odd : even;
    MPI_Comm_remote_size(inter, &count);
    CHECK_EQ(count, high ? 2 : 3);
    if (rank == 4) MPI_Send(NULL, 0, MPI_INT, 1, 8, inter);
    if (rank == 1) {
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 8, inter, &status);
        CHECK_STATUS(status, 2, 8, 0);
    }
    MPI_Comm_idup(inter, &comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    COMPARES(MPI_CONGRUENT, MPI_Comm_compare, comm, inter);
    check_comm(comm, sides[high], sides[!high]);
    MPI_Comm_create(inter, group_of(parts[high]), &comm);
    check_comm(comm, parts[high], parts[!high]);
    MPI_Comm_split(inter, rank % 2, -rank, &comm);
    check_comm(comm, split[high], split[!high]);
    MPI_Comm_split(inter, high, 0, &comm);
    CHECK_EQ(comm, MPI_COMM_NULL);
    MPI_Intercomm_merge(inter, !high, &comm);
    check_comm(comm, "23401", NULL);
    check_comm(inter, sides[high], sides[!high]);
}

CASE(an_unfinished_duplicate_takes_local_calls)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length, key;
    MPI_Comm comm;
    MPI_Request request;
    /* Rank 0's duplicate cannot finish before the others have this message. */
    if (rank > 0) MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_idup(WORLD, &comm, &request);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_set_name(comm, "copy");
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(comm, key, name);
    if (rank == 0) CHECK_CLASS(MPI_Barrier(comm), MPI_ERR_COMM);
    for (int peer = 1; peer < size && rank == 0; peer++) MPI_Send(NULL, 0, MPI_INT, peer, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_get_name(comm, name, &length);
    CHECK_STR(name, "copy");
    check_comm(comm, "01234", NULL);
}

CASE(dimensions_are_as_close_as_they_can_be)
{
    static const int rows[][7] = {
        /* nodes, given, expected */
        {1, 0, 0, 0, 1, 1, 1},    {7, 0, 0, 0, 7, 1, 1},   {6, 0, 3, 0, 2, 3, 1},
        {72, 0, 1, 0, 9, 1, 8},   {360, 0, 0, 0, 10, 6, 6}, {24, 2, 3, 4, 2, 3, 4},
        {7488, 0, 0, 0, 26, 18, 16}, {5040, 0, 0, 0, 21, 16, 15},
        {INT_MAX, 0, 0, 0, INT_MAX, 1, 1}, {1 << 30, 0, 0, 0, 1024, 1024, 1024},
    };
    for (int row = 0; row < LENGTH(rows); row++) {
        int dims[] = {rows[row][1], rows[row][2], rows[row][3]};
        MPI_Dims_create(rows[row][0], 3, dims);
        for (int i = 0; i < 3; i++) CHECK_EQ(dims[i], rows[row][4 + i]);
    }
    /* 14, 12, 12, 7, 7 has the same ends. */
    int five[5] = {0}, many[100] = {0};
    MPI_Dims_create(98784, 5, five);
    CHECK(!memcmp(five, (int[]){14, 14, 9, 8, 7}, sizeof five));
    MPI_Dims_create(2095133040, LENGTH(many), many);
    CHECK(many[0] == 19 && many[13] == 2 && many[14] == 1 && many[99] == 1);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Dims_create(7, 2, (int[]){0, 3}), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Dims_create(8, 2, (int[]){2, 2}), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Dims_create(8, 2, (int[]){0, -2}), MPI_ERR_DIMS);
}
