/* How spawned processes end, and how a job replaces its dead. */
#include "family.h"

enum { ROUNDS = 20 };

static void die(void)
{
    raise(SIGKILL);
}

/* Child 1 ends as the argument says, while all others wait for it. */
CASE(a_child_ends)
{
    int is_child = parents() != MPI_COMM_NULL;
    MPI_Comm inter = RELATIVES(2, WORLD);
    all_pairs(inter, 1);
    if (is_child && rank == 1) {
        puts("last words");
        if (!strcmp(argument, "abort")) MPI_Abort(WORLD, 42);
        if (!strcmp(argument, "kill")) die();
        if (!strcmp(argument, "exit")) exit(3);
    }
    MPI_Comm_disconnect(&inter);
    MPI_Finalize();
    exit(is_child && rank == 1 ? 5 : 0);
}

static void note_signal(int number)
{
    const char *text = number == SIGUSR1 ? "SIGUSR1\n" : "SIGTERM\n";
    if (write(1, text, strlen(text)) < 0 || number == SIGTERM) _exit(0);
}

/* With an argument the root forks a process, which ends when its input does. */
CASE(all_wait)
{
    signal(SIGUSR1, note_signal);
    signal(SIGTERM, note_signal);
    int forks = argument && parents() == MPI_COMM_NULL;
    MPI_Comm inter = RELATIVES(2, WORLD);
    MPI_Comm_disconnect(&inter);
    if (forks && !fork()) _exit(getchar());
    printf("%d waits\n", getpid());
    fflush(stdout);
    for (;;) pause();
}

CASE(all_print)
{
    MPI_Comm inter = RELATIVES(2, SELF);
    MPI_Comm_disconnect(&inter);
    for (int line = 0; line < 3000; line++) printf("%0100d\n", 7);
    fprintf(stderr, "done\n");
}

/* Shrinks, and spawns as many as are missing. */
static MPI_Comm replace(const char *name, MPI_Comm all, int round)
{
    MPI_Comm smaller, inter;
    char word[16];
    int missing = peers_in(all);
    CHECK_OK(MPIX_Comm_revoke(all));
    CHECK_OK(MPIX_Comm_shrink(all, &smaller));
    missing -= peers_in(smaller);
    CHECK(missing > 0);
    snprintf(word, sizeof word, "%d", round);
    CHECK_OK(spawn_with(name, word, missing, MPI_INFO_NULL, smaller, &inter));
    MPI_Comm whole = merged(inter, 0);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&smaller);
    MPI_Comm_free(&all);
    return whole;
}

static MPI_Comm take_a_place(void)
{
    MPI_Comm parent = parents(), all;
    return_errors();
    if (parent == MPI_COMM_NULL) {
        MPI_Comm_dup(WORLD, &all);
    } else {
        MPI_Comm_set_errhandler(parent, MPI_ERRORS_RETURN);
        all = merged(parent, 1);
        MPI_Comm_free(&parent);
    }
    return all;
}

/* Roots and replacements die too, and in the end nobody of the first job is left. */
CASE(the_dead_are_replaced)
{
    MPI_Comm all = take_a_place();
    for (int round = argument ? atoi(argument) : 0;; all = replace(__func__, all, ++round)) {
        int own = rank_in(all), victim = round * 3 % 4, flag = 1, count;
        MPI_Group failed;
        CHECK_EQ(peers_in(all), 4);
        all_pairs(all, round % 2 ? 100 * KIB : 8);
        /* A victim that has died by now has given its flag, and has had all its messages. */
        MPIX_Comm_agree(all, &flag);
        CHECK_EQ(flag, 1);
        if (round == ROUNDS) break;
        if (own == victim || (round % 5 == 4 && own == (victim + 1) % 4)) die();
        CHECK_CLASS(MPIX_Comm_agree(all, &flag), MPIX_ERR_PROC_FAILED);
        MPIX_Comm_get_failed(all, &failed);
        MPI_Group_size(failed, &count);
        CHECK_EQ(count, round % 5 == 4 ? 2 : 1);
    }
    CHECK(argument);
}

/* ULFM on the intercommunicator itself. */
CASE(an_intercommunicator_recovers)
{
    int is_child = parents() != MPI_COMM_NULL, flag = is_child ? 5 : 6, word, acknowledged;
    MPI_Comm inter = RELATIVES(3, WORLD), smaller;
    MPI_Request request;
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    MPIX_Comm_agree(inter, &(int){0});
    if (is_child && rank == 0) {
        CHECK_OK(MPI_Ssend(&flag, 1, MPI_INT, 0, 1, inter));
        die();
    }
    if (!is_child) {
        if (rank == 0) CHECK_OK(MPI_Recv(&word, 1, MPI_INT, 0, 1, inter, MPI_STATUS_IGNORE));
        CHECK_OK(MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 2, inter, &request));
        CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
        CHECK_CLASS(MPI_Send(&word, 1, MPI_INT, 0, 0, inter), MPIX_ERR_PROC_FAILED);
    }
    CHECK_CLASS(MPIX_Comm_agree(inter, &flag), MPIX_ERR_PROC_FAILED);
    CHECK_EQ(flag, is_child ? 6 : 5);
    MPIX_Comm_ack_failed(inter, 9, &acknowledged);
    CHECK_EQ(acknowledged, 1);
    CHECK_OK(MPIX_Comm_agree(inter, &flag));
    if (is_child && rank == 2) MPIX_Comm_revoke(inter);
    if (is_child) CHECK_OK(MPI_Irecv(&word, 1, MPI_INT, 0, 2, inter, &request));
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_OK(MPIX_Comm_shrink(inter, &smaller));
    CHECK_EQ(peers_in(smaller), 2);
    all_pairs(smaller, 10);
}

/* The surviving child must not wait in MPI_Finalize for a parent that has disconnected. */
CASE(a_failed_disconnect_lets_go)
{
    int is_child = parents() != MPI_COMM_NULL, pid = getpid();
    MPI_Comm inter = RELATIVES(2, WORLD);
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    if (is_child && rank == 1) die();
    if (is_child) CHECK_OK(MPI_Send(&pid, 1, MPI_INT, 0, 0, inter));
    if (!is_child) CHECK_OK(MPI_Recv(&pid, 1, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE));
    CHECK_CLASS(MPI_Comm_disconnect(&inter), MPIX_ERR_PROC_FAILED);
    CHECK(inter == MPI_COMM_NULL);
    while (!is_child && !kill(pid, 0)) usleep(2000);
}

/* Under a failure time far shorter than the stop. */
CASE(a_stopped_child_is_alive)
{
    int is_child = parents() != MPI_COMM_NULL, pid = getpid(), flag;
    MPI_Comm inter = RELATIVES(1, WORLD);
    MPI_Bcast(&pid, 1, MPI_INT, is_child ? MPI_ROOT : 0, inter);
    if (!is_child) {
        kill(pid, SIGSTOP);
        for (double end = MPI_Wtime() + 1.5; MPI_Wtime() < end; usleep(10000)) {
            MPI_Send(NULL, 0, MPI_INT, 0, 0, inter);
            MPI_Iprobe(0, 0, inter, &flag, MPI_STATUS_IGNORE);
        }
        kill(pid, SIGCONT);
    }
    MPI_Comm_disconnect(&inter);
}

/* The root's wait at a port ends with the death of another member. */
CASE(a_death_ends_an_accept)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    return_errors();
    if (rank == 1) die();
    CHECK_OK(MPI_Open_port(MPI_INFO_NULL, port));
    CHECK_CLASS(MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &inter), MPIX_ERR_PROC_FAILED);
    CHECK_CLASS(spawn_with(__func__, NULL, 1, MPI_INFO_NULL, WORLD, &inter), MPIX_ERR_PROC_FAILED);
}

/* The test takes a host away, which has one of the first job's ranks and one of the second's. */
CASE(a_lost_host_is_replaced)
{
    MPI_Comm all, inter;
    int flag = 1, length;
    char name[MPI_MAX_PROCESSOR_NAME];
    if (parents() == MPI_COMM_NULL) {
        return_errors();
        CHECK_OK(spawn_with(__func__, NULL, 3, MPI_INFO_NULL, WORLD, &inter));
        all = merged(inter, 0);
    } else {
        all = take_a_place();
    }
    if (!argument) {
        all_pairs(all, 8);
        MPIX_Comm_agree(all, &flag);
        puts("ready");
        while (MPIX_Comm_agree(all, &flag) == MPI_SUCCESS) usleep(20000);
        all = replace(__func__, all, 1);
    }
    CHECK_EQ(peers_in(all), 6);
    all_pairs(all, 100 * KIB);
    MPI_Get_processor_name(name, &length);
    if (argument) printf("new on %s\n", name);
}

/* In each round a timer kills a parent, the root too, and perhaps a child, at some point of a
 * spawn or a merge. Every call must return, and the parents must agree on who is left. */
CASE(deaths_strike_during_a_spawn)
{
    MPI_Comm living = WORLD, inter = parents(), all;
    unsigned seed = atoi(argument);
    return_errors();
    if (inter != MPI_COMM_NULL) {
        if (rank == 0 && seed % 3 == 0) die_after(seed % 300);
        MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
        if (MPI_Intercomm_merge(inter, 1, &all)) MPIX_Comm_revoke(inter);
        MPI_Finalize();
        exit(0);
    }
    for (double took = 0; peers_in(living) > 2;) {
        char word[16];
        int flag, is_first = !took, victim = rand_r(&seed) % peers_in(living);
        int is_doomed = !is_first && rank_in(living) == victim, count = peers_in(living);
        double part = rand_r(&seed) % 1000 / 1000.0, start = MPI_Wtime();
        snprintf(word, sizeof word, "%d", is_first ? 1 : rand_r(&seed));
        if (is_doomed) die_after(1e6 * part * (took < 0.9 ? took : 0.9));
        flag = !spawn_with(__func__, word, 2, MPI_INFO_NULL, living, &inter);
        if (!flag) MPIX_Comm_revoke(living);
        if (MPIX_Comm_agree(living, &flag) || !flag || MPI_Intercomm_merge(inter, 0, &all)) {
            CHECK(!is_first);
            if (inter != MPI_COMM_NULL) MPIX_Comm_revoke(inter);
        }
        if (is_first) took = MPI_Wtime() - start;
        while (is_doomed) pause();
        CHECK_OK(MPIX_Comm_shrink(living, &living));
        CHECK_EQ(peers_in(living), count - !is_first);
        all_pairs(living, 8);
        /* The next victim must not die in the others' exchange. */
        MPIX_Comm_agree(living, &flag);
    }
}
