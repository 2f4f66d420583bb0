/* A mask or a bias is taken apart as far as that makes it smaller. Broadcasts are undone, the sum or the conjunction of
 * a mask and a smaller tensor becomes two edits, and a triangle becomes a diagonal, which has no tensor at all. */
#include "passes/attention/edits.h"

#include <math.h>

#include "ops/compose.h"
#include "ops/elementwise/random.h"
#include "passes/attention/formula.h"

#define MOST_VISITS 64

/* An operand of a link, or a part of one, and what it does. */
typedef struct term {
    const lt_node *node; /* It belongs to the old graph. */
    lt_alignment alignment;
    lt_edit edit;
    double sign; /* The factor of an addend. */
} term;

/* Without an operand, the edit is a diagonal. */
static bool append_edit(lt_attention_draft *draft, lt_edit edit, lt_node *operand) {
    lt_attention_attrs *attrs = &draft->attrs;
    if (attrs->edit_count == LT_MAX_EDITS)
        return false;
    edit.input = operand ? draft->input_count : 0;
    attrs->edits[attrs->edit_count++] = edit;
    attrs->score_edits += !draft->past_softmax;
    if (operand)
        draft->inputs[draft->input_count++] = operand;
    return true;
}

/* Returns the edit that does the same with the opposite bool operand. */
static lt_edit negated(lt_edit edit) {
    if (edit.action == LT_EDIT_ADD_EITHER)
        return (lt_edit){edit.action, .fill = edit.if_true, .if_true = edit.fill};
    return (lt_edit){edit.action == LT_EDIT_KEEP ? LT_EDIT_HIDE : LT_EDIT_KEEP, .fill = edit.fill};
}

static lt_edit either(double if_true, double if_false) {
    return (lt_edit){LT_EDIT_ADD_EITHER, .fill = (float)if_false, .if_true = (float)if_true};
}

/* ---- Diagonals ---- */

/* Returns the level's slope along the queries or the keys. It is 0 unless one axis counts exactly those, in order. */
static int64_t slope_along(const lt_frames *frames, const term *t, const lt_level *level, unsigned tokens) {
    const lt_score_frame *frame = t->alignment.frame;
    for (int place = 1; place < frames->count; place++)
        if (tokens >> frame->factor[place] & 1 && frame->axis[place - 1] == frame->axis[place] &&
            frame->factor[place - 1] > frame->factor[place])
            return 0;
    for (int axis = 0; axis < t->node->shape.rank; axis++)
        if (level->slopes[axis] != 0 && lt_factors_on(frames, frame, t->alignment.axis[axis]) == tokens)
            return level->slopes[axis];
    return 0;
}

/* Returns false if the level is not the distance between key and query, or its negative. Otherwise the level is
 * positive above the diagonal at `offset` if `rises` is set, and below it if not. */
static bool find_diagonal(const lt_frames *frames, const term *t, const lt_level *level, int64_t *offset, bool *rises) {
    int sloping = 0;
    for (int axis = 0; axis < LT_MAX_RANK; axis++)
        sloping += level->slopes[axis] != 0;
    int64_t by_key = slope_along(frames, t, level, lt_key_factors(frames));
    *rises = by_key == 1;
    *offset = *rises ? -level->constant : level->constant - 1;
    return sloping == 2 && (*rises || by_key == -1) &&
           slope_along(frames, t, level, lt_query_factors(frames)) == -by_key;
}

/* A uniform term is a diagonal that lies beyond the last key. */
static bool as_diagonal(const lt_attention_draft *draft, const term *t, lt_edit *edit) {
    lt_formula form = lt_formula_of(draft->rewrite, t->node);
    bool uniform = form.kind == LT_FORMULA_UNIFORM || (form.kind == LT_FORMULA_STEP && form.below == form.above);
    bool rises = true;
    int64_t offset = LT_MAX_ELEMENTS;
    if (!uniform && (form.kind != LT_FORMULA_STEP || !find_diagonal(draft->frames, t, &form.level, &offset, &rises)))
        return false;
    double above = rises ? form.above : form.below, below = rises ? form.below : form.above;
    if (t->edit.action == LT_EDIT_ADD)
        *edit = either(above * t->sign, below * t->sign);
    else
        *edit = below != 0 ? negated(t->edit) : t->edit;
    edit->offset = offset;
    return true;
}

/* ---- Tensors ---- */

/* Returns the node's replacement, without the broadcasts that it is computed from by maps. */
static lt_node *unexpanded(lt_rewrite *rewrite, const lt_node *node, int *visits) {
    if (lt_is_broadcast(node))
        return unexpanded(rewrite, node->inputs[0], visits);
    if (node->op != &lt_op_map || ++*visits > MOST_VISITS)
        return rewrite->replacement[node->id];
    lt_node *inputs[LT_MAX_INPUTS];
    bool changes = false;
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = unexpanded(rewrite, node->inputs[i], visits);
        changes |= inputs[i] != rewrite->replacement[node->inputs[i]->id];
    }
    return changes ? lt_graph_clone(rewrite->to, node, inputs) : rewrite->replacement[node->id];
}

static lt_node *operand_for(const lt_attention_draft *draft, const term *t) {
    lt_graph *graph = draft->rewrite->to;
    lt_node *x = lt_widened(graph, unexpanded(draft->rewrite, t->node, &(int){0}));
    if (t->edit.action == LT_EDIT_ADD)
        x = lt_affine(graph, x, t->sign, 0);
    return lt_to_attention(graph, draft->frames, &t->alignment, x, false);
}

/* An addend that chooses between two numbers, such as 0 and -inf, needs only its condition. */
static bool is_choice(lt_rewrite *rewrite, term *t) {
    double if_true, if_false;
    if (t->edit.action != LT_EDIT_ADD || lt_map_function(t->node) != LT_FN_SELECT ||
        !lt_is_uniform(rewrite, t->node->inputs[1], &if_true) || !lt_is_uniform(rewrite, t->node->inputs[2], &if_false))
        return false;
    t->edit = either(if_true * t->sign, if_false * t->sign);
    return true;
}

/* Steps back over a node that the edit can do without. Returns false if there is none. */
static bool step_inside(lt_rewrite *rewrite, term *t) {
    const lt_node *node = t->node;
    int source[LT_MAX_RANK];
    bool widens =
        lt_map_function(node) == LT_FN_CAST && node->dtype == LT_F32 && lt_dtype_widens(node->inputs[0]->dtype);
    if (lt_only_moves_axes(node, source)) {
        lt_alignment outer = t->alignment;
        for (int axis = 0; axis < node->shape.rank; axis++)
            if (source[axis] >= 0)
                t->alignment.axis[source[axis]] = outer.axis[axis];
    } else if (lt_map_function(node) == LT_FN_NOT) {
        t->edit = negated(t->edit);
    } else if (!widens && !lt_is_broadcast(node) && !is_choice(rewrite, t)) {
        return false;
    }
    t->node = node->inputs[0];
    return true;
}

/* The function of two operands that does to the scores what two such edits do in turn, or LT_FN_COUNT. Adding -inf
 * twice is the same as adding it once. */
static lt_function joining_function(const lt_edit *edit) {
    if (edit->action != LT_EDIT_ADD_EITHER)
        return edit->action == LT_EDIT_ADD ? LT_FN_ADD : edit->action == LT_EDIT_KEEP ? LT_FN_AND : LT_FN_OR;
    if (edit->if_true == 0 && isinf(edit->fill))
        return LT_FN_AND;
    return edit->fill == 0 && isinf(edit->if_true) ? LT_FN_OR : LT_FN_COUNT;
}

/* True unless the operand is a diagonal or a choice between two numbers, as masks are. */
static bool may_be_any_number(const lt_attention_draft *draft, term t, int operand) {
    t.node = t.node->inputs[operand];
    do {
        if (as_diagonal(draft, &t, &t.edit))
            return false;
    } while (step_inside(draft->rewrite, &t));
    return t.edit.action == LT_EDIT_ADD;
}

/* True if the term does what its two operands would do in turn, and both are smaller or one is a diagonal. Two biases
 * stay together, since large ones that cancel would round the scores away if they were added one at a time. */
static bool comes_apart(const lt_attention_draft *draft, const term *t) {
    lt_function joining = joining_function(&t->edit);
    if (joining == LT_FN_COUNT || lt_map_function(t->node) != joining)
        return false;
    if (may_be_any_number(draft, *t, 0) && may_be_any_number(draft, *t, 1))
        return false;
    int smaller = 0;
    for (int i = 0; i < 2; i++) {
        term part = *t;
        part.node = t->node->inputs[i];
        if (as_diagonal(draft, &part, &part.edit) || lt_map_function(part.node) == joining)
            return true;
        smaller += !lt_shape_equal(&part.node->shape, &t->node->shape) || lt_is_broadcast(part.node);
    }
    return smaller == 2;
}

/* `room` is the number of edits that the term may take. */
static bool take_term(lt_attention_draft *draft, term t, int room) {
    do {
        if (as_diagonal(draft, &t, &t.edit))
            return append_edit(draft, t.edit, NULL);
    } while (step_inside(draft->rewrite, &t));
    if (room <= 1 || !comes_apart(draft, &t))
        return append_edit(draft, t.edit, operand_for(draft, &t));
    term first = t, second = t;
    first.node = t.node->inputs[0];
    second.node = t.node->inputs[1];
    int before = draft->attrs.edit_count;
    return take_term(draft, first, room - 1) && take_term(draft, second, room - (draft->attrs.edit_count - before));
}

/* ---- Dropout ---- */

/* Sets the stride of the queries or of the keys. Returns false if their factors do not advance as one axis would. */
static bool merge_strides(const lt_frames *frames, const int64_t *strides, int first, int end, int64_t *merged) {
    *merged = strides[end - 1];
    for (int factor = first + 1; factor < end; factor++)
        if (strides[factor - 1] != strides[factor] * frames->sizes[factor])
            return false;
    return true;
}

static bool take_dropout(lt_attention_draft *draft, const lt_chain_link *link, const lt_score_frame *frame) {
    const lt_frames *frames = draft->frames;
    const lt_random_attrs *random = link->operand->attrs;
    lt_attention_attrs *attrs = &draft->attrs;
    if (!lt_shape_equal(&link->operand->shape, &link->node->shape) || attrs->strides[frames->batch_axes] != 0)
        return false;
    int64_t strides[LT_MAX_FACTORS] = {0};
    for (int place = frames->count - 1; place >= 0; place--) {
        bool innermost = place == frames->count - 1 || frame->axis[place + 1] != frame->axis[place];
        int factor = frame->factor[place], inner = innermost ? factor : frame->factor[place + 1];
        strides[factor] = innermost ? random->axes[frame->axis[place]].stride : strides[inner] * frames->sizes[inner];
        if (factor < frames->batch_axes)
            attrs->strides[factor] = strides[factor];
    }
    lt_alignment alignment = lt_aligned_with(frame);
    lt_node *seed = draft->rewrite->replacement[link->operand->inputs[0]->id];
    seed = lt_to_attention(draft->rewrite->to, frames, &alignment, seed, false);
    attrs->stream = random->stream;
    return append_edit(draft, (lt_edit){LT_EDIT_DROP, .ratio = (float)link->number}, seed) &&
           merge_strides(frames, strides, frames->batch_axes, frames->first_key, &attrs->strides[frames->batch_axes]) &&
           merge_strides(frames, strides, frames->first_key, frames->count, &attrs->strides[frames->batch_axes + 1]);
}

/* ---- Factors ---- */

/* A factor that comes after some edits is moved before them, and so multiplies their numbers too. */
static bool take_scale(lt_attention_draft *draft, double factor) {
    lt_attention_attrs *attrs = &draft->attrs;
    float *scale = draft->past_softmax ? &attrs->weight_scale : attrs->cap != 0 ? &attrs->cap : &attrs->scale;
    *scale = (float)(*scale * factor);
    for (lt_edit *edit = attrs->edits; !draft->past_softmax && edit < attrs->edits + attrs->edit_count; edit++) {
        edit->fill = (float)(edit->fill * factor);
        edit->if_true = (float)(edit->if_true * factor);
        if (edit->action == LT_EDIT_ADD)
            draft->inputs[edit->input] = lt_affine(draft->rewrite->to, draft->inputs[edit->input], factor, 0);
    }
    return isnormal(*scale);
}

static bool is_plain_product(const lt_attention_draft *draft) {
    return draft->attrs.edit_count == 0 && draft->attrs.cap == 0;
}

/* A factor that is the same for all keys, such as a temperature for each head, multiplies the queries instead. */
static bool take_factors(lt_attention_draft *draft, const term *t, lt_function function) {
    lt_node *factors = is_plain_product(draft) ? operand_for(draft, t) : NULL;
    if (!factors || factors->shape.dims[factors->shape.rank - 1] != 1)
        return false;
    draft->inputs[LT_QUERIES] = lt_binary(draft->rewrite->to, function, draft->inputs[LT_QUERIES], factors);
    return true;
}

bool lt_take_link(lt_attention_draft *draft, const lt_chain_link *link, const lt_score_frame *frame) {
    enum { EDITS_FOR_A_LINK = 4 };
    term t = {link->operand, lt_aligned_with(frame), {.action = LT_EDIT_ADD}, link->number};
    switch (link->kind) {
    case LT_LINK_SCALE:
        return take_scale(draft, link->number);
    case LT_LINK_MULTIPLY:
    case LT_LINK_DIVIDE:
        return take_factors(draft, &t, link->kind == LT_LINK_MULTIPLY ? LT_FN_MUL : LT_FN_DIV);
    case LT_LINK_TANH:
        if (!is_plain_product(draft))
            return false;
        draft->attrs.cap = 1;
        return true;
    case LT_LINK_KEEP:
    case LT_LINK_HIDE:
        t.edit = (lt_edit){link->kind == LT_LINK_KEEP ? LT_EDIT_KEEP : LT_EDIT_HIDE, .fill = (float)link->number};
        return take_term(draft, t, EDITS_FOR_A_LINK);
    case LT_LINK_ADD:
        return take_term(draft, t, EDITS_FOR_A_LINK);
    case LT_LINK_SOFTMAX:
        draft->past_softmax = true;
        return true;
    case LT_LINK_DROP:
        return take_dropout(draft, link, frame);
    default:
        return true;
    }
}
