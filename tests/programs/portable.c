/* Meets each kind of thing that an ABI fixes: handles, sentinels, statuses, callbacks and classes.
 * At two ranks, all but its first line is the same on every MPI. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static int rank;

#define SAY(...) do { if (rank == 0) printf(__VA_ARGS__); } while (0)

static void add_pairs(void *in, void *inout, int *count, MPI_Datatype *type)
{
    for (int i = 0; i < *count && *type == MPI_INT; i++) ((int *)inout)[i] += ((int *)in)[i];
}

static void hear(MPI_Comm *comm, int *code, ...)
{
    int class;
    MPI_Error_class(*code, &class);
    SAY("handler: %d %d\n", *comm == MPI_COMM_WORLD, class == MPI_ERR_RANK);
}

static void messages(void)
{
    double out[3] = {1, 2, 3 + rank}, in[4];
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int count;
    MPI_Isend(out, 3, MPI_DOUBLE, 1 - rank, 9, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(in, 4, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
    MPI_Get_count(&statuses[1], MPI_DOUBLE, &count);
    SAY("message: %d %d %d %g %d\n", statuses[1].MPI_SOURCE, statuses[1].MPI_TAG, count, in[2],
        requests[1] == MPI_REQUEST_NULL);
    MPI_Recv(in, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, statuses);
    SAY("null: %d\n", statuses->MPI_SOURCE == MPI_PROC_NULL && statuses->MPI_TAG == MPI_ANY_TAG);
}

static void objects(void)
{
    MPI_Op op;
    MPI_Comm graph, copy;
    int sum = rank + 5, other = 1 - rank, key, flag, *found, kind, in, out, weighted;
    MPI_Op_create(add_pairs, 0, &op);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, op, MPI_COMM_WORLD);
    MPI_Op_free(&op);
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &other, MPI_UNWEIGHTED, 1, &other,
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(graph, key, &sum);
    MPI_Comm_dup(graph, &copy);
    MPI_Comm_get_attr(MPI_Comm_fromint(MPI_Comm_toint(copy)), key, &found, &flag);
    MPI_Topo_test(copy, &kind);
    MPI_Dist_graph_neighbors_count(copy, &in, &out, &weighted);
    SAY("objects: %d %d %d %d\n", flag, *found, kind == MPI_DIST_GRAPH, weighted);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&graph);
    MPI_Comm_free_keyval(&key);
}

static void file(void)
{
    MPI_File file;
    MPI_Offset end;
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    MPI_File_open(MPI_COMM_WORLD, "portable.data", mode, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, 4 * rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_seek(file, -1, MPI_SEEK_END);
    MPI_File_get_position(file, &end);
    MPI_File_close(&file);
    SAY("file: %d %d\n", (int)end, file == MPI_FILE_NULL);
}

int main(int argc, char **argv)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int level, length;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Get_library_version(version, &length);
    SAY("Muster: %s\n", strstr(version, "Muster") ? "yes" : "no");
    SAY("threads: %d\n", level == MPI_THREAD_MULTIPLE);
    messages();
    objects();
    file();
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(hear, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);
    MPI_Send(&rank, 1, MPI_INT, 2, 0, MPI_COMM_WORLD);
    MPI_Finalize();
    SAY("done\n");
    return 0;
}
