/* A preloaded library that shows a process the cgroup files under $FAKE_ROOT instead of its own,
 * since making a real cgroup takes privileges. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *redirect(const char *path)
{
    static __thread char fake[4096];
    if (!path || (strcmp(path, "/proc/self/cgroup") && strncmp(path, "/sys/fs/cgroup", 14)))
        return path;
    snprintf(fake, sizeof fake, "%s%s", getenv("FAKE_ROOT"), path);
    return fake;
}

int open64(const char *path, int flags, unsigned mode)
{
    int (*real)(const char *, int, ...) = dlsym(RTLD_NEXT, "open64");
    return real(redirect(path), flags, mode);
}

int statx(int directory, const char *path, int flags, unsigned mask, void *out)
{
    int (*real)(int, const char *, int, unsigned, void *) = dlsym(RTLD_NEXT, "statx");
    return real(directory, redirect(path), flags, mask, out);
}
