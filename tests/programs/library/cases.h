/* A program made of named cases. Its first argument chooses one, and a second is the case's own.
 * Errors are fatal unless a case says otherwise, so plain MPI calls need no check. */
#ifndef CASES_H
#define CASES_H

#define _GNU_SOURCE
#include "../check.h"
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD
#define KIB 1024L
#define MIB (1024 * KIB)
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

static int rank, size;
static const char *argument;

enum { UNINITIALIZED = -1 };

struct test_case {
    const char *name;
    void (*run)(void);
    int thread_level;
    struct test_case *next;
};

static struct test_case *cases;

#define CASE_AT(name, level) \
    static void name(void); \
    __attribute__((constructor)) static void add_##name(void) \
    { \
        static struct test_case entry = {#name, name, level, NULL}; \
        entry.next = cases; \
        cases = &entry; \
    } \
    static void name(void)

#define CASE(name) CASE_AT(name, MPI_THREAD_SINGLE)
#define THREADED_CASE(name) CASE_AT(name, MPI_THREAD_MULTIPLE)
/* The case calls MPI_Init and MPI_Finalize itself. */
#define BARE_CASE(name) CASE_AT(name, UNINITIALIZED)

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    struct test_case *chosen = cases;
    while (chosen && strcmp(chosen->name, argv[1])) chosen = chosen->next;
    CHECK_MSG(chosen, "there is no case %s", argv[1]);
    argument = argv[2];
    if (chosen->thread_level == UNINITIALIZED) {
        chosen->run();
    } else {
        int provided;
        MPI_Init_thread(&argc, &argv, chosen->thread_level, &provided);
        CHECK_EQ(provided, chosen->thread_level);
        rank = world_rank();
        size = world_size();
        chosen->run();
        MPI_Finalize();
    }
    puts("passed");
    return 0;
}

static inline void *allocate(size_t bytes)
{
    void *memory = calloc(bytes + 1, 1);
    CHECK(memory);
    return memory;
}

/* Bytes that differ by seed, and do not repeat after any power of two that a protocol uses. */
static inline unsigned char pattern(size_t index, int seed)
{
    return index + (index >> 8) * 3 + (index >> 16) * 7 + (index >> 24) * 11 + seed * 37 + 1;
}

static inline void *fill(void *buffer, size_t bytes, int seed)
{
    for (size_t i = 0; i < bytes; i++) ((unsigned char *)buffer)[i] = pattern(i, seed);
    return buffer;
}

#define CHECK_FILLED(buffer, bytes, seed) do { \
    const unsigned char *at_ = (const void *)(buffer); \
    size_t bytes_ = (bytes); \
    int seed_ = (seed); \
    for (size_t i_ = 0; i_ < bytes_; i_++) \
        CHECK_MSG(at_[i_] == pattern(i_, seed_), "byte %zu of %zu is wrong", i_, bytes_); \
} while (0)

#define CHECK_STATUS(status, source, tag, bytes) do { \
    MPI_Count count_; \
    MPI_Get_count_c(&(status), MPI_BYTE, &count_); \
    CHECK_EQ((status).MPI_SOURCE, source); \
    CHECK_EQ((status).MPI_TAG, tag); \
    CHECK_EQ(count_, bytes); \
} while (0)

/* Steps from 0 through each power of two and its neighbours, so that a loop up to SWITCHES_END
 * meets both sides of every protocol switch, wherever those are tuned to. */
static inline long next_size(long bytes)
{
    return bytes > 3 && ((bytes - 1) & (bytes - 2)) == 0 ? 2 * bytes - 3 : bytes + 1;
}

#define SWITCHES_END (256 * KIB + 1)
#define FOR_SIZES(bytes) for (long bytes = 0; bytes <= SWITCHES_END; bytes = next_size(bytes))

static inline void return_errors(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

/* In bytes, from the line of a file in /proc that gives KiB in this format. */
static inline long memory_in(const char *path, const char *format)
{
    char line[256];
    long kib = -1;
    FILE *file = fopen(path, "r");
    CHECK(file);
    while (fgets(line, sizeof line, file)) sscanf(line, format, &kib);
    fclose(file);
    CHECK(kib > 0);
    return kib * KIB;
}

/* The most memory that this process has had resident. */
static inline long peak_memory(void) { return memory_in("/proc/self/status", "VmHWM: %ld"); }

/* The bytes that malloc has handed out. */
static inline long heap(void)
{
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

/* The kernel sends SIGKILL itself, wherever the process is by then. A time of zero would disarm it. */
static inline void die_after(long microseconds)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec when = {.it_value = {microseconds / 1000000, 1 + microseconds % 1000000 * 1000}};
    CHECK(!timer_create(CLOCK_MONOTONIC, &event, &timer) && !timer_settime(timer, 0, &when, NULL));
}

/* The value lasts until the next call. */
static inline const char *info_value(MPI_Info info, const char *key)
{
    static char value[MPI_MAX_INFO_VAL + 1];
    int flag;
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &flag);
    return flag ? value : "missing";
}

/* Runs body on that many threads, each with its index, and waits for them. */
static inline void run_threads(int count, void *(*body)(void *))
{
    pthread_t threads[count];
    for (intptr_t i = 0; i < count; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, body, (void *)i), 0);
    for (int i = 0; i < count; i++) CHECK_EQ(pthread_join(threads[i], NULL), 0);
}

/* Joins the world ranks below `first_of_high` to the others. */
static inline MPI_Comm make_intercomm(int first_of_high)
{
    MPI_Comm half, inter;
    int high = rank >= first_of_high;
    MPI_Comm_split(WORLD, high, rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, high ? 0 : first_of_high, 5, &inter);
    MPI_Comm_free(&half);
    return inter;
}

#endif
