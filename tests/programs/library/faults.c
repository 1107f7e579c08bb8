/* The rules of fault tolerance, with real deaths. */
#include "faults.h"

CASE(wildcard_stays_posted)
{
    MPI_Comm comm = start();
    int value = 0, flag, index, count, *is_on;
    MPI_Request requests[2];
    MPI_Status status;
    MPI_Group group;
    CHECK_OK(MPI_Comm_get_attr(WORLD, MPIX_FT, &is_on, &flag));
    CHECK(flag && *is_on);
    if (rank == 1) raise(SIGKILL);
    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &requests[0]);
    MPI_Recv_init(&value, 1, MPI_INT, MPI_ANY_SOURCE, 1, comm, &requests[1]);
    MPI_Start(&requests[1]);
    for (MPI_Request *request = requests; request < requests + 2; request++) {
        CHECK_CLASS(MPI_Wait(request, &status), PENDING);
        CHECK_CLASS(MPI_Waitany(1, request, &index, &status), PENDING);
        CHECK_CLASS(MPI_Test(request, &flag, &status), PENDING);
        CHECK(!flag);
        CHECK_CLASS(MPI_Testany(1, request, &index, &flag, &status), PENDING);
        CHECK(!flag);
        CHECK_CLASS(MPI_Testall(1, request, &flag, &status), MPI_ERR_IN_STATUS);
        CHECK(!flag);
        CHECK_CLASS(MPI_Waitsome(1, request, &count, &index, &status), MPI_ERR_IN_STATUS);
        CHECK_CLASS(MPI_Waitall(1, request, &status), MPI_ERR_IN_STATUS);
        CHECK_CLASS(status.MPI_ERROR, PENDING);
    }
    CHECK_CLASS(MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 2, comm, &status), FAILED);
    CHECK_CLASS(MPIX_Comm_agree(comm, &flag), FAILED);
    CHECK_OK(MPIX_Comm_failure_get_acked(comm, &group));
    CHECK_EQ(bits(group), 0);
    CHECK_OK(MPIX_Comm_failure_ack(comm));
    CHECK_OK(MPIX_Comm_ack_failed(comm, 0, &count));
    CHECK_EQ(count, 1);
    CHECK_OK(MPIX_Comm_failure_get_acked(comm, &group));
    CHECK_EQ(bits(group), 2);
    CHECK_OK(MPIX_Comm_agree(comm, &flag));
    for (int tag = 0; tag < 2; tag++) {
        CHECK_OK(MPI_Send(&(int){7 + tag}, 1, MPI_INT, 0, tag, comm));
        CHECK_OK(MPI_Wait(&requests[tag], &status));
        CHECK_EQ(value, 7 + tag);
    }
}

CASE(only_finalizes) {}

/* Rank 2 dies. A wildcard that is only ever tested, and never acknowledged, still gets its message. */
CASE(an_interrupted_wildcard_makes_progress)
{
    int value = 0, flag = 0, index;
    MPI_Request request;
    MPI_Group failed;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 2) raise(SIGKILL);
    if (rank == 1) {
        CHECK_OK(MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK_OK(MPI_Send(&(int){7}, 1, MPI_INT, 0, 0, WORLD));
        return;
    }
    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    MPIX_Comm_get_failed(WORLD, &failed);
    MPI_Group_size(failed, &index);
    CHECK_EQ(index, 1);
    CHECK_OK(MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD));
    while (!flag) MPI_Testany(1, &request, &index, &flag, MPI_STATUS_IGNORE);
    CHECK_EQ(value, 7);
}

CASE(calls_that_send_nothing_report_a_revocation)
{
    int zeros[2] = {0};
    MPI_Comm alone, both, copy;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(WORLD, &both);
    MPI_Comm_split(WORLD, rank, 0, &alone);
    MPIX_Comm_revoke(alone);
    MPIX_Comm_revoke(both);
    CHECK_CLASS(MPI_Barrier(alone), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Comm_dup(alone, &copy), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Send(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, both), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Alltoallv(NULL, zeros, zeros, MPI_INT, NULL, zeros, zeros, MPI_INT, both),
                MPIX_ERR_REVOKED);
    CHECK_OK(MPI_Barrier(WORLD));
}

CASE(a_wildcard_send_receive_stays_posted)
{
    MPI_Comm comm = start();
    MPI_Request request;
    int value = 0;
    if (rank == 1) raise(SIGKILL);
    CHECK_OK(MPI_Isendrecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, &value, 1, MPI_INT, MPI_ANY_SOURCE, 0,
                           comm, &request));
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), PENDING);
    CHECK_OK(MPIX_Comm_failure_ack(comm));
    CHECK_OK(MPI_Send(&(int){7}, 1, MPI_INT, 0, 0, comm));
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_EQ(value, 7);

    MPI_Status status;
    CHECK_OK(MPI_Isendrecv_replace(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_ANY_SOURCE, 0, comm, &request));
    CHECK_OK(MPI_Cancel(&request));
    CHECK_OK(MPI_Wait(&request, &status));
    MPI_Test_cancelled(&status, &value);
    CHECK_EQ(value, 1);
}

/* The first request is for a message that only this rank can send. */
CASE(calls_for_all_requests_stop_at_a_death)
{
    MPI_Comm comm = start();
    if (rank == 1) raise(SIGKILL);
    for (int tests = 0; tests < 2; tests++) {
        MPI_Request requests[3];
        MPI_Status statuses[3];
        int value = 0, flag = 0, code = MPI_SUCCESS;
        MPI_Irecv(&value, 1, MPI_INT, 0, 0, comm, &requests[0]);
        MPI_Irecv(NULL, 0, MPI_INT, 1, 0, comm, &requests[1]);
        MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, comm, &requests[2]);
        while (tests && code == MPI_SUCCESS) code = MPI_Testall(3, requests, &flag, statuses);
        CHECK_CLASS(tests ? code : MPI_Waitall(3, requests, statuses), MPI_ERR_IN_STATUS);
        CHECK_CLASS(statuses[0].MPI_ERROR, MPI_ERR_PENDING);
        CHECK_CLASS(statuses[1].MPI_ERROR, FAILED);
        CHECK_OK(statuses[2].MPI_ERROR);
        CHECK(!flag && requests[1] == MPI_REQUEST_NULL && requests[2] == MPI_REQUEST_NULL);
        CHECK_OK(MPI_Send(&(int){7}, 1, MPI_INT, 0, 0, comm));
        CHECK_OK(MPI_Waitall(3, requests, statuses));
        CHECK_EQ(value, 7);
    }
}

static int count_failed(MPI_Comm comm)
{
    MPI_Group group;
    CHECK_OK(MPIX_Comm_get_failed(comm, &group));
    return __builtin_popcount(bits(group));
}

CASE(what_was_delivered_goes_before_the_death)
{
    MPI_Comm comm = start();
    for (int value = 0; rank == 1 && value < 20; value++) MPI_Send(&value, 1, MPI_INT, 0, 0, comm);
    if (rank == 1) raise(SIGKILL);
    while (!count_failed(comm)) continue;
    for (int expected = 0, value; expected < 20; expected++) {
        CHECK_OK(MPI_Recv(&value, 1, MPI_INT, 1, 0, comm, MPI_STATUS_IGNORE));
        CHECK_EQ(value, expected);
    }
    CHECK_CLASS(MPI_Recv(NULL, 0, MPI_INT, 1, 0, comm, MPI_STATUS_IGNORE), FAILED);
}

/* On 6 ranks. Rank 0 has the others killed one at a time, in both groups, the remote one wholly. */
CASE(deaths_are_listed_in_their_order)
{
    static const int order[] = {4, 1, 5, 2, 3};
    share_pids();
    MPI_Comm comm = start(), rest;
    while (rank != 0) pause();
    for (int deaths = 1, acked; deaths <= LENGTH(order); deaths++) {
        MPI_Group group;
        kill(pids[order[deaths - 1]], SIGKILL);
        while (count_failed(comm) < deaths) continue;
        CHECK_OK(MPIX_Comm_get_failed(comm, &group));
        for (int i = 0; i < deaths; i++) CHECK_EQ(in_world(group, i), order[i]);
        CHECK_OK(MPIX_Comm_ack_failed(comm, deaths % 2 ? 2 : 1, &acked));
        CHECK_EQ(acked, deaths < 3 ? 1 : 2);
    }
    int flag = 5;
    CHECK_CLASS(MPIX_Comm_agree(comm, &flag), FAILED);
    CHECK_EQ(flag, inter ? -1 : 5);
    CHECK_OK(MPIX_Comm_shrink(comm, &rest));
    CHECK(inter ? rest == MPI_COMM_NULL : members(rest) == 1);
}

/* On 4 ranks. The last hears of a revocation only through ranks 1 and 2, and rank 1 is its parent
 * in an agreement. */
CASE(ranks_that_compute_still_help)
{
    share_pids();
    MPI_Comm comm = start();
    MPI_Request request;
    int flag = ~(1 << rank);
    if (rank == 0) {
        CHECK_OK(MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK_OK(MPI_Recv(NULL, 0, MPI_INT, 2, 0, WORLD, MPI_STATUS_IGNORE));
        CHECK_OK(MPIX_Comm_revoke(comm));
    }
    if (rank == 3) CHECK_CLASS(MPI_Probe(0, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_OK(MPIX_Comm_iagree(comm, &flag, &request));
    if (rank == 1 || rank == 2) {
        CHECK_OK(MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD));
        stay_outside();
    }
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_EQ(flag, ~15);
    if (rank == 3) call_back(1), call_back(2);
}

/* On 3 ranks, for twice MUSTER_FAILURE_TIME. */
CASE(a_stopped_or_busy_rank_is_alive)
{
    static char buffer[8 * MIB];
    share_pids();
    MPI_Comm comm = start();
    MPI_Request request = MPI_REQUEST_NULL;
    int flag = 1;
    if (rank == 1) stay_outside();
    if (rank == 2) CHECK_OK(MPI_Recv(buffer, sizeof buffer, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE));
    if (rank == 0) {
        kill(pids[2], SIGSTOP);
        CHECK_OK(MPI_Isend(buffer, sizeof buffer, MPI_BYTE, 2, 0, comm, &request));
        for (double end = MPI_Wtime() + 2; MPI_Wtime() < end; usleep(1000)) CHECK_EQ(count_failed(comm), 0);
        kill(pids[2], SIGCONT);
        call_back(1);
    }
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_OK(MPIX_Comm_agree(comm, &flag));
}

CASE(a_rank_outlives_its_wrapper)
{
    MPI_Comm comm = start();
    int wrapper = getppid(), flag = 1;
    if (rank == 1) kill(wrapper, SIGKILL);
    while (rank == 1 && getppid() == wrapper) usleep(1000);
    usleep(100000);
    CHECK_OK(MPIX_Comm_agree(comm, &flag));
}

CASE(recovery_leaves_nothing_behind)
{
    MPI_Comm comm = start(), next;
    long before = 0;
    for (int round = 0; round < 60000; round++) {
        if (round == 10000) before = peak_memory();
        if (rank == round % size) CHECK_OK(MPIX_Comm_revoke(comm));
        CHECK_CLASS(MPI_Probe(MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
        CHECK_OK(MPIX_Comm_shrink(comm, &next));
        CHECK_OK(MPI_Comm_free(&comm));
        comm = next;
    }
    CHECK_MSG(peak_memory() - before < MIB, "memory grew by %ld bytes", peak_memory() - before);
}
