/* Prints its process id and waits for signals, reporting each. Only SIGKILL ends it, unless its
 * argument is "obey" or "abort". */
#include "check.h"
#include <signal.h>

int main(int argc, char **argv)
{
    sigset_t signals;
    sigemptyset(&signals);
    int numbers[] = {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
    for (int i = 0; i < 5; i++) sigaddset(&signals, numbers[i]);
    CHECK_EQ(sigprocmask(SIG_BLOCK, &signals, NULL), 0);
    CHECK_OK(MPI_Init(&argc, &argv));
    printf("pid %d\n", getpid());
    for (;;) {
        int number;
        CHECK_EQ(sigwait(&signals, &number), 0);
        int ending = number != SIGUSR1 && number != SIGUSR2;
        /* Ranks take different times to save their work, and none may be cut short. */
        if (ending) usleep(100000 * world_rank());
        printf("got %d\n", number);
        if (ending && argc > 1 && !strcmp(argv[1], "obey")) return 0;
        if (ending && argc > 1 && !strcmp(argv[1], "abort")) MPI_Abort(MPI_COMM_WORLD, 1);
    }
}
