/* On a local disk under Linux, a path is locked by a byte-range lock on its folder, at the offset of the name's key.
 * That leaves no file behind. Other machines do not see such a lock, so elsewhere a hidden file is locked instead,
 * which the holder removes, or else the next holder does. */
#define _GNU_SOURCE
#define _DARWIN_C_SOURCE
#define _FILE_OFFSET_BITS 64
#include "base/path_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#if defined(__linux__)
#include <linux/magic.h>
#include <sys/vfs.h>
#endif

#include "base/integers.h"

#define NO_FILE (-1)

typedef struct lock_name {
    char text[40];
} lock_name;

static lock_name name_of(const lt_path_lock *lock) {
    lock_name name;
    snprintf(name.text, sizeof name.text, LT_LOCK_FILE_FORMAT, lock->key);
    return name;
}

static lt_lock_outcome lock_hidden_file(lt_path_lock *lock) {
    lock_name name = name_of(lock);
    int file = openat((int)lock->folder, name.text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (file < 0)
        return LT_LOCK_FAILED;
    struct stat locked, named;
    bool busy = flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    /* The last holder may have removed the file since it was opened here. */
    if (busy || fstat(file, &locked) != 0 || fstatat((int)lock->folder, name.text, &named, 0) != 0 ||
        locked.st_ino != named.st_ino) {
        close(file);
        return LT_LOCK_BUSY;
    }
    if (locked.st_size == 0 && locked.st_nlink == 1)
        fchmod(file, 0666); /* whoever may write to the folder has to be able to take it over */
    lock->file = file;
    return LT_LOCK_ACQUIRED;
}

#if defined(__linux__)

static bool is_local(int folder) {
    static const uint32_t kinds[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC, TMPFS_MAGIC,     OVERLAYFS_SUPER_MAGIC};
    struct statfs status;
    bool known = fstatfs(folder, &status) == 0;
    for (int i = 0; known && i < LT_COUNT(kinds); i++)
        if ((uint32_t)status.f_type == kinds[i])
            return true;
    return false;
}

static struct flock byte_of(const lt_path_lock *lock, short type) {
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)lock->key, .l_len = 1};
}

/* A folder cannot be opened for writing, so it takes only shared locks. Each job takes one, and then checks whether
 * another job has one too. If two come at once, both may back off, but they cannot both proceed. */
static lt_lock_outcome acquire(lt_path_lock *lock) {
    struct flock own = byte_of(lock, F_RDLCK), other = byte_of(lock, F_WRLCK);
    int folder = (int)lock->folder;
    if (!is_local(folder) || fcntl(folder, F_OFD_SETLK, &own) != 0)
        return lock_hidden_file(lock);
    if (fcntl(folder, F_OFD_GETLK, &other) != 0)
        return LT_LOCK_FAILED;
    return other.l_type == F_UNLCK ? LT_LOCK_ACQUIRED : LT_LOCK_BUSY;
}

/* Closing is not enough while a forked child has the descriptor too. */
static void unlock_folder(const lt_path_lock *lock) {
    struct flock own = byte_of(lock, F_UNLCK);
    fcntl((int)lock->folder, F_OFD_SETLK, &own);
}

#else

static lt_lock_outcome acquire(lt_path_lock *lock) {
    return lock_hidden_file(lock);
}

static void unlock_folder(const lt_path_lock *lock) {
    (void)lock;
}

#endif

lt_lock_outcome lt_native_try_lock(const char *folder, uint64_t key, lt_path_lock *lock) {
    *lock = (lt_path_lock){.key = key, .folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC), .file = NO_FILE};
    if (lock->folder == NO_FILE)
        return errno == EACCES ? LT_LOCK_ACQUIRED : LT_LOCK_FAILED; /* a folder that cannot be read may be writable */
    lock->held = true;
    lt_lock_outcome outcome = acquire(lock);
    int cause = errno;
    if (outcome != LT_LOCK_ACQUIRED)
        lt_unlock_path(lock);
    errno = cause;
    return outcome;
}

void lt_unlock_path(lt_path_lock *lock) {
    if (!lock->held)
        return;
    if (lock->file == NO_FILE) {
        unlock_folder(lock);
    } else {
        unlinkat((int)lock->folder, name_of(lock).text, 0);
        close((int)lock->file);
    }
    close((int)lock->folder);
    lock->held = false;
}
