/* What the cases with real deaths share. The argument "inter" splits the world after a third. */
#ifndef FAULTS_H
#define FAULTS_H

#include "outside.h"
#include <mpi-ext.h>

enum { FAILED = MPIX_ERR_PROC_FAILED, PENDING = MPIX_ERR_PROC_FAILED_PENDING };

static int inter;

static inline MPI_Comm start(void)
{
    MPI_Comm comm;
    return_errors();
    inter = argument && !strcmp(argument, "inter");
    if (inter) comm = make_intercomm(size / 3);
    else CHECK_OK(MPI_Comm_dup(WORLD, &comm));
    /* Nobody leaves an agreement before all have entered it, so all have the communicator. */
    MPIX_Comm_agree(WORLD, &(int){0});
    return comm;
}

static inline int in_world(MPI_Group group, int member)
{
    MPI_Group world;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_translate_ranks(group, 1, &(int){member}, world, &member);
    MPI_Group_free(&world);
    return member;
}

/* A bit for each member's world rank. Frees the group. */
static inline int bits(MPI_Group group)
{
    int count, found = 0;
    MPI_Group_size(group, &count);
    for (int i = 0; i < count; i++) found |= 1 << in_world(group, i);
    if (count) MPI_Group_free(&group);
    return found;
}

static inline int members(MPI_Comm comm)
{
    MPI_Group local, remote = MPI_GROUP_EMPTY;
    MPI_Comm_group(comm, &local);
    if (inter) MPI_Comm_remote_group(comm, &remote);
    return bits(local) | bits(remote);
}

static inline int class_of(int code)
{
    MPI_Error_class(code, &code);
    return code;
}

#endif
