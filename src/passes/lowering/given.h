/* An input as the caller gives it, which may differ from what the model declares. */
#ifndef LT_PASSES_LOWERING_GIVEN_H
#define LT_PASSES_LOWERING_GIVEN_H

#include "graph/graph.h"

/* Lowering converts the type, the order and missing axes to what the model takes, or says why it cannot. */
typedef struct lt_given {
    const char *origin; /* the path of the input's file, for messages; may be NULL */
    lt_dtype dtype;
    lt_shape shape;
    bool column_major; /* true if the storage holds the row-major tensor whose axes are reversed */
    bool in_memory, on_device;
    unsigned streamed; /* the bit of the axis along which a live stream runs, whose declared size does not count */
} lt_given;

/* The shape of the row-major tensor that the storage holds. */
lt_shape lt_stored_shape(const lt_given *given);

/* A leaf that reads `slot`, with the stored shape. */
lt_node *lt_given_leaf(lt_graph *graph, const lt_given *given, int slot);

/* Transposes a tensor of the stored shape to the given shape. */
lt_node *lt_in_given_order(lt_graph *graph, const lt_given *given, lt_node *stored);

#endif
