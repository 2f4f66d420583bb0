#include "backends/cpu/attention/head.h"

#include <math.h>
#include <string.h>

#include "backends/cpu/elementwise/random.h"
#include "backends/cpu/product/cost.h"

/* These count vector instructions for each score, or for each float that is moved. */
#define SOFTMAX_INSTRUCTIONS 7
#define EDIT_INSTRUCTIONS 5
#define CAP_INSTRUCTIONS 12
#define MOVE_INSTRUCTIONS 10

lt_range lt_range_piece(lt_range span, int64_t unit, int64_t count, int64_t piece) {
    int64_t units = lt_ceil_div(lt_range_length(span), unit);
    return lt_range_common(
        span, (lt_range){span.lo + piece * units / count * unit, span.lo + (piece + 1) * units / count * unit});
}

void lt_head_start(lt_head *head, const lt_call *call, int64_t number, float *operand_room) {
    const lt_attention_attrs *attrs = call->node->attrs;
    head->call = call;
    head->attrs = attrs;
    head->kernels = LT_TABLE_FOR(lt_attention_kernels, call->machine->hardware.isa);
    head->sizes = lt_attention_sizes_of(call->node);
    head->operand_room = operand_room;
    head->upcoming.count = head->upcoming.row = head->upcoming.offset = 0;
    memset(head->index, 0, sizeof head->index);
    for (int axis = call->region.rank - 2; axis >= 0; axis--) {
        if (axis == attrs->token_axis || axis == attrs->sum_axis)
            continue;
        int64_t extent = lt_range_length(lt_range_of(&call->region, axis));
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): no step has an empty region */
        head->index[axis] = call->region.lo[axis] + number % extent;
        number /= extent;
    }
}

/* ---- Rows of tensors ---- */

static lt_token_rows rows_of(lt_head *head, const lt_node *tensor, const lt_view *view, lt_range tokens,
                             lt_range columns) {
    int token_axis = head->attrs->token_axis, last = view->rank - 1;
    lt_token_rows rows = {head->rows, lt_range_length(tokens), lt_range_length(columns), tensor->dtype,
                          head->call->overflowed};
    if (rows.columns == 0) /* The view may then be invalid. */
        rows.count = 0;
    int64_t offset = lt_view_offset(view, last, columns.lo);
    for (int axis = 0; axis < last; axis++)
        if (axis != token_axis)
            offset += lt_view_offset(view, axis, tensor->shape.dims[axis] == 1 ? 0 : head->index[axis]);
    for (int64_t done = 0, run; done < rows.count; done += run) {
        char *row = view->data + (offset + lt_view_offset(view, token_axis, tokens.lo + done));
        int64_t stride = view->stride[token_axis];
        run = lt_view_unbroken(view, token_axis, tokens.lo + done, rows.count - done);
        for (int64_t i = 0; i < run; i++)
            head->rows[done + i] = row + i * stride;
    }
    return rows;
}

lt_token_rows lt_input_rows(lt_head *head, int input, lt_range tokens, lt_range columns) {
    return rows_of(head, head->call->node->inputs[input], &head->call->inputs[input], tokens, columns);
}

lt_token_rows lt_output_rows(lt_head *head, lt_range tokens, lt_range columns) {
    return rows_of(head, head->call->node, &head->call->output, tokens, columns);
}

void lt_announce(lt_head *head, lt_token_rows rows) {
    lt_upcoming *upcoming = &head->upcoming;
    if (upcoming->row == upcoming->count || upcoming->count + rows.count > LT_MOST_UPCOMING)
        upcoming->count = upcoming->row = upcoming->offset = 0;
    int64_t bytes = rows.columns * lt_dtype_bytes(rows.dtype);
    for (int64_t i = 0; i < rows.count; i++) {
        upcoming->starts[upcoming->count] = rows.rows[i];
        upcoming->bytes[upcoming->count++] = bytes;
    }
}

/* ---- The operands of edits ---- */

/* A broadcast operand is loaded once, and not repeated along the axis that it lacks. */
static lt_edit_operand load_tensor(lt_head *head, int input) {
    const lt_shape *shape = &head->call->node->inputs[input]->shape;
    bool by_query = shape->dims[head->attrs->token_axis] > 1, by_key = shape->dims[shape->rank - 1] > 1;
    lt_range single = {0, 1};
    lt_token_rows rows =
        lt_input_rows(head, input, by_query ? head->block.queries : single, by_key ? head->block.keys : single);
    if (!by_query) {
        head->kernels->load_rows(&rows, 1, head->operand_room, 0);
        return (lt_edit_operand){head->operand_room, by_key, false};
    }
    head->kernels->load_strip(&rows, 1, head->operand_room);
    return (lt_edit_operand){head->operand_room, by_key ? LT_STRIP : 0, true};
}

/* Each row of a diagonal operand is the row before it, shifted by one lane. So one long line holds them all. */
static lt_edit_operand load_diagonal(lt_head *head, int64_t offset) {
    int64_t rows = lt_range_length(head->block.keys), distance = head->block.keys.hi - 1 - head->block.queries.lo;
    for (int64_t i = 0; i < rows + LT_STRIP; i++)
        head->operand_room[i] = (float)(distance - i > offset);
    return (lt_edit_operand){head->operand_room + rows - 1, -1, true};
}

static lt_edit_operand draw_numbers(lt_head *head, int input) {
    const lt_call *call = head->call;
    const int64_t *strides = head->attrs->strides;
    int last = call->region.rank - 1;
    lt_generator generator = {LT_TABLE_FOR(lt_hash_kernels, call->machine->hardware.isa),
                              .stream = head->attrs->stream};
    generator.seed = *(const int64_t *)lt_view_at(&call->inputs[input], (int64_t[LT_MAX_RANK]){0});
    int64_t step = strides[head->attrs->token_axis], position = head->block.queries.lo * step;
    for (int axis = 0; axis < last; axis++)
        position += head->index[axis] * strides[axis];
    int64_t lanes = lt_round_up(lt_range_length(head->block.queries), LT_PANEL);
    float *row = head->operand_room;
    for (int64_t key = head->block.keys.lo; key < head->block.keys.hi; key++, row += LT_STRIP)
        lt_draw_row(&generator, position + key * strides[last], step, row, lanes);
    return (lt_edit_operand){head->operand_room, LT_STRIP, true};
}

/* Returns true, and sets `truth`, if the edit's operand is a diagonal that does not cross the block. */
static bool is_uniform(const lt_edit *edit, lt_scores block, bool *truth) {
    *truth = block.keys.lo - (block.queries.hi - 1) > edit->offset;
    return edit->input == 0 && (*truth || block.keys.hi - 1 - block.queries.lo <= edit->offset);
}

static bool changes_nothing(const lt_edit *edit, lt_scores block) {
    bool truth;
    if (!is_uniform(edit, block, &truth))
        return false;
    return lt_edit_adds(edit) ? (truth ? edit->if_true : edit->fill) == 0 : truth == (edit->action == LT_EDIT_KEEP);
}

static void apply_edit(lt_head *head, const lt_edit *edit, float fill, const lt_strip *strip) {
    if (changes_nothing(edit, head->block))
        return;
    if (head->loaded != edit)
        head->operand = edit->input == 0               ? load_diagonal(head, edit->offset)
                        : edit->action == LT_EDIT_DROP ? draw_numbers(head, edit->input)
                                                       : load_tensor(head, edit->input);
    head->loaded = edit;
    lt_edit refilled = *edit;
    refilled.fill = fill;
    head->kernels->edit(strip, &refilled, &head->operand);
}

/* ---- Blocks ---- */

lt_strip lt_compute_scores(lt_head *head, lt_scores block, const float *queries, const float *keys, float *scores,
                           float *slopes) {
    const lt_attention_attrs *attrs = head->attrs;
    lt_strip strip = {scores, lt_range_length(block.keys), lt_range_length(block.queries)};
    head->block = block;
    head->loaded = NULL;
    head->kernels->multiply(&(lt_block_product){strip.rows, head->sizes.depth, strip.lanes, keys,
                                                lt_feature_stride(head->sizes.depth), 1, queries, LT_STRIP,
                                                .sums = scores, .sums_row = LT_STRIP, .upcoming = &head->upcoming});
    if (attrs->cap != 0)
        head->kernels->cap(&strip, attrs->cap, slopes);
    for (int i = 0; i < attrs->score_edits; i++)
        apply_edit(head, &attrs->edits[i], attrs->edits[i].fill, &strip);
    return strip;
}

void lt_edit_weights(lt_head *head, const lt_strip *strip) {
    for (int i = head->attrs->score_edits; i < head->attrs->edit_count; i++)
        apply_edit(head, &head->attrs->edits[i], 0, strip);
}

void lt_count_unmasked(lt_head *head, lt_strip room, float *counts) {
    const lt_attention_attrs *attrs = head->attrs;
    const lt_edit *first = attrs->edits + attrs->score_edits, *end = attrs->edits + attrs->edit_count;
    bool by_key = false;
    for (const lt_edit *edit = first; edit < end; edit++) {
        const lt_shape *shape = &head->call->node->inputs[edit->input]->shape;
        by_key |= edit->input == 0 || shape->dims[shape->rank - 1] > 1;
    }
    room.rows = by_key ? room.rows : 1;
    for (int64_t i = 0; i < room.rows * LT_STRIP; i++)
        room.data[i] = 1;
    for (const lt_edit *edit = first; edit < end; edit++)
        if (edit->action != LT_EDIT_DROP)
            apply_edit(head, edit, 0, &room);
    float more[LT_STRIP];
    head->kernels->sum_products(&room, room.data, more);
    for (int64_t lane = 0; lane < room.lanes; lane++)
        counts[lane] += more[lane];
}

void lt_reverse_edits(lt_head *head, const lt_strip *gradients, int first, int end) {
    for (int i = end - 1; i >= first; i--)
        if (!lt_edit_adds(&head->attrs->edits[i]))
            apply_edit(head, &head->attrs->edits[i], 0, gradients);
}

bool lt_block_is_hidden(const lt_attention_attrs *attrs, lt_scores block) {
    for (int i = attrs->score_edits - 1; i >= 0 && !lt_masks_weights(attrs); i--) {
        const lt_edit *edit = &attrs->edits[i];
        if (lt_edit_adds(edit) || edit->fill != -INFINITY)
            return false;
        bool truth;
        if (is_uniform(edit, block, &truth) && truth == (edit->action == LT_EDIT_HIDE))
            return true;
    }
    return false;
}

/* The sum of a row's powers is 0 if all its scores are masked, NaN if one is NaN or +inf, and otherwise at least 1. */
bool lt_find_void_rows(const lt_attention_attrs *attrs, const lt_softmax_lines *softmax, float *voids) {
    if (attrs->void_rows == LT_VOID_NONE)
        return false;
    bool any = false;
    for (int lane = 0; lane < LT_STRIP; lane++) {
        bool is_void = softmax->sum[lane] == 0 || (attrs->void_rows == LT_VOID_IF_NAN && isnan(softmax->sum[lane]));
        voids[lane] = is_void;
        any |= is_void;
    }
    return any;
}

void lt_clear_lanes(const lt_head *head, const lt_strip *strip, const float *voids) {
    head->kernels->edit(strip, &(lt_edit){.action = LT_EDIT_HIDE}, &(lt_edit_operand){voids, 0, true});
}

void lt_softmax_start(lt_softmax_lines *softmax) {
    for (int lane = 0; lane < LT_STRIP; lane++) {
        softmax->largest[lane] = -INFINITY;
        softmax->sum[lane] = 0;
    }
}

/* ---- Costs ---- */

double lt_padded_scores(const lt_machine *machine, int64_t queries, int64_t keys) {
    int64_t lanes = lt_core_speed_of(machine->hardware.isa).lanes;
    /* One vector of queries has too few sums to hide the latency of a multiply-add. */
    return queries > 0 ? (double)lt_max(lt_round_up(queries, lanes), lanes * 3 / 2) * (double)keys : 0;
}

double lt_score_seconds(const lt_node *node, const lt_machine *machine) {
    const lt_attention_attrs *attrs = node->attrs;
    int instructions =
        SOFTMAX_INSTRUCTIONS + attrs->edit_count * EDIT_INSTRUCTIONS + (attrs->cap != 0 ? CAP_INSTRUCTIONS : 0);
    return instructions * lt_core_speed_of(machine->hardware.isa).vector;
}

double lt_moving_seconds(const lt_machine *machine, double floats) {
    return floats * MOVE_INSTRUCTIONS * lt_core_speed_of(machine->hardware.isa).vector;
}
