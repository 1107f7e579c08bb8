/* Files that work. */
#include "files.h"
#include "outside.h"
#include <sys/stat.h>

static const char *const WAYS[] = {
    "",
    "romio_cb_read=enable romio_cb_write=enable cb_buffer_size=1000 cb_nodes=2",
    "romio_cb_read=disable romio_cb_write=disable romio_ds_read=disable",
};

CASE(a_read_stops_at_the_end_of_the_file)
{
    make_file("short", 10, 0);
    for (int way = 0; way < LENGTH(WAYS); way++) {
        MPI_File file = open_file("short", MPI_MODE_RDONLY, WAYS[way]);
        for (int form = 0; form < 2 * FORMS; form++) {
            /* Every rank sees all of the file, or else two bytes of every three. */
            int holes = form / FORMS, expected = holes ? 7 : 10;
            MPI_Datatype two, filetype;
            MPI_Type_contiguous(2, MPI_BYTE, &two);
            MPI_Type_create_resized(two, 0, 2 + holes, &filetype);
            MPI_Type_commit(&filetype);
            CHECK_OK(MPI_File_set_view(file, 0, MPI_BYTE, filetype, "native", MPI_INFO_NULL));
            unsigned char data[100];
            MPI_Status status;
            memset(data, 0xee, sizeof data);
            enum form kind = form % FORMS;
            int shared = kind == SHARED || kind == ISHARED;
            if (shared && rank != 0) MPI_Barrier(WORLD);
            CHECK_OK(read_in(kind, file, data, sizeof data, &status));
            if (shared && rank == 0) MPI_Barrier(WORLD);
            if ((shared || kind >= ORDERED) && rank != 0) expected = 0;
            CHECK_EQ(count_of(&status), expected);
            for (int i = 0; i < LENGTH(data); i++)
                CHECK_EQ(data[i], i < expected ? pattern(i + holes * (i / 2), 0) : 0xee);
        }
        CHECK_OK(MPI_File_close(&file));
    }
}

CASE(holes_keep_their_bytes)
{
    enum { RECORD = 13, HOLE = 5, RECORDS = 700, MINE = RECORD * RECORDS };
    static unsigned char data[MINE], back[MINE];
    size_t bytes = (size_t)size * RECORDS * (RECORD + HOLE);
    for (int way = 0; way < LENGTH(WAYS); way++) {
        for (int form = 0; form < ORDERED; form++) {
            if (form == SHARED || form == ISHARED) continue;
            make_file("holes", bytes, 99);
            MPI_File file = open_file("holes", MPI_MODE_WRONLY, WAYS[way]);
            MPI_Status status;
            interleave(file, RECORD, HOLE);
            CHECK_OK(write_in(form, file, fill(data, MINE, rank), MINE, &status));
            CHECK_EQ(count_of(&status), MINE);
            CHECK_OK(MPI_File_close(&file));
            unsigned char *all = contents("holes", bytes);
            for (size_t at = 0; at < bytes; at++) {
                size_t turn = at / (RECORD + HOLE), within = at % (RECORD + HOLE);
                CHECK_EQ(all[at], within < RECORD ? pattern(turn / size * RECORD + within, turn % size)
                                                  : pattern(at, 99));
            }
            free(all);
            file = open_file("holes", MPI_MODE_RDONLY, WAYS[way]);
            interleave(file, RECORD, HOLE);
            CHECK_OK(read_in(form, file, memset(back, 0, MINE), MINE, IGNORE));
            CHECK_FILLED(back, MINE, rank);
            CHECK_OK(MPI_File_close(&file));
        }
    }
}

/* Only the last rank has data, in a type of 100 levels. The others have no count or no filetype. */
CASE(ranks_with_nothing_take_part)
{
    enum { LEVELS = 100 };
    MPI_Datatype nested = MPI_INT, empty;
    for (int level = 1; level < LEVELS; level++)
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_INT, nested}, &nested);
    MPI_Type_contiguous(0, MPI_INT, &empty);
    MPI_Type_commit(&nested);
    MPI_Type_commit(&empty);
    int last = rank == size - 1, data[LEVELS], back[LEVELS] = {0};
    for (int way = 0; way < LENGTH(WAYS); way++) {
        MPI_File file = open_file("nested", NEW_FILE | MPI_MODE_DELETE_ON_CLOSE, WAYS[way]);
        MPI_Offset bytes;
        CHECK_OK(MPI_File_set_view(file, 0, MPI_INT, last || rank % 2 ? nested : empty, "native", MPI_INFO_NULL));
        CHECK_OK(MPI_File_write_all(file, NULL, 0, MPI_INT, IGNORE));
        CHECK_OK(MPI_File_write_all(file, fill(data, sizeof data, way), last ? LEVELS : 0, MPI_INT, IGNORE));
        CHECK_OK(MPI_File_read_at_all(file, 0, back, last ? LEVELS : 0, MPI_INT, IGNORE));
        if (last) CHECK_FILLED(back, sizeof back, way);
        CHECK_OK(MPI_File_get_size(file, &bytes));
        CHECK_EQ(bytes, 8 * LEVELS - 4);
        CHECK_OK(MPI_File_close(&file));
        CHECK(access("nested", F_OK));
        MPI_Barrier(WORLD);
    }
}

CASE(more_than_2_gib_at_once)
{
    size_t bytes = 2560 * MIB;
    uint64_t *data = allocate(bytes);
    MPI_Status status;
    for (int form = AT; form <= AT_ALL; form += AT_ALL) {
        MPI_File file = open_file("huge", NEW_FILE | MPI_MODE_DELETE_ON_CLOSE, "romio_cb_read=enable romio_cb_write=enable");
        for (size_t i = 0; i < bytes / 8; i++) data[i] = i + form;
        long before = peak_memory();
        CHECK_OK(write_in(form, file, data, bytes, &status));
        CHECK_EQ(count_of(&status), bytes);
        CHECK_OK(read_in(AT_ALL - form, file, memset(data, 0, bytes), bytes, &status));
        CHECK_EQ(count_of(&status), bytes);
        for (size_t i = 0; i < bytes / 8; i++) CHECK_EQ(data[i], i + form);
        CHECK_MSG(peak_memory() - before < 16 * MIB, "memory grew by %ld", peak_memory() - before);
        CHECK_OK(MPI_File_close(&file));
    }
}

/* Rank 0, which keeps the pointers, is outside MPI meanwhile. */
CASE(shared_pointers_leave_no_gap_and_no_side_file)
{
    enum { RECORDS = 200 };
    share_pids();
    make_file("log", 0, 0);
    MPI_File file = open_file("log", MPI_MODE_RDWR, ""), other = open_file("log", MPI_MODE_RDONLY, "");
    MPI_Offset position;
    for (int writers = 1; rank == 0 && writers < size; writers++) stay_outside();
    for (int i = 0; i < RECORDS; i++)
        CHECK_OK(write_in(i % 2 ? SHARED : ISHARED, file, (int[]){rank, i}, 8, IGNORE));
    if (rank != 0) call_back(0);
    CHECK_OK(MPI_File_write_ordered(file, (int[]){rank, RECORDS}, 2, MPI_INT, IGNORE));
    CHECK_OK(MPI_File_get_position_shared(file, &position));
    CHECK_EQ(position, 8 * size * (RECORDS + 1));
    CHECK_OK(MPI_File_get_position_shared(other, &position));
    CHECK_EQ(position, 0);
    CHECK_EQ(count_entries("."), 3);
    int *next = allocate(size * sizeof *next), (*records)[2] = (void *)contents("log", 8 * size * (RECORDS + 1));
    for (int i = 0; i < size * (RECORDS + 1); i++) CHECK_EQ(records[i][1], next[records[i][0]]++);
    CHECK_OK(MPI_File_seek_shared(other, -8 * size, MPI_SEEK_END));
    CHECK_OK(MPI_File_read_ordered(other, records, 2, MPI_INT, IGNORE));
    CHECK(records[0][0] == rank && records[0][1] == RECORDS);
    CHECK_OK(MPI_File_close(&file));
    CHECK_OK(MPI_File_close(&other));
}

CASE(shared_pointers_work_where_nothing_can_be_written)
{
    CHECK(access(".", W_OK));
    MPI_File file = open_file("digits", MPI_MODE_RDONLY, "");
    char digit;
    int seen = 0;
    CHECK_OK(MPI_File_read_shared(file, &digit, 1, MPI_CHAR, IGNORE));
    MPI_Allreduce(&(int){1 << (digit - '0')}, &seen, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQ(seen, (1 << size) - 1);
    CHECK_OK(MPI_File_close(&file));
}

CASE(nonblocking_calls_go_on_while_the_program_computes)
{
    enum { BYTES = 3 * MIB };
    char *data = fill(allocate(BYTES), BYTES, rank);
    MPI_Request request;
    share_pids();
    MPI_File file = open_file("behind", NEW_FILE, "romio_cb_write=enable cb_buffer_size=100000");
    interleave(file, 1000, 0);
    CHECK_OK(MPI_File_iwrite_all(file, data, BYTES, MPI_BYTE, &request));
    if (rank != 0) stay_outside();
    CHECK_OK(MPI_Wait(&request, IGNORE));
    for (int other = 1; rank == 0 && other < size; other++) call_back(other);
    CHECK_OK(MPI_File_read_at(file, 0, memset(data, 0, BYTES), BYTES, MPI_BYTE, IGNORE));
    CHECK_FILLED(data, BYTES, rank);
    CHECK_OK(MPI_File_close(&file));
}

/* All ranks write and read the same runs. No read may see two writers. */
CASE(atomic_mode_keeps_calls_whole)
{
    int data[300];
    MPI_Datatype filetype;
    MPI_Type_create_resized(MPI_INT, 0, 8, &filetype);
    MPI_Type_commit(&filetype);
    MPI_File file = open_file("atomic", NEW_FILE, "romio_ds_read=disable");
    CHECK_OK(MPI_File_set_view(file, 0, MPI_INT, filetype, "native", MPI_INFO_NULL));
    CHECK_OK(MPI_File_set_atomicity(file, 1));
    for (int round = 0; round < 100; round++) {
        for (int i = 0; i < LENGTH(data); i++) data[i] = round * size + rank;
        CHECK_OK(write_in(round % 3 ? AT : IAT_ALL, file, data, sizeof data, IGNORE));
        CHECK_OK(read_in(AT, file, data, sizeof data, IGNORE));
        for (int i = 0; i < LENGTH(data); i++) CHECK_EQ(data[i], data[0]);
    }
    CHECK_OK(MPI_File_close(&file));
}

CASE(pointers_sizes_and_modes)
{
    MPI_Offset at;
    struct stat status;
    MPI_File file = open_file("ufs:modes", NEW_FILE | MPI_MODE_EXCL, "file_perm=0600");
    CHECK(!stat("modes", &status) && (status.st_mode & 0777) == 0600);
    CHECK_OK(MPI_File_preallocate(file, 1000));
    CHECK_OK(MPI_File_set_size(file, 20 * size + 1));
    interleave(file, 4, 1);
    CHECK_OK(MPI_File_seek(file, -1, MPI_SEEK_END));
    CHECK_OK(MPI_File_get_position(file, &at));
    CHECK_EQ(at, rank == 0 ? 16 : 15);
    CHECK_OK(MPI_File_get_byte_offset(file, 6, &at));
    CHECK_EQ(at, 5 * size + 5 * rank + 2);
    CHECK_CLASS(MPI_File_seek(file, -100, MPI_SEEK_CUR), MPI_ERR_ARG);
    CHECK_OK(MPI_File_close(&file));

    file = open_file("nfs:modes", MPI_MODE_WRONLY | MPI_MODE_APPEND | MPI_MODE_SEQUENTIAL, "");
    CHECK_CLASS(MPI_File_write(file, "x", 1, MPI_CHAR, IGNORE), MPI_ERR_UNSUPPORTED_OPERATION);
    CHECK_OK(MPI_File_write_shared(file, "x", 1, MPI_CHAR, IGNORE));
    CHECK_OK(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    CHECK_OK(MPI_File_write_ordered(file, &rank, 1, MPI_INT, IGNORE));
    CHECK_OK(MPI_File_close(&file));
    CHECK(!memcmp(contents("modes", 25 * size + 1) + 21 * size + 1 + 4 * rank, &rank, 4));
    MPI_Barrier(WORLD);
    if (rank == 0) CHECK_OK(MPI_File_delete("lustre:modes", MPI_INFO_NULL));
    if (rank == 0) CHECK_CLASS(MPI_File_delete("modes", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
}

static void check_hints(MPI_File file, const char *words)
{
    MPI_Info in_force, expected = make_hints(words);
    char key[MPI_MAX_INFO_KEY], found[100], wanted[100];
    int keys, flag;
    CHECK_OK(MPI_File_get_info(file, &in_force));
    MPI_Info_get_nkeys(expected, &keys);
    while (keys--) {
        MPI_Info_get_nthkey(expected, keys, key);
        MPI_Info_get_string(expected, key, &(int){sizeof wanted}, wanted, &flag);
        MPI_Info_get_string(in_force, key, &(int){sizeof found}, found, &flag);
        CHECK_STR(flag ? found : "none", wanted);
    }
}

/* On 4 ranks. */
CASE(hints_in_force_are_reported)
{
    MPI_File file = open_file("hints", NEW_FILE, "cb_nodes=9 cb_buffer_size=x romio_ds_write=enable other=1");
    check_hints(file, "cb_nodes=4 cb_buffer_size=2097152 romio_ds_write=disable other=none filename=hints "
                      "collective_buffering=true romio_cb_read=automatic striping_unit=none");
    CHECK_OK(MPI_File_set_info(file, make_hints("cb_config_list=*:3 romio_cb_write=ENABLE cb_buffer_size=512")));
    check_hints(file, "cb_nodes=3 cb_config_list=*:3 romio_cb_write=enable cb_buffer_size=512");
    const char *words = rank == 1 ? "striping_factor=4 striping_unit=65536 collective_buffering=false" : "";
    CHECK_OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", make_hints(words)));
    check_hints(file, "cb_nodes=2 striping_unit=65536 collective_buffering=false romio_cb_write=disable");
    CHECK_OK(MPI_File_close(&file));
}

/* A long takes 4 bytes there, and so distances in longs shrink. */
CASE(external32_is_big_endian_and_scales_views)
{
    MPI_Datatype filetype;
    MPI_Aint extent;
    MPI_Status status;
    long back[3] = {0, 0, 7};
    MPI_Type_create_subarray_c(1, (MPI_Count[]){size}, (MPI_Count[]){1}, (MPI_Count[]){rank}, MPI_ORDER_C,
                               MPI_LONG, &filetype);
    MPI_Type_commit(&filetype);
    MPI_File file = open_file("portable", NEW_FILE, WAYS[1]);
    CHECK_OK(MPI_File_set_view(file, 0, MPI_LONG, filetype, "external32", MPI_INFO_NULL));
    CHECK_OK(MPI_File_get_type_extent(file, filetype, &extent));
    CHECK_EQ(extent, 4 * size);
    CHECK_OK(MPI_File_write_all(file, (long[]){0x01020300 + rank, -2}, 2, MPI_LONG, &status));
    CHECK_EQ(count_of(&status), 2 * sizeof(long));
    unsigned char *all = contents("portable", 8 * size);
    CHECK(!memcmp(all + 4 * rank, (char[]){1, 2, 3, rank}, 4) && !memcmp(all + 4 * size, "\xff\xff\xff\xfe", 4));
    MPI_Type_contiguous(3, MPI_LONG, &filetype);
    MPI_Type_commit(&filetype);
    CHECK_OK(MPI_File_read_at_all(file, 0, back, 1, filetype, &status));
    CHECK(count_of(&status) == 2 * sizeof(long) && back[0] == 0x01020300 + rank && back[1] == -2 && back[2] == 7);
    CHECK_OK(MPI_File_close(&file));
}

static pthread_t main_thread;

static int one_byte(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    *extent = 1;
    return type == MPI_INT && state == &main_thread ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int narrow(void *user, MPI_Datatype type, int count, void *file, MPI_Offset at, void *state)
{
    CHECK(type == MPI_INT && state == &main_thread);
    for (int i = 0; i < count; i++) ((char *)file)[i] = ((int *)user)[at + i];
    return ((int *)user)[at] < 128 ? MPI_SUCCESS : MPI_ERR_OTHER;
}

static int widen(void *user, MPI_Datatype type, int count, void *file, MPI_Offset at, void *state)
{
    CHECK(type == MPI_INT && state == &main_thread && pthread_equal(pthread_self(), main_thread));
    for (int i = 0; i < count; i++) ((int *)user)[at + i] = ((char *)file)[i];
    return MPI_SUCCESS;
}

CASE(a_programs_own_representation)
{
    MPI_Request request;
    MPI_Status status;
    int back[3] = {0};
    main_thread = pthread_self();
    CHECK_OK(MPI_Register_datarep("bytes", widen, narrow, one_byte, &main_thread));
    CHECK_CLASS(MPI_Register_datarep("bytes", widen, narrow, one_byte, NULL), MPI_ERR_DUP_DATAREP);
    MPI_File file = open_file("narrow", NEW_FILE, "");
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "bits", MPI_INFO_NULL), MPI_ERR_UNSUPPORTED_DATAREP);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_LONG, MPI_LONG, "bytes", MPI_INFO_NULL), MPI_ERR_CONVERSION);
    CHECK_OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "bytes", MPI_INFO_NULL));
    CHECK_CLASS(MPI_File_write_at_all(file, 0, &(int){rank ? 1 : 999}, 1, MPI_INT, IGNORE), MPI_ERR_CONVERSION);
    CHECK_OK(MPI_File_write_ordered(file, (int[]){'a' + rank, '.'}, 2, MPI_INT, IGNORE));
    CHECK(!memcmp(contents("narrow", 2 * size), "a.b.", 4));
    CHECK_OK(MPI_File_iread_at(file, 2 * size - 2, back, 3, MPI_INT, &request));
    usleep(50000);
    CHECK_OK(MPI_Wait(&request, &status));
    CHECK(count_of(&status) == 8 && back[0] == 'a' + size - 1 && back[1] == '.' && back[2] == 0);
    CHECK_OK(MPI_File_close(&file));
}

static int refuse(void *user, MPI_Datatype type, int count, void *file, MPI_Offset at, void *state)
{
    (void)user, (void)type, (void)count, (void)file, (void)at, (void)state;
    return MPI_ERR_OTHER;
}

CASE(sync_and_close_complete_freed_requests)
{
    enum { COUNT = 1 << 18 };
    static int out[COUNT], back[COUNT];
    MPI_Request request;
    for (int i = 0; i < COUNT; i++) out[i] = i + rank;
    MPI_File file = open_file("freed", NEW_FILE, "");
    CHECK_OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "external32", MPI_INFO_NULL));
    CHECK_OK(MPI_File_iwrite_at(file, rank * COUNT, out, COUNT, MPI_INT, &request));
    CHECK_OK(MPI_Request_free(&request));
    CHECK_OK(MPI_File_sync(file));
    for (int at = 0; at < COUNT; at += COUNT / 8) {
        CHECK_OK(MPI_File_iread_at(file, rank * COUNT + at, back + at, COUNT / 8, MPI_INT, &request));
        CHECK_OK(MPI_Request_free(&request));
    }
    CHECK_OK(MPI_File_close(&file));
    CHECK(!memcmp(back, out, sizeof out));

    CHECK_OK(MPI_Register_datarep("unreadable", refuse, narrow, one_byte, &main_thread));
    file = open_file("freed", MPI_MODE_RDONLY, "");
    CHECK_OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "unreadable", MPI_INFO_NULL));
    CHECK_OK(MPI_File_iread(file, back, 4, MPI_INT, &request));
    CHECK_OK(MPI_Request_free(&request));
    CHECK_CLASS(MPI_File_close(&file), MPI_ERR_CONVERSION);
    CHECK(file == MPI_FILE_NULL);
}

CASE(a_closed_file_leaves_nothing_behind)
{
    long memory = 0, descriptors = count_entries("/proc/self/fd");
    for (int round = 0; round < 3000; round++) {
        if (round == 500) memory = peak_memory();
        MPI_File file = open_file("again", NEW_FILE | MPI_MODE_DELETE_ON_CLOSE, "romio_cb_write=enable");
        CHECK_OK(write_in(ORDERED_SPLIT, file, &round, sizeof round, IGNORE));
        CHECK_OK(MPI_File_close(&file));
    }
    CHECK_EQ(count_entries("/proc/self/fd"), descriptors);
    CHECK_MSG(peak_memory() - memory < MIB, "memory grew by %ld", peak_memory() - memory);
}
