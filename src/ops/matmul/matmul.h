/* A batched matrix product, summed in float32, with an epilogue. Like a convolution it is two nodes:
 *
 *     right -> pack_matrix -> matmul(left, packed right, [bias], [residual])
 *
 * ops/conv/conv.h states what a backend's kernels for such a pair must do. */
#ifndef LT_OPS_MATMUL_MATMUL_H
#define LT_OPS_MATMUL_MATMUL_H

#include "ops/product/product.h"

/* The operands have the same rank, which is at least 2. A batch axis of size 1 is broadcast. */
typedef struct lt_matmul_spec {
    lt_node *left;  /* [batch..., rows, depth] */
    lt_node *right; /* [batch..., depth, columns], or [batch..., columns, depth] if it is transposed */
    bool right_transposed;
    lt_epilogue epilogue;
} lt_matmul_spec;

/* Appends the packing node and the product. */
lt_node *lt_matmul(lt_graph *graph, const lt_matmul_spec *spec);

/* Reads the spec back from a node of lt_op_matmul. Its `right` is the input of the packing node. */
lt_matmul_spec lt_matmul_spec_of(const lt_node *node);

/* `right` must have at least two axes. Fails if `left` does not fit it. */
lt_status lt_matmul_output_shape(const lt_shape *left, const lt_shape *right, bool right_transposed, lt_shape *output,
                                 lt_error *error);

/* True if one of a product's three sizes is long, and far longer than the other two, as where it counts pixels. */
bool lt_is_long_side(int64_t size, int64_t second, int64_t third);

/* The transpose of `a` times `b`, summed over the rows of all their matrices. The operands agree in all axes but the
 * last. The result has the elements of a matrix, and further axes of size 1. It is computed as a filter gradient, whose
 * sum can be split over steps, so it streams. lt_is_over_all_rows recognises such a filter gradient. */
lt_node *lt_over_all_rows(lt_graph *graph, lt_node *a, lt_node *b);
bool lt_is_over_all_rows(const lt_node *node);

/* ---- The packing node ----
 *
 * Its shape is [batch..., blocks]. Block b holds the whole depth of the columns from b * LT_PACKED_COLUMNS on. Unlike a
 * convolution's weights, its input may be stored in 16 bits. */

typedef struct lt_pack_matrix_attrs {
    bool transposed;
} lt_pack_matrix_attrs;

extern const lt_op lt_op_pack_matrix;

static inline bool lt_packs_transposed(const lt_node *pack) {
    return ((const lt_pack_matrix_attrs *)pack->attrs)->transposed;
}

/* The depth and the number of columns of the matrices that a node packs. */
static inline int64_t lt_matrix_depth(const lt_node *pack) {
    const lt_shape *right = &pack->inputs[0]->shape;
    return right->dims[right->rank - (lt_packs_transposed(pack) ? 1 : 2)];
}

static inline int64_t lt_matrix_columns(const lt_node *pack) {
    const lt_shape *right = &pack->inputs[0]->shape;
    return right->dims[right->rank - (lt_packs_transposed(pack) ? 2 : 1)];
}

/* ---- The product's node ---- */

typedef struct lt_matmul_attrs {
    lt_epilogue_attrs epilogue;
    int right_transposed; /* An int, since attributes may have no padding. */
} lt_matmul_attrs;

extern const lt_op lt_op_matmul;

/* Describes a node of lt_op_matmul. */
void lt_matmul_product(const lt_node *node, lt_product *product);

#endif
