#include "ops/elementwise/narrow_integers.h"

#include "ops/compose.h"

/* Float32 does all this exactly, and its maps have vector kernels. */
static lt_node *shifted_right(lt_graph *graph, lt_node *x, int bits, double offset) {
    return lt_unary(graph, LT_FN_FLOOR, lt_affine(graph, x, 1.0 / (1 << bits), offset));
}

lt_node *lt_wrap_to_bits(lt_graph *graph, lt_node *x, int bits, bool is_signed) {
    lt_node *excess = lt_affine(graph, shifted_right(graph, x, bits, is_signed ? 0.5 : 0), 1 << bits, 0);
    return lt_binary(graph, LT_FN_SUB, x, excess);
}

/* Each place in a byte gives a plane as long as the bytes, and a transpose then interleaves the planes. A map whose
 * last axis were the places would have rows of two elements. */
lt_node *lt_unpack(lt_graph *graph, lt_node *bytes, int bits, bool is_signed) {
    lt_node *x = lt_cast(graph, bytes, LT_F32);
    if (!x || bits == 8)
        return x;
    int last = x->shape.rank - 1, places = 8 / bits;
    float factors[8];
    for (int place = 0; place < places; place++)
        factors[place] = 1.0F / (float)(1 << (place * bits));
    lt_node *shifts = lt_graph_literal(graph, LT_F32, &(lt_shape){2, {places, 1}}, factors);
    x = lt_unary(graph, LT_FN_FLOOR, lt_binary(graph, LT_FN_MUL, lt_insert_axis(graph, x, last), shifts));
    x = lt_move_axis(graph, lt_wrap_to_bits(graph, x, bits, is_signed), last, last + 1);
    return lt_merge_axes(graph, x, last, last + 2);
}

lt_node *lt_unpack_tensor(lt_graph *graph, lt_node *bytes, int bits, lt_dtype dtype, const lt_shape *shape) {
    int64_t elements = lt_shape_elements(shape), rows = elements ? lt_elements_between(shape, 0, shape->rank > 1) : 1;
    if (elements / rows * bits % 8 != 0) /* a byte would span two rows */
        rows = 1;
    bytes = lt_reshape(graph, bytes, &(lt_shape){2, {rows, lt_ceil_div(elements / rows * bits, 8)}});
    lt_node *x = lt_fit(graph, lt_unpack(graph, bytes, bits, dtype == LT_I8), &(lt_shape){2, {rows, elements / rows}});
    return lt_cast(graph, lt_reshape(graph, x, shape), dtype);
}
