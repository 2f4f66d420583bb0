#include "passes/attention/frames.h"

#include "ops/copy/arrange.h"

/* ---- Finding the factors ---- */

typedef enum outcome { FITS, WAS_SPLIT, CANNOT_FIT } outcome;

static outcome split_factor(lt_frames *frames, int factor, int64_t outer) {
    if (frames->count == LT_MAX_FACTORS || frames->sizes[factor] % outer != 0)
        return CANNOT_FIT;
    for (int later = frames->count++; later > factor; later--)
        frames->sizes[later] = frames->sizes[later - 1];
    frames->sizes[factor + 1] /= outer;
    frames->sizes[factor] = outer;
    return WAS_SPLIT;
}

/* Deals the frame's factors out to the axes of a shape. Splitting a factor makes all frames invalid. */
static outcome assign_axes(lt_frames *frames, lt_score_frame *frame, const lt_shape *shape) {
    for (int axis = 0, place = 0; axis < shape->rank; axis++) {
        for (int64_t left = shape->dims[axis]; left > 1; place++) {
            int factor = frame->factor[place];
            if (left % frames->sizes[factor] != 0)
                return split_factor(frames, factor, left);
            left /= frames->sizes[factor];
            frame->axis[place] = (uint8_t)axis;
        }
    }
    return FITS;
}

static lt_score_frame transposed(const lt_frames *frames, const lt_score_frame *before, const lt_node *transpose) {
    lt_score_frame after = {0};
    for (int axis = 0, next = 0; axis < transpose->shape.rank; axis++)
        for (int place = 0; place < frames->count; place++)
            if (before->axis[place] == lt_transpose_order(transpose)[axis])
                after.factor[next++] = before->factor[place];
    return after;
}

static outcome walk_chain(const lt_chain *chain, lt_frames *frames) {
    lt_score_frame frame = {{0, 1, 2, 3, 4, 5, 6}, {0}};
    for (int i = 0; i < chain->count; i++) {
        const lt_node *node = chain->links[i].node;
        if (node->op == &lt_op_transpose)
            frame = transposed(frames, &frame, node);
        outcome result = assign_axes(frames, &frame, &node->shape);
        if (result != FITS)
            return result;
        frames->of_link[i] = frame;
    }
    return FITS;
}

/* So far the factors have the order of the first product, which ends with its rows and then its columns. */
static void put_keys_last(lt_frames *frames, int links, int rows) {
    int columns = frames->count - frames->batch_axes - rows;
    int renamed[LT_MAX_FACTORS];
    lt_frames old = *frames;
    for (int factor = 0; factor < frames->count; factor++) {
        renamed[factor] = factor < frames->batch_axes          ? factor
                          : factor < frames->batch_axes + rows ? factor + columns
                                                               : factor - rows;
        frames->sizes[renamed[factor]] = old.sizes[factor];
    }
    for (int i = 0; i < links; i++)
        for (int place = 0; place < frames->count; place++)
            frames->of_link[i].factor[place] = (uint8_t)renamed[old.of_link[i].factor[place]];
}

static unsigned softmax_factors(const lt_chain *chain, const lt_frames *frames) {
    unsigned factors = 0;
    for (int i = 0; i < chain->count; i++)
        for (int axis = 0; axis < LT_MAX_RANK && chain->links[i].kind == LT_LINK_SOFTMAX; axis++)
            factors |= chain->softmax_axes >> axis & 1 ? lt_factors_on(frames, &frames->of_link[i], axis) : 0;
    return factors;
}

bool lt_find_frames(const lt_chain *chain, lt_frames *frames) {
    const lt_shape *product = &chain->links[0].node->shape;
    frames->count = 1;
    frames->sizes[0] = lt_shape_elements(product);
    outcome result = frames->sizes[0] > 1 ? WAS_SPLIT : CANNOT_FIT;
    while (result == WAS_SPLIT)
        result = walk_chain(chain, frames);
    if (result == CANNOT_FIT)
        return false;
    unsigned rows = lt_factors_on(frames, &frames->of_link[0], product->rank - 2);
    unsigned columns = lt_factors_on(frames, &frames->of_link[0], product->rank - 1);
    unsigned keys = softmax_factors(chain, frames);
    if (rows == 0 || columns == 0 || (keys != rows && keys != columns))
        return false;
    frames->keys_are_rows = keys == rows;
    frames->batch_axes = frames->count - __builtin_popcount(rows | columns);
    frames->first_key = frames->count - __builtin_popcount(keys);
    if (frames->keys_are_rows)
        put_keys_last(frames, chain->count, __builtin_popcount(rows));
    return true;
}

/* ---- Sets of factors ---- */

unsigned lt_factors_on(const lt_frames *frames, const lt_score_frame *frame, int axis) {
    unsigned factors = 0;
    for (int place = 0; place < frames->count; place++)
        factors |= (unsigned)(frame->axis[place] == axis) << frame->factor[place];
    return factors;
}

unsigned lt_query_factors(const lt_frames *frames) {
    return lt_axis_range(frames->batch_axes, frames->first_key);
}

unsigned lt_key_factors(const lt_frames *frames) {
    return lt_axis_range(frames->first_key, frames->count);
}

int64_t lt_factors_size(const lt_frames *frames, unsigned factors) {
    int64_t size = 1;
    for (int factor = 0; factor < frames->count; factor++)
        size *= factors >> factor & 1 ? frames->sizes[factor] : 1;
    return size;
}

lt_alignment lt_aligned_with(const lt_score_frame *frame) {
    return (lt_alignment){frame, {0, 1, 2, 3, 4, 5, 6, 7}};
}

unsigned lt_varying_factors(const lt_frames *frames, const lt_alignment *alignment, const lt_shape *shape) {
    unsigned factors = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        factors |= shape->dims[axis] > 1 ? lt_factors_on(frames, alignment->frame, alignment->axis[axis]) : 0;
    return factors;
}

/* ---- Rearranging ---- */

/* A tensor with an axis for each factor that it has, and one for its features. These count as the factor after the
 * last. */
typedef struct factored {
    lt_shape shape;
    int factor[LT_MAX_RANK];
    int rank_in_order[LT_MAX_RANK]; /* The place of each axis once the factors are sorted. */
    int64_t features;
} factored;

static factored factored_form(const lt_frames *frames, const lt_alignment *alignment, const lt_shape *shape) {
    factored f = {.features = 1};
    for (int axis = 0; axis < shape->rank; axis++) {
        for (int place = 0; place <= frames->count && shape->dims[axis] > 1; place++) {
            bool is_features = place == frames->count;
            if ((is_features ? LT_FEATURES : alignment->frame->axis[place]) != alignment->axis[axis])
                continue;
            int factor = f.factor[f.shape.rank] = is_features ? place : alignment->frame->factor[place];
            f.shape.dims[f.shape.rank++] = is_features ? (f.features = shape->dims[axis]) : frames->sizes[factor];
        }
    }
    for (int axis = 0; axis < f.shape.rank; axis++)
        for (int other = 0; other < f.shape.rank; other++)
            f.rank_in_order[axis] += f.factor[other] < f.factor[axis];
    return f;
}

/* Returns a shape with an axis for every factor and for the features. A factor outside the set has size 1. */
static lt_shape shape_with(const lt_frames *frames, unsigned factors, int64_t features) {
    lt_shape shape = {.rank = frames->count + 1};
    for (int factor = 0; factor < frames->count; factor++)
        shape.dims[factor] = factors >> factor & 1 ? frames->sizes[factor] : 1;
    shape.dims[frames->count] = features;
    return shape;
}

lt_node *lt_to_attention(lt_graph *graph, const lt_frames *frames, const lt_alignment *alignment, lt_node *x,
                         bool has_features) {
    if (!x)
        return NULL;
    factored f = factored_form(frames, alignment, &x->shape);
    unsigned varying = lt_varying_factors(frames, alignment, &x->shape);
    int order[LT_MAX_RANK] = {0};
    for (int axis = 0; axis < f.shape.rank; axis++)
        order[f.rank_in_order[axis]] = axis;
    x = lt_transpose(graph, lt_reshape(graph, x, &f.shape), order);

    /* A tensor that has some factors of the queries or of the keys needs them all. */
    unsigned queries = varying & lt_query_factors(frames) ? lt_query_factors(frames) : 0;
    unsigned keys = varying & lt_key_factors(frames) ? lt_key_factors(frames) : 0;
    lt_shape own = shape_with(frames, varying, f.features),
             whole = shape_with(frames, varying | queries | keys, f.features);
    if (!lt_shape_equal(&own, &whole))
        x = lt_broadcast(graph, lt_reshape(graph, x, &own), &whole);
    whole.rank = frames->batch_axes + 2;
    whole.dims[whole.rank - 2] = lt_factors_size(frames, has_features ? queries | keys : queries);
    whole.dims[whole.rank - 1] = has_features ? f.features : lt_factors_size(frames, keys);
    return lt_reshape(graph, x, &whole);
}

lt_node *lt_from_attention(lt_graph *graph, const lt_frames *frames, const lt_alignment *alignment, lt_node *result,
                           const lt_shape *shape) {
    factored f = factored_form(frames, alignment, shape);
    lt_shape sorted = {.rank = f.shape.rank};
    for (int axis = 0; axis < f.shape.rank; axis++)
        sorted.dims[f.rank_in_order[axis]] = f.shape.dims[axis];
    return lt_reshape(graph, lt_transpose(graph, lt_reshape(graph, result, &sorted), f.rank_in_order), shape);
}
