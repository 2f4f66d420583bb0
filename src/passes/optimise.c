#include "passes/rewrite.h"

typedef void (*pass)(lt_rewrite *rewrite);

static const pass passes[] = {
    lt_simplify,                    /* so that broadcasts do not count as large operands */
    lt_choose_layouts, lt_simplify, /* shares the transposes, so that the next two see how many readers a tensor has */
    lt_fuse_products,  lt_merge_maps, lt_simplify, /* folds the new biases */
    lt_order,
};

static lt_status run_pass(pass run, const lt_graph *from, lt_graph *to, lt_error *error) {
    lt_rewrite rewrite;
    if (lt_rewrite_begin(&rewrite, from, to))
        run(&rewrite);
    return lt_rewrite_end(&rewrite, error);
}

lt_status lt_optimise(const lt_graph *graph, lt_graph *result, lt_error *error) {
    lt_status status = lt_graph_status(graph, error);
    for (int i = 0; i < LT_COUNT(passes) && status == LT_OK; i++) {
        lt_graph previous = *result;
        lt_graph_init(result, previous.zone.heap);
        status = run_pass(passes[i], i == 0 ? graph : &previous, result, error);
        lt_graph_release(&previous);
    }
    if (status != LT_OK)
        lt_graph_release(result);
    for (int id = 0; id < result->node_count; id++)
        result->nodes[id]->origin = id + 1;
    return status;
}
