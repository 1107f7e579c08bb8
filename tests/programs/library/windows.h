/* What the cases on windows share. */
#ifndef WINDOWS_H
#define WINDOWS_H

#include "cases.h"

enum { CREATED, ALLOCATED, SHARED, DYNAMIC, FLAVORS };

/* A window of zeros with a displacement unit of one byte. `at` holds each rank's displacement 0. */
struct window {
    MPI_Win win;
    int flavor;
    void *base;
    MPI_Aint at[64];
};

static inline struct window open_window(int flavor, MPI_Aint bytes)
{
    struct window it = {.flavor = flavor};
    if (flavor == ALLOCATED) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &it.base, &it.win);
    } else if (flavor == SHARED) {
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, WORLD, &it.base, &it.win);
    } else if (flavor == CREATED) {
        MPI_Win_create(it.base = allocate(bytes), bytes, 1, MPI_INFO_NULL, WORLD, &it.win);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &it.win);
        MPI_Win_attach(it.win, it.base = allocate(bytes), bytes);
        MPI_Get_address(it.base, &it.at[rank]);
    }
    memset(it.base, 0, bytes);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_AINT, it.at, 1, MPI_AINT, WORLD);
    return it;
}

static inline void close_window(struct window *it)
{
    CHECK_OK(MPI_Win_free(&it->win));
    CHECK(it->win == MPI_WIN_NULL);
    if (it->flavor == CREATED || it->flavor == DYNAMIC) free(it->base);
}

/* Runs the block with `w` as a window of each flavor. */
#define FOR_WINDOWS(w, bytes) \
    for (struct window w = {.flavor = 0}; \
         w.flavor < FLAVORS && (w = open_window(w.flavor, bytes), 1); close_window(&w), w.flavor++)

static inline MPI_Group group_of(int world_rank)
{
    MPI_Group world, one;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, &world_rank, &one);
    MPI_Group_free(&world);
    return one;
}

#endif
