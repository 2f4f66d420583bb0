#include "cuda/support/product_nodes.h"

#include <math.h>

#include "ops/conv/filter_gradient.h"
#include "ops/copy/copy.h"
#include "ops/matmul/matmul.h"
#include "support/literals.h"

static lt_dtype mostly(fixture *f, lt_dtype dtype) {
    return random_chance(&f->random, 0.8) ? dtype : LT_F32;
}

static lt_node *operand(fixture *f, const lt_shape *shape, double bound, lt_dtype dtype) {
    return random_literal(&f->graph, &f->random, mostly(f, dtype), shape, -bound, bound);
}

static lt_epilogue epilogue_for(fixture *f, const lt_node *plain, lt_dtype dtype) {
    lt_epilogue epilogue = random_epilogue(f, plain);
    if (epilogue.residual)
        epilogue.residual = operand(f, &plain->shape, 1, dtype);
    return epilogue;
}

static const lt_node *narrowed(fixture *f, lt_node *product, lt_dtype dtype) {
    assert_non_null(product);
    product->inputs[1]->dtype = dtype;
    product->dtype = mostly(f, dtype);
    return product;
}

const lt_node *typed_conv(fixture *f, const conv_layer *l, lt_dtype dtype) {
    lt_conv_spec spec = spec_for(f, l);
    spec.input = operand(f, &spec.input->shape, 1, dtype);
    spec.epilogue = epilogue_for(f, lt_conv(&f->graph, &spec), dtype);
    return narrowed(f, lt_conv(&f->graph, &spec), dtype);
}

const lt_node *typed_filter_gradient(fixture *f, const conv_layer *l, lt_dtype dtype) {
    lt_conv_spec spec = spec_for(f, l);
    const lt_shape *output = &lt_conv(&f->graph, &spec)->shape;
    double pixels = (double)lt_shape_elements(output) / (double)output->dims[output->rank - 1];
    lt_filter_gradient_attrs attrs = {spec.attrs, {l->taps[0], l->taps[1], l->taps[2]}};
    lt_node *input = operand(f, &spec.input->shape, 1, dtype),
            *gradient = operand(f, output, 2 / sqrt(pixels + 1), dtype);
    f->graph.precision = dtype;
    const lt_node *sums = lt_filter_gradient(&f->graph, input, gradient, &attrs);
    f->graph.precision = LT_F32;
    assert_non_null(sums);
    return sums->op == &lt_op_reshape ? sums->inputs[0] : sums;
}

const lt_node *typed_matmul(fixture *f, lt_dtype dtype) {
    rng *random = &f->random;
    int rank = (int)random_int(random, 2, 5);
    int64_t depth = PICK(random, 1, 7, 16, 40);
    lt_shape left = {.rank = rank}, right = {.rank = rank};
    for (int axis = 0; axis < rank - 2; axis++) {
        int64_t size = random_int(random, 1, 3);
        left.dims[axis] = random_chance(random, 0.8) ? size : 1;
        right.dims[axis] = random_chance(random, 0.5) ? size : 1;
    }
    lt_matmul_spec spec = {.right_transposed = random_chance(random, 0.5)};
    left.dims[rank - 2] = PICK(random, 1, 5, 18);
    left.dims[rank - 1] = right.dims[rank - 1 - !spec.right_transposed] = depth;
    right.dims[rank - 1 - spec.right_transposed] = PICK(random, 1, 6, 16, 37);
    spec.left = operand(f, &left, 1, dtype);
    spec.right = operand(f, &right, 2 / sqrt((double)depth + 1), dtype);
    spec.epilogue = epilogue_for(f, lt_matmul(&f->graph, &spec), dtype);
    return narrowed(f, lt_matmul(&f->graph, &spec), dtype);
}
