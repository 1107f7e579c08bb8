/* The tool information interface. */
#include "cases.h"

BARE_CASE(settings_are_control_variables)
{
    MPI_T_cvar_handle handle;
    char text[4096];
    int index, count, len = 0, provided;
    CHECK_EQ(MPI_T_cvar_get_num(&count), MPI_T_ERR_NOT_INITIALIZED);
    CHECK_OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    CHECK_EQ(MPI_T_cvar_get_index("none", &index), MPI_T_ERR_INVALID_NAME);
    CHECK_EQ(MPI_T_cvar_get_num(NULL), MPI_T_ERR_INVALID);
    CHECK_OK(MPI_T_cvar_get_index("MUSTER_EAGER_LIMIT", &index));
    CHECK_OK(MPI_T_cvar_get_info(index, NULL, &len, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
    CHECK_EQ(len, sizeof "MUSTER_EAGER_LIMIT");
    CHECK_OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    CHECK(count <= LENGTH(text));
    CHECK_EQ(MPI_T_cvar_write(handle, "lots"), MPI_T_ERR_INVALID);
    CHECK_OK(MPI_T_cvar_write(handle, "1024K"));
    MPI_Init(NULL, NULL);
    /* By default this would wait for the receive. */
    char *data = allocate(MIB);
    MPI_Send(data, MIB, MPI_BYTE, 0, 0, MPI_COMM_SELF);
    MPI_Recv(data, MIB, MPI_BYTE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK_EQ(MPI_T_cvar_write(handle, "1K"), MPI_T_ERR_CVAR_SET_NEVER);
    MPI_Finalize();
    CHECK_OK(MPI_T_cvar_read(handle, text));
    CHECK_STR(text, "1M");
    CHECK_OK(MPI_T_cvar_handle_free(&handle));
    CHECK_EQ(MPI_T_cvar_read(handle, text), MPI_T_ERR_INVALID_HANDLE);
    CHECK_OK(MPI_T_finalize());
    CHECK_EQ(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
}

static MPI_T_pvar_session session;

static MPI_T_pvar_handle watch(const char *name, int class)
{
    MPI_T_pvar_handle handle;
    int index, count;
    CHECK_OK(MPI_T_pvar_get_index(name, class, &index));
    CHECK_OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    return handle;
}

static unsigned long long value(MPI_T_pvar_handle handle)
{
    unsigned long long read;
    CHECK_OK(MPI_T_pvar_read(session, handle, &read));
    return read;
}

static void leave_unreceived(int tag)
{
    MPI_Send(NULL, 0, MPI_INT, 0, tag, MPI_COMM_SELF);
    MPI_Probe(0, tag, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

CASE(counters_follow_the_traffic)
{
    MPI_Request request;
    unsigned long long last;
    CHECK_OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0}));
    CHECK_OK(MPI_T_pvar_session_create(&session));
    MPI_T_pvar_handle queued = watch("unexpected_messages", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle posted = watch("posted_receives", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle total = watch("unexpected_arrivals", MPI_T_PVAR_CLASS_COUNTER);
    CHECK_EQ(MPI_T_pvar_start(session, queued), MPI_T_ERR_PVAR_NO_STARTSTOP);
    leave_unreceived(1);
    CHECK_OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    leave_unreceived(2);
    leave_unreceived(3);
    CHECK_OK(MPI_T_pvar_stop(session, total));
    leave_unreceived(4);
    MPI_Irecv(NULL, 0, MPI_INT, 0, 5, MPI_COMM_SELF, &request);
    CHECK(value(queued) == 4 && value(posted) == 1);
    CHECK_OK(MPI_T_pvar_readreset(session, total, &last));
    CHECK(last == 2 && value(total) == 0);
    MPI_Send(NULL, 0, MPI_INT, 0, 5, MPI_COMM_SELF);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(value(posted), 0);
    CHECK_OK(MPI_T_pvar_session_free(&session));
    CHECK_EQ(MPI_T_pvar_read(session, total, &last), MPI_T_ERR_INVALID_SESSION);
}

static _Atomic int is_over;

/* Thread 0 is the program's only one in MPI. */
static void *send_or_sample(void *index)
{
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    unsigned long long value;
    int count;
    if (!index) {
        for (int i = 0; i < 300000; i++)
            MPI_Sendrecv_replace(&i, 1, MPI_INT, 0, 0, 0, 0, WORLD, MPI_STATUS_IGNORE);
        is_over = 1;
    }
    CHECK_OK(MPI_T_pvar_session_create(&session));
    CHECK_OK(MPI_T_pvar_handle_alloc(session, 0, NULL, &handle, &count));
    while (!is_over) CHECK_OK(MPI_T_pvar_read(session, handle, &value));
    return NULL;
}

BARE_CASE(a_tools_thread_reads_beside_the_program)
{
    int provided;
    CHECK_OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided));
    CHECK_EQ(provided, MPI_THREAD_MULTIPLE);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
    CHECK_EQ(provided, MPI_THREAD_SERIALIZED);
    run_threads(2, send_or_sample);
    MPI_Finalize();
}

CASE(a_late_tool_gets_the_level_that_is_safe)
{
    int provided;
    CHECK_OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided));
    CHECK_EQ(provided, MPI_THREAD_SERIALIZED);
}
