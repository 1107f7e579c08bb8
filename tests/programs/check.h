/* Checks for test programs. A failure prints its place and exits, which ends the job. It makes no
 * MPI call, so it works before MPI_Init, after MPI_Finalize and when the library is at fault. */
#ifndef CHECK_H
#define CHECK_H

#include <dirent.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((noreturn, format(printf, 3, 4)))
static inline void check_failed(const char *file, int line, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *rank = getenv("PMI_RANK");
    fflush(stdout);
    fprintf(stderr, "%s:%d: rank %s: %s\n", file, line, rank ? rank : "0", text);
    _exit(99);
}

#define FAIL(...) check_failed(__FILE__, __LINE__, __VA_ARGS__)

/* The rest of the arguments are a printf message. */
#define CHECK_MSG(condition, ...) do { if (!(condition)) FAIL(__VA_ARGS__); } while (0)

#define CHECK(condition) CHECK_MSG(condition, "%s is false", #condition)

/* For integers. */
#define CHECK_EQ(actual, expected) do { \
    long long actual_ = (long long)(actual), expected_ = (long long)(expected); \
    CHECK_MSG(actual_ == expected_, "%s is %lld, not %lld", #actual, actual_, expected_); \
} while (0)

#define CHECK_STR(actual, expected) do { \
    const char *actual_ = (actual), *expected_ = (expected); \
    CHECK_MSG(!strcmp(actual_, expected_), "%s is \"%s\", not \"%s\"", #actual, actual_, expected_); \
} while (0)

/* An MPI call succeeds. */
#define CHECK_OK(call) CHECK_EQ(call, MPI_SUCCESS)

/* An MPI call returns an error of this class. It needs MPI_ERRORS_RETURN. */
#define CHECK_CLASS(call, expected) do { \
    int class_ = -1; \
    MPI_Error_class((call), &class_); \
    CHECK_MSG(class_ == (expected), "%s gave class %d, not %s", #call, class_, #expected); \
} while (0)

static inline int world_rank(void)
{
    int rank;
    CHECK_OK(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    return rank;
}

static inline int world_size(void)
{
    int size;
    CHECK_OK(MPI_Comm_size(MPI_COMM_WORLD, &size));
    return size;
}

static inline int world_attribute(int key)
{
    int *value, found;
    CHECK_OK(MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found));
    CHECK(found);
    return *value;
}

static inline int count_entries(const char *path)
{
    int count = 0;
    DIR *directory = opendir(path);
    CHECK_MSG(directory, "cannot read %s", path);
    while (readdir(directory)) count++;
    closedir(directory);
    return count;
}

#endif
