/* Prices and launches attention and its gradient. */
#include "backends/cuda/kernels/attention/attention.h"

#include <math.h>

#include "backends/cuda/kernels/attention/arguments.h"
#include "backends/cuda/kernels/common/calls.h"
#include "ops/attention/operands.h"

/* A strip's sums stay in registers. Wider results take several strips, each of which computes the scores. */
#define MOST_WIDE_BITS 2

/* What the first kernel of a short attention's gradient finds for each query. */
#define FOUND_BYTES ((LT_STATISTICS + 1) * (int64_t)sizeof(float))

_Static_assert(LT_FIRST_EDIT_INPUT + LT_MAX_EDITS + LT_RESULT_PRODUCTS < LT_MAX_INPUTS, "the views have room for them");

static int wide_bits(const lt_node *node) {
    lt_attention_sizes sizes = lt_attention_sizes_of(node);
    bool forward = node->op->kind == LT_OP_ATTENTION;
    int64_t columns = forward ? node->shape.dims[node->shape.rank - 1] : lt_max(sizes.depth, sizes.width);
    return lt_cuda_bits_for(lt_ceil_div(columns, LT_CUDA_TILE), MOST_WIDE_BITS);
}

static int64_t strips_for(const lt_node *node, int64_t columns) {
    return lt_ceil_div(columns, LT_CUDA_TILE << wide_bits(node));
}

/* A diagonal hides for good only if it fills with minus infinity, and no later edit can change that. A cap may pass NaN
 * back through a hidden score. */
static int64_t reach_of(const lt_node *node) {
    const lt_attention_attrs *attrs = node->attrs;
    lt_attention_sizes sizes = lt_attention_sizes_of(node);
    int64_t reach = sizes.keys;
    for (int i = attrs->score_edits - 1; i >= 0 && !lt_masks_weights(attrs) && attrs->cap == 0; i--) {
        const lt_edit *edit = &attrs->edits[i];
        if (lt_edit_adds(edit) || edit->fill != -INFINITY)
            break;
        if (!edit->input && edit->action == LT_EDIT_HIDE)
            reach = lt_clamp(edit->offset, -sizes.queries, reach);
    }
    return reach;
}

/* The share of a node's scores that lie in tiles which are not skipped. Steps are priced alike wherever they lie. */
static double computed_share(const lt_node *node) {
    lt_attention_sizes sizes = lt_attention_sizes_of(node);
    int64_t corner = sizes.keys - reach_of(node) - LT_CUDA_TILE / 2; /* The side of the hidden triangle. */
    double side = (double)lt_max(corner, 0), below = (double)lt_max(corner - sizes.queries, 0);
    double left = (double)lt_max(corner - sizes.keys, 0);
    return 1 - (side * side - below * below - left * left) / (2 * (double)sizes.queries * (double)sizes.keys);
}

static lt_cuda_range range_of(lt_range range) {
    return (lt_cuda_range){range.lo, range.hi};
}

static lt_shape heads_of(const lt_call *call) {
    const lt_attention_attrs *attrs = call->node->attrs;
    lt_shape heads = lt_region_extent(&call->region);
    heads.dims[attrs->token_axis] = heads.dims[heads.rank - 1] = 1;
    if (!lt_attention_is_short(attrs))
        heads.dims[attrs->sum_axis] = 1;
    return heads;
}

static void set_operands(const lt_call *call, lt_cuda_attention_arguments *a) {
    const lt_attention_attrs *attrs = call->node->attrs;
    lt_region corner = call->region;
    corner.lo[attrs->token_axis] = corner.lo[corner.rank - 1] = 0;
    if (!lt_attention_is_short(attrs))
        corner.lo[attrs->sum_axis] = 0;
    for (int i = 0; i < call->node->input_count; i++) {
        a->inputs[i] = lt_cuda_input(call, i);
        lt_cuda_shift_to(&a->inputs[i], &corner);
    }
    a->positions.ring_axis = -1;
    for (int axis = 0; axis < corner.rank; axis++) {
        a->positions.stride[axis] = attrs->strides[axis];
        a->first_position += corner.lo[axis] * attrs->strides[axis];
    }
    for (int i = 0; i < attrs->edit_count; i++) {
        const lt_edit *edit = &attrs->edits[i];
        a->edits[i] = (lt_cuda_edit){edit->action, edit->input, edit->offset, edit->fill, edit->if_true};
    }
}

static lt_cuda_attention_arguments arguments_of(const lt_call *call, lt_scores scores) {
    const lt_attention_attrs *attrs = call->node->attrs;
    lt_attention_sizes sizes = lt_attention_sizes_of(call->node);
    lt_shape heads = heads_of(call);
    lt_cuda_attention_arguments a = {.heads = lt_cuda_box_of(&heads, 1),
                                     .output = lt_cuda_output_in_region(call),
                                     .carry = lt_cuda_carry_in_region(call),
                                     .reporter = lt_cuda_reporter_of(call),
                                     .rows = range_of(lt_range_of(&call->region, attrs->token_axis)),
                                     .columns = range_of(lt_range_of(&call->region, heads.rank - 1)),
                                     .queries = range_of(scores.queries),
                                     .keys = range_of(scores.keys),
                                     .query_count = sizes.queries,
                                     .key_count = sizes.keys,
                                     .depth = sizes.depth,
                                     .width = sizes.width,
                                     .reach = reach_of(call->node),
                                     .stream = attrs->stream,
                                     .edit_count = attrs->edit_count,
                                     .score_edits = attrs->score_edits,
                                     .earlier_edits = attrs->score_edits - attrs->later_edits,
                                     .token_axis = attrs->token_axis,
                                     .void_rows = attrs->void_rows,
                                     .masks_weights = lt_masks_weights(attrs),
                                     .starts = lt_cuda_starts_sums(call->node, &call->region),
                                     .ends = lt_cuda_ends_sums(call->node, &call->region),
                                     .scale = attrs->scale,
                                     .weight_scale = attrs->weight_scale,
                                     .cap = attrs->cap};
    set_operands(call, &a);
    return a;
}

static lt_status launch(const lt_call *call, const char *file, const char *name, lt_cuda_range rows, int64_t strips,
                        lt_cuda_attention_arguments *a, lt_error *error) {
    static const char *const settings[MOST_WIDE_BITS + 1] = {"#define WIDE 1", "#define WIDE 2", "#define WIDE 4"};
    a->row_tiles = lt_cuda_divisor_of(lt_ceil_div(rows.hi - rows.lo, LT_CUDA_TILE));
    a->strips = lt_cuda_divisor_of(strips);
    return lt_cuda_launch(lt_cuda_device_of(call->machine),
                          &(lt_cuda_entry){file, name, settings[wide_bits(call->node)]},
                          a->heads.count * a->row_tiles.value * strips, a, error);
}

/* ---- Attention ---- */

static void attention_tally(const lt_node *node, const lt_region *region, lt_cost *cost) {
    lt_shape extent = lt_region_extent(region);
    lt_scores scores = lt_attention_scores(node, region);
    lt_attention_sizes sizes = lt_attention_sizes_of(node);
    int64_t columns = extent.dims[extent.rank - 1];
    double rows = (double)lt_attention_batch(node, &extent) * (double)lt_range_length(scores.queries);
    bool ends = lt_cuda_ends_sums(node, region);
    lt_cuda_one_pass(node, region, cost);
    cost->multiply_adds = computed_share(node) * rows * (double)lt_range_length(scores.keys) *
                          (double)(strips_for(node, columns) * sizes.depth + lt_min(columns, sizes.width));
    if (!ends)
        cost->moved_bytes += rows * (double)columns * LT_ATTENTION_CARRY_BYTES - lt_cuda_output_bytes(node, region);
    /* It resumes from each element's sum, and from one copy of a row's state for each strip. */
    int64_t state_bytes = LT_ATTENTION_CARRY_BYTES - (int64_t)sizeof(float);
    if (!lt_cuda_starts_sums(node, region))
        cost->moved_bytes +=
            rows * (double)(columns * (int64_t)sizeof(float) + strips_for(node, columns) * state_bytes);
}

static lt_status attention_run(const lt_call *call, lt_error *error) {
    lt_cuda_attention_arguments a = arguments_of(call, lt_attention_scores(call->node, &call->region));
    return launch(call, "attention/attention.cu", "attend", a.rows, strips_for(call->node, a.columns.hi - a.columns.lo),
                  &a, error);
}

LT_CUDA_KERNEL(lt_cuda_attention, attention_tally, attention_run);

/* ---- The gradient ---- */

/* The call's columns of a part, counted within that part. */
static lt_range columns_of_part(const lt_call *call, lt_gradient_part part) {
    lt_range all = lt_part_columns(call->node, part);
    lt_range own = lt_range_common(all, lt_range_of(&call->region, call->region.rank - 1));
    return (lt_range){own.lo - all.lo, own.hi - all.lo};
}

static double part_multiply_adds(const lt_node *node, const lt_region *region, lt_gradient_part part) {
    lt_attention_sizes sizes = lt_attention_sizes_of(node);
    lt_scores scores = lt_gradient_scores(node, region);
    bool of_keys = LT_KEY_PARTS >> part & 1;
    int64_t rows = lt_range_length(lt_range_of(region, ((const lt_attention_attrs *)node->attrs)->token_axis));
    int64_t columns =
        lt_range_length(lt_range_common(lt_part_columns(node, part), lt_range_of(region, region->rank - 1)));
    double own = (double)lt_min(rows, of_keys ? sizes.keys : sizes.queries);
    int64_t features = sizes.depth + (part == LT_OF_VALUES ? 0 : sizes.width);
    if (part == LT_OF_SCORES)
        return own * (double)columns * (double)features;
    return computed_share(node) * own * (double)lt_range_length(of_keys ? scores.queries : scores.keys) *
           (double)(strips_for(node, columns) * features + columns);
}

static void gradient_tally(const lt_node *node, const lt_region *region, lt_cost *cost) {
    lt_shape extent = lt_region_extent(region);
    int64_t heads = lt_attention_batch(node, &extent);
    lt_cuda_one_pass(node, region, cost);
    for (int part = 0; part < LT_PARTS; part++)
        cost->multiply_adds += (double)heads * part_multiply_adds(node, region, part);
    if (!lt_attention_is_short(node->attrs)) {
        cost->moved_bytes += lt_cuda_starts_sums(node, region) ? 0 : lt_cuda_output_bytes(node, region);
        return;
    }
    lt_attention_sizes sizes = lt_attention_sizes_of(node);
    int64_t queries = heads * lt_range_length(lt_gradient_scores(node, region).queries);
    cost->launches++;
    cost->scratch_bytes = queries * FOUND_BYTES;
    cost->multiply_adds += (double)queries * (double)sizes.keys * (double)(sizes.depth + sizes.width);
    cost->moved_bytes += cost->moved_bytes - lt_cuda_output_bytes(node, region) + 2 * (double)cost->scratch_bytes;
}

/* The scores that a region's columns of one part are made from. There are none if it has no such columns or rows. */
static lt_scores scores_of_part(const lt_call *call, lt_gradient_part part, lt_range *columns) {
    lt_attention_sizes sizes = lt_attention_sizes_of(call->node);
    lt_scores scores = lt_gradient_scores(call->node, &call->region);
    lt_range rows = lt_range_of(&call->region, ((const lt_attention_attrs *)call->node->attrs)->token_axis);
    *columns = columns_of_part(call, part);
    if (LT_KEY_PARTS >> part & 1)
        scores.keys = lt_range_common(rows, (lt_range){0, sizes.keys});
    else
        scores = (lt_scores){lt_range_common(rows, (lt_range){0, sizes.queries}),
                             part == LT_OF_SCORES ? *columns : scores.keys};
    bool has_any = lt_range_length(*columns) && lt_range_length(scores.queries) && lt_range_length(scores.keys);
    return has_any ? scores : (lt_scores){0};
}

/* The values' part reads no values, and of the result's gradient only its own columns. */
static lt_region read_by_part(const lt_call *call, lt_gradient_part part, int input) {
    const lt_node *node = call->node;
    int given = lt_first_gradient_input(node);
    lt_range columns;
    lt_scores scores = scores_of_part(call, part, &columns);
    lt_region box = {.rank = call->region.rank};
    if (lt_range_length(scores.keys) == 0 || (part == LT_OF_VALUES && input == LT_VALUES))
        return box;
    if (part != LT_OF_VALUES || input != given)
        columns = (lt_range){0, node->inputs[input]->shape.dims[box.rank - 1]};
    if (input < given)
        lt_scores_need(node, &call->region, input, scores, &box);
    else
        lt_attention_need(node, &call->region, input, scores.queries, columns, &box);
    return box;
}

/* What the parts read of an input, and have not read of its buffer as an earlier input. */
static double bytes_read_by_parts(const lt_call *call, int input) {
    lt_region boxes[LT_MAX_INPUTS * LT_PARTS];
    int64_t elements = 0;
    for (int i = 0, count = 0; i <= input; i++)
        for (int part = 0; part < LT_PARTS && lt_cuda_same_buffer(call, i, input); part++, count++) {
            boxes[count] = read_by_part(call, part, i);
            elements += i == input ? lt_cuda_uncovered(&boxes[count], boxes, count) : 0;
        }
    return (double)elements * lt_dtype_bytes(call->node->inputs[input]->dtype);
}

/* Of what the first kernel has found, the second reads only the queries of its parts. */
static int64_t unread_queries(const lt_call *call) {
    lt_range all = lt_gradient_scores(call->node, &call->region).queries, columns;
    lt_region parts[LT_PARTS];
    for (int part = 0; part < LT_PARTS; part++) {
        lt_range queries = scores_of_part(call, part, &columns).queries;
        parts[part] = (lt_region){1, {queries.lo}, {queries.hi}};
    }
    lt_shape heads = heads_of(call);
    return lt_shape_elements(&heads) * lt_cuda_uncovered(&(lt_region){1, {all.lo}, {all.hi}}, parts, LT_PARTS);
}

static double gradient_excess(const lt_call *call) {
    double excess = 0;
    for (int i = 0; i < call->node->input_count; i++)
        excess += lt_cuda_input_bytes(call->node, &call->region, i) - bytes_read_by_parts(call, i);
    if (lt_attention_is_short(call->node->attrs))
        excess += lt_cuda_repeated_bytes(call) + (double)(unread_queries(call) * FOUND_BYTES);
    return excess;
}

static lt_status find_statistics(const lt_call *call, lt_cuda_attention_arguments *a, lt_error *error) {
    lt_shape found = heads_of(call);
    found.dims[a->token_axis] = a->queries.hi - a->queries.lo;
    found.dims[found.rank - 1] = LT_STATISTICS + 1;
    lt_cuda_view view = lt_cuda_dense(call->scratch, &found, sizeof(float), LT_F32);
    lt_cuda_shift(&view, a->token_axis, -a->queries.lo);
    a->inputs[a->given + LT_SAVED_STATISTICS] = view;
    lt_cuda_shift(&view, found.rank - 1, LT_STATISTICS);
    a->inputs[a->given + LT_RESULT_PRODUCTS] = view;
    return launch(call, "attention/gradient.cu", "find_statistics", a->queries, 1, a, error);
}

static lt_status gradient_run(const lt_call *call, lt_error *error) {
    const lt_node *node = call->node;
    lt_cuda_attention_arguments a = arguments_of(call, lt_gradient_scores(node, &call->region));
    a.given = lt_first_gradient_input(node);
    if (lt_attention_is_short(node->attrs))
        LT_TRY(find_statistics(call, &a, error));
    int64_t strips = 0;
    for (int part = 0; part < LT_PARTS; part++) {
        lt_range own = columns_of_part(call, part);
        int64_t columns = lt_range_length(own);
        strips += part == LT_OF_SCORES ? lt_ceil_div(columns, LT_CUDA_TILE) : strips_for(node, columns);
        a.parts[part] = (lt_cuda_part){range_of(own), lt_part_columns(node, part).lo, strips};
    }
    return launch(call, "attention/gradient.cu", "pass_back", a.rows, strips, &a, error);
}

LT_CUDA_SPARSE_KERNEL(lt_cuda_attention_gradient, gradient_tally, gradient_excess, gradient_run);
