/* ending HOW CODE: the last rank ends in some way while the others wait for it. */
#include "check.h"
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

static void *read_input(void *unused)
{
    getchar();
    return unused;
}

static void block_a_thread_on_stdin(void)
{
    int ends[2];
    pthread_t thread;
    CHECK(pipe(ends) == 0 && dup2(ends[0], 0) == 0);
    CHECK_EQ(pthread_create(&thread, NULL, read_input, NULL), 0);
    while (ftrylockfile(stdin) == 0) {
        funlockfile(stdin);
        usleep(1000);
    }
}

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 3);
    const char *how = argv[1];
    int code = atoi(argv[2]);
    CHECK_EQ(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}), 0);
    CHECK_OK(MPI_Init(&argc, &argv));
    int last = world_rank() == world_size() - 1;
    CHECK_OK(MPI_Barrier(MPI_COMM_WORLD));

    if (!strcmp(how, "finalize")) {
        CHECK_OK(MPI_Finalize());
        if (last) return code;
        usleep(200000);
        puts("finished");
        return 0;
    }
    if (!strcmp(how, "all-abort")) MPI_Abort(MPI_COMM_WORLD, code);
    if (last) {
        puts("a whole line");
        if (!strcmp(how, "signal")) raise(code);
        if (!strcmp(how, "fork")) {
            if (fork() == 0) pause();
            _exit(code);
        }
        printf("last words");
        if (!strcmp(how, "abort-reading")) block_a_thread_on_stdin();
        if (!strncmp(how, "abort", 5)) MPI_Abort(MPI_COMM_WORLD, code);
        exit(code);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    FAIL("a barrier ended without the last rank");
}
