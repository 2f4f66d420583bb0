/* What the stand-in for cuDNN understands of a graph, and the engines that it offers for one. */
#ifndef LT_TESTS_EMULATOR_ENGINES_H
#define LT_TESTS_EMULATOR_ENGINES_H

#include "arithmetic.h"
#include "library_api.h"

#define MAX_RANK 5

typedef struct tensor {
    int64_t id, alignment, elements;
    int type, rank;
    bool is_virtual;
    int64_t dims[MAX_RANK];
} tensor;

/* The addends are in the order of their operations. */
enum { X, W, Y, FIRST_ADDEND, MAX_TENSORS = FIRST_ADDEND + 2 };

typedef struct graph {
    convolution convolution;
    bool for_filters;
    int tensor_count;
    tensor tensors[MAX_TENSORS];
} graph;

typedef struct engine {
    int mode;                           /* The heuristic that offers it. */
    int numerical_note, behaviour_note; /* -1 for none. */
    bool is_barred, cannot_be_planned, is_greedy, may_be_wrong;
} engine;

/* Fills `offers`, and returns their number. */
enum { MAX_OFFERS = 8 };
int offer_engines(const graph *g, int mode, const engine *offers[MAX_OFFERS]);

int64_t workspace_bytes(const graph *g, const engine *e);

/* `data` has an address for each of the graph's tensors. */
CUresult start_graph(CUstream stream, const graph *g, const engine *e, void *const *data, void *workspace);

#endif
