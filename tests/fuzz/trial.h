/* What the fuzz targets share. Each gives its bytes to the library as a file, and aborts unless it is used or refused
 * in good order. */
#ifndef LT_TESTS_FUZZ_TRIAL_H
#define LT_TESTS_FUZZ_TRIAL_H

#include "session/open.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count);

typedef struct trial {
    lt_heap heap;
    lt_error error;
} trial;

/* A folder that lasts as long as the process. */
const char *trial_folder(void);

/* Writes a file in that folder. The path is valid until the next call. */
const char *trial_file(const char *name, const void *bytes, size_t count);

/* Whether a call succeeded. A refusal has to explain itself. */
bool succeeded(const trial *t, lt_status status);

/* Whether what the session has planned is small enough to run. */
bool is_quick(const lt_session *session);

/* Aborts if anything is left on the trial's heap. */
int end_trial(const trial *t);

#endif
