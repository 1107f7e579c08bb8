/* Datatype constructors and their inverses, packing, and reductions within one process. */
#include "cases.h"
#include <complex.h>
#include <stddef.h>

/* The items of `type` over the ints 0, 1, 2 and so on. */
static const char *selection(MPI_Datatype type)
{
    static char text[256];
    int source[64], picked[64], count;
    MPI_Status status;
    for (int i = 0; i < 64; i++) source[i] = i;
    MPI_Type_commit(&type);
    MPI_Sendrecv(source, 1, type, 0, 0, picked, 64, MPI_INT, 0, 0, MPI_COMM_SELF, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    text[0] = 0;
    for (int i = 0; i < count; i++) sprintf(text + strlen(text), i ? " %d" : "%d", picked[i]);
    return text;
}

/* As in "i2 a8 c3 t": integers, addresses, large counts, and a "t" for each MPI_INT. */
static const char *contents(MPI_Datatype type, int combiner)
{
    static char text[256];
    int integers[16], found;
    MPI_Aint addresses[16];
    MPI_Count counts[16], ni, na, nc, nt;
    MPI_Datatype types[16];
    MPI_Type_get_envelope_c(type, &ni, &na, &nc, &nt, &found);
    CHECK_EQ(found, combiner);
    MPI_Type_get_contents_c(type, ni, na, nc, nt, integers, addresses, counts, types);
    if (nc == 0) {
        int i, a, t, again[16];
        MPI_Type_get_envelope(type, &i, &a, &t, &found);
        CHECK(i == ni && a == na && t == nt && found == combiner);
        MPI_Type_get_contents(type, i, a, t, again, addresses, types);
        CHECK(!memcmp(again, integers, ni * sizeof(int)));
    }
    char *end = text;
    for (int i = 0; i < ni; i++) end += sprintf(end, "i%d ", integers[i]);
    for (int i = 0; i < na; i++) end += sprintf(end, "a%ld ", (long)addresses[i]);
    for (int i = 0; i < nc; i++) end += sprintf(end, "c%ld ", (long)counts[i]);
    for (int i = 0; i < nt; i++) end += sprintf(end, types[i] == MPI_INT ? "t" : "?");
    return text;
}

#define BUILT(combiner, picks, recipe, constructor, ...) do { \
    MPI_Datatype type; \
    constructor(__VA_ARGS__, &type); \
    CHECK_STR(selection(type), picks); \
    CHECK_STR(contents(type, MPI_COMBINER_##combiner), recipe); \
    MPI_Type_free(&type); \
} while (0)

#define INTS(...) ((int[]){__VA_ARGS__})
#define AINTS(...) ((MPI_Aint[]){__VA_ARGS__})
#define COUNTS(...) ((MPI_Count[]){__VA_ARGS__})

CASE(constructors_and_their_contents)
{
    MPI_Datatype t = MPI_INT, two[] = {t, t};
    BUILT(DUP, "0", "t", MPI_Type_dup, t);
    BUILT(CONTIGUOUS, "0 1 2", "i3 t", MPI_Type_contiguous, 3, t);
    BUILT(CONTIGUOUS, "0 1 2", "c3 t", MPI_Type_contiguous_c, 3, t);
    BUILT(VECTOR, "0 1 5 6 10 11", "i3 i2 i5 t", MPI_Type_vector, 3, 2, 5, t);
    BUILT(VECTOR, "0 1 5 6 10 11", "c3 c2 c5 t", MPI_Type_vector_c, 3, 2, 5, t);
    BUILT(HVECTOR, "0 3", "i2 i1 a12 t", MPI_Type_create_hvector, 2, 1, 12, t);
    BUILT(HVECTOR, "0 3", "c2 c1 c12 t", MPI_Type_create_hvector_c, 2, 1, 12, t);
    BUILT(INDEXED, "8 4 5 6", "i2 i1 i3 i8 i4 t", MPI_Type_indexed, 2, INTS(1, 3), INTS(8, 4), t);
    BUILT(INDEXED, "8 4 5 6", "c2 c1 c3 c8 c4 t",
          MPI_Type_indexed_c, 2, COUNTS(1, 3), COUNTS(8, 4), t);
    BUILT(HINDEXED, "8 1 2 3", "i2 i1 i3 a32 a4 t",
          MPI_Type_create_hindexed, 2, INTS(1, 3), AINTS(32, 4), t);
    BUILT(HINDEXED, "8 1 2 3", "c2 c1 c3 c32 c4 t",
          MPI_Type_create_hindexed_c, 2, COUNTS(1, 3), COUNTS(32, 4), t);
    BUILT(INDEXED_BLOCK, "8 4", "i2 i1 i8 i4 t",
          MPI_Type_create_indexed_block, 2, 1, INTS(8, 4), t);
    BUILT(INDEXED_BLOCK, "8 4", "c2 c1 c8 c4 t",
          MPI_Type_create_indexed_block_c, 2, 1, COUNTS(8, 4), t);
    BUILT(HINDEXED_BLOCK, "2 1", "i2 i1 a8 a4 t",
          MPI_Type_create_hindexed_block, 2, 1, AINTS(8, 4), t);
    BUILT(HINDEXED_BLOCK, "2 1", "c2 c1 c8 c4 t",
          MPI_Type_create_hindexed_block_c, 2, 1, COUNTS(8, 4), t);
    BUILT(STRUCT, "8 1 2 3", "i2 i1 i3 a32 a4 tt",
          MPI_Type_create_struct, 2, INTS(1, 3), AINTS(32, 4), two);
    BUILT(STRUCT, "8 1 2 3", "c2 c1 c3 c32 c4 tt",
          MPI_Type_create_struct_c, 2, COUNTS(1, 3), COUNTS(32, 4), two);
    BUILT(RESIZED, "0", "a-4 a12 t", MPI_Type_create_resized, t, -4, 12);
    BUILT(RESIZED, "0", "c-4 c12 t", MPI_Type_create_resized_c, t, -4, 12);
    /* The orders are 56 for C and 57 for Fortran; the distributions 121 for block, 122 cyclic. */
    BUILT(SUBARRAY, "8 13", "i2 i4 i5 i2 i1 i1 i3 i56 t",
          MPI_Type_create_subarray, 2, INTS(4, 5), INTS(2, 1), INTS(1, 3), MPI_ORDER_C, t);
    BUILT(SUBARRAY, "13 14", "i2 i57 c4 c5 c2 c1 c1 c3 t", MPI_Type_create_subarray_c,
          2, COUNTS(4, 5), COUNTS(2, 1), COUNTS(1, 3), MPI_ORDER_FORTRAN, t);
    BUILT(DARRAY, "4 5 6", "i2 i1 i1 i7 i121 i4 i2 i56 t", MPI_Type_create_darray,
          2, 1, 1, INTS(7), INTS(MPI_DISTRIBUTE_BLOCK), INTS(4), INTS(2), MPI_ORDER_C, t);
    BUILT(DARRAY, "2 3 6", "i2 i1 i1 i122 i2 i2 i56 c7 t", MPI_Type_create_darray_c,
          2, 1, 1, COUNTS(7), INTS(MPI_DISTRIBUTE_CYCLIC), INTS(2), INTS(2), MPI_ORDER_C, t);
}

CASE(contents_outlive_the_handles_they_name)
{
    int count, length;
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Aint lb, extent;
    MPI_Datatype inner, outer;
    MPI_Type_vector(2, 1, 3, MPI_INT, &inner);
    MPI_Type_contiguous(2, inner, &outer);
    MPI_Type_free(&inner);
    MPI_Type_get_contents(outer, 1, 0, 1, &count, NULL, &inner);
    CHECK_STR(contents(inner, MPI_COMBINER_VECTOR), "i2 i1 i3 t");
    MPI_Type_free(&inner);
    CHECK_STR(selection(outer), "0 3 4 7");
    MPI_Type_get_true_extent(outer, &lb, &extent);
    CHECK(lb == 0 && extent == 8 * sizeof(int));
    MPI_Type_set_name(outer, "outer");
    MPI_Type_get_name(outer, name, &length);
    CHECK(length == 5 && !strcmp(name, "outer"));
    MPI_Type_get_name(MPI_DOUBLE_INT, name, &length);
    CHECK_STR(name, "MPI_DOUBLE_INT");
}

struct record {
    short number;
    double real;
    long wide;
};

/* With the addresses of `record` in it, for use with MPI_BOTTOM. */
static MPI_Datatype absolute(struct record *record)
{
    MPI_Aint places[3];
    MPI_Datatype type, types[] = {MPI_SHORT, MPI_DOUBLE, MPI_LONG};
    MPI_Get_address(&record->number, &places[0]);
    MPI_Get_address(&record->real, &places[1]);
    MPI_Get_address(&record->wide, &places[2]);
    MPI_Type_create_struct(3, INTS(1, 1, 1), places, types, &type);
    MPI_Type_commit(&type);
    return type;
}

CASE(packed_data_can_be_sent_and_unpacked)
{
    struct record out = {7, 2.5, -9}, in = {0};
    MPI_Datatype from = absolute(&out), to = absolute(&in);
    char packed[64];
    int position = 1, bytes, count;
    MPI_Status status;
    MPI_Pack(MPI_BOTTOM, 1, from, packed, sizeof packed, &position, WORLD);
    MPI_Pack_size(1, from, WORLD, &bytes);
    CHECK(bytes == 18 && position == 19);
    MPI_Sendrecv(packed + 1, 10, MPI_PACKED, 0, 0, MPI_BOTTOM, 1, to, 0, 0, WORLD, &status);
    CHECK(in.number == 7 && in.real == 2.5 && in.wide == 0);
    MPI_Get_count(&status, to, &count);
    CHECK_EQ(count, MPI_UNDEFINED);
    MPI_Get_elements(&status, to, &count);
    CHECK_EQ(count, 2);
    position = 1;
    MPI_Unpack(packed, 19, &position, MPI_BOTTOM, 1, to, WORLD);
    CHECK(in.wide == -9 && position == 19);
}

CASE(external32_has_the_standard_bytes)
{
    const unsigned char expected[30] = {
        1, 2, 0xc0, 4, [10] = 0xff, 0xff, 0xff, 0xfe, 0x3f, 0xff, 0x80,
    };
    struct record out = {0x102, -2.5, -2}, in = {0};
    long double quad = 1.5;
    unsigned char packed[30];
    MPI_Aint position = 0, bytes;
    MPI_Pack_external_size("external32", 1, absolute(&out), &bytes);
    CHECK_EQ(bytes, 14);
    MPI_Pack_external("external32", MPI_BOTTOM, 1, absolute(&out), packed, 30, &position);
    MPI_Pack_external("external32", &quad, 1, MPI_LONG_DOUBLE, packed, 30, &position);
    CHECK(position == 30 && !memcmp(packed, expected, 30));
    position = quad = 0;
    MPI_Unpack_external("external32", packed, 30, &position, MPI_BOTTOM, 1, absolute(&in));
    MPI_Unpack_external("external32", packed, 30, &position, &quad, 1, MPI_LONG_DOUBLE);
    CHECK(in.number == 0x102 && in.real == -2.5 && in.wide == -2 && quad == 1.5);
}

#define REDUCES(c_type, type, op, left, right, expected) do { \
    c_type in = left, inout = right; \
    MPI_Reduce_local(&in, &inout, 1, type, op); \
    CHECK(inout == (expected)); \
} while (0)

CASE(predefined_operations)
{
    REDUCES(signed char, MPI_SIGNED_CHAR, MPI_MAX, -1, 1, 1);
    REDUCES(unsigned, MPI_UNSIGNED, MPI_MIN, -1u, 1, 1);
    REDUCES(long double, MPI_LONG_DOUBLE, MPI_SUM, 1, 0x1p-60L, 1 + 0x1p-60L);
    REDUCES(double complex, MPI_C_DOUBLE_COMPLEX, MPI_PROD, 1 + 2 * I, 3 * I, -6 + 3 * I);
    REDUCES(int, MPI_INT, MPI_LAND, 12, 3, 1);
    REDUCES(int, MPI_INT, MPI_LOR, 12, 0, 1);
    REDUCES(int, MPI_INT, MPI_LXOR, 12, 3, 0);
    REDUCES(short, MPI_SHORT, MPI_BAND, 12, 10, 8);
    REDUCES(char, MPI_BYTE, MPI_BOR, 12, 10, 14);
    REDUCES(long, MPI_LONG, MPI_BXOR, 12, 10, 6);
    struct { double value; int index; } in[] = {{1, 5}, {2, 5}}, inout[] = {{1, 7}, {3, 7}};
    MPI_Reduce_local(in, inout, 2, MPI_DOUBLE_INT, MPI_MAXLOC);
    CHECK(inout[0].index == 5 && inout[1].index == 7);
    MPI_Reduce_local(in, inout, 2, MPI_DOUBLE_INT, MPI_MINLOC);
    CHECK(inout[1].value == 2 && inout[1].index == 5);
    return_errors();
    CHECK_CLASS(MPI_Reduce_local(in, inout, 1, MPI_BYTE, MPI_MAX), MPI_ERR_OP);
}

CASE(a_type_with_two_names_answers_to_the_first)
{
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Type_get_name(MPI_C_FLOAT_COMPLEX, name, &(int){0});
    CHECK_STR(name, "MPI_C_COMPLEX");
    MPI_Type_get_name(MPI_LONG_LONG, name, &(int){0});
    CHECK_STR(name, "MPI_LONG_LONG_INT");
}

/* Named types take a shortcut past the datatype engine, but some pairs have padding to leave out. */
CASE(pairs_travel_without_their_padding)
{
    struct {
        double value;
        int index;
    } out[2] = {{1.5, 2}, {3.5, 4}}, in[2];
    MPI_Request request;
    MPI_Status status;
    for (int round = 0; round < 2; round++) {
        memset(in, 0, sizeof in);
        MPI_Irecv(in, 2, MPI_DOUBLE_INT, 0, 0, MPI_COMM_SELF, &request);
        MPI_Send(out, 2, MPI_DOUBLE_INT, 0, 0, MPI_COMM_SELF);
        MPI_Waitall(1, &request, &status);
        CHECK_STATUS(status, 0, 0, 24);
        CHECK(in[1].value == 3.5 && in[1].index == 4);
    }
}
