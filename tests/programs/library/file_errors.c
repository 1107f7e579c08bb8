/* Files that fail. This program's own pread, pwrite and fdatasync stand between the library and Linux. */
#include "files.h"
#include <errno.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { DIES = -1 };
/* On this rank, the call that has this many before it fails with `failure`. */
static atomic_int calls, failing_call = -1, failure, grudging;

/* When this rank last wrote, or tried to, on a clock that all of the test's hosts share. */
static _Atomic double last_write;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

/* How much a call may move, or -1 with errno set. */
static long meddle(size_t count)
{
    int call = calls++;
    if (call == failing_call && failure == DIES) raise(SIGKILL);
    if (call == failing_call) return errno = failure, -1;
    if (grudging && call % 50 == 1) return errno = call % 200 == 1 ? EAGAIN : EINTR, -1;
    return grudging ? (long)(count + 1) / 2 : (long)count;
}

ssize_t pread(int fd, void *data, size_t count, off_t offset)
{
    long allowed = meddle(count);
    return allowed < 0 ? -1 : syscall(SYS_pread64, fd, data, allowed, offset);
}

ssize_t pwrite(int fd, const void *data, size_t count, off_t offset)
{
    long allowed = meddle(count);
    last_write = now();
    return allowed < 0 ? -1 : syscall(SYS_pwrite64, fd, data, allowed, offset);
}

int fdatasync(int fd) { return meddle(0) < 0 ? -1 : syscall(SYS_fdatasync, fd); }

static void fail_on(int culprit, int call, int error)
{
    calls = 0;
    failing_call = rank == culprit ? call : -1;
    failure = error;
}

static void check_words(int code, int count, const char *const *words)
{
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    while (count--) CHECK_MSG(strstr(text, words[count]), "\"%s\" lacks \"%s\"", text, words[count]);
}

#define CHECK_WORDS(code, ...) \
    check_words(code, LENGTH(((const char *[]){__VA_ARGS__})), (const char *[]){__VA_ARGS__})

/* On 4 ranks, each of the two aggregators has 300 rounds of 1,024 bytes. */
enum { ROUNDS = 300, RECORD = 64, MINE = 2 * ROUNDS * 1024 / 4 };
static const char AGGREGATED[] = "romio_cb_read=enable romio_cb_write=enable cb_nodes=2 cb_buffer_size=2048";
static unsigned char data[MINE];

CASE(an_aggregators_error_reaches_all)
{
    static const int errors[][2] = {{EIO, MPI_ERR_IO}, {ENOSPC, MPI_ERR_NO_SPACE}, {EDQUOT, MPI_ERR_QUOTA}};
    MPI_File file = open_file("data", NEW_FILE, AGGREGATED);
    interleave(file, RECORD, 0);
    CHECK_OK(write_in(AT_ALL, file, fill(data, MINE, rank), MINE, IGNORE));
    CHECK_EQ(calls > 0, rank < 2);
    for (int trial = 0; trial < 2 * 3 * 3 * 3; trial++) {
        int reads = trial % 2, round = (int[]){0, ROUNDS / 2, ROUNDS - 1}[trial / 2 % 3];
        const int *error = errors[trial / 6 % 3];
        char place[100];
        sprintf(place, "%s at offset %d of /", reads ? "reading" : "writing", (2 * round + 1) * 1024);
        fail_on(1, round, error[0]);
        int code = (reads ? read_in : write_in)(AT_ALL + trial / 18, file, fill(data, MINE, rank), MINE, IGNORE);
        CHECK_CLASS(code, error[1]);
        CHECK_WORDS(code, "rank 1: ", strerror(error[0]), place, "/data");
        if (rank == 1) CHECK_EQ(calls, round + 1);
    }
    fail_on(-1, 0, 0);
    CHECK_OK(read_in(AT_ALL, file, memset(data, 0, MINE), MINE, IGNORE));
    CHECK_FILLED(data, MINE, rank);
    CHECK_OK(MPI_File_close(&file));
}

CASE(an_error_with_no_aggregator_or_in_a_sync_reaches_all)
{
    MPI_File file = open_file("data", NEW_FILE, "romio_cb_write=disable");
    interleave(file, 4096, 0);
    fail_on(2, 3, EDQUOT);
    CHECK_CLASS(write_in(AT_ALL, file, data, MINE, IGNORE), MPI_ERR_QUOTA);
    fail_on(2, 3, ENOSPC);
    CHECK_CLASS(write_in(IAT, file, data, MINE, IGNORE), rank == 2 ? MPI_ERR_NO_SPACE : MPI_SUCCESS);
    fail_on(3, 0, EIO);
    CHECK_CLASS(MPI_File_sync(file), MPI_ERR_IO);
    CHECK_OK(write_in(AT_ALL, file, data, MINE, IGNORE));
    fail_on(1, 0, ENOSPC);
    int code = MPI_File_close(&file);
    CHECK_CLASS(code, MPI_ERR_NO_SPACE);
    CHECK_WORDS(code, "rank 1: ", "syncing /");
    CHECK(file == MPI_FILE_NULL);
}

CASE(short_and_interrupted_calls_lose_nothing)
{
    MPI_File file = open_file("data", NEW_FILE, AGGREGATED);
    interleave(file, 4096, 0);
    grudging = 1;
    for (int form = AT; form <= AT_ALL; form += AT_ALL) {
        CHECK_OK(write_in(form, file, fill(data, MINE, rank + form), MINE, IGNORE));
        CHECK_OK(read_in(AT_ALL - form, file, memset(data, 0, MINE), MINE, IGNORE));
        CHECK_FILLED(data, MINE, rank + form);
    }
    grudging = 0;
    CHECK_OK(MPI_File_close(&file));
}

CASE(an_aggregator_dies)
{
    MPI_File file = open_file("data", NEW_FILE | MPI_MODE_DELETE_ON_CLOSE, AGGREGATED);
    interleave(file, RECORD, 0);
    CHECK_OK(write_in(AT_ALL, file, data, MINE, IGNORE));
    fail_on(0, ROUNDS / 2, DIES);
    CHECK_CLASS((strcmp(argument, "read") ? write_in : read_in)(AT_ALL, file, data, MINE, IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(MPI_File_write_shared(file, data, 1, MPI_BYTE, IGNORE), MPIX_ERR_PROC_FAILED);
    CHECK_OK(write_in(AT, file, data, 1, IGNORE));
    CHECK_CLASS(MPI_File_close(&file), MPIX_ERR_PROC_FAILED);
    return_errors();
    MPIX_Comm_agree(WORLD, &(int){0});
    CHECK(file == MPI_FILE_NULL && access("data", F_OK));
}

/* On 3 ranks. Rank 2 dies, and rank 1 turns to recovery in place of the call that rank 0 makes. */
CASE(no_call_waits_for_a_rank_that_recovers)
{
    MPI_Comm rest;
    MPI_File second, file = open_file("data", NEW_FILE, "");
    return_errors();
    if (rank == 2) usleep(50000), raise(SIGKILL);
    if (rank == 1) {
        CHECK_CLASS(MPI_Probe(2, 0, WORLD, IGNORE), MPIX_ERR_PROC_FAILED);
        CHECK_OK(MPIX_Comm_revoke(WORLD));
    } else {
        CHECK_CLASS(MPI_File_sync(file), MPIX_ERR_PROC_FAILED);
        CHECK_CLASS(write_in(AT_ALL, file, data, 1, IGNORE), MPIX_ERR_PROC_FAILED);
        CHECK(MPI_File_open(WORLD, "data", NEW_FILE, MPI_INFO_NULL, &second) != MPI_SUCCESS);
    }
    CHECK_OK(MPIX_Comm_shrink(WORLD, &rest));
    CHECK_CLASS(MPI_File_close(&file), MPIX_ERR_PROC_FAILED);
    CHECK_OK(MPI_File_open(rest, "data", NEW_FILE, MPI_INFO_NULL, &file));
    CHECK_OK(MPI_File_close(&file));
}

/* Nothing is injected. The write would take 1,024 rounds of each aggregator, and meets trouble
 * about halfway: the directory "full" holds 8 MiB, and with "limit" rank 1 may write no more. */
CASE(a_real_failure_reaches_all)
{
    int limited = !strcmp(argument, "limit");
    size_t bytes = 16 * MIB / size;
    MPI_File file = open_file(limited ? "data" : "full/data", NEW_FILE | MPI_MODE_DELETE_ON_CLOSE,
                              "romio_cb_write=enable cb_nodes=2 cb_config_list=*:* cb_buffer_size=16384");
    if (limited) CHECK(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){rank == 1 ? 8 * MIB : RLIM_INFINITY, RLIM_INFINITY}));
    char *lots = fill(allocate(bytes), bytes, rank);
    interleave(file, 1000, 0);
    int code = write_in(AT_ALL, file, lots, bytes, IGNORE), culprit, length;
    double end = now(), trouble = last_write;
    CHECK_CLASS(code, limited ? MPI_ERR_IO : MPI_ERR_NO_SPACE);
    CHECK_WORDS(code, strerror(limited ? EFBIG : ENOSPC), "writing at offset ", "/data");
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &length);
    CHECK_EQ(sscanf(text, "MPI_File_write_at_all_c: rank %d", &culprit), 1);
    MPI_Bcast(&culprit, 1, MPI_INT, 3, WORLD);
    MPI_Bcast(&trouble, 1, MPI_DOUBLE, culprit, WORLD);
    CHECK_MSG(end - trouble < 1, "the error took %f s to get here", end - trouble);
    int most;
    MPI_Allreduce(&(int){calls}, &most, 1, MPI_INT, MPI_MAX, WORLD);
    CHECK(most > 300);
    MPI_Barrier(WORLD);
    CHECK_OK(MPI_File_set_size(file, 0));
    CHECK_OK(write_in(AT_ALL, file, lots, 1000, IGNORE));
    CHECK_OK(MPI_File_close(&file));
}

static int open_code(const char *name, int amode)
{
    MPI_File file;
    int code = MPI_File_open(WORLD, name, amode, MPI_INFO_NULL, &file);
    CHECK_EQ(code == MPI_SUCCESS, file != MPI_FILE_NULL);
    return code ? code : MPI_File_close(&file);
}

CASE(an_open_fails_on_all_ranks_or_on_none)
{
    int last = rank == size - 1;
    CHECK_CLASS(open_code("new", MPI_MODE_RDWR), MPI_ERR_NO_SUCH_FILE);
    CHECK_OK(open_code("new", NEW_FILE | MPI_MODE_EXCL));
    CHECK_CLASS(open_code("new", NEW_FILE | MPI_MODE_EXCL), MPI_ERR_FILE_EXISTS);
    int code = open_code(last ? "elsewhere" : "new", NEW_FILE);
    CHECK_CLASS(code, MPI_ERR_NO_SUCH_FILE);
    CHECK_WORDS(code, "rank 3: ", "opening /", "/elsewhere");
    /* Not even root may read this. */
    CHECK_CLASS(open_code(last ? "/proc/sys/vm/drop_caches" : "new", MPI_MODE_RDONLY), MPI_ERR_ACCESS);
    CHECK_CLASS(open_code("new", MPI_MODE_RDONLY | (last ? MPI_MODE_CREATE : 0)), MPI_ERR_AMODE);
    CHECK_CLASS(open_code("new", MPI_MODE_RDONLY | MPI_MODE_RDWR), MPI_ERR_AMODE);
    CHECK_CLASS(open_code("new", last ? MPI_MODE_RDONLY : MPI_MODE_RDWR), MPI_ERR_NOT_SAME);
    CHECK_CLASS(open_code(last ? NULL : "new", MPI_MODE_RDWR), MPI_ERR_ARG);
    CHECK_CLASS(open_code(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    CHECK_CLASS(open_code("", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
}

CASE(one_ranks_bad_argument_leaves_nobody_waiting)
{
    int last = rank == size - 1;
    MPI_Offset bytes;
    MPI_File file = open_file("data", MPI_MODE_CREATE | MPI_MODE_WRONLY, "");
    for (int form = AT_ALL; form < FORMS; form++) {
        int code = write_in(form, file, data, last ? -1 : 1, IGNORE);
        CHECK_CLASS(code, MPI_ERR_COUNT);
        CHECK_WORDS(code, "count is -1");
        CHECK_CLASS(read_in(form, file, data, 1, IGNORE), MPI_ERR_ACCESS);
    }
    CHECK_CLASS(MPI_File_write_at_all(file, last ? LLONG_MAX : 0, data, 2, MPI_BYTE, IGNORE), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, last ? MPI_SHORT : MPI_INT, "native", MPI_INFO_NULL), MPI_ERR_TYPE);
    MPI_Datatype backwards;
    MPI_Type_indexed(2, (int[]){1, 1}, (int[]){last ? 3 : 0, 1}, MPI_INT, &backwards);
    MPI_Type_commit(&backwards);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, backwards, "native", MPI_INFO_NULL), MPI_ERR_IO);
    CHECK_CLASS(MPI_File_set_size(file, last), MPI_ERR_NOT_SAME);
    CHECK_CLASS(MPI_File_write_all_end(file, data, IGNORE), MPI_ERR_IO);
    CHECK_OK(MPI_File_get_size(file, &bytes));
    CHECK_EQ(bytes, 0);
    MPI_File stale = file;
    CHECK_OK(MPI_File_close(&file));
    CHECK_CLASS(MPI_File_sync(stale), MPI_ERR_FILE);
    CHECK_CLASS(MPI_File_close(&file), MPI_ERR_FILE);
    MPI_Datatype overlapping;
    MPI_Type_indexed(2, (int[]){3, 1}, (int[]){0, 1}, MPI_INT, &overlapping);
    MPI_Type_commit(&overlapping);
    file = open_file("data", MPI_MODE_RDONLY, "");
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, backwards, "native", MPI_INFO_NULL), MPI_ERR_IO);
    CHECK_OK(MPI_File_set_view(file, 0, MPI_INT, overlapping, "native", MPI_INFO_NULL));
    CHECK_OK(MPI_File_close(&file));
    file = open_file("data", NEW_FILE, "");
    CHECK_CLASS((last ? read_in : write_in)(AT_ALL, file, data, 1, IGNORE), MPI_ERR_NOT_SAME);
    CHECK_OK(MPI_File_close(&file));
}

static MPI_File heard_on;
static int heard;

static void listen(MPI_File *file, int *code, ...)
{
    heard_on = *file;
    MPI_Error_class(*code, &heard);
}

CASE(errors_go_to_the_files_handler)
{
    MPI_Errhandler handler;
    MPI_File_create_errhandler(listen, &handler);
    CHECK_OK(MPI_File_set_errhandler(MPI_FILE_NULL, handler));
    heard_on = (MPI_File)1;
    open_code("missing", MPI_MODE_RDONLY);
    CHECK(heard == MPI_ERR_NO_SUCH_FILE && heard_on == MPI_FILE_NULL);
    MPI_File file = open_file("data", NEW_FILE, "");
    CHECK_OK(MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL));
    fail_on(rank, 0, EDQUOT);
    write_in(IAT, file, data, 1, IGNORE);
    CHECK(heard == MPI_ERR_QUOTA && heard_on == file);
    return_errors();
    CHECK_CLASS(MPI_Comm_set_errhandler(WORLD, handler), MPI_ERR_ARG);
    CHECK_OK(MPI_File_close(&file));
}
