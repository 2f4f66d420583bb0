/* What the passes share. A pass never edits its input: it walks the old graph and builds a new one, which shares no
 * memory with the old. The pass that changes nothing is:
 *
 *   for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));)
 *       lt_rewrite_clone(rewrite, node);
 *   lt_rewrite_outputs(rewrite);
 *
 * A pass may leave dead nodes, since the next pass skips them. A pass returns no status: its first failure is kept in
 * the new graph, as graph/graph.h describes, and lt_rewrite_end reports it. */
#ifndef LT_PASSES_REWRITE_H
#define LT_PASSES_REWRITE_H

#include "graph/graph.h"

/* A computed constant up to this size is shared by its readers. A larger one is computed again for each reader. */
#define LT_SMALL_CONSTANT_BYTES (8 * LT_KIB)

typedef struct lt_rewrite {
    const lt_graph *from;   /* The old graph. */
    lt_graph *to;           /* The new graph. */
    lt_zone zone;           /* Holds the pass's own tables, until lt_rewrite_end. */
    lt_precision precision; /* The precision that lt_optimise was asked for. */

    /* These arrays are indexed by the ids of the old graph. */
    int *uses;             /* How often the node is an output, or an operand of a live node. 0 means that it is dead. */
    lt_node **replacement; /* The node of the new graph that stands for it. */
} lt_rewrite;

/* Returns false if memory runs out. Call lt_rewrite_end in either case. */
bool lt_rewrite_begin(lt_rewrite *rewrite, const lt_graph *from, lt_graph *to);
lt_status lt_rewrite_end(lt_rewrite *rewrite, lt_error *error);

static inline bool lt_rewrite_failed(const lt_rewrite *rewrite) {
    return rewrite->to->error.status != LT_OK;
}

/* Returns a zeroed array that lasts until lt_rewrite_end. If memory runs out, fails the rewrite and returns NULL. */
void *lt_rewrite_array(lt_rewrite *rewrite, int64_t count, size_t size);

/* Allocates such an array with an entry for each node of the old graph. */
#define LT_PER_NODE(rewrite, type) ((type *)lt_rewrite_array(rewrite, (rewrite)->from->node_count, sizeof(type)))

/* Returns the old graph's next live node after `node`, or the first if `node` is NULL. New nodes are from then on
 * attributed to the returned node, as by lt_graph_attribute. Returns NULL at the end, and after a failure. */
const lt_node *lt_rewrite_next(lt_rewrite *rewrite, const lt_node *node);

/* Fills `inputs` with the replacements of the node's inputs. */
void lt_rewrite_inputs(const lt_rewrite *rewrite, const lt_node *node, lt_node **inputs);

/* Replaces the node by a clone that reads the replacements of its inputs, and returns the clone. */
lt_node *lt_rewrite_clone(lt_rewrite *rewrite, const lt_node *node);

/* Makes the replacements of the old graph's outputs the new graph's outputs. */
void lt_rewrite_outputs(lt_rewrite *rewrite);

/* Returns the value that a slice of a floating-point tensor pads with. */
float lt_slice_fill_value(const lt_node *slice);

/* Like lt_graph_clone, but the clone of a slice pads with `fill`, converted to the type of its new operand. */
lt_node *lt_clone_refilled(lt_graph *graph, const lt_node *node, lt_node *const *inputs, float fill);

/* Like lt_graph_clone, for operands whose floating-point type may have changed. A slice's fill is converted to match.
 */
lt_node *lt_clone_retyped(lt_graph *graph, const lt_node *node, lt_node *const *inputs);

/* Returns true, and sets `value`, for a float32 literal whose elements all equal one number. */
bool lt_uniform_value(const lt_node *node, float *value);

/* True for a constant that is computed, and too large to be shared by its readers. */
static inline bool lt_is_large_computed_constant(const lt_node *node) {
    return node->constant && node->input_count > 0 && lt_node_bytes(node) > LT_SMALL_CONSTANT_BYTES;
}

#endif
