/* Blocking receives that are waiting when their message comes, and others that are late. */
#include "cases.h"

#define IGNORE MPI_STATUS_IGNORE

/* Rank 1 goes straight from this into its receive, and so is there first. */
static void knock(void)
{
    if (rank == 1) MPI_Send(NULL, 0, MPI_BYTE, 0, 99, WORLD);
    else MPI_Recv(NULL, 0, MPI_BYTE, 1, 99, WORLD, IGNORE);
}

enum { PLAIN, SHORTER, LONGER, POSTED, PROBED, OTHER_TAG, OTHER_COMM, SCENES };

/* Each scene has a first message that looks much like the one that the receive waits for. */
static void play(int scene, int bytes, int seed, MPI_Comm comm, MPI_Comm other, int peer)
{
    char first[64] = {0}, second[64] = {0};
    int sent = bytes + (scene == LONGER) - (scene == SHORTER), tag = scene == OTHER_TAG ? 2 : 1;
    int has_two = scene >= POSTED;
    MPI_Comm first_comm = scene == OTHER_COMM ? other : comm;
    MPI_Request request;
    MPI_Status status;
    if (rank == 0) {
        knock();
        MPI_Send(fill(first, sent, seed), sent, MPI_BYTE, peer, tag, first_comm);
        if (scene == PROBED) knock();
        if (has_two) MPI_Send(fill(second, bytes, ~seed), bytes, MPI_BYTE, peer, 1, comm);
        return;
    }
    if (scene == POSTED) MPI_Irecv(first, bytes, MPI_BYTE, peer, 1, comm, &request);
    knock();
    if (scene == PROBED) MPI_Probe(peer, 1, comm, IGNORE), knock();
    if (!has_two || scene == PROBED) {
        CHECK_CLASS(MPI_Recv(first, bytes, MPI_BYTE, peer, 1, comm, &status),
                    scene == LONGER ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        sent -= scene == LONGER;
        CHECK_STATUS(status, peer, 1, sent);
    }
    if (has_two) {
        CHECK_OK(MPI_Recv(second, bytes, MPI_BYTE, peer, 1, comm, &status));
        CHECK_STATUS(status, peer, 1, bytes);
        CHECK_FILLED(second, bytes, ~seed);
    }
    if (scene == POSTED) CHECK_OK(MPI_Wait(&request, IGNORE));
    if (scene >= OTHER_TAG) CHECK_OK(MPI_Recv(first, bytes, MPI_BYTE, peer, tag, first_comm, IGNORE));
    CHECK_FILLED(first, sent, seed);
    CHECK_EQ(first[sent], 0);
}

CASE(a_small_receive_takes_only_its_own_message)
{
    return_errors();
    MPI_Comm comms[] = {WORLD, MPI_COMM_NULL, make_intercomm(1)};
    MPI_Comm_split(WORLD, 0, -rank, &comms[1]);
    int peers[] = {1 - rank, rank, 0};
    for (int round = 0; round < 3 * 34 * 3; round++)
        for (int scene = 0; scene < SCENES; scene++) {
            MPI_Comm other;
            MPI_Comm_dup(comms[round % 3], &other);
            play(scene, 1 + round % 34, round, comms[round % 3], other, peers[round % 3]);
            MPI_Comm_free(&other);
        }
}

/* The first bytes may come with the envelope. They must reach this receive or none. */
CASE(an_announced_message_arrives_once)
{
    char *buffer = allocate(SWITCHES_END + 1);
    int seed = 0;
    return_errors();
    FOR_SIZES(bytes) for (int is_late = 0; is_late < 2; is_late++) for (int cut = 0; cut < 2; cut++) {
        long room = cut ? bytes / 8 : bytes;
        MPI_Request request;
        seed++;
        if (rank == 0) {
            knock();
            CHECK_OK(MPI_Ssend(fill(buffer, bytes, seed), bytes, MPI_BYTE, 1, 0, WORLD));
            continue;
        }
        memset(buffer, 0, bytes + 1);
        if (!is_late) MPI_Irecv(buffer, room, MPI_BYTE, 0, 0, WORLD, &request);
        knock();
        if (is_late) MPI_Probe(0, 0, WORLD, IGNORE);
        if (is_late) MPI_Irecv(buffer, room, MPI_BYTE, 0, 0, WORLD, &request);
        CHECK_CLASS(MPI_Wait(&request, IGNORE), room < bytes ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        CHECK_FILLED(buffer, room, seed);
        CHECK_EQ(buffer[room], 0);
    }
    free(buffer);
}

CASE(an_announced_message_with_gaps_arrives_once)
{
    enum { ITEMS = 50000 };
    static int words[2 * ITEMS];
    MPI_Datatype gaps;
    MPI_Type_vector(ITEMS, 1, 2, MPI_INT, &gaps);
    MPI_Type_commit(&gaps);
    for (int scene = 0; scene < 8; scene++) {
        int is_late = scene & 4, stride = 1 + (scene >> rank & 1), count = stride == 2 ? 1 : ITEMS;
        MPI_Datatype type = stride == 2 ? gaps : MPI_INT;
        MPI_Request request;
        memset(words, 0, sizeof words);
        if (rank == 0) {
            for (int i = 0; i < ITEMS; i++) words[i * stride] = i + scene + 1;
            knock();
            MPI_Send(words, count, type, 1, 0, WORLD);
            continue;
        }
        if (!is_late) MPI_Irecv(words, count, type, 0, 0, WORLD, &request);
        knock();
        if (is_late) MPI_Probe(0, 0, WORLD, IGNORE), MPI_Irecv(words, count, type, 0, 0, WORLD, &request);
        MPI_Wait(&request, IGNORE);
        for (int i = 0; i < 2 * ITEMS; i++)
            CHECK_EQ(words[i], i % stride || i >= ITEMS * stride ? 0 : i / stride + scene + 1);
    }
    MPI_Type_free(&gaps);
}
