#include "backends/cuda/kernels/self_check.h"

#include <math.h>

#include "backends/cpu/evaluate.h"
#include "backends/cuda/kernels/evaluate.h"
#include "ops/copy/copy.h"
#include "ops/elementwise/map.h"
#include "ops/elementwise/random.h"
#include "ops/reduce/reduce.h"

/* The rows are not a whole number of vectors, so some are aligned and some are not. */
enum { ROWS = 35, COLUMNS = 37, MOST_CARDS = 64 };

typedef struct trial {
    const char *subject;
    const lt_node *node; /* It is float32. */
    float tolerance;     /* relative */
} trial;

static lt_node *fused(lt_graph *graph, lt_node *reader) {
    return reader ? lt_map_merge(graph, reader, reader->inputs[0]) : NULL;
}

/* The two roundings to 16 bits must be exact for the result to be close. */
static lt_node *rounded_exponential(lt_graph *graph, lt_node *x) {
    lt_node *y = fused(graph, lt_cast(graph, lt_cast(graph, x, LT_F16), LT_BF16));
    y = fused(graph, lt_cast(graph, y, LT_F32));
    return fused(graph, lt_unary(graph, LT_FN_EXP, y));
}

static lt_status compare(lt_cuda_device *device, lt_graph *graph, const trial *t, lt_error *error) {
    void *expected, *got;
    LT_TRY(lt_evaluate(graph, t->node, LT_MIB, &graph->zone, &expected, error));
    LT_TRY(lt_cuda_evaluate(device, t->node, &graph->zone, &got, error));
    for (int64_t i = 0; i < lt_shape_elements(&t->node->shape); i++) {
        float right = ((float *)expected)[i], found = ((float *)got)[i];
        if (!(fabsf(found - right) <= t->tolerance * fabsf(right)))
            return lt_fail(error, LT_ERROR_SYSTEM,
                           "the card %s fails lowtide's self-check: for %s it gives %.9g, and the CPU %.9g",
                           device->profile.name, t->subject, found, right);
    }
    return LT_OK;
}

static lt_status run_trials(lt_cuda_device *device, lt_graph *graph, lt_error *error) {
    lt_node *x = lt_random(graph, lt_scalar(graph, LT_I64, 1), 2, &(lt_shape){2, {ROWS, COLUMNS}});
    const trial trials[] = {
        {"random numbers", x, 0},
        {"a transposition", lt_transpose(graph, x, (int[]){1, 0}), 0},
        {"casts and an exponential", rounded_exponential(graph, x), 1e-6F},
        {"a sum", lt_reduce(graph, LT_REDUCE_SUM, x, 1), 1e-6F},
    };
    LT_TRY(lt_graph_status(graph, error));
    for (int i = 0; i < LT_COUNT(trials); i++)
        LT_TRY(compare(device, graph, &trials[i], error));
    return LT_OK;
}

lt_status lt_cuda_self_check(lt_cuda_device *device, lt_error *error) {
    static atomic_bool passed[MOST_CARDS];
    atomic_bool *record = device->card >= 0 && device->card < MOST_CARDS ? &passed[device->card] : NULL;
    if (record && atomic_load(record))
        return LT_OK;
    lt_graph graph;
    lt_graph_init(&graph, device->zone.heap);
    lt_status status = run_trials(device, &graph, error);
    lt_graph_release(&graph);
    if (record && status == LT_OK)
        atomic_store(record, true);
    return status;
}
