// Calls every function that the simulator hooks, and prints all that a caller could see of each.
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

// What _FORTIFY_SOURCE calls.
int __open_2(const char *, int), __open64_2(const char *, int);
ssize_t __readlink_chk(const char *, char *, size_t, size_t);
char *__realpath_chk(const char *, char *, size_t);

static const unsigned long DRM_IOCTL_VERSION = 0xc0406400;
static char text[PATH_MAX];

// errno starts at a value that none of these calls gives, so any change to it shows.
#define SHOW(function, test, ...) do { \
    memset(text, 0, sizeof text); \
    errno = EDOM; \
    long result = function(__VA_ARGS__) test; \
    printf(#function " %ld %d %s\n", result, errno, text); \
} while (0)

#define SHOW_STATUS(type, function, ...) do { \
    struct type status = {0}; \
    SHOW(function, , __VA_ARGS__); \
    printf(" %o %lu %lu %ld\n", status.st_mode, status.st_ino, status.st_rdev, status.st_size); \
} while (0)

static void look_at(const char *path) {
    SHOW(open, , path, O_PATH);
    SHOW(open64, , path, O_PATH | O_DIRECTORY);
    SHOW(__open_2, , path, O_PATH);
    SHOW(__open64_2, , path, O_PATH);
    SHOW(openat, , AT_FDCWD, path, O_PATH);
    SHOW(openat64, , -1, path, O_PATH);
    SHOW(fopen, != NULL, path, "r");
    SHOW(fopen64, != NULL, path, "r");
    SHOW(opendir, != NULL, path);
    SHOW(access, , path, X_OK);
    SHOW(faccessat, , AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW);
    SHOW(readlink, , path, text, 3);
    SHOW(__readlink_chk, , path, text, 9, sizeof text);
    SHOW(realpath, != NULL, path, text);
    SHOW(__realpath_chk, != NULL, path, text, sizeof text);
    SHOW_STATUS(stat, stat, path, &status);
    SHOW_STATUS(stat, lstat, path, &status);
    SHOW_STATUS(stat, fstatat, AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW);
    SHOW_STATUS(stat64, stat64, path, &status);
    SHOW_STATUS(stat64, lstat64, path, &status);
    SHOW_STATUS(stat64, fstatat64, AT_FDCWD, path, &status, 0);
    struct statx status = {0};
    SHOW(statx, , AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &status);
    printf(" %o %llu\n", status.stx_mode, status.stx_ino);
}

static void use(int descriptor) {
    SHOW_STATUS(stat, fstat, descriptor, &status);
    SHOW_STATUS(stat64, fstat64, descriptor, &status);
    SHOW(ioctl, , descriptor, FIONREAD, text);
    SHOW(ioctl, , descriptor, DRM_IOCTL_VERSION, text);
    SHOW(dup2, , descriptor, 200);
    SHOW(dup3, , descriptor, 200, O_CLOEXEC);
    printf(" %d\n", fcntl(200, F_GETFD));
    SHOW(close, , descriptor);
    SHOW(close, , descriptor);
}

// The mode is the variadic argument.
static void show_created(int descriptor) {
    struct stat status = {0};
    fstat(descriptor, &status);
    printf(" %o\n", status.st_mode);
    unlink("new");
}

int main(int count, char **paths) {
    for (int index = 1; index < count; index++) look_at(paths[index]);
    use(open("file", O_RDONLY));
    use(-1);
    show_created(open("new", O_CREAT, 0500));
    show_created(openat(AT_FDCWD, "new", O_CREAT, 0300));
}
