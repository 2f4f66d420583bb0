/* Stands between the library and the system. It counts the calls of one kind, and makes one of them fail. */
#ifndef LT_TESTS_INJECT_H
#define LT_TESTS_INJECT_H

#include <stdbool.h>
#include <stdint.h>

typedef enum fault {
    NO_FAULT,
    NO_MEMORY, /* An allocation from a zone, or of whole pages, fails. */
    NO_MALLOC, /* A malloc in the command or its codecs fails, and so do all later ones, since libjpeg retries. */
    NO_THREAD,
    NO_DESCRIPTOR,
    BAD_READ,
    SHRUNK_FILE,    /* A read finds the end of the file. */
    FULL_DISK,      /* A write fails, and so do all later ones. */
    REWRITTEN_FILE, /* The modification time of a file changes just after it was read. */
    BAD_CLOSE,      /* A failed write shows only when the file is closed. */
    BAD_RENAME,
    BAD_FOLDER_SYNC,
    CANCELLED,  /* The progress callback cancels the run. */
    KILLED,     /* The process gets SIGKILL before a call that changes a file. */
    INTERRUPTED /* Every read and write is interrupted once, and then moves only a part. */
} fault;

/* Makes the call with this number fail, counting from 1. With 0 no call fails, and the calls are only surveyed. */
void inject(fault kind, int64_t call);

/* Makes every folder look as if it were on a network file system, where the library locks a path with a file. */
void pretend_folders_are_remote(bool pretending);

/* Keeps NO_MALLOC from failing a block's growth. */
void spare_reallocations(bool sparing);

/* Counts a call, and says whether it is to fail. */
bool strikes(fault kind);
bool has_struck(void);

/* These give the results of the latest survey: the number of calls, and whether an allocation was the first from its
 * place in the code. */
int64_t surveyed_calls(void);
bool is_first_from_its_place(int64_t call);

/* The resources that the process holds, which a test compares to find leaks. */
typedef struct holdings {
    int64_t mapped_bytes, blocks, threads, descriptors;
} holdings;
holdings holdings_now(void);

#endif
