/* The benchmark that `cargo xtask bench` builds with each MPI.
 *
 * Usage: bench [DIRECTORY single|multiple]
 *
 * Every rank connects to the driver's socket in DIRECTORY and sleeps there. For each line
 * "KERNEL BYTES" it runs that kernel for some milliseconds and answers with microseconds per
 * operation. So all the MPIs stay up, and take turns faster than the machine's state drifts.
 * With no arguments it only starts and ends MPI. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>
#ifdef HAS_ULFM
#include <mpi-ext.h>
#endif

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

enum { WINDOW = 64, POSTED = 4096, FILE_SHARE = 16 << 20, PAGE = 4096, RELAYED = 256 << 10, RELAYS = 16 };
static const double WARM_SECONDS = 0.004, TIMED_SECONDS = 0.012;

static int rank, size, peer, bytes;
static char *out, *in;
static _Atomic long *line;
static MPI_Datatype strided;
static MPI_File file;
static MPI_Win win;
static char *exposed;

static void require(int condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "bench: %s\n", what);
        MPI_Abort(WORLD, 1);
    }
}

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void bounce(int count, MPI_Datatype type) {
    if (rank == 0) MPI_Send(out, count, type, peer, 0, WORLD);
    MPI_Recv(in, count, type, peer, 0, WORLD, IGNORE);
    if (rank == 1) MPI_Send(out, count, type, peer, 0, WORLD);
}

static void pingpong(void) { bounce(bytes, MPI_BYTE); }

/* A ping-pong of bytes that have just been written, as a program's mostly are. */
static void rewrite(void) {
    static unsigned char round;
    if (bytes > 1) memset(out + 1, ++round, (size_t)bytes - 1);
    pingpong();
}

static void vector(void) { bounce(1, strided); }

static void mprobe(void) {
    MPI_Message message;
    MPI_Status status;
    int count;
    if (rank == 0) MPI_Send(out, bytes, MPI_BYTE, peer, 0, WORLD);
    MPI_Mprobe(MPI_ANY_SOURCE, 0, WORLD, &message, &status);
    MPI_Get_count(&status, MPI_BYTE, &count);
    MPI_Mrecv(in, count, MPI_BYTE, &message, IGNORE);
    if (rank == 1) MPI_Send(out, bytes, MPI_BYTE, peer, 0, WORLD);
}

static void stream(void) {
    MPI_Request requests[WINDOW];
    MPI_Status statuses[WINDOW];
    for (int i = 0; i < WINDOW; i++) {
        size_t at = (size_t)i * (size_t)bytes;
        if (rank == 0) MPI_Isend(out + at, bytes, MPI_BYTE, peer, 0, WORLD, &requests[i]);
        else MPI_Irecv(in + at, bytes, MPI_BYTE, peer, 0, WORLD, &requests[i]);
    }
    MPI_Waitall(WINDOW, requests, statuses);
    if (rank == 0) MPI_Recv(NULL, 0, MPI_BYTE, peer, 1, WORLD, IGNORE);
    else MPI_Send(NULL, 0, MPI_BYTE, peer, 1, WORLD);
}

/* Each message matches the receive that was posted last. */
static void posted(void) {
    static MPI_Request requests[POSTED];
    static MPI_Status statuses[POSTED];
    for (int tag = 0; rank == 1 && tag < POSTED; tag++)
        MPI_Irecv(in + (size_t)tag * (size_t)bytes, bytes, MPI_BYTE, peer, tag, WORLD, &requests[tag]);
    MPI_Barrier(WORLD);
    for (int tag = POSTED - 1; rank == 0 && tag >= 0; tag--)
        MPI_Send(out, bytes, MPI_BYTE, peer, tag, WORLD);
    if (rank == 1) MPI_Waitall(POSTED, requests, statuses);
}

static void barrier(void) { MPI_Barrier(WORLD); }

static void allreduce(void) { MPI_Allreduce(out, in, bytes / 8, MPI_DOUBLE, MPI_SUM, WORLD); }

/* The root moves on each time, so that one call cannot run ahead into the next. */
static void bcast(void) {
    for (int root = 0; root < 2; root++)
        MPI_Bcast(rank == root ? out : in, bytes, MPI_BYTE, root, WORLD);
}

static void alltoall(void) { MPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, WORLD); }

static void dup_free(void) {
    MPI_Comm copy;
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_free(&copy);
}

/* The target waits in the allreduce that follows. */
static void put(void) {
    if (rank == 0) MPI_Put(out, bytes, MPI_BYTE, peer, 0, bytes, MPI_BYTE, win), MPI_Win_flush(peer, win);
}

static long additions;

static void fetch_add(void) {
    long one = 1, before;
    if (rank != 0) return;
    MPI_Fetch_and_op(&one, &before, MPI_LONG, peer, 0, MPI_SUM, win);
    MPI_Win_flush(peer, win);
    require(before == additions++, "an addition was lost");
}

static void open_window(void) {
    require(bytes >= 8, "a window row has at least 8 B");
    MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &exposed, &win);
    memset(exposed, additions = 0, (size_t)bytes);
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, win);
}

static void close_window(void) {
    MPI_Win_unlock_all(win);
    MPI_Barrier(WORLD);
    in[0] = exposed[0];
    MPI_Win_free(&win);
}

/* Each rank has records of BYTES, which take turns in the file. */
static int file_share(void) { return FILE_SHARE / bytes * bytes; }

static void write_all(void) {
    require(!MPI_File_write_at_all(file, 0, out, file_share(), MPI_BYTE, IGNORE), "cannot write");
}

static void read_all(void) {
    require(!MPI_File_read_at_all(file, 0, in, file_share(), MPI_BYTE, IGNORE), "cannot read");
}

static void open_file(void) {
    MPI_Datatype record, filetype;
    MPI_Type_contiguous(bytes, MPI_BYTE, &record);
    MPI_Type_create_resized(record, 0, (MPI_Aint)size * bytes, &filetype);
    MPI_Type_commit(&filetype);
    int amode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    require(!MPI_File_open(WORLD, "data", amode, MPI_INFO_NULL, &file), "cannot open the file");
    MPI_File_set_view(file, (MPI_Offset)rank * bytes, MPI_BYTE, filetype, "native", MPI_INFO_NULL);
    MPI_Type_free(&record);
    MPI_Type_free(&filetype);
    write_all();
}

static void close_file(void) {
    read_all();
    require(!memcmp(in, out, (size_t)file_share()), "the file does not hold what was written");
    MPI_File_close(&file);
}

#ifdef HAS_ULFM
static void agree(void) { MPIX_Comm_agree(WORLD, &(int){1}); }

static void shrink_free(void) {
    MPI_Comm rest;
    MPIX_Comm_shrink(WORLD, &rest);
    MPI_Comm_free(&rest);
}
#endif

static void merge_and_part(MPI_Comm *inter, int high) {
    MPI_Comm all;
    MPI_Intercomm_merge(*inter, high, &all);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(inter);
}

static void spawn(void) {
    static char program[4096];
    MPI_Comm child;
    require(*program || readlink("/proc/self/exe", program, sizeof program - 1) > 0, "no /proc");
    MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &child, MPI_ERRCODES_IGNORE);
    merge_and_part(&child, 0);
}

/* No MPI: each rank writes a cache line of its own, which the other polls. */
static void cache_line(void) {
    static long turn;
    turn++;
    if (rank == 0) atomic_store_explicit(&line[0], turn, memory_order_release);
    while (atomic_load_explicit(&line[16 * peer], memory_order_acquire) != turn) continue;
    if (rank == 1) atomic_store_explicit(&line[16], turn, memory_order_release);
}

static void copy(void) {
    if (rank == 0) memcpy(in, out, (size_t)bytes);
}

enum { STEP = 128 };

static inline void copy_step(char *to, const char *from) {
    typedef char bytes32 __attribute__((vector_size(32), aligned(1), may_alias));
#pragma GCC unroll 4
    for (int at = 0; at < STEP; at += 32) *(bytes32 *)(to + at) = *(const bytes32 *)(from + at);
}

/* Copies two halves side by side, which waits less for another cache than memcpy does. With `own`,
 * the rank's second block is copied in the waits that are left. */
#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
static void copy_in_lanes(char *to, const char *from, int len, int own) {
    char *own_to = in + len;
    const char *own_from = out + len;
    int half = len / (2 * STEP) * STEP, rest = len - 2 * half;
    for (int at = 0; at < half; at += STEP) {
        copy_step(to + at, from + at);
        if (own) copy_step(own_to + 2 * at, own_from + 2 * at);
        copy_step(to + half + at, from + half + at);
        if (own) copy_step(own_to + 2 * at + STEP, own_from + 2 * at + STEP);
    }
    if (rest) memcpy(to + 2 * half, from + 2 * half, (size_t)rest);
    if (rest && own) memcpy(own_to + 2 * half, own_from + 2 * half, (size_t)rest);
}

/* No MPI: two copies through shared memory, in quarters so that they overlap. A rank sends in the
 * buffer that it has read last, which is in its cache. */
static long quarters_put, quarters_got;

static char *relay_buffer(int index) {
    require(bytes <= RELAYED, "a relay has at most 256 KiB");
    return (char *)line + PAGE + index * RELAYED;
}

static void put_quarters(char *buffer) {
    for (int at = 0; at < bytes / 4 * 4; at += bytes / 4) {
        copy_in_lanes(buffer + at, out + at, bytes / 4, 0);
        atomic_store_explicit(&line[64 + 16 * rank], ++quarters_put, memory_order_release);
    }
}

static void get_quarters(const char *buffer) {
    for (int at = 0; at < bytes / 4 * 4; at += bytes / 4, quarters_got++) {
        while (atomic_load_explicit(&line[64 + 16 * peer], memory_order_acquire) == quarters_got) continue;
        copy_in_lanes(in + at, buffer + at, bytes / 4, 0);
    }
}

static void relay(void) {
    if (rank == 0) put_quarters(relay_buffer(0));
    get_quarters(relay_buffer(0));
    if (rank == 1) put_quarters(relay_buffer(0));
}

/* The three copies of an alltoall between two. */
static void trade(void) {
    static long round;
    int own = (int)(++round + rank) % 2;
    copy_in_lanes(relay_buffer(own), out, bytes, 0);
    atomic_store_explicit(&line[384 + 16 * rank], round, memory_order_release);
    while (atomic_load_explicit(&line[384 + 16 * peer], memory_order_acquire) < round) continue;
    copy_in_lanes(in, relay_buffer(!own), bytes, 1);
}

/* No MPI: a stream with a cache line for each message. While it waits for the reply, the sender
 * takes the next window's lines out of the receiver's cache. */
static void queue(void) {
    static long sent;
    struct slot { _Atomic long number; long word, rest[6]; } *slots = (void *)relay_buffer(RELAYS);
    enum { SLOTS = 1024, STRIDE = 37 }; /* which no prefetcher follows */
    require(bytes == 8, "a queue's messages have 8 B");
    for (int i = 0; i < WINDOW; i++) {
        struct slot *slot = &slots[++sent * STRIDE % SLOTS];
        if (rank == 0) {
            memcpy(&slot->word, out + 8 * i, 8);
            atomic_store_explicit(&slot->number, sent, memory_order_release);
        } else {
            while (atomic_load_explicit(&slot->number, memory_order_acquire) != sent) continue;
            memcpy(in + 8 * i, &slot->word, 8);
        }
    }
    if (rank == 1) atomic_store_explicit(&line[96], sent, memory_order_release);
    for (int i = 1; rank == 0 && i <= WINDOW; i++) slots[(sent + i) * STRIDE % SLOTS].word = 0;
    while (atomic_load_explicit(&line[96], memory_order_acquire) != sent) continue;
}

/* No MPI: an alltoall among ranks that take turns. Each pair swaps its two buffers each time, and
 * the one that was read last is written first. */
static void deal(void) {
    static long round;
    require(size <= 16 && (long)size * size * bytes <= RELAYS * RELAYED, "the deal is too large");
    char *all = (char *)line + PAGE;
    int row = ++round % 2 ? size * bytes : bytes, column = size * bytes + bytes - row;
    for (int to = (rank + size - 1) % size; to != rank; to = (to + size - 1) % size)
        copy_in_lanes(all + rank * row + to * column, out + to * bytes, bytes, 0);
    atomic_store(&line[128 + 16 * rank], round);
    memcpy(in + rank * bytes, out + rank * bytes, (size_t)bytes);
    for (int from = (rank + 1) % size; from != rank; from = (from + 1) % size) {
        while (atomic_load(&line[128 + 16 * from]) < round) sched_yield();
        copy_in_lanes(in + from * bytes, all + from * row + rank * column, bytes, 0);
    }
}

/* No MPI: the kernel's copy from another address space, the only way that needs one copy. */
static struct {
    pid_t pid;
    struct iovec bytes;
} source;

static void open_source(void) {
    source.pid = getpid();
    source.bytes = (struct iovec){out, (size_t)bytes};
    MPI_Bcast(&source, sizeof source, MPI_BYTE, 0, WORLD);
}

static void attach(void) {
    struct iovec target = {in, (size_t)bytes};
    if (rank == 1)
        require(process_vm_readv(source.pid, &target, 1, &source.bytes, 1, 0) == bytes,
                "cannot read the other rank's memory");
}

/* No MPI: a ping-pong that spins on a loopback socket. */
static int wire = -1;

static void open_wire(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *any = (struct sockaddr *)&address;
    socklen_t len = sizeof address;
    int own = socket(AF_INET, SOCK_STREAM, 0);
    require(rank != 0 || (!bind(own, any, len) && !listen(own, 1) && !getsockname(own, any, &len)),
            "cannot listen on loopback");
    MPI_Bcast(&address, sizeof address, MPI_BYTE, 0, WORLD);
    wire = rank == 0 ? accept(own, NULL, NULL) : connect(own, any, len) ? -1 : dup(own);
    require(!setsockopt(wire, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "cannot connect");
    close(own);
}

/* Moves what it can of the bytes after `done`, and returns how many are done then. */
static size_t try_wire(int sends, size_t done, size_t longest) {
    size_t left = (size_t)bytes - done;
    if (left == 0) return done;
    ssize_t moved = sends ? send(wire, out + done, MIN(left, longest), MSG_DONTWAIT)
                          : recv(wire, in + done, left, MSG_DONTWAIT);
    require(moved > 0 || (moved < 0 && errno == EAGAIN), "the socket has failed");
    return done + (moved > 0 ? (size_t)moved : 0);
}

static void over_wire(int sends, size_t longest) {
    for (size_t done = 0; done < (size_t)bytes;) done = try_wire(sends, done, longest);
}

/* Both ways at once: the traffic of an allreduce between two, with no sums. */
static void socket_duplex(void) {
    for (size_t sent = 0, got = 0; MIN(sent, got) < (size_t)bytes;) {
        sent = try_wire(1, sent, SIZE_MAX);
        got = try_wire(0, got, SIZE_MAX);
    }
}

static void socket_pingpong(void) { over_wire(rank == 0, SIZE_MAX), over_wire(rank != 0, SIZE_MAX); }

/* On some processors shorter writes are faster. */
static void socket_pieces(void) { over_wire(rank == 0, 252 << 10), over_wire(rank != 0, 252 << 10); }

/* No MPI: a barrier on one counter, in which each rank needs one turn on a CPU. */
static void turns(void) {
    long goal = (atomic_fetch_add(&line[48], 1) / size + 1) * size;
    while (atomic_load(&line[48]) < goal) sched_yield();
}

enum { IN_FILE = -1, IN_WINDOW = -2 };

static const struct kernel {
    const char *name;
    void (*run)(void);
    int operations; /* in one run */
    int blocks;     /* of BYTES in each buffer, or 0 for one a rank, or IN_FILE, or IN_WINDOW */
    int delivers;   /* leaves the first byte of rank 0's data at rank 1 */
} kernels[] = {
    {"pingpong", pingpong, 2, 1, 1},      {"vector", vector, 2, 2, 1},
    {"mprobe", mprobe, 2, 1, 1},          {"stream", stream, WINDOW, WINDOW, 1},
    {"posted", posted, POSTED, POSTED, 1}, {"barrier", barrier, 1, 1, 0},
    {"allreduce", allreduce, 1, 1, 0},    {"bcast", bcast, 2, 1, 1},
    {"alltoall", alltoall, 1, 0, 1},      {"dup", dup_free, 1, 1, 0},
    {"line", cache_line, 2, 1, 0},        {"memcpy", copy, 1, 1, 0},
    {"write", write_all, 1, IN_FILE, 0},  {"read", read_all, 1, IN_FILE, 0},
    {"put", put, 1, IN_WINDOW, 1},        {"fetchadd", fetch_add, 1, IN_WINDOW, 0},
    {"spawn", spawn, 1, 1, 0},            {"attach", attach, 1, 1, 1},
    {"socket", socket_pingpong, 2, 1, 1}, {"turns", turns, 1, 1, 0},
    {"relay", relay, 2, 1, 1},            {"trade", trade, 1, 2, 1},
    {"rewrite", rewrite, 2, 1, 1},        {"deal", deal, 1, 0, 1},
    {"queue", queue, WINDOW, WINDOW, 1},  {"pieces", socket_pieces, 2, 1, 1},
    {"duplex", socket_duplex, 1, 1, 1},
#ifdef HAS_ULFM
    {"agree", agree, 1, 1, 0},            {"shrink", shrink_free, 1, 1, 0},
#endif
};

/* The driver's order can wake all ranks on one CPU, which would punish the MPIs that do not bind.
 * This spreads them, and gives each its own mask back. */
static void spread(void) {
    cpu_set_t mask, one;
    require(!sched_getaffinity(0, sizeof mask, &mask), "cannot read the CPU mask");
    CPU_ZERO(&one);
    for (int cpu = 0, skip = rank % CPU_COUNT(&mask); !CPU_COUNT(&one); cpu++)
        if (CPU_ISSET(cpu, &mask) && skip-- == 0) CPU_SET(cpu, &one);
    require(!sched_setaffinity(0, sizeof one, &one), "cannot set the CPU mask");
    MPI_Barrier(WORLD);
    require(!sched_setaffinity(0, sizeof mask, &mask), "cannot restore the CPU mask");
}

/* The slowest rank's time for some runs. */
static double timed(const struct kernel *kernel, long runs) {
    MPI_Barrier(WORLD);
    double time = seconds(CLOCK_MONOTONIC);
    for (long run = 0; run < runs; run++) kernel->run();
    time = seconds(CLOCK_MONOTONIC) - time;
    MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    return time;
}

static double measure(const struct kernel *kernel) {
    int in_file = kernel->blocks == IN_FILE, in_window = kernel->blocks == IN_WINDOW;
    int blocks = in_window ? 1 : kernel->blocks ? kernel->blocks : size;
    require(!in_file || (bytes > 0 && bytes <= FILE_SHARE), "a record is 1 B to 16 MiB");
    size_t len = in_file ? FILE_SHARE : (size_t)bytes * (size_t)blocks + 1;
    require(!posix_memalign((void **)&out, 4096, len) && !posix_memalign((void **)&in, 4096, len),
            "out of memory");
    memset(out, 64 + rank, len);
    memset(in, 0, len);
    MPI_Type_vector(bytes / 8, 1, 2, MPI_DOUBLE, &strided);
    MPI_Type_commit(&strided);

    spread();
    if (in_file) open_file();
    if (in_window) open_window();
    if (kernel->run == attach) open_source();
    int on_wire = kernel->run == socket_pingpong || kernel->run == socket_pieces || kernel->run == socket_duplex;
    if (on_wire && wire < 0) open_wire();
    long runs = 1;
    double time = timed(kernel, runs);
    while ((time = timed(kernel, runs)) < WARM_SECONDS) runs *= 2;
    runs = 1 + (long)((double)runs * TIMED_SECONDS / time);
    time = timed(kernel, runs);

    if (in_window) close_window();
    require(!kernel->delivers || rank != 1 || bytes < 8 || in[0] == 64, "the data did not arrive");
    if (in_file) close_file();
    MPI_Type_free(&strided);
    free(out);
    free(in);
    return 1e6 * time / (double)runs / kernel->operations;
}

/* The CPU time of a rank that waits a second for a message. */
static double idle(void) {
    double used = seconds(CLOCK_PROCESS_CPUTIME_ID);
    if (rank == 1) sleep(1);
    bounce(0, MPI_BYTE);
    return 1e6 * (seconds(CLOCK_PROCESS_CPUTIME_ID) - used);
}

/* From the last rank's SIGKILL until this one's receive fails. All have long been waiting by then. */
static double kill_to_error(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Barrier(WORLD);
    if (rank == size - 1) {
        usleep(50000);
        line[32] = (long)(1e9 * seconds(CLOCK_MONOTONIC));
        raise(SIGKILL);
    }
    require(MPI_Recv(NULL, 0, MPI_BYTE, size - 1, 0, WORLD, IGNORE) != MPI_SUCCESS, "no error came");
    return 1e6 * seconds(CLOCK_MONOTONIC) - 1e-3 * (double)line[32];
}

static double answer(const char *name) {
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++)
        if (!strcmp(name, kernels[i].name)) return measure(&kernels[i]);
    if (!strcmp(name, "kill")) return kill_to_error();
    require(!strcmp(name, "idle"), "no such kernel");
    return idle();
}

int main(int argc, char **argv) {
    int provided, length, wanted = argc == 3 && !strcmp(argv[2], "multiple") ? MPI_THREAD_MULTIPLE
                                                                             : MPI_THREAD_SINGLE;
    MPI_Init_thread(&argc, &argv, wanted, &provided);
    MPI_Comm parents;
    MPI_Comm_get_parent(&parents);
    if (parents != MPI_COMM_NULL) merge_and_part(&parents, 1);
    if (argc == 1) return MPI_Finalize();
    require(argc == 3 && provided >= wanted && !chdir(argv[1]), "bad arguments");
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    peer = rank ^ 1;

    int page = open("line", O_RDWR | O_CREAT, 0600);
    enum { SHARED = PAGE + (RELAYS + 1) * RELAYED }; /* the last buffer is the queue's */
    require(page >= 0 && !ftruncate(page, SHARED), "cannot make the shared memory");
    line = mmap(NULL, SHARED, PROT_READ | PROT_WRITE, MAP_SHARED, page, 0);
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "socket"};
    int driver = socket(AF_UNIX, SOCK_STREAM, 0);
    require(line != MAP_FAILED && !connect(driver, (struct sockaddr *)&address, sizeof address),
            "cannot reach the driver");

    static char text[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(text, &length);
    for (char *end; (end = strchr(text, '\n'));) *end = ' ';
    dprintf(driver, "%d %s\n", rank, text);

    FILE *orders = fdopen(driver, "r");
    while (fscanf(orders, "%31s %d", text, &bytes) == 2) dprintf(driver, "%f\n", answer(text));
    return MPI_Finalize();
}
