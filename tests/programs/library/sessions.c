/* The Sessions Model, alone and beside the World Model. */
#include "cases.h"
#include <mpi-ext.h>
#include <sys/wait.h>

static MPI_Session open_session(void)
{
    MPI_Session session;
    CHECK_OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session));
    return session;
}

static MPI_Group everyone(MPI_Session session)
{
    MPI_Group group;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Group_rank(group, &rank);
    MPI_Group_size(group, &size);
    return group;
}

static MPI_Comm comm_of(MPI_Group group, const char *tag)
{
    MPI_Comm comm;
    CHECK_OK(MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    MPI_Group_free(&group);
    return comm;
}

static MPI_Group range(MPI_Group group, int first, int last, int stride)
{
    MPI_Group_range_incl(group, 1, &(int[3]){first, last, stride}, &group);
    return group;
}

static int sum_and_free(MPI_Comm comm)
{
    int sum;
    CHECK_OK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm));
    MPI_Comm_free(&comm);
    return sum;
}

static void use(MPI_Session session)
{
    int sum = sum_and_free(comm_of(everyone(session), "all"));
    CHECK_EQ(sum, size * (size - 1) / 2);
}

BARE_CASE(come_and_go_with_no_world)
{
    for (int round = 0, flag; round < 3; round++) {
        MPI_Session session = open_session();
        use(session);
        MPI_Initialized(&flag);
        CHECK(!flag);
        MPI_Session_finalize(&session);
        CHECK(session == MPI_SESSION_NULL);
    }
    pid_t child = fork();
    if (child == 0) exit(0);
    CHECK_EQ(waitpid(child, NULL, 0), child);
}

BARE_CASE(one_outlasts_the_world)
{
    int flag;
    MPI_Session session = open_session(), late;
    MPI_Init(NULL, NULL);
    MPI_Barrier(WORLD);
    MPI_Finalize();
    MPI_Finalized(&flag);
    CHECK(flag);
    use(late = open_session());
    MPI_Session_finalize(&session);
    MPI_Session_finalize(&late);
    CHECK_CLASS(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &late), MPI_ERR_OTHER);
}

/* On 5 ranks. */
BARE_CASE(groups_make_communicators)
{
    MPI_Session session = open_session();
    MPI_Group all = everyone(session), sides[] = {range(all, 0, 4, 2), range(all, 3, 1, -2)};
    MPI_Comm inter;
    int odd = rank % 2;
    CHECK_OK(MPI_Intercomm_create_from_groups(sides[odd], 1, sides[!odd], 1, "tag", MPI_INFO_NULL,
                                              MPI_ERRORS_RETURN, &inter));
    CHECK_EQ(sum_and_free(inter), odd ? 6 : 4);
    CHECK_EQ(sum_and_free(comm_of(sides[odd], "tag")), odd ? 4 : 6);
    CHECK(comm_of(sides[!odd], "tag") == MPI_COMM_NULL);
    MPI_Session_finalize(&session);
}

CASE(survivors_need_no_communicator_to_go_on)
{
    MPI_Comm comm;
    MPI_Session session = open_session();
    MPI_Group all = everyone(session);
    return_errors();
    if (rank == 0) raise(SIGKILL);
    MPIX_Comm_revoke(WORLD);
    CHECK_CLASS(MPI_Comm_create_from_group(all, "a", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm),
                MPIX_ERR_PROC_FAILED);
    CHECK_EQ(sum_and_free(comm_of(range(all, 1, size - 1, 1), "a")), size * (size - 1) / 2);
    MPI_Session_finalize(&session);
}

BARE_CASE(finalizing_ends_the_sends_that_were_let_go)
{
    MPI_Session session = open_session();
    MPI_Comm comm = comm_of(range(everyone(session), 0, 1, 1), "tag");
    MPI_Request request;
    char *data = fill(allocate(MIB), MIB, rank);
    if (rank == 0) {
        MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0);
        CHECK_OK(MPI_Bsend(data, MIB, MPI_BYTE, 1, 0, comm));
        MPI_Isend(data, MIB, MPI_BYTE, 1, 0, comm, &request);
        MPI_Request_free(&request);
    }
    for (int i = 0; rank == 1 && i < 2; i++) {
        usleep(50000);
        MPI_Recv(memset(data, 0, MIB), MIB, MPI_BYTE, 0, 0, comm, MPI_STATUS_IGNORE);
        CHECK_FILLED(data, MIB, 0);
    }
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    memset(data, 0, MIB);
}

/* Only a communicator that is derived from the session finds the session's buffer. */
BARE_CASE(groups_of_windows_and_files_keep_their_session)
{
    MPI_Session session = open_session();
    MPI_Comm parent = comm_of(everyone(session), "parent");
    MPI_Group groups[2];
    MPI_Win win;
    MPI_File file;
    MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0);
    CHECK_OK(MPI_Win_create_dynamic(MPI_INFO_NULL, parent, &win));
    CHECK_OK(MPI_File_open(parent, "/proc/self/exe", MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
    MPI_Win_get_group(win, &groups[0]);
    MPI_File_get_group(file, &groups[1]);
    for (int i = 0, got = -1; i < 2; i++) {
        MPI_Comm comm = comm_of(groups[i], "child");
        CHECK_OK(MPI_Bsend(&i, 1, MPI_INT, 0, 0, comm));
        MPI_Recv(&got, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
        CHECK_EQ(got, i);
        MPI_Comm_free(&comm);
    }
    MPI_File_close(&file);
    MPI_Win_free(&win);
    MPI_Comm_free(&parent);
    MPI_Session_finalize(&session);
}

static int heard;

static void note(MPI_Session *session, int *code, ...)
{
    heard += *session == MPI_SESSION_NULL ? 1 : 10;
    CHECK_CLASS(*code, MPI_ERR_ARG);
}

BARE_CASE(mistakes_reach_the_sessions_handler)
{
    MPI_Errhandler handler;
    MPI_Session session;
    MPI_Group group;
    MPI_Info info;
    MPI_Session_create_errhandler(note, &handler);
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "many");
    CHECK_CLASS(MPI_Session_init(info, handler, &session), MPI_ERR_ARG);
    CHECK_OK(MPI_Session_init(MPI_INFO_NULL, handler, &session));
    CHECK_CLASS(MPI_Group_from_session_pset(session, "mpi://NONE", &group), MPI_ERR_ARG);
    CHECK_EQ(heard, 11);
    MPI_Session_finalize(&session);
}

static MPI_Session last_session;

static void close_last_session(void)
{
    CHECK_OK(MPI_Session_finalize(&last_session));
}

/* This handler runs after any that the library registers. */
BARE_CASE(an_exit_handler_closes_the_last)
{
    atexit(close_last_session);
    last_session = open_session();
    MPI_Comm comm = comm_of(everyone(last_session), "all");
    CHECK_OK(MPI_Barrier(comm));
    MPI_Comm_free(&comm);
}

/* The other ranks wait for it. */
BARE_CASE(rank_0_leaves_one_open)
{
    MPI_Group all = everyone(open_session());
    if (rank == 0) exit(0);
    comm_of(all, "never");
}
