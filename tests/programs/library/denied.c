/* Large messages where the kernel refuses cross-memory attach. */
#include "cases.h"
#include <errno.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

static void filter_system_calls(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    struct sock_fprog filter = {LENGTH(steps), steps};
    CHECK_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    CHECK_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
}

/* Otherwise root would still reach a process that is not dumpable. */
static void drop_capabilities(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2] = {{0}};
    CHECK_EQ(syscall(SYS_capset, &header, none), 0);
}

/* Proves that the test's own set-up works: rank 0 cannot read rank 1. */
static void check_denied(void)
{
    struct { long pid; struct iovec memory; } own = {getpid(), {&own, 1}}, other = own;
    MPI_Bcast(&other, sizeof other, MPI_BYTE, 1, WORLD);
    if (rank != 0) return;
    CHECK_EQ(process_vm_readv(other.pid, &own.memory, 1, &other.memory, 1, 0), -1);
    CHECK_EQ(errno, EPERM);
}

static void exchange(void)
{
    static int seed;
    char *out = allocate(8 * MIB), *in = allocate(8 * MIB);
    for (long bytes = 8 * MIB; bytes >= 8 * KIB; bytes = bytes / 4 + 1) {
        for (int sender = 0; sender < 2; sender++) {
            fill(out, bytes, ++seed);
            if (rank == sender) MPI_Send(out, bytes, MPI_BYTE, 1 - rank, 0, WORLD);
            else MPI_Recv(in, bytes, MPI_BYTE, sender, 0, WORLD, MPI_STATUS_IGNORE);
            if (rank != sender) CHECK_FILLED(in, bytes, seed);
        }
        MPI_Sendrecv(fill(out, bytes, ++seed), bytes, MPI_BYTE, 1 - rank, 0, in, bytes, MPI_BYTE,
                     1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_FILLED(in, bytes, seed);
    }
}

BARE_CASE(by_seccomp_from_the_start)
{
    filter_system_calls();
    MPI_Init(NULL, NULL);
    rank = world_rank();
    check_denied();
    exchange();
    MPI_Finalize();
}

CASE(by_seccomp_on_one_rank_later)
{
    exchange();
    if (rank == 0) filter_system_calls();
    check_denied();
    exchange();
}

CASE(by_a_rank_that_turns_non_dumpable)
{
    drop_capabilities();
    MPI_Barrier(WORLD);
    exchange();
    if (rank == 1) CHECK_EQ(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0), 0);
    check_denied();
    exchange();
}
