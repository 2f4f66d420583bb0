/* One work item of attention's gradient: a rectangle of one head's scores. */
#ifndef LT_BACKENDS_CPU_ATTENTION_GRADIENT_PATCH_H
#define LT_BACKENDS_CPU_ATTENTION_GRADIENT_PATCH_H

#include "backends/cpu/attention/head.h"
#include "ops/attention/gradient.h"

typedef struct lt_patch {
    int64_t head; /* As lt_head_start counts them. */
    lt_scores scores;
    unsigned parts; /* The parts to compute. Only their elements in the call's region are written. */
} lt_patch;

/* The number of keys that a patch takes at a time. */
int64_t lt_patch_block_keys(const lt_node *node);

/* The scratch for a patch with at most this many keys. */
int64_t lt_patch_floats(const lt_node *node, int64_t keys);

/* Adds the patch's terms to the output. For short attention the patch has all the terms, and overwrites the output. */
void lt_run_patch(const lt_call *call, const lt_patch *patch, float *scratch);

#endif
