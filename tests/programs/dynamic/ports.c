/* Ports, joining and published names. */
#include "family.h"
#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/socket.h>

static char port[MPI_MAX_PORT_NAME];

static void converse(MPI_Comm inter, int is_client)
{
    all_pairs(inter, 100 * KIB);
    MPI_Comm all = merged(inter, is_client);
    all_pairs(all, 10);
    CHECK_OK(MPI_Comm_disconnect(&all));
    CHECK_OK(MPI_Comm_disconnect(&inter));
}

static void open_and_print(void)
{
    if (rank != size - 1) return;
    MPI_Open_port(MPI_INFO_NULL, port);
    printf("%s ready\n", port);
    fflush(stdout);
}

/* Takes as many clients as the argument says, each of them twice. */
CASE(server)
{
    MPI_Comm inter;
    open_and_print();
    for (int i = 0; i < 2 * atoi(argument); i++) {
        MPI_Comm_accept(rank == size - 1 ? port : NULL, MPI_INFO_NULL, size - 1, WORLD, &inter);
        converse(inter, 0);
    }
}

CASE(client)
{
    MPI_Comm inter;
    for (int i = 0; i < 2; i++) {
        MPI_Comm_connect(rank ? NULL : argument, MPI_INFO_NULL, 0, WORLD, &inter);
        converse(inter, 1);
    }
}

/* Outlives a client that stops answering, or dies, while a receive waits for it. */
CASE(bereaved_server)
{
    MPI_Comm inter;
    int word;
    return_errors();
    open_and_print();
    CHECK_OK(MPI_Comm_accept(port, MPI_INFO_NULL, size - 1, WORLD, &inter));
    puts("accepted");
    fflush(stdout);
    CHECK_SAYS(MPI_Recv(&word, 1, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED,
               "another job");
    CHECK_OK(MPI_Barrier(WORLD));
}

/* Its forked child has copies of all its descriptors, and ends when its input does. */
CASE(idle_client)
{
    MPI_Comm inter;
    MPI_Comm_connect(argument, MPI_INFO_NULL, 0, WORLD, &inter);
    MPI_Send(NULL, 0, MPI_INT, 0, 1, inter);
    if (getenv("FORKS") && !fork()) _exit(getchar());
    puts("connected");
    fflush(stdout);
    for (;;) pause();
}

CASE(bad_ports_are_refused)
{
    MPI_Comm inter = WORLD;
    MPI_Info hasty = info_of("timeout", " 0.05", NULL);
    return_errors();
    CHECK_SAYS(MPI_Comm_connect("host:27", MPI_INFO_NULL, 0, WORLD, &inter), MPI_ERR_PORT, "Open_port");
    CHECK(inter == MPI_COMM_NULL);
    CHECK_CLASS(MPI_Comm_accept("host:27", MPI_INFO_NULL, 0, WORLD, &inter), MPI_ERR_PORT);
    CHECK_CLASS(MPI_Comm_accept(port, MPI_INFO_NULL, size, WORLD, &inter), MPI_ERR_ROOT);
    CHECK_OK(MPI_Open_port(MPI_INFO_NULL, port));
    CHECK_SAYS(MPI_Comm_connect(port, hasty, 0, WORLD, &inter), MPI_ERR_PORT, "timeout");
    /* The caller that gave up is still in the queue. */
    CHECK_SAYS(MPI_Comm_accept(port, hasty, 0, WORLD, &inter), MPI_ERR_PORT, "timeout");
    CHECK_CLASS(MPI_Comm_accept(port, info_of("timeout", "soon", NULL), 0, WORLD, &inter), MPI_ERR_INFO_VALUE);
    CHECK_OK(MPI_Close_port(port));
    CHECK_CLASS(MPI_Close_port(port), MPI_ERR_PORT);
    CHECK_SAYS(MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &inter), MPI_ERR_PORT, "closed");
}

/* A caller that waits is let go when the port closes. */
CASE(closing_ends_the_wait)
{
    MPI_Comm inter;
    return_errors();
    if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD);
    if (rank == 0) {
        usleep(100000);
        CHECK_OK(MPI_Close_port(port));
    } else {
        CHECK_SAYS(MPI_Comm_connect(port, MPI_INFO_NULL, 0, SELF, &inter), MPI_ERR_PORT, "closed");
    }
}

static int call(int number)
{
    struct sockaddr_in address = {AF_INET, htons(number), {htonl(INADDR_LOOPBACK)}, {0}};
    int socket_ = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(!connect(socket_, (void *)&address, sizeof address));
    return socket_;
}

/* More call at once than a port keeps in hand. */
CASE(a_crowd_is_served)
{
    MPI_Comm inter;
    if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD);
    for (int i = 0; i < (rank ? 1 : size - 1); i++) {
        (rank ? MPI_Comm_connect : MPI_Comm_accept)(port, MPI_INFO_NULL, 0, SELF, &inter);
        MPI_Comm_disconnect(&inter);
    }
}

/* Silent callers, garbage and a wrong key come before the real client. */
CASE(strangers_do_no_harm)
{
    MPI_Comm inter;
    return_errors();
    if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD);
    if (rank == 0) {
        CHECK_OK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, SELF, &inter));
    } else {
        char garbage[300], wrong[sizeof port];
        int number;
        CHECK_EQ(sscanf(port, "muster/%*[^/]/%*[^/]/%d", &number), 1);
        for (int i = 0; i < 100; i++) call(number);
        for (int i = 0; i < 5; i++) CHECK(write(call(number), fill(garbage, 300, i), 1 + 70 * i) > 0);
        CHECK(write(call(number), "\x89Muster\n", 8) > 0);
        strcpy(wrong, port)[10] = port[10] == '0' ? '1' : '0';
        CHECK_SAYS(MPI_Comm_connect(wrong, MPI_INFO_NULL, 0, SELF, &inter), MPI_ERR_PORT, "expected");
        CHECK_OK(MPI_Comm_connect(port, MPI_INFO_NULL, 0, SELF, &inter));
    }
    converse(inter, rank);
}

/* A parent and its child join again over a socket, which is theirs before and after. */
CASE(join)
{
    int is_child = parents() != MPI_COMM_NULL, socket_, number, result, pair[2];
    MPI_Comm family = RELATIVES(1, WORLD), inter;
    if (is_child) {
        MPI_Recv(&number, 1, MPI_INT, 0, 0, family, MPI_STATUS_IGNORE);
        socket_ = call(number);
    } else {
        struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
        int listener = socket(AF_INET, SOCK_STREAM, 0);
        CHECK(!bind(listener, (void *)&address, sizeof address) && !listen(listener, 1));
        CHECK(!getsockname(listener, (void *)&address, &(socklen_t){sizeof address}));
        MPI_Send(&(int){ntohs(address.sin_port)}, 1, MPI_INT, 0, 0, family);
        socket_ = accept(listener, NULL, NULL);
    }
    MPI_Comm_join(socket_, &inter);
    char byte = 'a' + is_child;
    CHECK(write(socket_, &byte, 1) == 1 && read(socket_, &byte, 1) == 1 && byte == 'b' - is_child);
    MPI_Comm_compare(family, inter, &result);
    CHECK_EQ(result, MPI_CONGRUENT);
    converse(inter, is_child);

    return_errors();
    CHECK_CLASS(MPI_Comm_join(-1, &inter), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Comm_join(open("/dev/null", O_RDWR), &inter), MPI_ERR_ARG);
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, pair) && write(pair[1], "GET / HTTP/1.1\n", 15) > 0);
    CHECK_SAYS(MPI_Comm_join(pair[0], &inter), MPI_ERR_OTHER, "protocol");
}

/* Parents and children find each other's names. The argument sets this run's names apart. */
CASE(names)
{
    int is_child = parents() != MPI_COMM_NULL;
    MPI_Comm inter = RELATIVES(1, WORLD), all = merged(inter, is_child);
    int own = rank_in(all), count = peers_in(all);
    char services[count][5000], found[MPI_MAX_PORT_NAME];
    return_errors();
    for (int i = 0; i < count; i++) snprintf(services[i], 5000, "%s \n%4500d", argument, i);
    snprintf(port, sizeof port, "port of %d", own);
    CHECK_OK(MPI_Publish_name(services[own], MPI_INFO_NULL, port));
    CHECK_CLASS(MPI_Publish_name(services[own], MPI_INFO_NULL, port), MPI_ERR_SERVICE);
    CHECK_CLASS(MPI_Unpublish_name(services[own], MPI_INFO_NULL, "other"), MPI_ERR_SERVICE);
    MPI_Barrier(all);
    for (int i = 0; i < count; i++) {
        CHECK_OK(MPI_Lookup_name(services[i], MPI_INFO_NULL, found));
        CHECK_EQ(atoi(found + strlen("port of")), i);
    }
    MPI_Barrier(all);
    CHECK_OK(MPI_Unpublish_name(services[own], MPI_INFO_NULL, port));
    CHECK_CLASS(MPI_Unpublish_name(services[own], MPI_INFO_NULL, port), MPI_ERR_SERVICE);
    MPI_Barrier(all);
    for (int i = 0; i < count; i++)
        CHECK_CLASS(MPI_Lookup_name(services[i], MPI_INFO_NULL, found), MPI_ERR_NAME);
}

CASE(publisher)
{
    MPI_Comm inter;
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Publish_name(argument, MPI_INFO_NULL, port);
    puts("ready");
    fflush(stdout);
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &inter);
    converse(inter, 0);
}

CASE(subscriber)
{
    MPI_Comm inter;
    MPI_Lookup_name(argument, MPI_INFO_NULL, port);
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &inter);
    converse(inter, 1);
}

/* Its forked child ends when its input does. */
CASE(forking_publisher)
{
    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Publish_name(argument, MPI_INFO_NULL, port);
    if (!fork()) _exit(getchar());
    printf("%s ready\n", port);
    fflush(stdout);
    for (;;) pause();
}
