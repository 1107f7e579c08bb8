/* Waits, tests and generalized requests, on one rank. */
#include "cases.h"

static MPI_Request requests[4];
static MPI_Status statuses[4];
static int values[4], flag, which, indices[4];

/* Request 0 is null, and each other one waits for its index as a tag. */
static void post(void)
{
    requests[0] = MPI_REQUEST_NULL;
    for (int i = 1; i < 4; i++) MPI_Irecv(&values[i], 1, MPI_INT, 0, i, WORLD, &requests[i]);
}

static void satisfy(int tag) { MPI_Ssend(&tag, 1, MPI_INT, 0, tag, WORLD); }

#define CHECK_EMPTY(status) CHECK_STATUS(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0)
#define CHECK_RECEIVED(status, tag) CHECK_STATUS(status, 0, tag, sizeof(int))

CASE(one)
{
    post();
    MPI_Test(&requests[1], &flag, statuses);
    CHECK(!flag);
    MPI_Request_get_status(requests[1], &flag, statuses);
    CHECK(!flag);
    for (int tag = 1; tag < 4; tag++) satisfy(tag);
    statuses[0].MPI_ERROR = 77;
    MPI_Request_get_status(requests[1], &flag, statuses);
    CHECK(flag);
    CHECK_RECEIVED(statuses[0], 1);
    MPI_Test(&requests[2], &flag, statuses);
    CHECK(flag && requests[2] == MPI_REQUEST_NULL);
    CHECK_RECEIVED(statuses[0], 2);
    MPI_Wait(&requests[1], statuses);
    CHECK_RECEIVED(statuses[0], 1);
    CHECK_EQ(statuses[0].MPI_ERROR, 77);
    MPI_Test(&requests[0], &flag, statuses);
    CHECK(flag);
    CHECK_EMPTY(statuses[0]);
    MPI_Wait(&requests[3], MPI_STATUS_IGNORE);
    CHECK(values[1] == 1 && values[2] == 2 && values[3] == 3);
}

CASE(any)
{
    post();
    MPI_Testany(4, requests, &which, &flag, statuses);
    CHECK(!flag && which == MPI_UNDEFINED);
    for (int tag = 3; tag > 0; tag--) {
        satisfy(tag);
        MPI_Request_get_status_any(4, requests, &which, &flag, statuses);
        CHECK(flag && which == tag);
        if (tag == 2) MPI_Testany(4, requests, &which, &flag, &statuses[1]);
        else MPI_Waitany(4, requests, &which, &statuses[1]);
        CHECK(flag && which == tag && requests[tag] == MPI_REQUEST_NULL);
        for (int i = 0; i < 2; i++) CHECK_RECEIVED(statuses[i], tag);
    }
    MPI_Waitany(4, requests, &which, statuses);
    CHECK_EQ(which, MPI_UNDEFINED);
    CHECK_EMPTY(statuses[0]);
    MPI_Testany(0, NULL, &which, &flag, statuses);
    CHECK(flag && which == MPI_UNDEFINED);
}

CASE(some)
{
    int count;
    post();
    MPI_Testsome(4, requests, &count, indices, statuses);
    CHECK_EQ(count, 0);
    satisfy(3);
    satisfy(1);
    MPI_Request_get_status_some(4, requests, &count, indices, MPI_STATUSES_IGNORE);
    CHECK_EQ(count, 2);
    MPI_Waitsome(4, requests, &count, indices, statuses);
    CHECK(count == 2 && indices[0] == 1 && indices[1] == 3);
    for (int i = 0; i < 2; i++) CHECK_RECEIVED(statuses[i], indices[i]);
    satisfy(2);
    MPI_Testsome(4, requests, &count, indices, statuses);
    CHECK(count == 1 && indices[0] == 2);
    MPI_Waitsome(4, requests, &count, indices, statuses);
    CHECK_EQ(count, MPI_UNDEFINED);
    MPI_Testsome(0, NULL, &count, NULL, MPI_STATUSES_IGNORE);
    CHECK_EQ(count, MPI_UNDEFINED);
}

CASE(all)
{
    for (int waiting = 0; waiting < 2; waiting++) {
        post();
        satisfy(1);
        satisfy(3);
        MPI_Testall(4, requests, &flag, statuses);
        CHECK(!flag && requests[1] != MPI_REQUEST_NULL);
        satisfy(2);
        MPI_Request_get_status_all(4, requests, &flag, MPI_STATUSES_IGNORE);
        CHECK(flag && requests[1] != MPI_REQUEST_NULL);
        memset(statuses, 1, sizeof statuses);
        if (waiting) MPI_Waitall(4, requests, statuses);
        else MPI_Testall(4, requests, &flag, statuses);
        CHECK(flag);
        CHECK_EMPTY(statuses[0]);
        for (int i = 1; i < 4; i++) {
            CHECK_RECEIVED(statuses[i], i);
            CHECK_EQ(requests[i], MPI_REQUEST_NULL);
        }
    }
}

/* The callbacks note themselves here, and each calls MPI to show that no lock is held. */
static char calls[16];
static int query_result, free_result;

static int note(const char *letter, int result)
{
    strcat(calls, letter);
    MPI_Barrier(MPI_COMM_SELF);
    return result;
}

static int on_query(void *state, MPI_Status *status)
{
    status->MPI_SOURCE = 5;
    status->MPI_TAG = *(int *)state;
    MPI_Status_set_elements(status, MPI_INT, 3);
    MPI_Status_set_cancelled(status, 0);
    return note("q", query_result);
}

static int on_free(void *state) { return (void)state, note("f", free_result); }
static int on_cancel(void *state, int done) { return (void)state, note(done ? "C" : "c", 0); }

static MPI_Request start_generalized(void)
{
    static int tag = 6;
    MPI_Request request;
    calls[0] = 0;
    CHECK_OK(MPI_Grequest_start(on_query, on_free, on_cancel, &tag, &request));
    return request;
}

static void *complete_or_wait(void *completes)
{
    if (completes) usleep(20000), MPI_Grequest_complete(requests[1]);
    else MPI_Waitany(1, requests, &which, statuses);
    return NULL;
}

THREADED_CASE(generalized)
{
    MPI_Request request = start_generalized(), copy;
    MPI_Test(&request, &flag, statuses);
    CHECK(!flag);
    MPI_Cancel(&request);
    MPI_Grequest_complete(request);
    MPI_Cancel(&request);
    MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE);
    MPI_Wait(&request, statuses);
    CHECK_STR(calls, "cCqqf");
    CHECK_STATUS(statuses[0], 5, 6, 3 * sizeof(int));

    copy = request = start_generalized();
    MPI_Request_free(&request);
    CHECK_STR(calls, "");
    MPI_Grequest_complete(copy);
    CHECK_STR(calls, "f");

    requests[0] = requests[1] = start_generalized();
    run_threads(2, complete_or_wait);
    CHECK_STR(calls, "qf");
}

THREADED_CASE(generalized_with_errors)
{
    return_errors();
    query_result = MPI_ERR_IO;
    MPI_Request request = start_generalized(), copy;
    MPI_Grequest_complete(request);
    CHECK_CLASS(MPI_Grequest_complete(request), MPI_ERR_REQUEST);
    CHECK_EQ(MPI_Waitall(1, &request, statuses), MPI_ERR_IN_STATUS);
    CHECK_EQ(statuses[0].MPI_ERROR, MPI_ERR_IO);
    CHECK_STR(calls, "qf");

    copy = request = start_generalized();
    CHECK_OK(MPI_Request_free(&request));
    CHECK_CLASS(MPI_Test(&copy, &flag, statuses), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Cancel(&copy), MPI_ERR_REQUEST);
    CHECK_OK(MPI_Grequest_complete(copy));
    CHECK_STR(calls, "f");

    free_result = MPI_ERR_OTHER;
    request = start_generalized();
    MPI_Grequest_complete(request);
    CHECK_EQ(MPI_Request_free(&request), MPI_ERR_OTHER);
    CHECK_EQ(request, MPI_REQUEST_NULL);
}

/* More requests than one batch, which end in another order, with a truncated one among them. */
CASE(all_of_many)
{
    enum { MANY = 700, CUT = 600 };
    static MPI_Request requests[MANY];
    static MPI_Status statuses[MANY];
    static int got[MANY];
    return_errors();
    memset(statuses, 1, sizeof statuses);
    for (int tag = 0; tag < MANY; tag++) MPI_Irecv(&got[tag], 1, MPI_INT, 0, tag, WORLD, &requests[tag]);
    for (int i = 0; i < MANY; i++) {
        int tag = i % 100 < 50 ? i : i ^ 1;
        MPI_Send((int[]){tag + 5, 0}, tag == CUT ? 2 : 1, MPI_INT, 0, tag, WORLD);
    }
    CHECK_CLASS(MPI_Waitall(MANY, requests, statuses), MPI_ERR_IN_STATUS);
    for (int tag = 0; tag < MANY; tag++) {
        CHECK_CLASS(statuses[tag].MPI_ERROR, tag == CUT ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        CHECK_STATUS(statuses[tag], 0, tag, 4);
        CHECK(got[tag] == tag + 5 && requests[tag] == MPI_REQUEST_NULL);
    }
}

/* Messages that come in the order of their requests, with one unusual receive or message among them.
 * In all they are many times the credit, which must come back or a send would block. */
CASE(all_in_order)
{
    enum { MANY = 100, ODD = 45, ROUNDS = 5000 };
    enum { SHORT, LONG, CUT, GAPS, WILDCARD, BYSTANDER, OTHER_TAG, OTHER_COMM, KINDS };
    MPI_Request requests[MANY], bystander;
    MPI_Status statuses[MANY];
    MPI_Datatype gaps;
    MPI_Type_vector(2, 1, 2, MPI_INT, &gaps);
    MPI_Type_commit(&gaps);
    return_errors();
    for (int round = 0; round < ROUNDS; round++) {
        int kind = round % KINDS, got[MANY][20] = {{0}}, extra = 0;
        int room = kind == LONG ? 20 : 2, sent = kind == SHORT ? 1 : kind == CUT ? 3 : room;
        for (int i = 0; i < MANY; i++) {
            int odd = i == ODD, tag = odd && kind == WILDCARD ? MPI_ANY_TAG : i;
            if (odd && kind == BYSTANDER) MPI_Irecv(&extra, 1, MPI_INT, 0, i, WORLD, &bystander);
            if (odd && kind == GAPS) MPI_Irecv(got[i], 1, gaps, 0, i, WORLD, &requests[i]);
            else MPI_Irecv(got[i], room, MPI_INT, 0, tag, WORLD, &requests[i]);
        }
        MPI_Comm comm = kind == OTHER_COMM ? MPI_COMM_SELF : WORLD;
        int tag = kind == OTHER_TAG ? MANY : ODD;
        for (int i = 0; i < MANY; i++) {
            if (i == ODD && kind >= BYSTANDER) MPI_Send(&(int){-1}, 1, MPI_INT, 0, tag, comm);
            MPI_Send((int[20]){round, i, 7}, i == ODD ? sent : room, MPI_INT, 0, i, WORLD);
        }
        CHECK_CLASS(MPI_Waitall(MANY, requests, statuses), kind == CUT ? MPI_ERR_IN_STATUS : MPI_SUCCESS);
        for (int i = 0; i < MANY; i++) {
            int odd = i == ODD, is_short = odd && kind == SHORT;
            CHECK_STATUS(statuses[i], 0, i, is_short ? 4 : 4 * room);
            CHECK(got[i][0] == round && requests[i] == MPI_REQUEST_NULL);
            CHECK_EQ(got[i][1], is_short || (odd && kind == GAPS) ? 0 : i);
            CHECK_EQ(got[i][2], kind == LONG ? 7 : odd && kind == GAPS ? i : 0);
        }
        if (kind == BYSTANDER) MPI_Wait(&bystander, MPI_STATUS_IGNORE);
        if (kind > BYSTANDER) MPI_Recv(&extra, 1, MPI_INT, 0, tag, comm, MPI_STATUS_IGNORE);
        CHECK_EQ(extra, kind >= BYSTANDER ? -1 : 0);
    }
    MPI_Type_free(&gaps);
}
