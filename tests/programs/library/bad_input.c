/* Bad arguments give their class, through the handler, with a message that names the call and the
 * argument. Every rank makes the same mistakes, so no call starts. */
#include "cases.h"

static int heard, heard_code;

static void listen(MPI_Comm *comm, int *code, ...) { (void)comm, heard++, heard_code = *code; }

static void check_refusal(int line, int expected, const char *word, const char *call, int code)
{
    char text[MPI_MAX_ERROR_STRING];
    int class, length, named = strlen(call);
    MPI_Error_class(code, &class);
    MPI_Error_string(code, text, &length);
    if (class != expected || heard != 1 || heard_code != code || strncmp(text, call, named)
        || text[named] != ':' || !strstr(text + named, word))
        check_failed(__FILE__, line, "%s gave class %d to %d handlers, for class %d about %s: %s",
                     call, class, heard, expected, word, text);
    heard = 0;
}

#define REFUSED(class, word, call, ...) \
    check_refusal(__LINE__, MPI_ERR_##class, word, "MPI_" #call, MPI_##call(__VA_ARGS__))

static int in[8], out[8], number, flag, zeros[8], ones[8] = {1, 1, 1, 1, 1, 1, 1, 1};
static char text[MPI_MAX_INFO_VAL + 2];
static void *pointer;
static MPI_Aint address;
static MPI_Status status;
static MPI_Comm comm;
static MPI_Datatype type;
static MPI_Group group, world_group;
static MPI_Info info, good_info;
static MPI_Op op;
static MPI_Request request;
static MPI_Errhandler handler;

static void start_listening(void)
{
    MPI_Comm_create_errhandler(listen, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Comm_group(WORLD, &world_group);
    MPI_Info_create(&good_info);
}

/* After the mistakes, the library still works and nothing was sent. */
static void check_unharmed(void)
{
    CHECK_OK(MPI_Allreduce(ones, in, 1, MPI_INT, MPI_SUM, WORLD));
    CHECK_OK(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &flag, &status));
    CHECK(in[0] == size && !flag && !heard);
}

#define BAD_CASE(name) \
    static void name##_mistakes(void); \
    CASE(name) { start_listening(); name##_mistakes(); check_unharmed(); } \
    static void name##_mistakes(void)

/* Gives `bad` the null handle, a freed one, garbage, and a live and a predefined one of the wrong
 * kind. */
#define FOR_BAD(null, freed, live, predefined) \
    for (int list[] = {null, freed, 0, 1, -1, INT_MIN, (int)0xdeadbeef, 0x12345678, live, \
                       predefined}, i = 0, bad; i < LENGTH(list) && (bad = list[i], 1); i++)

BAD_CASE(ranks_tags_and_roots)
{
    int ranks[] = {size, -7, INT_MAX, INT_MIN};
    for (int i = 0; i < LENGTH(ranks); i++) {
        int bad = ranks[i];
        REFUSED(RANK, "dest", Send, out, 1, MPI_INT, bad, 0, WORLD);
        REFUSED(RANK, "dest", Issend, out, 1, MPI_INT, bad, 0, WORLD, &request);
        REFUSED(RANK, "dest", Bsend_init, out, 1, MPI_INT, bad, 0, WORLD, &request);
        REFUSED(RANK, "source", Recv, in, 1, MPI_INT, bad, 0, WORLD, &status);
        REFUSED(RANK, "source", Sendrecv_replace, in, 1, MPI_INT, 0, 0, bad, 0, WORLD, &status);
        REFUSED(RANK, "source", Mprobe, bad, 0, WORLD, &number, &status);
        REFUSED(RANK, "ranks", Group_incl, world_group, 1, &bad, &group);
        REFUSED(RANK, "ranks1[0]", Group_translate_ranks, world_group, 1, &bad, world_group, in);
        REFUSED(RANK, "local_leader", Intercomm_create, WORLD, bad, WORLD, 0, 0, &comm);
        REFUSED(RANK, "remote_leader", Intercomm_create, MPI_COMM_SELF, 0, WORLD, bad, 0, &comm);
        REFUSED(ROOT, "root", Bcast, in, 1, MPI_INT, bad, WORLD);
        REFUSED(ROOT, "root", Igather, out, 1, MPI_INT, in, 1, MPI_INT, bad, WORLD, &request);
        REFUSED(ROOT, "root", Scatterv, out, ones, zeros, MPI_INT, in, 1, MPI_INT, bad, WORLD);
        REFUSED(ROOT, "root", Reduce_init, out, in, 1, MPI_INT, MPI_SUM, bad, WORLD, good_info,
                &request);
    }
    REFUSED(RANK, "dest", Send, out, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD);
    REFUSED(RANK, "twice", Group_excl, world_group, 2, zeros, &group);
    REFUSED(RANK, "ranges", Group_range_incl, world_group, 1, (int[][3]){{0, INT_MAX, 1}}, &group);
    REFUSED(ARG, "ranges[0]", Group_range_incl, world_group, 1, (int[][3]){{0, 1, 0}}, &group);
    REFUSED(ROOT, "root", Bcast, in, 1, MPI_INT, MPI_ROOT, WORLD);
    REFUSED(TAG, "tag", Send, out, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD);
    REFUSED(TAG, "tag", Irecv, in, 1, MPI_INT, 0, -9, WORLD, &request);
    REFUSED(TAG, "tag", Iprobe, 0, INT_MIN, WORLD, &flag, &status);
    REFUSED(TAG, "sendtag", Isendrecv_replace, in, 1, MPI_INT, 0, -9, 0, 0, WORLD, &request);
    REFUSED(TAG, "tag", Comm_create_group, WORLD, world_group, -9, &comm);
    REFUSED(ARG, "color", Comm_split, WORLD, -9, 0, &comm);
    REFUSED(ARG, "split_type", Comm_split_type, WORLD, -9, 0, good_info, &comm);
    REFUSED(GROUP, "group", Comm_create, MPI_COMM_SELF, world_group, &comm);
    REFUSED(COMM, "both hold", Intercomm_create, MPI_COMM_SELF, 0, WORLD, rank, 0, &comm);
}

BAD_CASE(counts_and_sizes)
{
    int negative[8] = {1, -1};
    MPI_Count most = LLONG_MAX;
    REFUSED(COUNT, "count", Send, out, -1, MPI_INT, 0, 0, WORLD);
    REFUSED(COUNT, "buf", Send_c, out, most, MPI_INT, 0, 0, WORLD);
    REFUSED(COUNT, "count", Recv_init, in, -1, MPI_INT, 0, 0, WORLD, &request);
    REFUSED(COUNT, "count", Allreduce_c, out, in, -1, MPI_INT, MPI_SUM, WORLD);
    REFUSED(COUNT, "recvcount", Allgather, out, 1, MPI_INT, in, -1, MPI_INT, WORLD);
    REFUSED(COUNT, "sendcounts[1]", Alltoallv, out, negative, zeros, MPI_INT, in, ones, zeros,
            MPI_INT, WORLD);
    REFUSED(COUNT, "recvcounts[1]", Reduce_scatter, out, in, negative, MPI_INT, MPI_SUM, WORLD);
    REFUSED(COUNT, "count", Waitall, -1, &request, &status);
    REFUSED(COUNT, "incount", Testsome, -1, &request, &number, in, &status);
    REFUSED(COUNT, "count", Startall, -1, &request);
    REFUSED(COUNT, "count", Type_contiguous, -1, MPI_INT, &type);
    REFUSED(COUNT, "count", Type_indexed, -1, ones, zeros, MPI_INT, &type);
    REFUSED(COUNT, "64 bits", Type_vector_c, most, 2, 2, MPI_INT, &type);
    REFUSED(COUNT, "count", Status_set_elements, &status, MPI_INT, -1);
    REFUSED(COUNT, "incount", Pack_size, -1, MPI_INT, WORLD, &number);
    REFUSED(ARG, "blocklength", Type_vector, 1, -1, 1, MPI_INT, &type);
    REFUSED(ARG, "blocklengths[1]", Type_indexed, 2, negative, zeros, MPI_INT, &type);
    REFUSED(ARG, "starts[0]", Type_create_subarray, 1, ones, ones, ones, MPI_ORDER_C, MPI_INT,
            &type);
    REFUSED(ARG, "order", Type_create_subarray, 1, ones, ones, zeros, 0, MPI_INT, &type);
    REFUSED(ARG, "distribs", Type_create_darray, 1, 0, 1, ones, zeros, ones, ones, MPI_ORDER_C,
            MPI_INT, &type);
    REFUSED(ARG, "size", Type_match_size, MPI_TYPECLASS_REAL, 5, &type);
    REFUSED(ARG, "n is", Group_incl, world_group, -1, zeros, &group);
    REFUSED(ARG, "size", Buffer_attach, text, -1);
    REFUSED(ARG, "size", Alloc_mem, -1, good_info, &pointer);
    REFUSED(NO_MEM, "bytes", Alloc_mem, most / 2, good_info, &pointer);
    REFUSED(ARG, "position", Pack, out, 1, MPI_INT, text, 8, &(int){-1}, WORLD);
    REFUSED(TRUNCATE, "outsize", Pack, out, 1, MPI_INT, text, 8, &(int){5}, WORLD);
    REFUSED(TRUNCATE, "insize", Unpack, text, 3, &(int){0}, in, 1, MPI_INT, WORLD);
    REFUSED(UNSUPPORTED_DATAREP, "datarep", Pack_external_size, "native", 1, MPI_INT, &address);

    MPI_Type_contiguous(0, MPI_INT, &type);
    MPI_Type_commit(&type);
    REFUSED(COUNT, "sendcount", Alltoall_c, out, most, type, in, most, type, WORLD);
    REFUSED(COUNT, "recvcount", Reduce_scatter_block_c, out, in, most, type, MPI_SUM, WORLD);
    REFUSED(ARG, "max_integers", Type_get_contents, type, 0, 0, 1, in, &address, &type);
}

BAD_CASE(pointers)
{
    REFUSED(BUFFER, "buf", Send, NULL, 1, MPI_INT, 0, 0, WORLD);
    REFUSED(BUFFER, "buf", Irecv, MPI_IN_PLACE, 1, MPI_INT, 0, 0, WORLD, &request);
    REFUSED(BUFFER, "recvbuf", Allreduce, out, NULL, 1, MPI_INT, MPI_SUM, WORLD);
    REFUSED(BUFFER, "MPI_IN_PLACE", Allreduce, in, in, 1, MPI_INT, MPI_SUM, WORLD);
    REFUSED(BUFFER, "MPI_IN_PLACE", Exscan, in, in, 1, MPI_INT, MPI_SUM, WORLD);
    REFUSED(BUFFER, "sendbuf", Alltoall, NULL, 1, MPI_INT, in, 1, MPI_INT, WORLD);
    REFUSED(BUFFER, "inbuf", Reduce_local, MPI_IN_PLACE, in, 1, MPI_INT, MPI_SUM);
    REFUSED(BUFFER, "outbuf", Pack, out, 1, MPI_INT, NULL, 9000, &(int){8000}, WORLD);
    REFUSED(BUFFER, "buffer", Buffer_attach, NULL, 100);
    MPI_Type_create_hindexed_block(1, 1, &(MPI_Aint){-8}, MPI_INT, &type);
    MPI_Type_commit(&type);
    REFUSED(BUFFER, "buf", Send, NULL, 1, type, 0, 0, WORLD);
    REFUSED(BASE, "base", Free_mem, text);
    REFUSED(ARG, "request", Isend, out, 1, MPI_INT, 0, 0, WORLD, NULL);
    REFUSED(ARG, "request", Ibarrier, WORLD, NULL);
    REFUSED(ARG, "request", Wait, NULL, &status);
    REFUSED(ARG, "array_of_requests", Waitall, 1, NULL, &status);
    REFUSED(ARG, "status", Recv, in, 1, MPI_INT, 0, 0, WORLD, NULL);
    REFUSED(ARG, "status", Sendrecv, out, 1, MPI_INT, 0, 0, in, 1, MPI_INT, 0, 0, WORLD, NULL);
    REFUSED(ARG, "status", Get_count, MPI_STATUS_IGNORE, MPI_INT, &number);
    REFUSED(ARG, "c_status", Status_c2f, NULL, in);
    REFUSED(ARG, "flag", Iprobe, 0, 0, WORLD, NULL, &status);
    REFUSED(ARG, "displs", Allgatherv, out, 1, MPI_INT, in, ones, NULL, MPI_INT, WORLD);
    REFUSED(ARG, "array_of_types", Type_create_struct, 1, ones, &address, NULL, &type);
    REFUSED(ARG, "newcomm", Comm_dup, WORLD, NULL);
    REFUSED(ARG, "rank", Comm_rank, WORLD, NULL);
    REFUSED(ARG, "comm_name", Comm_set_name, WORLD, NULL);
    REFUSED(ARG, "name", Get_processor_name, NULL, &number);
    REFUSED(ARG, "user_fn", Op_create, NULL, 1, &op);
    REFUSED(ARG, "comm_errhandler_fn", Comm_create_errhandler, NULL, &handler);
    REFUSED(INFO_KEY, "key", Info_set, good_info, NULL, "value");
}

BAD_CASE(communicators)
{
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm freed = comm, inter = make_intercomm(1);
    MPI_Comm_free(&comm);
    FOR_BAD(MPI_COMM_NULL, freed, world_group, MPI_INT) {
        REFUSED(COMM, "comm", Send, out, 1, MPI_INT, 0, 0, bad);
        REFUSED(COMM, "comm", Irecv, in, 1, MPI_INT, 0, 0, bad, &request);
        REFUSED(COMM, "comm", Probe, 0, 0, bad, &status);
        REFUSED(COMM, "comm", Barrier, bad);
        REFUSED(COMM, "comm", Iallreduce, out, in, 1, MPI_INT, MPI_SUM, bad, &request);
        REFUSED(COMM, "comm", Bcast_init, in, 1, MPI_INT, 0, bad, good_info, &request);
        REFUSED(COMM, "comm", Comm_size, bad, &number);
        REFUSED(COMM, "comm2", Comm_compare, WORLD, bad, &number);
        REFUSED(COMM, "comm", Comm_idup, bad, &comm, &request);
        REFUSED(COMM, "comm", Comm_split, bad, 0, 0, &comm);
        REFUSED(COMM, "peer_comm", Intercomm_create, MPI_COMM_SELF, 0, bad, 0, 0, &comm);
        REFUSED(COMM, "comm", Comm_get_attr, bad, MPI_TAG_UB, &pointer, &flag);
        REFUSED(COMM, "comm", Comm_set_errhandler, bad, MPI_ERRORS_RETURN);
        REFUSED(COMM, "comm", Pack_size, 1, MPI_INT, bad, &number);
        REFUSED(COMM, "comm", Comm_free, &bad);
    }
    REFUSED(COMM, "freed", Comm_rank, freed, &number);
    REFUSED(COMM, "predefined", Comm_free, &(MPI_Comm){WORLD});
    REFUSED(COMM, "intercomm", Intercomm_merge, WORLD, 0, &comm);
    REFUSED(COMM, "intercomm", Comm_remote_size, WORLD, &number);
    REFUSED(COMM, "intercomm", Scan, out, in, 1, MPI_INT, MPI_SUM, inter);
    REFUSED(BUFFER, "sendbuf", Allreduce, MPI_IN_PLACE, in, 1, MPI_INT, MPI_SUM, inter);
}

static void add(void *left, void *right, int *count, MPI_Datatype *items)
{
    (void)items;
    for (int i = 0; i < *count; i++) ((int *)right)[i] += ((int *)left)[i];
}

BAD_CASE(datatypes_and_operations)
{
    MPI_Type_contiguous(1, MPI_INT, &type);
    REFUSED(TYPE, "committed", Send, out, 1, type, 0, 0, WORLD);
    MPI_Datatype freed = type;
    MPI_Type_free(&type);
    FOR_BAD(MPI_DATATYPE_NULL, freed, world_group, WORLD) {
        MPI_Datatype types[8] = {MPI_INT, bad};
        REFUSED(TYPE, "datatype", Isend, out, 1, bad, 0, 0, WORLD, &request);
        /* Only the null handle will do for an empty message. */
        REFUSED(TYPE, "datatype", Recv, in, bad == MPI_DATATYPE_NULL, bad, 0, 0, WORLD, &status);
        REFUSED(TYPE, "datatype", Scan, out, in, 1, bad, MPI_SUM, WORLD);
        REFUSED(TYPE, "sendtype", Allgather, out, 1, bad, in, 1, MPI_INT, WORLD);
        REFUSED(TYPE, "sendtypes[1]", Alltoallw, out, ones, zeros, types, in, ones, zeros, types,
                WORLD);
        REFUSED(TYPE, "oldtype", Type_vector, 1, 1, 1, bad, &type);
        REFUSED(TYPE, "oldtype", Type_dup, bad, &type);
        REFUSED(TYPE, "types[1]", Type_create_struct, 2, ones, (MPI_Aint[2]){0}, types, &type);
        REFUSED(TYPE, "datatype", Type_get_extent, bad, &address, &address);
        REFUSED(TYPE, "datatype", Type_get_envelope, bad, in, in, in, in);
        REFUSED(TYPE, "datatype", Get_count, &status, bad, &number);
        REFUSED(TYPE, "datatype", Pack, out, 1, bad, text, 8, &(int){0}, WORLD);
        REFUSED(TYPE, "datatype", Type_commit, &bad);
        REFUSED(TYPE, "datatype", Type_free, &bad);
    }
    REFUSED(TYPE, "predefined", Type_free, &(MPI_Datatype){MPI_INT});
    REFUSED(TYPE, "named", Type_get_contents, MPI_INT, 1, 1, 1, in, &address, &type);
    MPI_Type_contiguous_c(1, MPI_INT, &type);
    REFUSED(TYPE, "_c", Type_get_envelope, type, in, in, in, in);

    MPI_Op_create(add, 1, &op);
    MPI_Op freed_op = op;
    MPI_Op_free(&op);
    FOR_BAD(MPI_OP_NULL, freed_op, world_group, MPI_INT) {
        REFUSED(OP, "op", Allreduce, out, in, 1, MPI_INT, bad, WORLD);
        REFUSED(OP, "op", Ireduce, out, in, 1, MPI_INT, bad, 0, WORLD, &request);
        REFUSED(OP, "op", Exscan, out, in, 1, MPI_INT, bad, WORLD);
        REFUSED(OP, "op", Op_commutative, bad, &flag);
        REFUSED(OP, "op", Op_free, &bad);
    }
    REFUSED(OP, "op", Op_free, &(MPI_Op){MPI_SUM});
    REFUSED(OP, "MPI_FLOAT", Allreduce, out, in, 1, MPI_FLOAT, MPI_BAND, WORLD);
    REFUSED(OP, "MPI_REPLACE", Reduce_local, out, in, 1, MPI_INT, MPI_REPLACE);
}

BAD_CASE(requests_and_messages)
{
    MPI_Request persistent, copy;
    MPI_Irecv(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    REFUSED(REQUEST, "persistent", Start, &request);
    REFUSED(REQUEST, "generalized", Grequest_complete, request);
    MPI_Request completed = request;
    MPI_Wait(&request, &status);
    MPI_Recv_init(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &persistent);
    MPI_Start(&persistent);
    REFUSED(REQUEST, "active", Start, &persistent);
    copy = persistent;
    MPI_Request_free(&copy);
    FOR_BAD(completed, persistent, world_group, WORLD) {
        MPI_Request pair[] = {MPI_REQUEST_NULL, bad};
        REFUSED(REQUEST, "request", Wait, &bad, &status);
        REFUSED(REQUEST, "request", Test, &bad, &flag, &status);
        REFUSED(REQUEST, "request", Request_get_status, bad, &flag, &status);
        REFUSED(REQUEST, "requests[1]", Waitall, 2, pair, MPI_STATUSES_IGNORE);
        REFUSED(REQUEST, "requests[1]", Testall, 2, pair, &flag, MPI_STATUSES_IGNORE);
        REFUSED(REQUEST, "requests[1]", Waitany, 2, pair, &number, &status);
        REFUSED(REQUEST, "requests[1]", Waitsome, 2, pair, &number, in, MPI_STATUSES_IGNORE);
        REFUSED(REQUEST, "request", Start, &bad);
        REFUSED(REQUEST, "request", Cancel, &bad);
        REFUSED(REQUEST, "request", Grequest_complete, bad);
        REFUSED(REQUEST, "request", Request_free, &bad);
    }
    REFUSED(REQUEST, "null", Cancel, &request);
    REFUSED(REQUEST, "null", Request_free, &request);

    MPI_Message message, received;
    MPI_Send(out, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    MPI_Mprobe(0, 0, MPI_COMM_SELF, &message, &status);
    received = message;
    CHECK_OK(MPI_Mrecv(in, 1, MPI_INT, &message, &status));
    FOR_BAD(MPI_MESSAGE_NULL, received, world_group, WORLD) {
        REFUSED(REQUEST, "message", Mrecv, in, 1, MPI_INT, &bad, &status);
        REFUSED(REQUEST, "message", Imrecv, in, 1, MPI_INT, &bad, &request);
    }
}

BAD_CASE(other_handles)
{
    int freed, key;
    MPI_Comm_group(WORLD, &group);
    freed = group;
    MPI_Group_free(&group);
    FOR_BAD(MPI_GROUP_NULL, freed, good_info, WORLD) {
        REFUSED(GROUP, "group", Group_size, bad, &number);
        REFUSED(GROUP, "group2", Group_union, world_group, bad, &group);
        REFUSED(GROUP, "group", Group_incl, bad, 0, zeros, &group);
        REFUSED(GROUP, "group", Comm_create, WORLD, bad, &comm);
        REFUSED(GROUP, "group", Group_free, &bad);
    }

    MPI_Info_create(&info);
    freed = info;
    MPI_Info_free(&info);
    FOR_BAD(MPI_INFO_NULL, freed, world_group, WORLD) {
        REFUSED(INFO, "info", Info_set, bad, "key", "value");
        REFUSED(INFO, "info", Info_dup, bad, &info);
        REFUSED(INFO, "info", Info_free, &bad);
        if (bad == MPI_INFO_NULL) continue;
        REFUSED(INFO, "info", Comm_dup_with_info, WORLD, bad, &comm);
        REFUSED(INFO, "info", Barrier_init, WORLD, bad, &request);
    }
    memset(text, 'x', MPI_MAX_INFO_VAL + 1);
    REFUSED(INFO_KEY, "key", Info_set, good_info, text, "value");
    REFUSED(INFO_KEY, "key", Info_set, good_info, "", "value");
    REFUSED(INFO_VALUE, "value", Info_set, good_info, "key", text);
    REFUSED(INFO_NOKEY, "absent", Info_delete, good_info, "absent");
    REFUSED(ARG, "n is", Info_get_nthkey, good_info, 0, text);

    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    REFUSED(KEYVAL, "type_keyval", Type_set_attr, MPI_INT, key, NULL);
    REFUSED(KEYVAL, "comm_keyval", Comm_set_attr, WORLD, MPI_TAG_UB, NULL);
    freed = key;
    MPI_Comm_free_keyval(&key);
    FOR_BAD(MPI_KEYVAL_INVALID, freed, world_group, WORLD) {
        REFUSED(KEYVAL, "comm_keyval", Comm_set_attr, WORLD, bad, NULL);
        REFUSED(KEYVAL, "comm_keyval", Comm_get_attr, WORLD, bad, &pointer, &flag);
        REFUSED(KEYVAL, "type_keyval", Type_delete_attr, MPI_INT, bad);
        REFUSED(KEYVAL, "comm_keyval", Comm_free_keyval, &bad);
    }

    MPI_Comm_create_errhandler(listen, &handler);
    freed = handler;
    MPI_Errhandler_free(&handler);
    FOR_BAD(MPI_ERRHANDLER_NULL, freed, world_group, WORLD) {
        REFUSED(ERRHANDLER, "errhandler", Comm_set_errhandler, WORLD, bad);
        REFUSED(ERRHANDLER, "errhandler", Errhandler_free, &bad);
    }
}

BAD_CASE(a_second_free_spares_what_the_library_holds)
{
    MPI_Errhandler stale_handler = handler;
    CHECK_OK(MPI_Errhandler_free(&handler));
    for (int i = 0; i < 3; i++) REFUSED(ERRHANDLER, "freed", Errhandler_free, &stale_handler);

    MPI_Type_dup(MPI_INT, &type);
    MPI_Datatype stale_type = type;
    MPI_Op_create(add, 1, &op);
    CHECK_OK(MPI_Iallreduce(ones, in, 1, type, op, WORLD, &request));
    CHECK_OK(MPI_Type_free(&type));
    REFUSED(TYPE, "freed", Type_free, &stale_type);
    CHECK_OK(MPI_Wait(&request, &status));
    CHECK_EQ(in[0], size);
}
