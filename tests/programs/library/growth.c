/* Each kind of work, at a size and at ten times that size. One rank does it, so that nothing waits
 * and the number of instructions is that of the work alone. */
#include "cases.h"

#define SELF MPI_COMM_SELF
enum { SMALL = 2500, LARGE = 10 * SMALL };

static int values[2 * LARGE], places[LARGE], lengths[LARGE];
static MPI_Request requests[2 * LARGE];
static MPI_Comm comms[LARGE];
static long heap_at_peak;

/* They wait without a receive, and the last is asked for first. */
static void messages(int count)
{
    for (int i = 0; i < count; i++) MPI_Isend(&values[i], 1, MPI_INT, 0, i, SELF, &requests[i]);
    MPI_Probe(0, count - 1, SELF, MPI_STATUS_IGNORE);
    heap_at_peak = heap();
    for (int i = count - 1, got; i >= 0; i--)
        MPI_Recv(&got, 1, MPI_INT, i % 2 ? 0 : MPI_ANY_SOURCE, i, SELF, MPI_STATUS_IGNORE);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

/* A third are cancelled, and the others match in reverse. */
static void receives(int count)
{
    for (int i = 0; i < count; i++)
        MPI_Irecv(&values[i], 1, MPI_INT, i % 2 ? 0 : MPI_ANY_SOURCE, i, SELF, &requests[i]);
    for (int i = count - 1; i >= 0; i--) {
        if (i % 3) MPI_Send(&i, 1, MPI_INT, 0, i, SELF);
        else MPI_Cancel(&requests[i]);
    }
    heap_at_peak = heap();
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

static void communicators(int count)
{
    for (int i = 0; i < count; i++) {
        MPI_Comm_dup(SELF, &comms[i]);
        MPI_Irecv(&values[i], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], &requests[i]);
        MPI_Ibarrier(comms[i], &requests[count + i]);
    }
    heap_at_peak = heap();
    for (int i = count - 1; i >= 0; i--) {
        MPI_Send(&i, 1, MPI_INT, 0, 0, comms[i]);
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        MPI_Wait(&requests[count + i], MPI_STATUS_IGNORE);
        MPI_Comm_free(&comms[i]);
    }
}

/* Single integers, with gaps that follow no stride. */
static MPI_Datatype scattered(int count)
{
    MPI_Datatype type;
    for (int i = 0; i < count; i++) places[i] = 2 * i + __builtin_parity(i), lengths[i] = 1;
    MPI_Type_indexed(count, lengths, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static void blocks(int count)
{
    MPI_Datatype type = scattered(count);
    MPI_Sendrecv(values, 1, type, 0, 0, lengths, count, MPI_INT, 0, 0, SELF, MPI_STATUS_IGNORE);
    heap_at_peak = heap();
    MPI_Type_free(&type);
}

static void records(int count)
{
    MPI_File file;
    MPI_Datatype type = scattered(count);
    int amode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK(!MPI_File_open(SELF, "records", amode, MPI_INFO_NULL, &file));
    CHECK(!MPI_File_set_view(file, 0, MPI_INT, type, "native", MPI_INFO_NULL));
    CHECK(!MPI_File_write_all(file, values, count, MPI_INT, MPI_STATUS_IGNORE));
    for (int i = count - 1; i >= 0; i--)
        CHECK(!MPI_File_read_at(file, i, &values[i], 1, MPI_INT, MPI_STATUS_IGNORE));
    heap_at_peak = heap();
    CHECK(!MPI_File_close(&file));
    MPI_Type_free(&type);
}

static const struct {
    const char *name;
    void (*run)(int);
} kinds[] = {
    {"messages", messages}, {"receives", receives}, {"communicators", communicators},
    {"blocks", blocks},     {"records", records},
};

/* Callgrind counts each call of this. */
__attribute__((noinline)) void counted(int kind, int count) { kinds[kind].run(count); }

CASE(of_instructions)
{
    for (int kind = 0; kind < LENGTH(kinds); kind++) counted(kind, SMALL), counted(kind, LARGE);
}

/* Tables keep their room, so each kind needs a process of its own. */
CASE(of_memory)
{
    int kind = 0;
    while (strcmp(kinds[kind].name, argument)) CHECK(++kind < LENGTH(kinds));
    long before = heap();
    counted(kind, SMALL);
    long small = heap_at_peak - before;
    counted(kind, LARGE);
    long large = heap_at_peak - before;
    CHECK_MSG(small > 0 && large <= 11 * small, "%ld bytes grew to %ld", small, large);
}
