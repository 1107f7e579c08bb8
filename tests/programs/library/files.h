/* What the cases on files share. They run in an empty directory. */
#ifndef FILES_H
#define FILES_H

#include "cases.h"

#define NEW_FILE (MPI_MODE_CREATE | MPI_MODE_RDWR)
#define IGNORE MPI_STATUS_IGNORE

/* From words such as "key=value other=1". */
static inline MPI_Info make_hints(const char *words)
{
    MPI_Info info;
    char key[64], value[64];
    MPI_Info_create(&info);
    for (int used; sscanf(words, " %63[^=]=%63s%n", key, value, &used) == 2; words += used)
        MPI_Info_set(info, key, value);
    return info;
}

static inline MPI_File open_file(const char *name, int amode, const char *hints)
{
    MPI_File file;
    MPI_Info info = make_hints(hints);
    CHECK_OK(MPI_File_open(WORLD, name, amode, info, &file));
    MPI_Info_free(&info);
    return file;
}

/* The ranks take turns, with `record` bytes each and then `hole` bytes that are nobody's. */
static inline void interleave(MPI_File file, int record, int hole)
{
    MPI_Datatype run, filetype;
    MPI_Type_contiguous(record, MPI_BYTE, &run);
    MPI_Type_create_resized(run, 0, (MPI_Aint)size * (record + hole), &filetype);
    MPI_Type_commit(&filetype);
    CHECK_OK(MPI_File_set_view(file, (MPI_Offset)rank * (record + hole), MPI_BYTE, filetype, "native",
                               MPI_INFO_NULL));
    MPI_Type_free(&run);
    MPI_Type_free(&filetype);
}

enum form {
    AT, IAT, INDIVIDUAL, IINDIVIDUAL, SHARED, ISHARED,
    AT_ALL, IAT_ALL, AT_ALL_SPLIT, ALL, IALL, ALL_SPLIT, ORDERED, ORDERED_SPLIT, FORMS
};

/* Bytes from the start of the view, or from a pointer. Every form ends in this call. */
#define DEFINE_ACCESS(name, verb) \
    static inline int name(enum form form, MPI_File file, void *data, MPI_Count count, MPI_Status *status) \
    { \
        MPI_Request request; \
        int code; \
        switch (form) { \
        case AT: return MPI_File_##verb##_at_c(file, 0, data, count, MPI_BYTE, status); \
        case INDIVIDUAL: return MPI_File_##verb(file, data, count, MPI_BYTE, status); \
        case SHARED: return MPI_File_##verb##_shared(file, data, count, MPI_BYTE, status); \
        case AT_ALL: return MPI_File_##verb##_at_all_c(file, 0, data, count, MPI_BYTE, status); \
        case ALL: return MPI_File_##verb##_all(file, data, count, MPI_BYTE, status); \
        case ORDERED: return MPI_File_##verb##_ordered(file, data, count, MPI_BYTE, status); \
        case AT_ALL_SPLIT: \
            code = MPI_File_##verb##_at_all_begin(file, 0, data, count, MPI_BYTE); \
            return code ? code : MPI_File_##verb##_at_all_end(file, data, status); \
        case ALL_SPLIT: \
            code = MPI_File_##verb##_all_begin(file, data, count, MPI_BYTE); \
            return code ? code : MPI_File_##verb##_all_end(file, data, status); \
        case ORDERED_SPLIT: \
            code = MPI_File_##verb##_ordered_begin(file, data, count, MPI_BYTE); \
            return code ? code : MPI_File_##verb##_ordered_end(file, data, status); \
        case IAT: code = MPI_File_i##verb##_at(file, 0, data, count, MPI_BYTE, &request); break; \
        case IINDIVIDUAL: code = MPI_File_i##verb(file, data, count, MPI_BYTE, &request); break; \
        case ISHARED: code = MPI_File_i##verb##_shared(file, data, count, MPI_BYTE, &request); break; \
        case IAT_ALL: code = MPI_File_i##verb##_at_all(file, 0, data, count, MPI_BYTE, &request); break; \
        default: code = MPI_File_i##verb##_all(file, data, count, MPI_BYTE, &request); \
        } \
        return code ? code : MPI_Wait(&request, status); \
    }

DEFINE_ACCESS(read_in, read)
DEFINE_ACCESS(write_in, write)

static inline MPI_Count count_of(const MPI_Status *status)
{
    MPI_Count count;
    MPI_Get_count_c(status, MPI_BYTE, &count);
    return count;
}

/* The first `bytes` of a file, with no MPI. It must have exactly as many. */
static inline unsigned char *contents(const char *name, size_t bytes)
{
    unsigned char *data = allocate(bytes);
    FILE *stream = fopen(name, "r");
    CHECK(stream);
    CHECK_EQ(fread(data, 1, bytes + 1, stream), bytes);
    fclose(stream);
    return data;
}

/* Rank 0 makes a file of the pattern, with no MPI. */
static inline void make_file(const char *name, size_t bytes, int seed)
{
    MPI_Barrier(WORLD);
    if (rank == 0) {
        FILE *stream = fopen(name, "w");
        void *data = fill(allocate(bytes), bytes, seed);
        CHECK(stream && fwrite(data, 1, bytes, stream) == bytes && !fclose(stream));
        free(data);
    }
    MPI_Barrier(WORLD);
}

#endif
