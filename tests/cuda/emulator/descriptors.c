#include "descriptors.h"

#include <string.h>

enum { STRIDES, DILATIONS, PADS_BEFORE, PADS_AFTER };

static const attribute *find(const descriptor *d, int name, int type) {
    for (const attribute *a = d->attributes; a < d->attributes + d->attribute_count; a++)
        if (a->name == name && a->type == type)
            return a;
    return NULL;
}

/* Returns NULL unless the attribute has been set, with this type and number of values. */
static const void *values_of(const descriptor *d, int name, int type, int64_t count) {
    const attribute *a = find(d, name, type);
    return a && a->count == count ? a->values : NULL;
}

static const meaning *part_of(const descriptor *d, int name, int kind) {
    const part *p = values_of(d, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1);
    return p && p->kind == kind ? &p->meaning : NULL;
}

static bool is_choice(const descriptor *d, int name, int type, int wanted) {
    const int *value = values_of(d, name, type, 1);
    return value && *value == wanted;
}

static bool is_real(const descriptor *d, int name, float wanted) {
    const float *value = values_of(d, name, CUDNN_TYPE_FLOAT, 1);
    return value && *value == wanted;
}

#define REQUIRE(condition)                                                                                             \
    if (!(condition))                                                                                                  \
    return refuse(CUDNN_STATUS_BAD_PARAM, "cuDNN's descriptor of kind %d breaks: %s", d->self.kind, #condition)

/* Real engines copy a tensor that is not dense with its channels last, so only such tensors are taken. */
static cudnnStatus_t read_tensor(const descriptor *d, tensor *t) {
    const attribute *dims = find(d, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64);
    REQUIRE(dims && dims->count >= 4 && dims->count <= MAX_RANK);
    const int64_t *strides = values_of(d, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, dims->count);
    const int64_t *id = values_of(d, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1);
    const int64_t *alignment = values_of(d, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1);
    const int *type = values_of(d, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1);
    const bool *is_virtual = values_of(d, CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1);
    REQUIRE(strides && id && alignment && type);
    REQUIRE(*type == CUDNN_DATA_FLOAT || *type == CUDNN_DATA_HALF || *type == CUDNN_DATA_BFLOAT16);
    *t = (tensor){*id, *alignment, 1, *type, (int)dims->count, is_virtual && *is_virtual, {0}};
    memcpy(t->dims, dims->values, (size_t)t->rank * sizeof(int64_t));
    for (int turn = 0; turn < t->rank; turn++) {
        int axis = turn == 0 ? 1 : turn == t->rank - 1 ? 0 : t->rank - turn;
        REQUIRE(t->dims[axis] > 0 && strides[axis] == t->elements);
        t->elements *= t->dims[axis];
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t read_window(const descriptor *d, meaning *m) {
    static const int names[] = {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_ATTR_CONVOLUTION_DILATIONS,
                                CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS};
    const int64_t *axes = values_of(d, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1);
    REQUIRE(axes && (*axes == 2 || *axes == 3));
    REQUIRE(is_choice(d, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT));
    REQUIRE(is_choice(d, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION));
    m->axes = *axes;
    for (int i = STRIDES; i <= PADS_AFTER; i++) {
        const int64_t *values = values_of(d, names[i], CUDNN_TYPE_INT64, *axes), least = i < PADS_BEFORE;
        REQUIRE(values);
        for (int64_t axis = 0; axis < 3; axis++) {
            m->window[i][axis] = axis < 3 - *axes ? least : values[axis - (3 - *axes)];
            REQUIRE(m->window[i][axis] >= least);
        }
    }
    return CUDNN_STATUS_SUCCESS;
}

static int64_t spatial_size(const tensor *t, int axis) {
    return axis < MAX_RANK - t->rank ? 1 : t->dims[axis + t->rank - 3];
}

static cudnnStatus_t read_geometry(const descriptor *d, const meaning *window, graph *g) {
    const tensor *x = &g->tensors[X], *w = &g->tensors[W], *y = &g->tensors[Y];
    REQUIRE(x->rank == window->axes + 2 && w->rank == x->rank && y->rank == x->rank);
    int64_t groups = x->dims[1] / w->dims[1];
    REQUIRE(x->dims[1] % w->dims[1] == 0 && w->dims[0] % groups == 0);
    REQUIRE(y->dims[0] == x->dims[0] && y->dims[1] == w->dims[0]);
    convolution *c = &g->convolution;
    *c = (convolution){.samples = x->dims[0], .groups = groups, .inputs = w->dims[1], .outputs = w->dims[0] / groups};
    for (int axis = 0; axis < 3; axis++) {
        c->input[axis] = spatial_size(x, axis);
        c->output[axis] = spatial_size(y, axis);
        c->taps[axis] = spatial_size(w, axis);
        c->stride[axis] = window->window[STRIDES][axis];
        c->dilation[axis] = window->window[DILATIONS][axis];
        c->pad[axis] = window->window[PADS_BEFORE][axis];
        int64_t slack = c->pad[axis] + c->input[axis] + window->window[PADS_AFTER][axis] -
                        ((c->taps[axis] - 1) * c->dilation[axis] + 1);
        REQUIRE(slack >= 0 && c->output[axis] == slack / c->stride[axis] + 1);
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t read_convolution(const descriptor *d, bool for_filters, graph *g) {
    static const struct names {
        int alpha, beta, window, tensors[3];
    } all_names[] = {
        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
         CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
         CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
         {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
          CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y}},
        {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
         {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY}},
    };
    const struct names *names = &all_names[for_filters];
    const meaning *window = part_of(d, names->window, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    REQUIRE(window && is_real(d, names->alpha, 1) && is_real(d, names->beta, 0));
    *g = (graph){.for_filters = for_filters, .tensor_count = FIRST_ADDEND};
    for (int t = X; t <= Y; t++) {
        const meaning *operand = part_of(d, names->tensors[t], CUDNN_BACKEND_TENSOR_DESCRIPTOR);
        REQUIRE(operand);
        g->tensors[t] = operand->tensor;
    }
    return read_geometry(d, window, g);
}

static cudnnStatus_t read_addition(const descriptor *d, tensor *tensors) {
    const meaning *x = part_of(d, CUDNN_ATTR_OPERATION_POINTWISE_XDESC, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    const meaning *b = part_of(d, CUDNN_ATTR_OPERATION_POINTWISE_BDESC, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    const meaning *y = part_of(d, CUDNN_ATTR_OPERATION_POINTWISE_YDESC, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    REQUIRE(x && b && y &&
            part_of(d, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, CUDNN_BACKEND_POINTWISE_DESCRIPTOR));
    tensors[X] = x->tensor, tensors[FIRST_ADDEND] = b->tensor, tensors[Y] = y->tensor;
    const tensor *addend = &b->tensor;
    bool is_bias = addend->elements == addend->dims[1] && addend->dims[1] == tensors[X].dims[1];
    REQUIRE(memcmp(tensors[X].dims, tensors[Y].dims, sizeof addend->dims) == 0 && addend->rank == tensors[X].rank);
    REQUIRE(is_bias || memcmp(addend->dims, tensors[X].dims, sizeof addend->dims) == 0);
    return CUDNN_STATUS_SUCCESS;
}

/* A graph is a convolution, and then up to two additions, each to the virtual result of the operation before it. */
static cudnnStatus_t read_graph(const descriptor *d, graph *g) {
    const attribute *list = find(d, CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR);
    REQUIRE(list && list->count <= 3 && values_of(d, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1));
    const part *operations = list->values;
    *g = operations[0].meaning.graph;
    REQUIRE(g->tensor_count == FIRST_ADDEND && (list->count == 1 || !g->for_filters));
    for (int i = 1; i < list->count; i++) {
        const tensor *addition = operations[i].meaning.graph.tensors;
        REQUIRE(operations[i].kind == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
        REQUIRE(addition[X].id == g->tensors[Y].id && addition[X].is_virtual && addition[Y].id != addition[X].id);
        g->tensors[Y] = addition[Y];
        g->tensors[g->tensor_count++] = addition[FIRST_ADDEND];
    }
    for (int t = 0; t < g->tensor_count; t++)
        for (int other = 0; other <= t; other++)
            REQUIRE(!g->tensors[t].is_virtual && (other == t || g->tensors[other].id != g->tensors[t].id));
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t read_heuristic(const descriptor *d, meaning *m) {
    const meaning *g = part_of(d, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    const int *mode = values_of(d, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1);
    REQUIRE(g && mode);
    *m = *g;
    m->mode = *mode;
    return card.broken_cudnn ? CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED : CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t read_plan(const descriptor *d, meaning *m) {
    const meaning *offer = part_of(d, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    REQUIRE(offer && values_of(d, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1));
    *m = *offer;
    return m->engine->cannot_be_planned ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t read_pack(const descriptor *d, meaning *m) {
    const attribute *ids = find(d, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64);
    REQUIRE(ids && ids->count <= MAX_TENSORS);
    void *const *pointers = values_of(d, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, ids->count);
    void *const *workspace = values_of(d, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, 1);
    REQUIRE(pointers && workspace);
    memcpy(m->ids, ids->values, (size_t)ids->count * sizeof *m->ids);
    memcpy(m->pointers, pointers, (size_t)ids->count * sizeof *m->pointers);
    m->workspace = *workspace;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t finalise(descriptor *d) {
    meaning *m = &d->self.meaning;
    switch (d->self.kind) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
        return read_tensor(d, &m->tensor);
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
        return read_window(d, m);
    case CUDNN_BACKEND_POINTWISE_DESCRIPTOR:
        REQUIRE(is_choice(d, CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, CUDNN_POINTWISE_ADD));
        REQUIRE(is_choice(d, CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT));
        return CUDNN_STATUS_SUCCESS;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
        return read_convolution(d, false, &m->graph);
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
        return read_convolution(d, true, &m->graph);
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
        return read_addition(d, m->graph.tensors);
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
        return read_graph(d, &m->graph);
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
        return read_heuristic(d, m);
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
        return read_plan(d, m);
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
        return read_pack(d, m);
    default:
        return refuse(CUDNN_STATUS_BAD_PARAM, "cuDNN's descriptors of kind %d are not emulated", d->self.kind);
    }
}
