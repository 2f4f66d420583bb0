/* What every pass shares: it walks one graph and builds the next. A pass fails softly, through `to`. */
#ifndef LT_PASSES_REWRITE_H
#define LT_PASSES_REWRITE_H

#include "passes/passes.h"

typedef struct lt_rewrite {
    const lt_graph *from;
    lt_graph *to;
    lt_zone zone;           /* for the pass's own tables */
    lt_precision precision; /* that lt_optimise was asked for */

    /* By the ids of `from`. */
    int *uses;       /* as an output, or as an operand of a node that leads to one */
    lt_node **image; /* what stands for it in `to` */
} lt_rewrite;

/* False without memory. Call lt_rewrite_end in either case. */
bool lt_rewrite_begin(lt_rewrite *rewrite, const lt_graph *from, lt_graph *to);
lt_status lt_rewrite_end(lt_rewrite *rewrite, lt_error *error);

static inline bool lt_rewrite_failed(const lt_rewrite *rewrite) {
    return rewrite->to->error.status != LT_OK;
}

/* A zeroed array that lasts until the end, or NULL with the rewrite failed. */
void *lt_rewrite_array(lt_rewrite *rewrite, int64_t count, size_t size);

/* One with an entry for each node of `from`. */
#define LT_PER_NODE(rewrite, type) ((type *)lt_rewrite_array(rewrite, (rewrite)->from->node_count, sizeof(type)))

/* The first node after `node` (NULL to start) that leads to an output; new nodes are attributed to it. NULL at the end,
 * and after a failure. */
const lt_node *lt_rewrite_next(lt_rewrite *rewrite, const lt_node *node);

/* Fills `inputs` with the images of the node's. */
void lt_rewrite_inputs(const lt_rewrite *rewrite, const lt_node *node, lt_node **inputs);

/* Clones the node over the images of its inputs, and makes the clone its image. */
lt_node *lt_rewrite_clone(lt_rewrite *rewrite, const lt_node *node);

/* Of a slice of floating-point numbers. */
float lt_slice_fill_value(const lt_node *slice);

/* lt_graph_clone, but a slice gets this fill, in the type of its new operand. */
lt_node *lt_clone_refilled(lt_graph *graph, const lt_node *node, lt_node *const *inputs, float fill);

/* lt_graph_clone, over operands whose floating-point type may have changed. */
lt_node *lt_clone_retyped(lt_graph *graph, const lt_node *node, lt_node *const *inputs);

/* Gives `to` the images of the outputs. */
void lt_rewrite_outputs(lt_rewrite *rewrite);

/* True for a float32 literal whose elements are all one number. */
bool lt_uniform_value(const lt_node *node, float *value);

/* Whether a graph without a backward pass has a product whose weights come from 8-bit codes. */
bool lt_has_quantised_products(const lt_graph *graph);

/* The passes of lt_optimise. Each but the last may leave nodes that nothing reads. */
void lt_widen_layers(lt_rewrite *rewrite);
void lt_simplify(lt_rewrite *rewrite);
void lt_choose_layouts(lt_rewrite *rewrite);
void lt_keep_codes(lt_rewrite *rewrite);
void lt_multiply_codes(lt_rewrite *rewrite);
void lt_fuse_products(lt_rewrite *rewrite);
void lt_merge_maps(lt_rewrite *rewrite);
void lt_narrow_tensors(lt_rewrite *rewrite);
void lt_order(lt_rewrite *rewrite);

#endif
