#include "engines.h"

#include <stdlib.h>
#include <string.h>

#include "streams.h"

/* Each of the first five must be passed over, for a reason of its own. */
static const engine engines[] = {
    {CUDNN_HEUR_MODE_A, CUDNN_NUMERICAL_NOTE_WINOGRAD, -1, .is_barred = true},
    {CUDNN_HEUR_MODE_A, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, -1, .is_barred = true},
    {CUDNN_HEUR_MODE_A, -1, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION, .is_barred = true},
    {CUDNN_HEUR_MODE_A, -1, -1, .cannot_be_planned = true},
    {CUDNN_HEUR_MODE_A, -1, -1, .is_greedy = true},
    {CUDNN_HEUR_MODE_A, CUDNN_NUMERICAL_NOTE_TENSOR_CORE, -1, .may_be_wrong = true},
    {CUDNN_HEUR_MODE_A, -1, -1, .may_be_wrong = true},
    {CUDNN_HEUR_MODE_FALLBACK, -1, -1, .may_be_wrong = false},
};

typedef struct execution {
    graph graph;
    const engine *engine;
    void *data[MAX_TENSORS], *workspace;
} execution;

static bool uses_tensor_cores(const engine *e) {
    return e->numerical_note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
}

static bool is_bias(const tensor *t) {
    return t->elements == t->dims[1];
}

/* As in cuDNN 9, the precompiled engines want one type, and a bias as the last addend. */
static bool has_engines(const graph *g) {
    for (int t = 0; t < g->tensor_count; t++)
        if (g->tensors[t].type != g->tensors[X].type || g->tensors[t].alignment < 16)
            return false;
    return card.has_engines && (g->tensors[X].type != CUDNN_DATA_BFLOAT16 || card.capability >= 80) &&
           (g->tensor_count == FIRST_ADDEND || is_bias(&g->tensors[g->tensor_count - 1]));
}

int offer_engines(const graph *g, int mode, const engine *offers[MAX_OFFERS]) {
    bool has_tensor_cores = g->tensors[X].type != CUDNN_DATA_FLOAT || card.capability >= 80;
    int count = 0;
    for (const engine *e = engines; e < engines + sizeof engines / sizeof *engines && has_engines(g); e++)
        if (e->mode == mode && (has_tensor_cores || !uses_tensor_cores(e)))
            offers[count++] = e;
    return count;
}

int64_t workspace_bytes(const graph *g, const engine *e) {
    if (e->is_greedy)
        return INT64_C(1) << 34;
    return 1000 + (g->for_filters ? g->tensors[W].elements * (int64_t)sizeof(float) : 0);
}

static real_type type_of(const execution *run, int t) {
    int type = run->graph.tensors[t].type;
    bool rounds = uses_tensor_cores(run->engine) && t < FIRST_ADDEND;
    return type == CUDNN_DATA_HALF ? FLOAT16 : type == CUDNN_DATA_BFLOAT16 ? BFLOAT16 : rounds ? TF32 : FLOAT32;
}

static void compute(const execution *run, float *const *values) {
    const graph *g = &run->graph;
    convolution c = g->convolution;
    /* A wrong engine is off by one pixel, which is the kind of mistake that releases of cuDNN have had. */
    c.pad[2] += card.wrong_engines && run->engine->may_be_wrong;
    convolve(&c, g->for_filters, values[X], values[W], values[Y]);
    for (int t = FIRST_ADDEND; t < g->tensor_count; t++)
        for (int64_t i = 0; i < g->tensors[Y].elements; i++)
            values[Y][i] += values[t][i % g->tensors[t].elements];
}

static void run_graph(void *work) {
    const execution *run = work;
    const graph *g = &run->graph;
    counts.launches++, counts.library_calls++;
    if (run->engine->is_barred)
        fault(CUDA_ERROR_LAUNCH_FAILED, "an engine of cuDNN has run whose notes rule it out");
    int result = g->for_filters ? W : Y;
    float *values[MAX_TENSORS] = {0};
    bool ready = spoil_workspace(run->workspace, workspace_bytes(g, run->engine));
    for (int t = 0; t < g->tensor_count; t++) {
        values[t] = allocate((size_t)g->tensors[t].elements * sizeof(float));
        ready = ready && (t == result || load_reals(values[t], run->data[t], type_of(run, t), g->tensors[t].elements));
    }
    if (ready) {
        compute(run, values);
        store_reals(run->data[result], type_of(run, result), values[result], g->tensors[result].elements);
    }
    for (int t = 0; t < g->tensor_count; t++)
        free(values[t]);
}

static bool overlap(const void *a, int64_t a_bytes, const void *b, int64_t b_bytes) {
    return (uintptr_t)a - (uintptr_t)b < (uint64_t)b_bytes || (uintptr_t)b - (uintptr_t)a < (uint64_t)a_bytes;
}

static int64_t bytes_of(const execution *run, int t) {
    return run->graph.tensors[t].elements * (int64_t)real_bytes(type_of(run, t));
}

CUresult start_graph(CUstream stream, const graph *g, const engine *e, void *const *data, void *workspace) {
    execution run = {*g, e, .workspace = workspace};
    memcpy(run.data, data, (size_t)g->tensor_count * sizeof *data);
    int result = g->for_filters ? W : Y;
    for (int t = 0; t < g->tensor_count; t++) {
        if (!data[t] || (uintptr_t)data[t] % (uint64_t)g->tensors[t].alignment || (uintptr_t)workspace % 128)
            return refuse(CUDA_ERROR_INVALID_VALUE, "cuDNN has a missing or an unaligned operand or workspace");
        if (overlap(data[t], bytes_of(&run, t), workspace, workspace_bytes(g, e)) ||
            (t != result && overlap(data[t], bytes_of(&run, t), data[result], bytes_of(&run, result))))
            return refuse(CUDA_ERROR_INVALID_VALUE, "an operand of cuDNN overlaps its result or its workspace");
    }
    return enqueue(stream, "cuDNN", run_graph, memcpy(allocate(sizeof run), &run, sizeof run));
}
