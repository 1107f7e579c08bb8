/* A preloaded library that shows a process a bare host: it is root, its name does not resolve, and
 * it has no /sys and no /dev/shm. Asking a name server, which can hang, is a failure. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char *hide(const char *path)
{
    return strncmp(path, "/sys", 4) && strncmp(path, "/dev/shm", 8) ? path : "/absent/file";
}

int open64(const char *path, int flags, unsigned mode)
{
    int (*real)(const char *, int, ...) = dlsym(RTLD_NEXT, "open64");
    return real(hide(path), flags, mode);
}

void *opendir(const char *path)
{
    void *(*real)(const char *) = dlsym(RTLD_NEXT, "opendir");
    return real(hide(path));
}

int gethostname(char *name, size_t size) { strncpy(name, "w.1.test", size); return 0; }
int shm_open(void) { errno = ENOENT; return -1; }
int getuid(void) { return 0; }
int getaddrinfo(void) { abort(); }
void *gethostbyname(void) { abort(); }
