/* Stands between the library and the system. It counts the calls of one kind, and makes one of them fail. */
#ifndef LT_TESTS_INJECT_H
#define LT_TESTS_INJECT_H

#include <stdbool.h>
#include <stdint.h>

typedef enum fault {
    NO_FAULT,
    NO_MEMORY, /* for an object in a zone, or for pages */
    NO_MALLOC, /* in the command and its codecs, and from then on, since libjpeg asks again for less */
    NO_THREAD,
    NO_DESCRIPTOR,
    BAD_READ,
    SHRUNK_FILE,    /* a read finds the end of the file */
    FULL_DISK,      /* all writes fail from then on */
    REWRITTEN_FILE, /* a file that has just been read has another time */
    BAD_CLOSE,      /* a failed write shows only on closing */
    BAD_RENAME,
    BAD_FOLDER_SYNC,
    CANCELLED,  /* asked about by a progress callback */
    KILLED,     /* by SIGKILL, before a call that changes a file */
    INTERRUPTED /* every read and write is interrupted, and then moves only a part */
} fault;

/* The call of this number, counted from 1, fails. With 0 none does, and the calls are surveyed. */
void inject(fault kind, int64_t call);

/* On a network file system locks are files. */
void pretend_folders_are_remote(bool pretending);

/* Counts a call, and says whether it is to fail. */
bool strikes(fault kind);
bool has_struck(void);

/* Of the latest survey: the number of calls, and whether an allocation was the first from its place in the code. */
int64_t surveyed_calls(void);
bool is_first_from_its_place(int64_t call);

/* What the process holds. */
typedef struct holdings {
    int64_t mapped_bytes, blocks, threads, descriptors;
} holdings;
holdings holdings_now(void);

#endif
