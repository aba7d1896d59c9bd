/* Preloaded, it makes every change under $BAD_DISK fail with EROFS while $BAD_DISK.read-only
   exists, and wait while $BAD_DISK.stalled does. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int is(const char *how) {
    char flag[512];
    snprintf(flag, sizeof flag, "%s.%s", getenv("BAD_DISK"), how);
    return !access(flag, F_OK);
}

static int refuses(const char *path) {
    const char *disk = getenv("BAD_DISK");
    if (strncmp(path, disk, strlen(disk)) || path[strlen(disk)] != '/') return 0;
    while (is("stalled")) usleep(10000);
    if (!is("read-only")) return 0;
    errno = EROFS;
    return 1;
}

static int refuses_file(int file) {
    char link[64], path[512] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return readlink(link, path, sizeof path - 1) > 0 && refuses(path);
}

#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define WRAP(type, name, refused, parameters, arguments) \
    type name parameters { return refused ? -1 : NEXT(name) arguments; }

WRAP(ssize_t, write, refuses_file(f), (int f, const void *b, size_t n), (f, b, n))
WRAP(ssize_t, pwrite, refuses_file(f), (int f, const void *b, size_t n, off_t o), (f, b, n, o))
WRAP(ssize_t, pwrite64, refuses_file(f), (int f, const void *b, size_t n, off64_t o), (f, b, n, o))
WRAP(int, fsync, refuses_file(f), (int f), (f))
WRAP(int, fdatasync, refuses_file(f), (int f), (f))
WRAP(int, ftruncate64, refuses_file(f), (int f, off64_t n), (f, n))
WRAP(int, rename, refuses(to), (const char *from, const char *to), (from, to))
WRAP(int, unlink, refuses(path), (const char *path), (path))

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    return (flags & O_ACCMODE) != O_RDONLY && refuses(path) ? -1 : NEXT(open64)(path, flags, mode);
}
