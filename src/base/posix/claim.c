/* On a local disk under Linux a claim is a lock on one byte of the folder, which leaves no file behind. Other machines
 * do not see such a lock, so elsewhere it is a lock on a hidden file, which the claim's holder or its successor
 * removes. */
#define _GNU_SOURCE
#define _DARWIN_C_SOURCE
#define _FILE_OFFSET_BITS 64
#include "base/native_file.h"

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

typedef struct lock_name {
    char text[40];
} lock_name;

static lock_name name_of(const lt_claim *claim) {
    lock_name name;
    snprintf(name.text, sizeof name.text, LT_LOCK_FILE_FORMAT, claim->key);
    return name;
}

static lt_claim_outcome lock_hidden_file(lt_claim *claim) {
    lock_name name = name_of(claim);
    int file = openat((int)claim->folder, name.text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (file < 0)
        return LT_CLAIM_FAILED;
    struct stat locked, named;
    bool busy = flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    /* The last holder may have removed the file since it was opened here. */
    if (busy || fstat(file, &locked) != 0 || fstatat((int)claim->folder, name.text, &named, 0) != 0 ||
        locked.st_ino != named.st_ino) {
        close(file);
        return LT_CLAIM_BUSY;
    }
    if (locked.st_size == 0 && locked.st_nlink == 1)
        fchmod(file, 0666); /* whoever may write to the folder has to be able to take it over */
    claim->file = file;
    return LT_CLAIM_MADE;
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

static struct flock byte_of(const lt_claim *claim, short type) {
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)claim->key, .l_len = 1};
}

/* A folder cannot be opened to write, so it takes only shared locks. Each job takes one and then looks for another's:
 * of two that come at once both may give way, but both cannot go on. */
static lt_claim_outcome lock(lt_claim *claim) {
    struct flock own = byte_of(claim, F_RDLCK), other = byte_of(claim, F_WRLCK);
    int folder = (int)claim->folder;
    if (!is_local(folder) || fcntl(folder, F_OFD_SETLK, &own) != 0)
        return lock_hidden_file(claim);
    if (fcntl(folder, F_OFD_GETLK, &other) != 0)
        return LT_CLAIM_FAILED;
    return other.l_type == F_UNLCK ? LT_CLAIM_MADE : LT_CLAIM_BUSY;
}

/* Closing is not enough while a forked child has the descriptor too. */
static void unlock_folder(const lt_claim *claim) {
    struct flock own = byte_of(claim, F_UNLCK);
    fcntl((int)claim->folder, F_OFD_SETLK, &own);
}

#else

static lt_claim_outcome lock(lt_claim *claim) {
    return lock_hidden_file(claim);
}

static void unlock_folder(const lt_claim *claim) {
    (void)claim;
}

#endif

lt_claim_outcome lt_native_claim(const char *folder, uint64_t key, lt_claim *claim) {
    *claim = (lt_claim){.key = key, .folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC), .file = LT_CLOSED};
    if (claim->folder == LT_CLOSED)
        return errno == EACCES ? LT_CLAIM_MADE : LT_CLAIM_FAILED; /* it may still be written */
    claim->held = true;
    lt_claim_outcome outcome = lock(claim);
    int cause = errno;
    if (outcome != LT_CLAIM_MADE)
        lt_claim_release(claim);
    errno = cause;
    return outcome;
}

void lt_claim_release(lt_claim *claim) {
    if (!claim->held)
        return;
    if (claim->file == LT_CLOSED) {
        unlock_folder(claim);
    } else {
        unlinkat((int)claim->folder, name_of(claim).text, 0);
        close((int)claim->file);
    }
    close((int)claim->folder);
    claim->held = false;
}
