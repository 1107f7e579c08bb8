/* What a program learns of the hardware and of the ABI. */
#include "cases.h"
#include <sched.h>

/* The size of the new communicator, or 0. */
static int split(int type, MPI_Info info, const char *resource)
{
    MPI_Comm comm;
    int members = 0;
    if (resource) MPI_Info_set(info, "mpi_hw_resource_type", resource);
    MPI_Comm_split_type(WORLD, type, -rank, info, &comm);
    if (comm == MPI_COMM_NULL) return 0;
    MPI_Comm_size(comm, &members);
    int first = rank, last;
    MPI_Bcast(&first, 1, MPI_INT, 0, comm);
    MPI_Allreduce(&rank, &last, 1, MPI_INT, MPI_MAX, comm);
    CHECK_EQ(first, last);
    return members;
}

/* Ranks 0 and 1 share a CPU, and rank 2 has another if there is one. */
CASE(splits_follow_the_binding)
{
    cpu_set_t allowed, own;
    int cpus[2] = {-1, -1};
    CHECK_EQ(sched_getaffinity(getppid(), sizeof allowed, &allowed), 0);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed)) cpus[1] = cpu, cpus[0] = cpus[0] < 0 ? cpu : cpus[0];
    int apart = cpus[0] != cpus[1];
    MPI_Info info, hardware;
    MPI_Info_create(&info);
    CHECK_EQ(sched_setaffinity(0, sizeof allowed, &allowed), 0);
    MPI_Get_hw_resource_info(&hardware);
    CHECK_STR(info_value(hardware, "hwloc://Machine"), "true");
    CHECK_STR(info_value(hardware, "hwloc://PU"), apart ? "false" : "true");
    CHECK_EQ(split(MPI_COMM_TYPE_HW_UNGUIDED, info, NULL), 0);
    CHECK_EQ(split(MPI_COMM_TYPE_HW_GUIDED, info, NULL), 0);
    CHECK_EQ(split(MPI_COMM_TYPE_HW_GUIDED, info, "hwloc://PU"), apart ? 0 : 3);

    CPU_ZERO(&own);
    CPU_SET(cpus[rank / 2], &own);
    CHECK_EQ(sched_setaffinity(0, sizeof own, &own), 0);
    MPI_Get_hw_resource_info(&hardware);
    CHECK_STR(info_value(hardware, "hwloc://PU"), "true");
    int sharers = !apart ? 3 : rank < 2 ? 2 : 1;
    CHECK_EQ(split(MPI_COMM_TYPE_HW_GUIDED, info, "hwloc://PU"), sharers);
    CHECK_EQ(split(MPI_COMM_TYPE_RESOURCE_GUIDED, info, "hwthread"), sharers);
    CHECK_EQ(split(MPI_COMM_TYPE_HW_GUIDED, info, "mpi_shared_memory"), 3);
    CHECK_EQ(split(MPI_COMM_TYPE_HW_GUIDED, info, "teapot"), 0);
    CHECK_EQ(split(rank ? MPI_COMM_TYPE_HW_GUIDED : MPI_UNDEFINED, info, "Machine"), rank ? 2 : 0);
    CHECK_EQ(split(MPI_COMM_TYPE_HW_UNGUIDED, info, "teapot"), apart ? sharers : 0);
    /* It has named the resource that it chose. */
    CHECK_EQ(split(MPI_COMM_TYPE_HW_GUIDED, info, NULL), apart ? sharers : 0);
}

CASE(a_process_set_guides_a_split)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm all, part;
    MPI_Info info;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &all);
    MPI_Info_create(&info);
    const char *names[] = {"mpi://WORLD", "mpi://SELF", "mpi://NOBODY"};
    for (int i = 0; i < 3; i++) {
        int members = 0;
        MPI_Info_set(info, "mpi_pset_name", names[i]);
        CHECK_EQ(split(MPI_COMM_TYPE_RESOURCE_GUIDED, info, NULL), 0);
        MPI_Comm_split_type(all, MPI_COMM_TYPE_RESOURCE_GUIDED, 0, info, &part);
        if (part != MPI_COMM_NULL) MPI_Comm_size(part, &members), MPI_Comm_free(&part);
        CHECK_EQ(members, ((int[]){size, 1, 0})[i]);
    }
    MPI_Comm_free(&all);
    MPI_Session_finalize(&session);
}

CASE(the_abi_describes_itself)
{
    return_errors();
    int major, minor, is_set;
    MPI_Abi_get_version(&major, &minor);
#ifdef MPI_ABI_VERSION
    CHECK(major == 1 && minor == 0);
#else
    CHECK(major == -1 && minor == -1);
#endif
    MPI_Info info;
    CHECK_OK(MPI_Abi_get_info(&info));
    CHECK_EQ(atoi(info_value(info, "mpi_aint_size")), sizeof(MPI_Aint));
    CHECK_OK(MPI_Abi_get_fortran_info(&info));
    CHECK_STR(info_value(info, "mpi_double_precision_size"), "8");
    CHECK_STR(info_value(info, "mpi_real16_supported"), "true");
    CHECK_CLASS(MPI_Abi_set_fortran_info(info), MPI_ERR_ABI);
    int16_t truth[2] = {9, 9}, falsity = 9;
    CHECK_OK(MPI_Abi_get_fortran_booleans(2, truth, &falsity, &is_set));
    CHECK(is_set && truth[0] == 1 && truth[1] == 9 && falsity == 0);
    CHECK_CLASS(MPI_Abi_get_fortran_booleans(3, truth, &falsity, &is_set), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Abi_set_fortran_booleans(2, truth, &falsity), MPI_ERR_ABI);
}

CASE(handles_survive_as_integers)
{
    return_errors();
    MPI_Comm comm;
    MPI_Request request;
    int class;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Ibarrier(comm, &request);
    CHECK(MPI_Comm_fromint(MPI_Comm_toint(comm)) == comm);
    CHECK(MPI_Request_fromint(MPI_Request_toint(request)) == request);
    CHECK(MPI_Type_fromint(MPI_Type_toint(MPI_DOUBLE_INT)) == MPI_DOUBLE_INT);
    CHECK(MPI_File_fromint(MPI_File_toint(MPI_FILE_NULL)) == MPI_FILE_NULL);
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    MPI_Error_class(MPI_T_ERR_INVALID_NAME, &class);
    CHECK_EQ(class, MPI_T_ERR_INVALID_NAME);
#ifdef MPI_ABI_VERSION
    /* The standard keeps the small numbers for predefined handles. */
    CHECK_EQ(MPI_Comm_toint(WORLD), 0x101);
    CHECK((unsigned)MPI_Comm_toint(comm) >= 4096);
    CHECK_CLASS(MPI_Barrier((MPI_Comm)((uintptr_t)comm | 1ul << 40)), MPI_ERR_COMM);
#endif
}

CASE(predefined_callbacks_copy_or_do_nothing)
{
    int copied, dropped, flag, *found;
    MPI_Comm comm;
    MPI_Datatype type;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &copied, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &dropped, NULL);
    MPI_Comm_set_attr(WORLD, copied, &rank);
    MPI_Comm_set_attr(WORLD, dropped, &size);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_get_attr(comm, copied, &found, &flag);
    CHECK(flag && found == &rank);
    MPI_Comm_get_attr(comm, dropped, &found, &flag);
    CHECK(!flag);
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, &copied, NULL);
    MPI_Type_set_attr(MPI_INT, copied, &size);
    MPI_Type_dup(MPI_INT, &type);
    MPI_Type_get_attr(type, copied, &found, &flag);
    CHECK(flag && found == &size);
}
