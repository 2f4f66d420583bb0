#include "support/literals.h"

#include "support/naive.h"

lt_shape random_shape(rng *random, int rank, int64_t lo, int64_t hi) {
    lt_shape shape = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        shape.dims[axis] = random_int(random, lo, hi);
    return shape;
}

lt_region random_region(rng *random, const lt_region *outer) {
    lt_region region = *outer;
    for (int axis = 0; axis < outer->rank; axis++) {
        if (outer->lo[axis] >= outer->hi[axis] || random_chance(random, 0.35))
            continue;
        int64_t a = random_int(random, outer->lo[axis], outer->hi[axis] - 1);
        int64_t b = random_int(random, outer->lo[axis], outer->hi[axis] - 1);
        region.lo[axis] = lt_min(a, b);
        region.hi[axis] = lt_max(a, b) + 1;
    }
    return region;
}

void random_order(rng *random, int count, int *order) {
    for (int i = 0; i < count; i++) {
        int place = (int)random_int(random, 0, i);
        order[i] = place == i ? i : order[place];
        order[place] = i;
    }
}

lt_dtype random_dtype(rng *random) {
    return random_chance(random, 0.4) ? LT_F32 : (lt_dtype)random_int(random, LT_F32, LT_BOOL);
}

lt_node *literal_of(lt_graph *graph, lt_dtype dtype, const lt_shape *shape, const double *values) {
    int64_t count = lt_shape_elements(shape);
    void *elements = test_malloc((size_t)(count + 1) * sizeof(double));
    for (int64_t i = 0; i < count; i++)
        naive_store(dtype, elements, i, values[i]);
    lt_node *node = lt_graph_literal(graph, dtype, shape, elements);
    test_free(elements);
    return node;
}

static double random_element(rng *random, lt_dtype dtype, double lo, double hi) {
    if (lt_dtype_is_float(dtype))
        return random_real(random, lo, hi);
    if (dtype == LT_BOOL)
        return random_chance(random, 0.5);
    bool is_unsigned = dtype >= LT_U8 && dtype <= LT_U64;
    return (double)random_int(random, is_unsigned && lo < 0 ? 0 : (int64_t)lo, (int64_t)hi);
}

lt_node *random_literal(lt_graph *graph, rng *random, lt_dtype dtype, const lt_shape *shape, double lo, double hi) {
    int64_t count = lt_shape_elements(shape);
    double *values = test_malloc((size_t)(count + 1) * sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = random_element(random, dtype, lo, hi);
    lt_node *node = literal_of(graph, dtype, shape, values);
    test_free(values);
    return node;
}
