/* Spawning, and communicators that span worlds. */
#include "family.h"
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/wait.h>

static const char *of_environment(const char *key)
{
    static char value[MPI_MAX_INFO_VAL];
    int length = sizeof value, flag;
    MPI_Info_get_string(MPI_INFO_ENV, key, &length, value, &flag);
    return flag ? value : "";
}

CASE(messages_of_all_sizes)
{
    int is_child = parents() != MPI_COMM_NULL, sum, length;
    MPI_Comm inter = RELATIVES(2, WORLD), all = merged(inter, is_child);
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Comm_get_name(inter, name, &length);
    CHECK_STR(name, is_child ? "MPI_COMM_PARENT" : "");
    CHECK(!is_child || world_attribute(MPI_UNIVERSE_SIZE) >= peers_in(all));
    CHECK_EQ(rank_in(all), is_child ? peers_in(inter) + rank : rank);
    for (long bytes = 0; bytes <= 4 * MIB; bytes = 8 * bytes + 1) {
        all_pairs(inter, bytes);
        all_pairs(all, bytes);
    }
    MPI_Allreduce(&(int){1 + is_child}, &sum, 1, MPI_INT, MPI_SUM, all);
    CHECK_EQ(sum, peers_in(all) + 2);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&inter);
    CHECK(inter == MPI_COMM_NULL && parents() == MPI_COMM_NULL);
}

static void add(void *left, void *right, int *count, MPI_Datatype *type)
{
    MPI_Reduce_local(left, right, *count, *type, MPI_SUM);
}

/* The two children come between the three parents, and the operation does not commute. So rank 1
 * combines with rank 0 through shared memory, and then in larger pieces with rank 2 over TCP. */
CASE(reductions_cross_both_media)
{
    int is_child = parents() != MPI_COMM_NULL, count = 3 * MIB + 1;
    MPI_Comm inter = RELATIVES(2, WORLD), all = merged(inter, is_child), mixed;
    MPI_Op op;
    MPI_Op_create(add, 0, &op);
    MPI_Comm_split(all, 0, is_child ? 1 : rank / 2 * 2, &mixed);
    int own = rank_in(mixed), *values = allocate(count * sizeof *values);
    for (int at = 0; at < count; at++) values[at] = at + own;
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, op, mixed);
    for (int at = 0; at < count; at++) CHECK_EQ(values[at], 5 * at + 10);
    free(values);
    MPI_Op_free(&op);
    MPI_Comm_free(&mixed);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&inter);
}

/* Worlds of different sizes must agree on when credit goes back. */
CASE(small_sends_stay_eager)
{
    MPI_Comm inter = RELATIVES(3, WORLD);
    char out[KIB] = {0}, in[KIB];
    for (int round = 0; round < 2000 && rank == 0; round++) {
        MPI_Send(out, KIB, MPI_BYTE, 0, 0, inter);
        MPI_Recv(in, KIB, MPI_BYTE, 0, 0, inter, MPI_STATUS_IGNORE);
    }
    MPI_Comm_disconnect(&inter);
}

static MPI_Group group_of(MPI_Comm comm, int remote)
{
    MPI_Group group;
    (remote ? MPI_Comm_remote_group : MPI_Comm_group)(comm, &group);
    return group;
}

static int translated(MPI_Group from, int member, MPI_Group to)
{
    int found;
    MPI_Group_translate_ranks(from, 1, &member, to, &found);
    return found;
}

static void check_derived(MPI_Comm all)
{
    int own = rank_in(all), count = peers_in(all), result, flag = ~(1 << own);
    MPI_Comm copy, half, made, inter, near;
    MPI_Group group = group_of(all, 0), ends;
    MPI_Comm_dup(all, &copy);
    MPI_Comm_compare(all, copy, &result);
    CHECK_EQ(result, MPI_CONGRUENT);
    MPI_Comm_split(copy, own % 2, -own, &half);
    all_pairs(half, 100);
    CHECK_EQ(translated(group_of(half, 0), rank_in(half), group), own);
    MPI_Intercomm_create(half, peers_in(half) - 1, all, 1 - own % 2, 3, &inter);
    all_pairs(inter, 100);
    CHECK_EQ(translated(group_of(inter, 1), peers_in(inter) - 1, group), 1 - own % 2);
    MPIX_Comm_agree(inter, &flag);
    CHECK_EQ(~flag, (own % 2 ? 0x555 : 0xaaa) & ((1 << count) - 1));
    /* With equal words for `high` all must still choose one order. */
    MPI_Comm again = merged(inter, 0);
    all_pairs(again, 100);
    MPI_Comm_compare(all, again, &result);
    CHECK_EQ(result, MPI_SIMILAR);

    MPI_Group_incl(group, 2, (int[]){count - 1, 0}, &ends);
    MPI_Comm_create(all, ends, &made);
    CHECK_EQ(made != MPI_COMM_NULL, own == 0 || own == count - 1);
    if (made != MPI_COMM_NULL) {
        all_pairs(made, 100);
        MPI_Comm_create_group(all, ends, 4, &made);
        all_pairs(made, 100);
    }
    MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &near);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made);
    MPI_Comm_compare(near, made, &result);
    CHECK_EQ(result, MPI_CONGRUENT);
}

/* The children of two spawns are joined through their parents. */
CASE(strangers_meet)
{
    MPI_Comm parent = parents(), first, second, bridge, inter, cousins;
    if (parent == MPI_COMM_NULL) {
        spawn_with(__func__, "first", 2, MPI_INFO_NULL, WORLD, &first);
        spawn_with(__func__, "second", 2, MPI_INFO_NULL, WORLD, &second);
        bridge = merged(second, 0);
        MPI_Intercomm_create(merged(first, 0), 0, bridge, size, 1, &inter);
    } else if (!strcmp(argument, "first")) {
        MPI_Intercomm_create(merged(parent, 1), 0, MPI_COMM_NULL, 0, 1, &inter);
    } else {
        bridge = merged(parent, 1);
        MPI_Intercomm_create(WORLD, 0, bridge, 0, 1, &inter);
    }
    int is_second = argument && !strcmp(argument, "second");
    all_pairs(inter, 100);
    MPI_Comm all = merged(inter, is_second);
    CHECK_EQ(translated(group_of(WORLD, 0), rank, group_of(all, 0)), rank_in(all));
    check_derived(all);
    MPI_Comm_split(inter, parent == MPI_COMM_NULL ? MPI_UNDEFINED : 0, 0, &cousins);
    if (cousins != MPI_COMM_NULL) {
        CHECK_EQ(peers_in(cousins), 2);
        all_pairs(cousins, 100 * KIB);
    }
}

/* Each world draws the same numbers for its communicators, but for its random id. */
CASE(contexts_differ_between_worlds)
{
    MPI_Comm inter[3];
    int count = parents() == MPI_COMM_NULL ? 3 : 1, word = -1;
    if (count == 1) {
        word = atoi(argument);
        MPI_Comm_dup(parents(), &inter[0]);
        MPI_Send(&word, 1, MPI_INT, 0, 0, inter[0]);
        return;
    }
    for (int i = 0; i < count; i++) {
        spawn_with(__func__, (char[]){'0' + i, 0}, 1, MPI_INFO_NULL, SELF, &inter[i]);
        MPI_Comm_dup(inter[i], &inter[i]);
        MPI_Probe(MPI_ANY_SOURCE, 0, inter[i], MPI_STATUS_IGNORE);
    }
    for (int i = count - 1; i >= 0; i--) {
        MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, inter[i], MPI_STATUS_IGNORE);
        CHECK_EQ(word, i);
    }
}

/* Runs in a directory of its own, in a universe of 9. */
CASE(keys)
{
    MPI_Comm inter = parents();
    MPI_Errhandler handler;
    CHECK_EQ(world_attribute(MPI_UNIVERSE_SIZE), 9);
    if (inter == MPI_COMM_NULL) {
        struct utsname system;
        uname(&system);
        if (rank == size - 1) {
            CHECK(!mkdir("there", 0700) && !mkdir("tools", 0700));
            CHECK(!symlink(own_program(), "tools/renamed") && !setenv("SET_BY_ROOT", "yes", 1));
            FILE *file = fopen("keys", "w"), *hosts = fopen("hosts", "w");
            fputs("# more keys\r\n\r\n appnum = 41 \r\nwdir=nowhere\r\n", file);
            fputs("localhost:2\r\n\r\n", hosts);
            CHECK(!fclose(file) && !fclose(hosts));
        }
        char *commands[] = {own_program(), own_program(), "renamed"};
        char *first[] = {"keys", "a 'b' : -n $c", NULL}, *last[] = {"keys", "", NULL};
        char **words[] = {first, first, last};
        MPI_Info infos[] = {
            info_of("soft", "7, 0:9:2 ,-1", "env", "A=1=2\r\n\nB=", "host", "localhost", NULL),
            info_of("soft", "0", "unknown", "ignored", NULL),
            info_of("wdir", "there", "path", "tools", "file", "keys", "hostfile", "hosts", "arch",
                    system.machine, "mpi_initial_errhandler", "MPI_ERRORS_RETURN", NULL),
        };
        int codes[6] = {[5] = -1}, expected[] = {0, 0, MPI_ERR_SPAWN, MPI_ERR_SPAWN, 0, -1};
        MPI_Comm_spawn_multiple(3, commands, words, (int[]){3, 1, 1}, infos, size - 1, WORLD, &inter, codes);
        for (int i = 0; i < LENGTH(codes); i++) CHECK_EQ(codes[i], expected[i]);
        CHECK_EQ(peers_in(inter), 3);
    } else {
        int is_last = rank == 2;
        CHECK_EQ(size, 3);
        CHECK_STR(argument, is_last ? "" : "a 'b' : -n $c");
        CHECK_EQ(world_attribute(MPI_APPNUM), is_last ? 41 : 0);
        CHECK_STR(getenv("SET_BY_ROOT"), "yes");
        CHECK(is_last ? !getenv("A") : !strcmp(getenv("A"), "1=2") && !*getenv("B"));
        CHECK_EQ(!strcmp(strrchr(getcwd(NULL, 0), '/'), "/there"), is_last);
        CHECK_STR(of_environment("maxprocs"), is_last ? "1" : "3");
        CHECK_STR(of_environment("soft"), is_last ? "" : "7, 0:9:2 ,-1");
        CHECK_STR(of_environment("command"), is_last ? "renamed" : own_program());
        MPI_Comm_get_errhandler(inter, &handler);
        CHECK(handler == (is_last ? MPI_ERRORS_RETURN : MPI_ERRORS_ARE_FATAL));
        CHECK_EQ(getchar(), EOF);
    }
    MPI_Comm_disconnect(&inter);
}

static int try_script(const char *script, MPI_Info info)
{
    char *words[] = {"-c", (char *)script, own_program(), NULL};
    int codes[3] = {0, 0, -1};
    MPI_Comm inter = WORLD;
    int code = MPI_Comm_spawn("sh", words, 2, info, 0, WORLD, &inter, codes);
    CHECK(inter == MPI_COMM_NULL && codes[0] == MPI_ERR_SPAWN && codes[1] == MPI_ERR_SPAWN);
    CHECK_EQ(codes[2], -1);
    return code;
}

#define REFUSES(key, value, class, part) \
    CHECK_SAYS(try_script("exit 0", info_of(key, value, NULL)), class, part)

/* Every parent hears the cause, and can go on. */
CASE(failures_name_their_cause)
{
    MPI_Comm inter;
    return_errors();
    if (parents() == MPI_COMM_NULL) {
        int *none = MPI_ERRCODES_IGNORE;
        CHECK_SAYS(MPI_Comm_spawn("./absent", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &inter, none),
                   MPI_ERR_SPAWN, "cannot run ./absent: No such file");
        CHECK_SAYS(MPI_Comm_spawn(NULL, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &inter, none),
                   MPI_ERR_ARG, "command");
        CHECK_SAYS(spawn_with("", "", -1, MPI_INFO_NULL, WORLD, &inter), MPI_ERR_ARG, "maxprocs");
        CHECK_SAYS(spawn_with("", "", 0, MPI_INFO_NULL, WORLD, &inter), MPI_ERR_SPAWN, "no process");
        CHECK_SAYS(spawn_with("", "", INT_MAX, MPI_INFO_NULL, WORLD, &inter), MPI_ERR_SPAWN, "at most");
        CHECK_SAYS(try_script("exit 0", MPI_INFO_NULL), MPI_ERR_SPAWN, "without calling MPI_Init");
        CHECK_SAYS(try_script("exit 3", MPI_INFO_NULL), MPI_ERR_SPAWN, "exited with status 3");
        CHECK_SAYS(try_script("kill -KILL $$", MPI_INFO_NULL), MPI_ERR_SPAWN, "SIGKILL");
        CHECK_SAYS(try_script("[ $PMI_RANK = 1 ] && exec sleep 0.1; exec \"$0\" keys", MPI_INFO_NULL),
                   MPI_ERR_SPAWN, "rank 1");
        REFUSES("wdir", "/absent", MPI_ERR_SPAWN, "cannot enter /absent");
        REFUSES("hostfile", "/absent", MPI_ERR_SPAWN, "cannot read /absent");
        REFUSES("file", "/dev/zero", MPI_ERR_SPAWN, "longer than");
        REFUSES("host", "-oProxyCommand=x", MPI_ERR_SPAWN, "a host name");
        REFUSES("arch", "pdp11", MPI_ERR_SPAWN, "pdp11");
        REFUSES("env", "A", MPI_ERR_SPAWN, "NAME=VALUE");
        REFUSES("env", "MUSTER_SPIN_TIME=x", MPI_ERR_SPAWN, "MUSTER_SPIN_TIME");
        REFUSES("soft", "3:9,9:4:-2", MPI_ERR_SPAWN, "allows no count");
        REFUSES("soft", "1:2:0", MPI_ERR_INFO_VALUE, "soft");
        REFUSES("appnum", "x", MPI_ERR_INFO_VALUE, "appnum");
        REFUSES("mpi_initial_errhandler", "x", MPI_ERR_INFO_VALUE, "mpi_errors_return");
    }
    inter = RELATIVES(1, WORLD);
    all_pairs(inter, 1);
    CHECK_OK(MPI_Comm_disconnect(&inter));
}

CASE(a_child_that_never_calls_is_given_up)
{
    return_errors();
    CHECK_SAYS(try_script("exec sleep 1000", MPI_INFO_NULL), MPI_ERR_SPAWN, "MUSTER_JOIN_TIME");
}

/* A child that has let go of its parents must not end while a slow one is in their collective. */
CASE(finalize_waits_for_the_connected)
{
    int is_child = parents() != MPI_COMM_NULL, word = is_child ? 5 : 0;
    MPI_Comm inter = RELATIVES(1, WORLD);
    if (!is_child) usleep(300000);
    MPI_Bcast(&word, 1, MPI_INT, is_child ? MPI_ROOT : 0, inter);
    CHECK_EQ(word, 5);
    MPI_Comm_free(&inter);
}

/* The child ends while its parent waits, and the grandchild outlives both. */
CASE(the_disconnected_end_when_they_like)
{
    MPI_Comm parent = parents(), child;
    int generation = argument ? atoi(argument) : 0, own = getpid(), other;
    if (parent != MPI_COMM_NULL) {
        MPI_Sendrecv(&own, 1, MPI_INT, 0, 0, &other, 1, MPI_INT, 0, 0, parent, MPI_STATUS_IGNORE);
        MPI_Comm_disconnect(&parent);
    }
    if (generation < 2) {
        spawn_with(__func__, generation ? "2" : "1", 1, MPI_INFO_NULL, SELF, &child);
        MPI_Sendrecv(&own, 1, MPI_INT, 0, 0, &other, 1, MPI_INT, 0, 0, child, MPI_STATUS_IGNORE);
        MPI_Comm_disconnect(&child);
    }
    while (generation != 1 && !kill(other, 0)) usleep(2000);
    /* Longer than mpiexec waits for what ranks leave running. */
    if (generation == 2) usleep(1300000);
}

/* What the argument names is the parent's last hold on the child, which ends once that is gone. */
CASE(the_last_hold_lets_go)
{
    int is_child = parents() != MPI_COMM_NULL, pid = getpid();
    MPI_Comm inter = RELATIVES(1, WORLD), all = merged(inter, is_child);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Win win = MPI_WIN_NULL;
    MPI_File file = MPI_FILE_NULL;
    MPI_Bcast(&pid, 1, MPI_INT, 1, all);
    if (!strcmp(argument, "window")) MPI_Win_create_dynamic(MPI_INFO_NULL, all, &win);
    if (!strcmp(argument, "file")) CHECK_OK(MPI_File_open(all, own_program(), MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
    if (!strcmp(argument, "request")) MPI_Ibarrier(all, &request);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&inter);
    if (win != MPI_WIN_NULL) MPI_Win_free(&win);
    if (file != MPI_FILE_NULL) CHECK_OK(MPI_File_close(&file));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    while (!is_child && !kill(pid, 0)) usleep(2000);
}

static void *spawn_one(void *unused)
{
    MPI_Comm own, inter;
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&turn);
    MPI_Comm_dup(SELF, &own);
    pthread_mutex_unlock(&turn);
    inter = relatives("threads_spawn_at_once", 2, own);
    all_pairs(inter, 64 * KIB);
    MPI_Comm_disconnect(&inter);
    return unused;
}

THREADED_CASE(threads_spawn_at_once)
{
    run_threads(parents() == MPI_COMM_NULL ? 4 : 1, spawn_one);
}

static int count_matches(const char *path, const char *text)
{
    char line[PATH_MAX + 128];
    int count = 0;
    FILE *file = fopen(path, "r");
    CHECK_MSG(file, "cannot read %s: %s", path, strerror(errno));
    while (fgets(line, sizeof line, file)) count += !!strstr(line, text);
    fclose(file);
    return count;
}

/* Zombies too. */
static int count_children(int parent)
{
    int count = 0, found;
    DIR *all = opendir("/proc");
    for (struct dirent *entry; (entry = readdir(all));) {
        char path[300], line[1024];
        snprintf(path, sizeof path, "/proc/%s/stat", entry->d_name);
        FILE *file = atoi(entry->d_name) ? fopen(path, "r") : NULL;
        if (!file) continue;
        if (fgets(line, sizeof line, file) && sscanf(strrchr(line, ')'), ") %*c %d", &found) == 1)
            count += found == parent;
        fclose(file);
    }
    closedir(all);
    return count;
}

/* The argument is the number of rounds. Children end with no word. */
CASE(nothing_is_left_behind)
{
    MPI_Comm inter;
    if (parents() != MPI_COMM_NULL) {
        inter = parents();
        MPI_Comm_disconnect(&inter);
        MPI_Finalize();
        exit(0);
    }
    char daemon[64], port[MPI_MAX_PORT_NAME];
    snprintf(daemon, sizeof daemon, "/proc/%d/fd", getppid());
    MPI_Barrier(WORLD);
    int of_daemon = count_entries(daemon), own = count_entries("/proc/self/fd");
    int mappings = count_matches("/proc/self/maps", "/");
    MPI_Barrier(WORLD);
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Close_port(port);
    for (int round = 0; round < atoi(argument); round++) {
        inter = RELATIVES(1, SELF);
        MPI_Comm_disconnect(&inter);
    }
    MPI_Barrier(WORLD);
    /* What stays from the first meeting: a listener, its poller with a timer, and a bell. */
    AWAIT(count_entries("/proc/self/fd") <= own + 4);
    AWAIT(count_children(getppid()) == size && count_entries(daemon) <= of_daemon);
    CHECK_EQ(count_matches("/proc/self/maps", "/"), mappings);
    CHECK(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
    MPI_Barrier(WORLD);
}

/* Runs in a network of its own, which has more than loopback. */
CASE(only_loopback_listens)
{
    MPI_Comm inter = RELATIVES(2, WORLD);
    all_pairs(inter, 1);
    int listeners = count_matches("/proc/net/tcp", " 0A "), local = 0;
    char line[256];
    FILE *file = fopen("/proc/net/tcp", "r");
    while (fgets(line, sizeof line, file)) local += strstr(line, " 0A ") && strstr(line, ": 0100007F:");
    CHECK(listeners > 0 && local == listeners);
    CHECK(access("/proc/net/tcp6", F_OK) || !count_matches("/proc/net/tcp6", " 0A "));
    MPI_Comm_disconnect(&inter);
}

/* Prints each process's host. The argument is a value for the key `host`. */
CASE(hosts)
{
    MPI_Comm inter = parents();
    int is_child = inter != MPI_COMM_NULL, length;
    char name[MPI_MAX_PROCESSOR_NAME];
    if (!is_child)
        spawn_with(__func__, NULL, 3, argument ? info_of("host", argument, NULL) : MPI_INFO_NULL, WORLD, &inter);
    MPI_Comm all = merged(inter, is_child);
    all_pairs(all, 100 * KIB);
    MPI_Allreduce(&(int){1}, &length, 1, MPI_INT, MPI_SUM, all);
    CHECK_EQ(length, peers_in(all));
    MPI_Get_processor_name(name, &length);
    printf("%d on %s\n", rank_in(all), name);
}
