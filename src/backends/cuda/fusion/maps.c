#include "backends/cuda/fusion/maps.h"

#include <string.h>

#include "backends/cuda/fusion/draft.h"
#include "backends/cuda/fusion/readers.h"

/* Inlining keeps a map's operands live until its reader runs. That matters only for a reader this many nodes later. */
#define FAR_NODES 64

/* All the operands of a kernel are live at once, so a long sum of tensors is better taken in parts. */
#define MOST_LARGE_OPERANDS 5

/* An operand this many times smaller than a map, such as a norm's statistics, costs nothing to read or to keep. */
#define SLIGHT_RATIO 16

/* A crop's copy is saved even if that keeps this many times its bytes, as for one half of a concatenation's gradient.
 */
#define CROP_RATIO 2

typedef struct inliner {
    lt_rewrite *rewrite;
    const lt_readers *readers;
    lt_cuda_draft **changed; /* For each node, NULL or what it has become. */
    int *last_use;           /* The id of its last reader. */
} inliner;

/* What a reader would become with a map inside it. */
typedef struct offer {
    lt_cuda_draft draft;
    int64_t read_bytes, kept_bytes; /* What it would read instead of the map, and what would be live for longer. */
} offer;

static bool current_draft(const inliner *n, const lt_node *node, lt_cuda_draft *draft) {
    if (!n->changed[node->id])
        return lt_draft_of(node, draft);
    *draft = *n->changed[node->id];
    return true;
}

/* Returns 0 for an operand that is slight beside `map`. */
static int64_t large_bytes(const lt_cuda_draft *draft, int input, const lt_node *map) {
    int64_t elements = lt_operand_elements(draft, input);
    return elements * SLIGHT_RATIO <= lt_shape_elements(&map->domain)
               ? 0
               : elements * lt_dtype_bytes(draft->inputs[input]->dtype);
}

/* A map that computes anything must not be broadcast by its reader, or be computed in more runs than it is now. */
static bool may_enter(const lt_node *map, const lt_cuda_draft *inner, const lt_node *reader,
                      const lt_cuda_draft *outer) {
    for (int i = 0; i < outer->input_count; i++)
        if (outer->inputs[i] == map && outer->formula.crops[i].size > 0)
            return false;
    if (inner->formula.term_count == 0)
        return true;
    return map->constant == reader->constant && map->varies == reader->varies && (reader->backward || !map->backward) &&
           lt_shape_elements(&map->shape) * outer->formula.result_count == lt_shape_elements(&reader->domain);
}

static bool substitute(const lt_node *map, lt_cuda_draft inner, const lt_node *reader, const lt_cuda_draft *outer,
                       lt_cuda_draft *result) {
    /* An overflow in a value of the forward pass is no overflow of a gradient. */
    for (int i = 0; i < inner.formula.term_count; i++)
        inner.formula.terms[i].reports &= map->backward == reader->backward;
    *result = (lt_cuda_draft){.formula = {.result_count = outer->formula.result_count,
                                          .reduces = outer->formula.reduces,
                                          .axes = outer->formula.axes}};
    memcpy(result->formula.reductions, outer->formula.reductions, sizeof outer->formula.reductions);
    uint8_t value;
    return lt_draft_add(result, &inner, NULL, 0, &value) &&
           lt_draft_add(result, outer, map, value, result->formula.results);
}

static bool make_offer(const inliner *n, const lt_node *map, const lt_cuda_draft *inner, const lt_node *reader,
                       offer *o) {
    lt_cuda_draft outer;
    if (!current_draft(n, reader, &outer) || !may_enter(map, inner, reader, &outer) ||
        !substitute(map, *inner, reader, &outer, &o->draft))
        return false;
    bool far = reader->backward != map->backward || reader->id - map->id > FAR_NODES;
    o->read_bytes = o->kept_bytes = 0;
    for (int i = 0; i < inner->input_count; i++) {
        const lt_node *input = inner->inputs[i];
        int64_t bytes = lt_draft_shares(inner, i, &outer) ? 0 : large_bytes(inner, i, map);
        o->read_bytes += bytes;
        o->kept_bytes += bytes > 0 && far && n->last_use[input->id] < reader->id ? lt_node_bytes(input) : 0;
    }
    int large = 0;
    for (int i = 0; i < o->draft.input_count; i++)
        large += large_bytes(&o->draft, i, reader) > 0 && lt_node_bytes(map) > LT_SMALL_CONSTANT_BYTES;
    return large <= MOST_LARGE_OPERANDS;
}

/* Whether it pays to put the map into all its readers, so that it is neither computed on its own nor stored. */
static bool should_vanish(const inliner *n, const lt_node *map, const lt_cuda_draft *inner) {
    const lt_readers *readers = &n->readers[map->id];
    int64_t bytes = lt_node_bytes(map), saved = bytes;
    int64_t keepable = lt_max(inner->formula.term_count == 0 ? CROP_RATIO * bytes : bytes, LT_SMALL_CONSTANT_BYTES);
    for (int i = 0; i < inner->input_count; i++)
        saved += large_bytes(inner, i, map);
    for (int i = 0; i < readers->count && !readers->output; i++) {
        offer o;
        if (!make_offer(n, map, inner, readers->nodes[i], &o) || o.kept_bytes > keepable)
            return false;
        saved += bytes - o.read_bytes;
    }
    return !readers->output && saved >= 0;
}

static void accept(const inliner *n, const lt_node *reader, const offer *o) {
    lt_cuda_draft **draft = &n->changed[reader->id];
    if (!*draft && !(*draft = lt_rewrite_array(n->rewrite, 1, sizeof **draft)))
        return;
    **draft = o->draft;
    for (int i = 0; i < o->draft.input_count; i++) {
        int *last_use = &n->last_use[o->draft.inputs[i]->id];
        *last_use = (int)lt_max(*last_use, reader->id);
    }
}

/* A map that stays still goes into each reader that then reads less. */
static void offer_to_readers(const inliner *n, const lt_node *map, const lt_cuda_draft *inner) {
    const lt_readers *readers = &n->readers[map->id];
    bool vanishes = should_vanish(n, map, inner);
    for (int i = 0; i < readers->count; i++) {
        offer o;
        if (make_offer(n, map, inner, readers->nodes[i], &o) &&
            (vanishes || (o.read_bytes < lt_node_bytes(map) && o.kept_bytes == 0)))
            accept(n, readers->nodes[i], &o);
    }
}

/* A map's own operands have had their turn when its turn comes. One that has vanished is left dead. */
void lt_inline_maps(lt_rewrite *rewrite) {
    inliner n = {rewrite, lt_list_readers(rewrite), LT_PER_NODE(rewrite, lt_cuda_draft *), LT_PER_NODE(rewrite, int)};
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));) {
        const lt_readers *readers = &n.readers[node->id];
        n.last_use[node->id] = readers->count > 0 ? readers->nodes[readers->count - 1]->id : node->id;
    }
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));) {
        lt_cuda_draft draft;
        if (current_draft(&n, node, &draft) && !draft.formula.reduces)
            offer_to_readers(&n, node, &draft);
        if (n.changed[node->id])
            rewrite->replacement[node->id] = lt_draft_emit(rewrite, n.changed[node->id]);
        else
            lt_rewrite_clone(rewrite, node);
    }
    lt_rewrite_outputs(rewrite);
}
