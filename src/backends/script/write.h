/* Writes a plan's steps out, for a replayer. python/lowtide/torch/replay/script.py reads them.
 * Nothing here touches a slot's memory. */
#ifndef LT_BACKENDS_SCRIPT_WRITE_H
#define LT_BACKENDS_SCRIPT_WRITE_H

#include "backends/script/replay.h"
#include "plan/plan.h"

typedef struct lt_scripting {
    int (*write)(void *user, const char *text, size_t length); /* returns 0 on success */
    void *user;

    /* Describes what a slot stands for. */
    void (*describe_slot)(const void *context, int slot, lt_describer *to);
    const void *context;

    int64_t planned_bytes;
} lt_scripting;

/* The plan must have been made for the script backend, and must neither spill nor keep anything between runs. */
lt_status lt_script_plan(const lt_plan *plan, lt_scripting *scripting, lt_heap *heap, lt_error *error);

#endif
