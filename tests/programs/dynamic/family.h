/* For cases that spawn their own program, whose children then run the same case. */
#ifndef FAMILY_H
#define FAMILY_H

#include "../library/cases.h"
#include <errno.h>

#define SELF MPI_COMM_SELF

static inline char *own_program(void)
{
    static char path[PATH_MAX];
    if (!*path) CHECK(readlink("/proc/self/exe", path, sizeof path - 1) > 0);
    return path;
}

static inline MPI_Comm parents(void)
{
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    return parent;
}

static inline int spawn_with(const char *name, const char *word, int count, MPI_Info info,
                             MPI_Comm comm, MPI_Comm *children)
{
    char *words[] = {(char *)name, (char *)word, NULL};
    return MPI_Comm_spawn(own_program(), words, count, info, 0, comm, children, MPI_ERRCODES_IGNORE);
}

/* The intercommunicator: to new children in the first job, and to the parents in those. */
#define RELATIVES(count, comm) relatives(__func__, count, comm)

static inline MPI_Comm relatives(const char *name, int count, MPI_Comm comm)
{
    MPI_Comm other = parents();
    if (other == MPI_COMM_NULL) CHECK_OK(spawn_with(name, argument, count, MPI_INFO_NULL, comm, &other));
    return other;
}

/* From keys and values in turn, up to a null pointer. */
static inline MPI_Info info_of(const char *key, ...)
{
    MPI_Info info;
    va_list rest;
    MPI_Info_create(&info);
    va_start(rest, key);
    for (; key; key = va_arg(rest, const char *)) MPI_Info_set(info, key, va_arg(rest, const char *));
    va_end(rest);
    return info;
}

static inline int rank_in(MPI_Comm comm)
{
    int own;
    MPI_Comm_rank(comm, &own);
    return own;
}

static inline int peers_in(MPI_Comm comm)
{
    int is_inter, count;
    MPI_Comm_test_inter(comm, &is_inter);
    (is_inter ? MPI_Comm_remote_size : MPI_Comm_size)(comm, &count);
    return count;
}

static inline MPI_Comm merged(MPI_Comm inter, int high)
{
    MPI_Comm all;
    CHECK_OK(MPI_Intercomm_merge(inter, high, &all));
    return all;
}

/* Trades a message with each peer. */
static inline void all_pairs(MPI_Comm comm, long bytes)
{
    int own = rank_in(comm), count = peers_in(comm);
    char *out = allocate(count * bytes), *in = allocate(count * bytes);
    MPI_Request requests[2 * count];
    for (int peer = 0; peer < count; peer++) {
        fill(out + peer * bytes, bytes, 16 * own + peer);
        CHECK_OK(MPI_Irecv(in + peer * bytes, bytes, MPI_BYTE, peer, 7, comm, &requests[2 * peer]));
        CHECK_OK(MPI_Isend(out + peer * bytes, bytes, MPI_BYTE, peer, 7, comm, &requests[2 * peer + 1]));
    }
    for (int i = 0; i < 2 * count; i++) CHECK_OK(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
    for (int peer = 0; peer < count; peer++) CHECK_FILLED(in + peer * bytes, bytes, 16 * peer + own);
    free(out);
    free(in);
}

/* A call fails with this class, and its message holds `part`. */
#define CHECK_SAYS(call, class, part) do { \
    char text_[MPI_MAX_ERROR_STRING]; \
    int code_ = (call), found_, length_; \
    MPI_Error_class(code_, &found_); \
    MPI_Error_string(code_, text_, &length_); \
    CHECK_MSG(found_ == (class) && strstr(text_, part), "%s gave: %s", #call, text_); \
} while (0)

/* Waits for what other processes do in their own time. The job's time limit ends a hang. */
#define AWAIT(condition) do { \
    for (int flag_; !(condition); usleep(2000)) \
        MPI_Iprobe(0, 0, SELF, &flag_, MPI_STATUS_IGNORE); \
} while (0)

#endif
