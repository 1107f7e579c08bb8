/* Attributes and info objects. */
#include "cases.h"

static char deleted[16];
static int result;

static int copy_next(int owner, int key, void *state, void *value, void *copy, int *flag)
{
    (void)owner, (void)key, (void)state;
    *(char **)copy = (char *)value + 1;
    *flag = 1;
    return result;
}

static int note_deletion(int owner, int key, void *value, void *state)
{
    (void)owner, (void)key, (void)state;
    if (result == MPI_SUCCESS) strncat(deleted, value, 1);
    return result;
}

static const char *value_of(MPI_Comm comm, int key)
{
    char *value;
    int flag;
    CHECK_OK(MPI_Comm_get_attr(comm, key, &value, &flag));
    return flag ? value : "missing";
}

CASE(follow_communicators)
{
    int custom, same, none;
    MPI_Comm comm, copy, split;
    MPI_Comm_create_keyval(copy_next, note_deletion, &custom, NULL);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &same, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_deletion, &none, NULL);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_attr(comm, custom, "x");
    MPI_Comm_set_attr(comm, custom, "ab");
    MPI_Comm_set_attr(comm, same, "s");
    MPI_Comm_set_attr(comm, none, "n");
    MPI_Comm_dup(comm, &copy);
    MPI_Comm_split(comm, 0, 0, &split);
    CHECK_STR(value_of(copy, custom), "b");
    CHECK_STR(value_of(copy, same), "s");
    CHECK_STR(value_of(copy, none), "missing");
    CHECK_STR(value_of(split, same), "missing");
    MPI_Comm_delete_attr(comm, none);
    CHECK_STR(value_of(comm, none), "missing");
    MPI_Comm_free_keyval(&custom);
    CHECK_EQ(custom, MPI_KEYVAL_INVALID);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
    CHECK_STR(deleted, "xnba");
}

CASE(follow_datatypes)
{
    int key, flag;
    char *value;
    MPI_Datatype copy;
    MPI_Type_create_keyval(copy_next, note_deletion, &key, NULL);
    MPI_Type_set_attr(MPI_INT, key, "ab");
    MPI_Type_dup(MPI_INT, &copy);
    MPI_Type_get_attr(copy, key, &value, &flag);
    CHECK(flag && *value == 'b');
    MPI_Type_get_attr(MPI_LONG, key, &value, &flag);
    CHECK(!flag);
    MPI_Type_free(&copy);
    MPI_Type_delete_attr(MPI_INT, key);
    MPI_Type_free_keyval(&key);
    CHECK_STR(deleted, "ba");
}

CASE(a_failing_callback_fails_the_call)
{
    int key;
    MPI_Comm comm, copy;
    return_errors();
    MPI_Comm_create_keyval(copy_next, note_deletion, &key, NULL);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_attr(comm, key, "ab");
    result = MPI_ERR_OTHER;
    CHECK_EQ(MPI_Comm_dup(comm, &copy), MPI_ERR_OTHER);
    CHECK_EQ(copy, MPI_COMM_NULL);
    CHECK_EQ(MPI_Comm_set_attr(comm, key, "c"), MPI_ERR_OTHER);
    CHECK_EQ(MPI_Comm_free(&comm), MPI_ERR_OTHER);
    CHECK_STR(value_of(comm, key), "ab");
    result = MPI_SUCCESS;
    CHECK_OK(MPI_Comm_free(&comm));
    CHECK_STR(deleted, "a");
}

/* As libraries do that hang an inner communicator on the program's. */
static int tear_down(MPI_Comm comm, int key, void *value, void *state)
{
    CHECK_STR(value_of(comm, key), value);
    MPI_Comm_delete_attr(comm, key);
    note_deletion(comm, key, value, state);
    return MPI_Comm_free_keyval(&key);
}

static int replace_other(MPI_Comm comm, int key, void *other, void *value, void *copy, int *flag)
{
    MPI_Comm_set_attr(comm, *(int *)other, "new");
    return copy_next(comm, key, other, value, copy, flag);
}

CASE(callbacks_may_change_attributes_and_keys)
{
    int key, other;
    MPI_Comm comms[2];
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, tear_down, &key, NULL);
    MPI_Comm_dup(WORLD, &comms[0]);
    MPI_Comm_set_attr(comms[0], key, "a");
    MPI_Comm_dup(comms[0], &comms[1]);
    for (int i = 0; i < 2; i++) MPI_Comm_free(&comms[i]);
    CHECK_STR(deleted, "aa");

    MPI_Comm_create_keyval(replace_other, MPI_COMM_NULL_DELETE_FN, &key, &other);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &other, NULL);
    MPI_Comm_set_attr(WORLD, key, "ab");
    MPI_Comm_set_attr(WORLD, other, "old");
    MPI_Comm_dup(WORLD, &comms[0]);
    CHECK_STR(value_of(comms[0], other), "new");
}

static int use_mpi(MPI_Comm comm, int key, void *value, void *state)
{
    int finalized;
    MPI_Finalized(&finalized);
    CHECK(!finalized);
    MPI_Barrier(WORLD);
    return note_deletion(comm, key, value, state);
}

BARE_CASE(finalize_deletes_those_of_self_newest_first)
{
    MPI_Init(NULL, NULL);
    for (char *value = "abc"; *value; value++) {
        int key;
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, use_mpi, &key, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, key, value);
    }
    MPI_Finalize();
    CHECK_STR(deleted, "cba");
}

CASE(describe_the_job)
{
    int tag = *(int *)value_of(WORLD, MPI_TAG_UB);
    MPI_Status status;
    CHECK_EQ(tag, INT_MAX);
    MPI_Sendrecv_replace(NULL, 0, MPI_INT, rank, tag, rank, MPI_ANY_TAG, WORLD, &status);
    CHECK_STATUS(status, rank, tag, 0);
    CHECK_EQ(*(int *)value_of(WORLD, MPI_IO), MPI_ANY_SOURCE);
    CHECK_EQ(*(int *)value_of(WORLD, MPI_APPNUM), 0);
}

static void use_info(void)
{
    char text[MPI_MAX_INFO_KEY + 1] = "untouched";
    int number = 0, flag;
    MPI_Info info, copy;
    MPI_Info_create(&info);
    MPI_Info_set(info, "first", "old");
    MPI_Info_set(info, "second", " 2 ");
    MPI_Info_set(info, "first", "value");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(info, "first");
    CHECK_STR(info_value(info, "first"), "missing");
    CHECK_STR(info_value(info, "second"), " 2 ");
    MPI_Info_free(&info);
    CHECK_EQ(info, MPI_INFO_NULL);

    MPI_Info_get_string(copy, "first", &number, text, &flag);
    CHECK(flag && number == 6 && !strcmp(text, "untouched"));
    number = 3;
    MPI_Info_get_string(copy, "first", &number, text, &flag);
    CHECK(number == 6 && !strcmp(text, "va"));
    MPI_Info_get(copy, "first", 3, text, &flag);
    CHECK_STR(text, "val");
    MPI_Info_get_valuelen(copy, "first", &number, &flag);
    CHECK_EQ(number, 5);
    MPI_Info_get_nkeys(copy, &number);
    CHECK_EQ(number, 2);
    MPI_Info_get_nthkey(copy, 1, text);
    CHECK_STR(text, "second");
    MPI_Info_free(&copy);
}

BARE_CASE(info_objects_work_at_any_time)
{
    MPI_Info before, after;
    int keys_before, keys_after;
    MPI_Info_create_env(0, NULL, &before);
    use_info();
    MPI_Init(NULL, NULL);
    MPI_Info_create_env(0, NULL, &after);
    MPI_Info_get_nkeys(before, &keys_before);
    MPI_Info_get_nkeys(after, &keys_after);
    CHECK_EQ(keys_after, keys_before);
    CHECK_EQ(atoi(info_value(before, "maxprocs")), world_size());
    use_info();
    CHECK_EQ(atoi(info_value(MPI_INFO_ENV, "maxprocs")), world_size());
    MPI_Finalize();
    use_info();
}

CASE(hints_are_honoured)
{
    const char *key = "mpi_assert_no_any_tag";
    char *memory;
    MPI_Info info, used;
    MPI_Comm comm, copy;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, "true");
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    MPI_Comm_dup_with_info(WORLD, info, &comm);
    MPI_Comm_get_info(comm, &used);
    CHECK_STR(info_value(used, key), "true");
    MPI_Comm_dup(comm, &copy);
    MPI_Comm_get_info(copy, &used);
    CHECK_STR(info_value(used, key), "false");
    MPI_Alloc_mem(100, info, &memory);
    CHECK_EQ((uintptr_t)fill(memory, 100, 0) % 65536, 0);
    MPI_Free_mem(memory);
}
