/* What a test can ask of the emulated card, beyond NVIDIA's own entry points. A program that is not linked to the
 * emulator reaches the same through the environment, as tools/with_emulated_gpu describes. */
#ifndef LT_TESTS_EMULATOR_CONTROL_H
#define LT_TESTS_EMULATOR_CONTROL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct emulated_card {
    int64_t memory_bytes;
    int capability;     /* Such as 89 for sm_89. With 0, the driver finds no card. */
    int driver_version; /* Such as 12080 for CUDA 12.8. */
    bool tracks_bytes;  /* If false, races and missing waits go unseen and `moved_bytes` stays 0, but it is faster. */
    bool has_engines;   /* If false, cuDNN offers no engine for any graph. */
    bool wrong_engines; /* If true, all of cuDNN's engines but its last resort give wrong sums. */
    bool broken_cudnn;  /* If true, cuDNN's heuristics cannot load their library. */
    bool loses_blocks;  /* If true, the last block of a kernel that has several does not run. */
} emulated_card;

typedef struct emulated_counts {
    int64_t launches;      /* Kernels, and calls of cuDNN and cuBLAS. */
    int64_t library_calls; /* The calls of cuDNN and cuBLAS among them. */
    int64_t device_copies; /* Copies within the card, and fills. */
    int64_t moved_bytes;   /* Over all of those, the distinct bytes that each read plus those that it wrote. */
    int64_t bytes_to_card, bytes_to_host;
    int64_t held_bytes, peak_bytes; /* The card's memory. */
    int64_t pinned_bytes, peak_pinned_bytes;
} emulated_counts;

/* A change takes effect at once, except that memory is tracked or not from its allocation on. */
emulated_card *emulated_gpu_card(void);

/* Counts the work that has been carried out, which is that which has been waited for. */
emulated_counts emulated_gpu_counts(void);

/* Sets the counts to 0, and the peaks to what is held now. */
void emulated_gpu_restart_counts(void);

/* Between these calls, memory of the host's counts as the card's, although the host can still read it. That is for a
 * library such as PyTorch, which cannot allocate on the emulated card. Neither call waits for any work. */
bool emulated_gpu_adopt(void *memory, size_t bytes);
void emulated_gpu_disown(void *memory);

/* Describes the fault after which every call fails, as on a card, or returns NULL if there has been none. */
const char *emulated_gpu_fault(void);

/* Forgets that fault, which on a card takes a new process. */
void emulated_gpu_recover(void);

#endif
