/* Virtual topologies and neighbourhood collectives. */
#include "cases.h"

enum { MOST = 16, UNTOUCHED = -7 };

static int kind_of(MPI_Comm comm)
{
    int kind;
    MPI_Topo_test(comm, &kind);
    return kind;
}

/* What block `block` of rank `from` holds in a round. */
static int value(int from, int block, int round)
{
    return 10000 * round + 100 * from + block;
}

/* Calls one collective in the form that the round's number chooses. */
#define IN_FORM(form, blocking, nonblocking, ...) do { \
    MPI_Request request = MPI_REQUEST_NULL; \
    if (form == 0) blocking(__VA_ARGS__); \
    if (form == 1) nonblocking(__VA_ARGS__, &request); \
    if (form == 2) blocking##_init(__VA_ARGS__, MPI_INFO_NULL, &request); \
    for (int turn = 0; form == 2 && turn < 2; turn++) { \
        MPI_Start(&request); \
        MPI_Wait(&request, MPI_STATUS_IGNORE); \
    } \
    if (form == 2) MPI_Request_free(&request); \
    MPI_Wait(&request, MPI_STATUS_IGNORE); \
} while (0)

/* Block i must come from block blocks[i] of rank sources[i]. The v and w forms store backwards. */
static void exchange(MPI_Comm comm, int in, const int *sources, const int *blocks)
{
    int me, ones[MOST], forth[MOST], back[MOST], send[MOST], recv[MOST];
    MPI_Count large_ones[MOST];
    MPI_Aint large_forth[MOST], large_back[MOST], bytes_forth[MOST], bytes_back[MOST];
    MPI_Datatype types[MOST];
    MPI_Comm_rank(comm, &me);
    for (int i = 0; i < MOST; i++) {
        large_ones[i] = ones[i] = 1;
        bytes_forth[i] = (large_forth[i] = forth[i] = i) * sizeof(int);
        bytes_back[i] = (large_back[i] = back[i] = MOST - 1 - i) * sizeof(int);
        types[i] = MPI_INT;
    }
    for (int round = 0; round < 21; round++) {
        int call = round / 3, form = round % 3;
        for (int i = 0; i < MOST; i++) send[i] = value(me, i, round), recv[i] = UNTOUCHED;
        if (call == 0)
            IN_FORM(form, MPI_Neighbor_allgather, MPI_Ineighbor_allgather,
                    send, 1, MPI_INT, recv, 1, MPI_INT, comm);
        if (call == 1)
            IN_FORM(form, MPI_Neighbor_allgatherv, MPI_Ineighbor_allgatherv,
                    send, 1, MPI_INT, recv, ones, back, MPI_INT, comm);
        if (call == 2)
            IN_FORM(form, MPI_Neighbor_alltoall, MPI_Ineighbor_alltoall,
                    send, 1, MPI_INT, recv, 1, MPI_INT, comm);
        if (call == 3)
            IN_FORM(form, MPI_Neighbor_alltoallv, MPI_Ineighbor_alltoallv,
                    send, ones, forth, MPI_INT, recv, ones, back, MPI_INT, comm);
        if (call == 4)
            IN_FORM(form, MPI_Neighbor_alltoallw, MPI_Ineighbor_alltoallw,
                    send, ones, bytes_forth, types, recv, ones, bytes_back, types, comm);
        if (call == 5)
            MPI_Neighbor_alltoallv_c(send, large_ones, large_forth, MPI_INT,
                                     recv, large_ones, large_back, MPI_INT, comm);
        if (call == 6)
            MPI_Neighbor_alltoallw_c(send, large_ones, bytes_forth, types,
                                     recv, large_ones, bytes_back, types, comm);
        for (int i = 0; i < MOST; i++) {
            int comes = i < in && sources[i] != MPI_PROC_NULL;
            int expected = comes ? value(sources[i], call < 2 ? 0 : blocks[i], round) : UNTOUCHED;
            CHECK_EQ(recv[call == 0 || call == 2 ? i : back[i]], expected);
        }
    }
}

CASE(a_grid_and_its_parts)
{
    MPI_Comm grid, copy, part;
    MPI_Cart_create(WORLD, 3, (int[]){2, 1, 3}, (int[]){0, 1, 1}, 1, &grid);
    int mapped, found, from, to, dims[3], periods[3], at[3];
    MPI_Cart_map(WORLD, 2, (int[]){2, 0}, (int[]){0, 0}, &mapped);
    CHECK_EQ(mapped, MPI_UNDEFINED);
    MPI_Cart_map(WORLD, 3, (int[]){2, 1, 3}, (int[]){0, 1, 1}, &mapped);
    CHECK_EQ(mapped, rank < 6 ? rank : MPI_UNDEFINED);
    CHECK_EQ(grid == MPI_COMM_NULL, rank >= 6);
    if (rank >= 6) return;
    MPI_Request request;
    MPI_Comm_idup(grid, &copy, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&grid);
    CHECK_EQ(kind_of(copy), MPI_CART);
    MPI_Cart_get(copy, 3, dims, periods, at);
    CHECK(dims[0] == 2 && dims[2] == 3 && !periods[0] && periods[2]);
    CHECK(at[0] == rank / 3 && at[1] == 0 && at[2] == rank % 3);
    MPI_Cart_rank(copy, (int[]){1, -9, -1}, &found);
    CHECK_EQ(found, 5);
    MPI_Cart_coords(copy, 4, 3, at);
    CHECK(at[0] == 1 && at[2] == 1);
    MPI_Cart_shift(copy, 0, 1, &from, &to);
    CHECK_EQ(from, rank < 3 ? MPI_PROC_NULL : rank - 3);
    CHECK_EQ(to, rank < 3 ? rank + 3 : MPI_PROC_NULL);
    MPI_Cart_shift(copy, 2, INT_MIN, &from, &to);
    CHECK_EQ(to, rank / 3 * 3 + (rank + 1) % 3);

    MPI_Cart_sub(copy, (int[]){1, 1, 0}, &part);
    MPI_Cart_get(part, 2, dims, periods, at);
    CHECK(dims[0] == 2 && dims[1] == 1 && periods[1] && at[0] == rank / 3);
    MPI_Allreduce(&rank, &found, 1, MPI_INT, MPI_SUM, part);
    CHECK_EQ(found, 2 * (rank % 3) + 3);
    MPI_Cart_sub(copy, (int[]){0, 0, 0}, &part);
    MPI_Cartdim_get(part, &found);
    CHECK_EQ(found, 0);
    MPI_Comm_compare(part, MPI_COMM_SELF, &found);
    CHECK_EQ(found, MPI_CONGRUENT);
    MPI_Comm_split(copy, 0, 0, &part);
    CHECK_EQ(kind_of(part), MPI_UNDEFINED);
}

/* Over the sizes that it is run at, dimensions have one, two and three ranks. */
CASE(neighbours_in_a_grid)
{
    int dims[3] = {0, 1, 0};
    MPI_Dims_create(size, 3, dims);
    for (int periodic = 0; periodic < 8; periodic++) {
        MPI_Comm grid;
        MPI_Cart_create(WORLD, 3, dims, (int[]){periodic & 1, periodic & 2, periodic & 4}, 0, &grid);
        int sources[6];
        for (int d = 0; d < 3; d++) MPI_Cart_shift(grid, d, 1, &sources[2 * d], &sources[2 * d + 1]);
        exchange(grid, 6, sources, (int[]){1, 0, 3, 2, 5, 4});
        MPI_Comm_free(&grid);
    }
}

CASE(a_graph_with_repeated_edges)
{
    /* Node 0 has two edges to 1, node 1 has a loop, node 2 has none, and rank 3 is left out. */
    int index[] = {2, 5, 5}, edges[] = {1, 1, 0, 1, 0}, nodes, count, got[5] = {0};
    MPI_Comm graph;
    MPI_Graph_create(WORLD, 0, NULL, NULL, 0, &graph);
    CHECK(graph == MPI_COMM_NULL);
    MPI_Graph_create(WORLD, 3, index, edges, 0, &graph);
    if (rank == 3) {
        CHECK(graph == MPI_COMM_NULL);
        return;
    }
    CHECK_EQ(kind_of(graph), MPI_GRAPH);
    MPI_Graphdims_get(graph, &nodes, &count);
    CHECK(nodes == 3 && count == 5);
    MPI_Graph_get(graph, 0, 5, NULL, got);
    CHECK(!memcmp(got, edges, sizeof edges));
    MPI_Graph_neighbors_count(graph, rank, &count);
    MPI_Graph_neighbors(graph, rank, 5, got);
    CHECK_EQ(count, rank == 2 ? 0 : rank + 2);
    exchange(graph, count, got, rank == 0 ? (int[]){0, 2} : (int[]){0, 1, 1});
}

CASE(a_distributed_graph)
{
    /* Each rank has two edges to the next, which the last rank alone knows of. */
    int sources[MOST], degrees[MOST], ends[2 * MOST], weights[2 * MOST];
    for (int i = 0; i < size; i++) {
        sources[i] = i, degrees[i] = 2;
        ends[2 * i] = ends[2 * i + 1] = (i + 1) % size;
        weights[2 * i] = 10 * i, weights[2 * i + 1] = INT_MAX;
    }
    int knows = rank == size - 1, before = (rank + size - 1) % size, in, out, weighted;
    int from[2], from_weights[2], to[2], to_weights[2];
    MPI_Comm graph;
    MPI_Dist_graph_create(WORLD, knows ? size : 0, sources, degrees, ends,
                          knows ? weights : MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, 1, &graph);
    CHECK_EQ(kind_of(graph), MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors_count(graph, &in, &out, &weighted);
    CHECK(in == 2 && out == 2 && weighted);
    MPI_Dist_graph_neighbors(graph, 2, from, from_weights, 2, to, to_weights);
    CHECK(from[0] == before && from[1] == before && to[1] == (rank + 1) % size);
    CHECK(from_weights[0] == 10 * before && to_weights[0] == 10 * rank && to_weights[1] == INT_MAX);
    exchange(graph, 2, from, (int[]){0, 1});

    /* A star whose edges all lead to rank 0. */
    in = rank == 0 ? size : 0;
    MPI_Dist_graph_create_adjacent(WORLD, in, sources, MPI_UNWEIGHTED, 1, (int[]){0}, MPI_UNWEIGHTED,
                                   MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors_count(graph, &in, &out, &weighted);
    CHECK(out == 1 && !weighted);
    exchange(graph, in, sources, (int[MOST]){0});
}

CASE(large_blocks_cross)
{
    MPI_Comm ring;
    MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring);
    char *send = allocate(2 * MIB), *recv = allocate(2 * MIB);
    fill(send, MIB, 2 * rank), fill(send + MIB, MIB, 2 * rank + 1);
    MPI_Neighbor_alltoall(send, MIB, MPI_BYTE, recv, MIB, MPI_BYTE, ring);
    CHECK_FILLED(recv, MIB, 2 * ((rank + size - 1) % size) + 1);
    CHECK_FILLED(recv + MIB, MIB, 2 * ((rank + 1) % size));
}

CASE(bad_input)
{
    return_errors();
    MPI_Comm line, made = WORLD;
    int n, zero[] = {0, 0}, two[2];
    CHECK_CLASS(MPI_Cart_create(WORLD, -1, zero, zero, 0, &made), MPI_ERR_DIMS);
    CHECK(made == MPI_COMM_NULL);
    CHECK_CLASS(MPI_Cart_create(WORLD, 1, zero, zero, 0, &made), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Cart_create(WORLD, 2, (int[]){65536, 65536}, zero, 0, &made), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Cart_create(make_intercomm(1), 0, NULL, NULL, 0, &made), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Graph_create(WORLD, 2, (int[]){2, 1}, zero, 0, &made), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Graph_create(WORLD, 1, (int[]){1}, (int[]){1}, 0, &made), MPI_ERR_TOPOLOGY);
    CHECK_CLASS(MPI_Dist_graph_create(WORLD, 1, zero, (int[]){1}, &size, MPI_UNWEIGHTED,
                                      MPI_INFO_NULL, 0, &made), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Dist_graph_create(WORLD, 1, zero, (int[]){1}, zero, MPI_WEIGHTS_EMPTY,
                                      MPI_INFO_NULL, 0, &made), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Cartdim_get(WORLD, &n), MPI_ERR_TOPOLOGY);
    CHECK_CLASS(MPI_Neighbor_allgather(&n, 1, MPI_INT, two, 1, MPI_INT, WORLD), MPI_ERR_TOPOLOGY);
    CHECK_OK(MPI_Cart_create(WORLD, 1, &size, zero, 0, &line));
    CHECK_CLASS(MPI_Graphdims_get(line, &n, &n), MPI_ERR_TOPOLOGY);
    CHECK_CLASS(MPI_Cart_rank(line, &size, &n), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Cart_coords(line, size, 1, &n), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Cart_coords(line, 0, 0, &n), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Cart_shift(line, 1, 1, &n, &n), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Neighbor_allgather(MPI_IN_PLACE, 1, MPI_INT, two, 1, MPI_INT, line), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Neighbor_allgather(zero, 2, MPI_INT, two, 1, MPI_INT, line), MPI_ERR_TRUNCATE);
}

/* Rank 0 never takes part. The argument says whether it dies or revokes. */
CASE(a_neighbour_is_lost)
{
    return_errors();
    MPI_Comm ring;
    int dies = !strcmp(argument, "kill"), two[2];
    CHECK_OK(MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring));
    MPIX_Comm_agree(WORLD, &(int){0});
    if (rank == 0) {
        usleep(100000);
        if (dies) raise(SIGKILL);
        MPIX_Comm_revoke(ring);
    }
    int expected = dies ? MPIX_ERR_PROC_FAILED : MPIX_ERR_REVOKED;
    MPI_Request request;
    CHECK_OK(MPI_Ineighbor_allgather(&rank, 1, MPI_INT, two, 1, MPI_INT, ring, &request));
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), expected);
    CHECK_CLASS(MPI_Neighbor_allgather(&rank, 1, MPI_INT, two, 1, MPI_INT, ring), expected);
    MPI_Comm made;
    CHECK_CLASS(MPI_Dist_graph_create(ring, 0, NULL, NULL, NULL, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &made),
                expected);
    CHECK(made == MPI_COMM_NULL);
}
