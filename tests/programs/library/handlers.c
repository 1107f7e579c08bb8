/* Error handlers, error codes, and calls outside MPI_Init and MPI_Finalize. */
#include "cases.h"
#include <setjmp.h>
#include <unwind.h>

static MPI_Comm heard_on;
static int heard_code;

static void listen(MPI_Comm *comm, int *code, ...) { heard_on = *comm, heard_code = *code; }

static void install(MPI_Comm comm, MPI_Comm_errhandler_function *function)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(function, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
}

#define HEARD(comm, class, call) do { \
    heard_on = MPI_COMM_NULL; \
    int code = (call); \
    CHECK_CLASS(code, class); \
    CHECK_EQ(heard_on, comm); \
    CHECK_EQ(heard_code, code); \
} while (0)

static void forgive(MPI_Comm *comm, int *code, ...) { heard_on = *comm, *code = MPI_SUCCESS; }

static void reword(MPI_File *file, int *code, ...)
{
    CHECK(*file == MPI_FILE_NULL);
    *code = MPI_ERR_QUOTA;
}

CASE(a_call_returns_the_code_that_its_handler_leaves)
{
    install(WORLD, forgive);
    CHECK_OK(MPI_Send(NULL, 0, MPI_INT, 9, 0, WORLD));
    CHECK_EQ(heard_on, WORLD);
    MPI_Errhandler handler;
    MPI_File_create_errhandler(reword, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    CHECK_EQ(MPI_File_delete("/no/such/file", MPI_INFO_NULL), MPI_ERR_QUOTA);
}

CASE(the_right_handler_hears)
{
    int number, pair[2] = {0};
    MPI_Comm parent, child, freed;
    MPI_Request request;
    MPI_Message message;
    MPI_Comm_dup(WORLD, &parent);
    install(parent, listen);
    MPI_Comm_split(parent, 0, 0, &child);
    MPI_Comm_free(&parent);
    HEARD(child, MPI_ERR_RANK, MPI_Send(pair, 1, MPI_INT, 9, 0, child));

    for (int i = 0; i < 2; i++) MPI_Send(pair, 2, MPI_INT, 0, 0, child);
    MPI_Mprobe(0, 0, child, &message, MPI_STATUS_IGNORE);
    HEARD(child, MPI_ERR_COUNT, MPI_Mrecv(pair, -1, MPI_INT, &message, MPI_STATUS_IGNORE));
    HEARD(child, MPI_ERR_TRUNCATE, MPI_Mrecv(pair, 1, MPI_INT, &message, MPI_STATUS_IGNORE));
    MPI_Irecv(pair, 1, MPI_INT, 0, 0, freed = child, &request);
    MPI_Comm_free(&child);
    HEARD(freed, MPI_ERR_TRUNCATE, MPI_Wait(&request, MPI_STATUS_IGNORE));

    install(WORLD, listen);
    HEARD(WORLD, MPI_ERR_TYPE, MPI_Type_size(MPI_DATATYPE_NULL, &number));
    install(MPI_COMM_SELF, listen);
    HEARD(MPI_COMM_SELF, MPI_ERR_COMM, MPI_Barrier(MPI_COMM_NULL));
}

static const char *text_of(int code)
{
    static char text[MPI_MAX_ERROR_STRING];
    int length;
    CHECK_OK(MPI_Error_string(code, text, &length));
    CHECK_EQ(length, strlen(text));
    return text;
}

CASE(programs_add_classes_and_codes)
{
    int class, code, flag, *last;
    install(WORLD, listen);
    CHECK_OK(MPI_Add_error_class(&class));
    CHECK_OK(MPI_Add_error_code(class, &code));
    CHECK_CLASS(code, class);
    CHECK_STR(text_of(code), "");
    CHECK_OK(MPI_Add_error_string(code, "the mesh is torn"));
    CHECK_STR(text_of(code), "the mesh is torn");
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &flag);
    CHECK(flag && *last >= class && class > MPI_ERR_LASTCODE);
    CHECK_OK(MPI_Comm_call_errhandler(WORLD, code));
    CHECK_EQ(heard_code, code);
    CHECK_CLASS(MPI_Remove_error_class(class), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Add_error_string(MPI_ERR_TAG, "mine"), MPI_ERR_ARG);
    CHECK_OK(MPI_Remove_error_string(code));
    CHECK_OK(MPI_Remove_error_code(code));
    CHECK_OK(MPI_Remove_error_class(class));
    CHECK_CLASS(code, MPI_ERR_UNKNOWN);
    CHECK(strstr(text_of(MPI_ERR_TAG), "MPI_ERR_TAG"));
}

static jmp_buf catcher;

/* The first half of a C++ throw looks for a frame that stops it. Any of the library's would end
 * the process. With none there, a jump does what the second half would. */
static void throw(MPI_Comm *comm, int *code, ...)
{
    static struct _Unwind_Exception exception;
    listen(comm, code);
    CHECK_EQ(_Unwind_RaiseException(&exception), _URC_END_OF_STACK);
    longjmp(catcher, 1);
}

#define THROWS(class, call) do { \
    if (!setjmp(catcher)) FAIL("%s returned %d", #call, call); \
    CHECK_CLASS(heard_code, class); \
} while (0)

THREADED_CASE(a_handler_may_throw)
{
    static int pair[2];
    static MPI_Request request;
    install(WORLD, throw);
    for (int round = 0; round < 2; round++) {
        THROWS(MPI_ERR_TAG, MPI_Send(pair, 2, MPI_INT, 0, -5, WORLD));
        MPI_Send(pair, 2, MPI_INT, 0, 0, WORLD);
        MPI_Irecv(pair, 1, MPI_INT, 0, 0, WORLD, &request);
        THROWS(MPI_ERR_TRUNCATE, MPI_Wait(&request, MPI_STATUS_IGNORE));
        THROWS(MPI_ERR_INFO_NOKEY, MPI_Info_delete(MPI_INFO_ENV, "absent"));
        THROWS(MPI_ERR_IO, MPI_Comm_call_errhandler(WORLD, MPI_ERR_IO));
    }
}

static void check_phase(int initialized, int finalized)
{
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int flag, other;
    MPI_Initialized(&flag);
    MPI_Finalized(&other);
    CHECK(flag == initialized && other == finalized);
    MPI_Get_version(&flag, &other);
    CHECK(flag == 5 && other == 0);
    MPI_Get_library_version(text, &flag);
    CHECK(strstr(text, "MPICH Version:") == text && strstr(text, "\nMuster "));
    CHECK(strstr(text_of(MPI_ERR_RANK), "rank"));
}

BARE_CASE(some_calls_work_at_any_time)
{
    int level = -1, provided;
    check_phase(0, 0);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &provided);
    MPI_Query_thread(&level);
    CHECK(provided == MPI_THREAD_SERIALIZED && level == provided);
    check_phase(1, 0);
    return_errors();
    CHECK_CLASS(MPI_Init(NULL, NULL), MPI_ERR_OTHER);
    MPI_Finalize();
    check_phase(1, 1);
}

/* The rest end their job, unless the initial error handler returns. */

CASE(bad_rank)
{
    if (argument) MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ABORT);
    if (rank == size - 1) CHECK_CLASS(MPI_Send(NULL, 0, MPI_INT, 7, 0, WORLD), MPI_ERR_RANK);
    MPI_Barrier(WORLD);
}

BARE_CASE(before_init)
{
    MPI_Comm_rank(WORLD, &rank);
}

BARE_CASE(after_finalize)
{
    MPI_Init(NULL, NULL);
    MPI_Finalize();
    CHECK_CLASS(MPI_Barrier(WORLD), MPI_ERR_OTHER);
}
