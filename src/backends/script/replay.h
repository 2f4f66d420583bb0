/* What the script says about a node, and the bound on the temporaries that replaying one of its steps takes. */
#ifndef LT_BACKENDS_SCRIPT_REPLAY_H
#define LT_BACKENDS_SCRIPT_REPLAY_H

#include "graph/backend.h"

/* Receives a node's attributes. Each attribute is a list, and every call with the same name appends to it. */
typedef struct lt_describer lt_describer;
struct lt_describer {
    void (*numbers)(lt_describer *self, const char *name, lt_dtype dtype, const void *values, int64_t count);
    void (*word)(lt_describer *self, const char *name, const char *word);
};

static inline void lt_describe_integer(lt_describer *to, const char *name, int64_t value) {
    to->numbers(to, name, LT_I64, &value, 1);
}

static inline void lt_describe_real(lt_describer *to, const char *name, float value) {
    to->numbers(to, name, LT_F32, &value, 1);
}

/* How one kind of primitive is replayed. Both members are optional. */
typedef struct lt_replay {
    void (*describe)(const lt_node *node, lt_describer *to);

    /* The most bytes of temporaries that a step holds, apart from one copy of each operand and of its result. */
    int64_t (*temporaries)(const lt_node *node, const lt_region *region);
} lt_replay;

/* Apart from the factors of products, the replayer widens 16-bit floats to float32, so its copies take 4 bytes. */
static inline int64_t lt_replay_element_bytes(lt_dtype dtype) {
    return dtype == LT_F16 || dtype == LT_BF16 ? 4 : lt_dtype_bytes(dtype);
}

#endif
