/* The state of the one emulated card. Entry points hold one lock for as long as they run. */
#ifndef LT_TESTS_EMULATOR_CARD_H
#define LT_TESTS_EMULATOR_CARD_H

#include <stddef.h>

#include "api.h"
#include "control.h"

#define ENTRY_POINT __attribute__((visibility("default")))

extern emulated_card card;
extern emulated_counts counts;

int lock_card(void);
void unlock_card(const int *unused);

/* Holds the lock until the enclosing function returns. */
#define LOCKED __attribute__((cleanup(unlock_card), unused)) const int card_lock = lock_card()

/* Why this thread cannot use the card now: no cuInit, no current context, or an earlier fault. */
CUresult context_status(void);

/* Opens an entry point that needs a context. */
#define IN_CONTEXT                                                                                                     \
    LOCKED;                                                                                                            \
    if (context_status() != CUDA_SUCCESS)                                                                              \
    return context_status()

/* Records a fault of work on the card, and prints it. Only the first counts. */
__attribute__((format(printf, 2, 3))) void fault(CUresult result, const char *format, ...);
CUresult fault_status(void);

/* Prints why a call is refused, which a real library leaves to be guessed, and returns `status`. */
__attribute__((format(printf, 2, 3))) int refuse(int status, const char *format, ...);

/* Zeroed memory for the emulator's own records. */
void *allocate(size_t bytes);

#endif
