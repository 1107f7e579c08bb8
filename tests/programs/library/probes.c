/* The four probes. Rank 0 receives from the last rank. */
#include "cases.h"

enum { PROBE, IPROBE, MPROBE, IMPROBE, PROBES };

static void probe_and_receive(int how, int wild, char *buffer, long bytes, int true_tag)
{
    int source = wild & 1 ? MPI_ANY_SOURCE : size - 1, tag = wild & 2 ? MPI_ANY_TAG : true_tag;
    int found = 0;
    MPI_Status status;
    MPI_Message message;
    if (how == PROBE) MPI_Probe(source, tag, WORLD, &status);
    if (how == MPROBE) MPI_Mprobe(source, tag, WORLD, &message, &status);
    while (how == IPROBE && !found) MPI_Iprobe(source, tag, WORLD, &found, &status);
    while (how == IMPROBE && !found) MPI_Improbe(source, tag, WORLD, &found, &message, &status);
    CHECK_STATUS(status, size - 1, true_tag, bytes);

    memset(&status, 0, sizeof status);
    if (how == MPROBE) {
        MPI_Mrecv(buffer, bytes, MPI_BYTE, &message, &status);
    } else if (how == IMPROBE) {
        MPI_Request request;
        MPI_Imrecv(buffer, bytes, MPI_BYTE, &message, &request);
        MPI_Wait(&request, &status);
    } else {
        MPI_Recv(buffer, bytes, MPI_BYTE, source, tag, WORLD, &status);
    }
    CHECK(how < MPROBE || message == MPI_MESSAGE_NULL);
    CHECK_STATUS(status, size - 1, true_tag, bytes);
    CHECK_FILLED(buffer, bytes, true_tag);
}

static void transfer(int how, int wild, char *buffer, long bytes)
{
    static int tag;
    tag++;
    if (rank == size - 1) MPI_Send(fill(buffer, bytes, tag), bytes, MPI_BYTE, 0, tag, WORLD);
    if (rank == 0) probe_and_receive(how, wild, buffer, bytes, tag);
}

CASE(report_source_tag_and_count)
{
    char *buffer = allocate(64 * MIB);
    for (int how = 0; how < PROBES; how++) {
        for (int wild = 0; wild < 4; wild++) FOR_SIZES(bytes) transfer(how, wild, buffer, bytes);
        transfer(how, how, buffer, 64 * MIB);
    }
}

enum { CLAIMED = 64, THREADS = 4 };
static MPI_Message claimed[CLAIMED];

static long claimed_size(int tag) { return (1L << tag % 19) - tag % 2; }

static void *receive_claimed(void *thread)
{
    char *buffer = allocate(SWITCHES_END);
    for (int i = (intptr_t)thread; i < CLAIMED; i += THREADS) {
        int tag = (i * 37 + 63) % CLAIMED;
        MPI_Status status;
        MPI_Mrecv(buffer, SWITCHES_END, MPI_BYTE, &claimed[tag], &status);
        CHECK_STATUS(status, size - 1, tag, claimed_size(tag));
        CHECK_FILLED(buffer, claimed_size(tag), tag);
    }
    return NULL;
}

THREADED_CASE(claimed_messages_are_hidden_and_received_in_any_order)
{
    MPI_Request sends[CLAIMED], other;
    if (rank == size - 1) {
        for (int tag = 0; tag < CLAIMED; tag++) {
            long bytes = claimed_size(tag);
            void *data = fill(allocate(bytes), bytes, tag);
            MPI_Isend(data, bytes, MPI_BYTE, 0, tag, WORLD, &sends[tag]);
        }
    }
    if (rank == 0) {
        for (int tag = 0; tag < CLAIMED; tag++)
            MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &claimed[tag], MPI_STATUS_IGNORE);
        int found;
        MPI_Message none;
        MPI_Status status;
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &status);
        CHECK(!found);
        MPI_Improbe(size - 1, 3, WORLD, &found, &none, &status);
        CHECK(!found);
        MPI_Irecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &other);
        run_threads(THREADS, receive_claimed);
        MPI_Cancel(&other);
        MPI_Wait(&other, &status);
        MPI_Test_cancelled(&status, &found);
        CHECK(found);
    }
    if (rank == size - 1) MPI_Waitall(CLAIMED, sends, MPI_STATUSES_IGNORE);
}

CASE(empty_probes_disturb_nothing)
{
    char *buffer = allocate(MIB);
    long sizes[] = {8, MIB};
    for (int tag = 0; tag < 2 && rank == size - 1; tag++)
        MPI_Send(fill(buffer, sizes[tag], tag), sizes[tag], MPI_BYTE, 0, tag, WORLD);
    if (rank != 0) return;
    MPI_Probe(size - 1, 1, WORLD, MPI_STATUS_IGNORE);
    long before = peak_memory();
    for (int i = 0; i < 100000; i++) {
        int found;
        MPI_Message message;
        MPI_Improbe(i % 2 ? MPI_ANY_SOURCE : size - 1, 2 + i, WORLD, &found, &message,
                    MPI_STATUS_IGNORE);
        CHECK(!found);
    }
    CHECK(peak_memory() - before < MIB);
    for (int tag = 0; tag < 2; tag++) probe_and_receive(IMPROBE, 3, buffer, sizes[tag], tag);
}

CASE(the_null_process_is_always_found)
{
    int found = 0;
    MPI_Status status;
    MPI_Message message;
    MPI_Iprobe(MPI_PROC_NULL, 1, WORLD, &found, &status);
    CHECK(found);
    CHECK_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    MPI_Mprobe(MPI_PROC_NULL, 1, WORLD, &message, &status);
    CHECK_EQ(message, MPI_MESSAGE_NO_PROC);
    memset(&status, 1, sizeof status);
    MPI_Mrecv(&found, 1, MPI_INT, &message, &status);
    CHECK_EQ(message, MPI_MESSAGE_NULL);
    CHECK_STATUS(status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
}
