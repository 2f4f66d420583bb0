/* A mask or a bias is taken apart as far as that makes it smaller. Broadcasts are undone, the sum or the conjunction of
 * two smaller tensors becomes two edits, and a triangle becomes a diagonal, which has no tensor at all. */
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
    lt_edit_action action;
    double number; /* The fill of a mask, or the factor of an addend. */
} term;

static lt_edit *append_edit(lt_attention_draft *draft, lt_edit_action action, double fill, lt_node *operand) {
    lt_attention_attrs *attrs = &draft->attrs;
    if (attrs->edit_count == LT_MAX_EDITS)
        return NULL;
    lt_edit *edit = &attrs->edits[attrs->edit_count++];
    *edit = (lt_edit){action, operand ? draft->input_count : 0, .fill = action == LT_EDIT_ADD ? 0 : (float)fill};
    attrs->score_edits += !draft->past_softmax;
    if (operand)
        draft->inputs[draft->input_count++] = operand;
    return edit;
}

/* ---- Diagonals ---- */

/* Returns the level's slope along the queries or the keys. It is 0 unless one axis counts exactly those, in order. */
static int64_t slope_along(const lt_frames *frames, const term *t, const lt_level *level, unsigned tokens) {
    const lt_frame *frame = t->alignment.frame;
    for (int place = 1; place < frames->count; place++)
        if (tokens >> frame->factor[place] & 1 && frame->axis[place - 1] == frame->axis[place] &&
            frame->factor[place - 1] > frame->factor[place])
            return 0;
    for (int axis = 0; axis < t->node->shape.rank; axis++)
        if (level->slopes[axis] != 0 && lt_factors_on(frames, frame, t->alignment.axis[axis]) == tokens)
            return level->slopes[axis];
    return 0;
}

static bool as_diagonal(const lt_attention_draft *draft, const term *t, lt_diagonal *diagonal) {
    lt_formula form = lt_formula_of(draft->rewrite, t->node);
    double factor = t->action == LT_EDIT_ADD ? t->number : 1;
    float below = (float)(form.below * factor), above = (float)(form.above * factor);
    *diagonal = (lt_diagonal){0, below, above};
    if (form.kind != LT_FORMULA_STEP)
        return form.kind == LT_FORMULA_UNIFORM;
    int sloping = 0;
    for (int axis = 0; axis < LT_MAX_RANK; axis++)
        sloping += form.level.slopes[axis] != 0;
    int64_t by_key = slope_along(draft->frames, t, &form.level, lt_key_factors(draft->frames));
    int64_t by_query = slope_along(draft->frames, t, &form.level, lt_query_factors(draft->frames));
    *diagonal = by_key == 1 ? (lt_diagonal){-form.level.constant, below, above}
                            : (lt_diagonal){form.level.constant - 1, above, below};
    return sloping == 2 && (by_key == 1 || by_key == -1) && by_query == -by_key;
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
    if (t->action == LT_EDIT_ADD)
        x = lt_affine(graph, x, t->number, 0);
    return lt_to_attention(graph, draft->frames, &t->alignment, x, false);
}

/* Steps back over a node that only rearranges, repeats or negates the term. Returns false if there is none. */
static bool step_inside(term *t) {
    const lt_node *node = t->node;
    int source[LT_MAX_RANK];
    if (lt_only_moves_axes(node, source)) {
        lt_alignment outer = t->alignment;
        for (int axis = 0; axis < node->shape.rank; axis++)
            if (source[axis] >= 0)
                t->alignment.axis[source[axis]] = outer.axis[axis];
    } else if (lt_map_function(node) == LT_FN_NOT) {
        t->action = t->action == LT_EDIT_KEEP ? LT_EDIT_HIDE : LT_EDIT_KEEP;
    } else if (!lt_is_broadcast(node)) {
        return false;
    }
    t->node = node->inputs[0];
    return true;
}

/* True if the term does what its two operands would do in turn, and one of those is smaller or is a diagonal. */
static bool comes_apart(const lt_attention_draft *draft, const term *t) {
    lt_function joining = t->action == LT_EDIT_ADD ? LT_FN_ADD : t->action == LT_EDIT_KEEP ? LT_FN_AND : LT_FN_OR;
    if (lt_map_function(t->node) != joining)
        return false;
    int smaller = 0;
    for (int i = 0; i < 2; i++) {
        term part = *t;
        lt_diagonal diagonal;
        part.node = t->node->inputs[i];
        if (as_diagonal(draft, &part, &diagonal) || lt_map_function(part.node) == joining)
            return true;
        smaller += !lt_shape_equal(&part.node->shape, &t->node->shape) || lt_is_broadcast(part.node);
    }
    return smaller == 2;
}

/* `room` is the number of edits that the term may take. */
static bool take_term(lt_attention_draft *draft, term t, int room) {
    lt_diagonal diagonal = {0};
    bool is_diagonal = as_diagonal(draft, &t, &diagonal);
    while (!is_diagonal && step_inside(&t))
        continue;
    if (!is_diagonal && room > 1 && comes_apart(draft, &t)) {
        term first = t, second = t;
        first.node = t.node->inputs[0];
        second.node = t.node->inputs[1];
        int before = draft->attrs.edit_count;
        return take_term(draft, first, room - 1) && take_term(draft, second, room - (draft->attrs.edit_count - before));
    }
    lt_edit *edit = append_edit(draft, t.action, t.number, is_diagonal ? NULL : operand_for(draft, &t));
    if (edit && is_diagonal)
        edit->diagonal = diagonal;
    return edit != NULL;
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

static bool take_dropout(lt_attention_draft *draft, const lt_chain_link *link, const lt_frame *frame) {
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
    lt_edit *edit =
        append_edit(draft, LT_EDIT_DROP, 0, lt_to_attention(draft->rewrite->to, frames, &alignment, seed, false));
    if (!edit)
        return false;
    edit->ratio = (float)link->number;
    attrs->stream = random->stream;
    return merge_strides(frames, strides, frames->batch_axes, frames->first_key, &attrs->strides[frames->batch_axes]) &&
           merge_strides(frames, strides, frames->first_key, frames->count, &attrs->strides[frames->batch_axes + 1]);
}

/* ---- Factors ---- */

/* A factor that comes after some edits is moved before them, and so multiplies their numbers too. */
static bool take_scale(lt_attention_draft *draft, double factor) {
    lt_attention_attrs *attrs = &draft->attrs;
    float *scale = draft->past_softmax ? &attrs->weight_scale : attrs->cap != 0 ? &attrs->cap : &attrs->scale;
    *scale = (float)(*scale * factor);
    for (lt_edit *edit = attrs->edits; !draft->past_softmax && edit < attrs->edits + attrs->edit_count; edit++) {
        if (edit->action != LT_EDIT_ADD) {
            edit->fill = (float)(edit->fill * factor);
        } else if (edit->input) {
            draft->inputs[edit->input] = lt_affine(draft->rewrite->to, draft->inputs[edit->input], factor, 0);
        } else {
            edit->diagonal.below = (float)(edit->diagonal.below * factor);
            edit->diagonal.above = (float)(edit->diagonal.above * factor);
        }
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

bool lt_take_link(lt_attention_draft *draft, const lt_chain_link *link, const lt_frame *frame) {
    enum { EDITS_FOR_A_LINK = 4 };
    term t = {link->operand, lt_aligned_with(frame), LT_EDIT_ADD, link->number};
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
        t.action = link->kind == LT_LINK_KEEP ? LT_EDIT_KEEP : LT_EDIT_HIDE;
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
