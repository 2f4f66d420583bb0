#include "backends/cuda/products/engines.h"

#define MOST_OFFERS 64
#define MOST_NOTES 32
#define RANK (2 + LT_CONV_MAX_AXES)

/* It owns the descriptors that it makes. After the first failure it makes no more, and keeps that status. */
typedef struct builder {
    const lt_cudnn *cudnn;
    lt_cudnn_status status;
    int count;
    lt_cudnn_descriptor made[MOST_OFFERS];
} builder;

typedef struct attribute {
    int name, type;
    int64_t count; /* With 0, the attribute is left out. */
    const void *values;
} attribute;

#define ONE(name, type, c_type, value)                                                                                 \
    {                                                                                                                  \
        LT_CUDNN_ATTR_##name, LT_CUDNN_TYPE_##type, 1, (c_type[]) {                                                    \
            value                                                                                                      \
        }                                                                                                              \
    }
#define PART(name, descriptor) ONE(name, BACKEND_DESCRIPTOR, lt_cudnn_descriptor, descriptor)
#define LIST(name, type, count, values)                                                                                \
    { LT_CUDNN_ATTR_##name, LT_CUDNN_TYPE_##type, count, values }
#define HANDLE(name, cudnn) LIST(name, HANDLE, (cudnn)->handle != NULL, &(cudnn)->handle)
#define CARD(name, cudnn) LIST(name, BACKEND_DESCRIPTOR, (cudnn)->card != NULL, &(cudnn)->card)
#define DESCRIBE(b, kind, ...)                                                                                         \
    describe(b, LT_CUDNN_BACKEND_##kind##_DESCRIPTOR, (const attribute[]){__VA_ARGS__, {.count = -1}})

static lt_cudnn_descriptor create(builder *b, int kind) {
    lt_cudnn_descriptor made = NULL;
    if (!b->status)
        b->status = b->cudnn->calls.cudnnBackendCreateDescriptor(kind, &made);
    return b->status ? NULL : (b->made[b->count++] = made);
}

static lt_cudnn_descriptor describe(builder *b, int kind, const attribute *attributes) {
    const lt_cudnn_calls *calls = &b->cudnn->calls;
    lt_cudnn_descriptor made = create(b, kind);
    for (const attribute *a = attributes; a->count >= 0 && !b->status; a++)
        if (a->count > 0)
            b->status = calls->cudnnBackendSetAttribute(made, a->name, a->type, a->count, a->values);
    if (!b->status)
        b->status = calls->cudnnBackendFinalize(made);
    return made;
}

/* Returns the number of values that it got. */
static int get(builder *b, lt_cudnn_descriptor descriptor, int name, int type, int room, void *values) {
    int64_t count = 0;
    if (!b->status)
        b->status = b->cudnn->calls.cudnnBackendGetAttribute(descriptor, name, type, room, &count, values);
    return b->status ? 0 : (int)lt_min(count, room);
}

/* Passes a descriptor on to the caller. */
static lt_cudnn_descriptor keep(builder *b, lt_cudnn_descriptor descriptor) {
    for (int i = 0; i < b->count; i++)
        if (b->made[i] == descriptor)
            b->made[i] = b->made[--b->count];
    return descriptor;
}

static void release(builder *b) {
    while (b->count > 0)
        b->cudnn->calls.cudnnBackendDestroyDescriptor(b->made[--b->count]);
}

/* ---- The graph ---- */

/* cuDNN takes two spatial axes or three, and has more engines for two. */
static int first_axis(const lt_conv_problem *p) {
    return p->input[0] == 1 && p->output[0] == 1 && p->taps[0] == 1;
}

static int64_t id_of(int tensor) {
    return 1 + tensor;
}

/* A `tensor` from LT_CONV_TENSORS on is a float32 sum that is never stored. cuDNN lists the channels second. */
static lt_cudnn_descriptor describe_tensor(builder *b, const lt_conv_problem *p, int tensor) {
    static const int64_t ones[] = {1, 1, 1};
    bool is_x = tensor == LT_CONV_X, is_w = tensor == LT_CONV_W, is_bias = tensor == LT_CONV_BIAS;
    bool is_virtual = tensor >= LT_CONV_TENSORS;
    const int64_t *sizes = is_x ? p->input : is_w ? p->taps : is_bias ? ones : p->output;
    int rank = RANK - first_axis(p);
    int64_t dims[RANK] = {is_w      ? p->groups * p->outputs
                          : is_bias ? 1
                                    : p->samples,
                          is_w ? p->inputs : p->groups * (is_x ? p->inputs : p->outputs)};
    int64_t strides[RANK] = {dims[1], 1};
    for (int axis = rank - 1; axis >= 2; axis--) {
        dims[axis] = sizes[axis - 2 + first_axis(p)];
        strides[axis] = strides[0];
        strides[0] *= dims[axis];
    }
    int type = is_virtual || p->dtype == LT_F32 ? LT_CUDNN_DATA_FLOAT
               : p->dtype == LT_F16             ? LT_CUDNN_DATA_HALF
                                                : LT_CUDNN_DATA_BFLOAT16;
    return DESCRIBE(b, TENSOR, ONE(TENSOR_DATA_TYPE, DATA_TYPE, int, type), LIST(TENSOR_DIMENSIONS, INT64, rank, dims),
                    LIST(TENSOR_STRIDES, INT64, rank, strides), ONE(TENSOR_UNIQUE_ID, INT64, int64_t, id_of(tensor)),
                    ONE(TENSOR_BYTE_ALIGNMENT, INT64, int64_t, LT_CUDNN_ALIGNMENT),
                    ONE(TENSOR_IS_VIRTUAL, BOOLEAN, bool, is_virtual));
}

static lt_cudnn_descriptor describe_convolution(builder *b, const lt_conv_problem *p, lt_cudnn_descriptor y) {
    int first = first_axis(p), axes = LT_CONV_MAX_AXES - first;
    lt_cudnn_descriptor x = describe_tensor(b, p, LT_CONV_X), w = describe_tensor(b, p, LT_CONV_W);
    lt_cudnn_descriptor window = DESCRIBE(b, CONVOLUTION, ONE(CONVOLUTION_SPATIAL_DIMS, INT64, int64_t, axes),
                                          ONE(CONVOLUTION_COMP_TYPE, DATA_TYPE, int, LT_CUDNN_DATA_FLOAT),
                                          ONE(CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, int, LT_CUDNN_CROSS_CORRELATION),
                                          LIST(CONVOLUTION_DILATIONS, INT64, axes, p->dilation + first),
                                          LIST(CONVOLUTION_FILTER_STRIDES, INT64, axes, p->stride + first),
                                          LIST(CONVOLUTION_PRE_PADDINGS, INT64, axes, p->pad_before + first),
                                          LIST(CONVOLUTION_POST_PADDINGS, INT64, axes, p->pad_after + first));
    if (p->result == LT_CONV_W)
        return DESCRIBE(b, OPERATION_CONVOLUTION_BACKWARD_FILTER, PART(OPERATION_CONVOLUTION_BWD_FILTER_X, x),
                        PART(OPERATION_CONVOLUTION_BWD_FILTER_DW, w), PART(OPERATION_CONVOLUTION_BWD_FILTER_DY, y),
                        PART(OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, window),
                        ONE(OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, FLOAT, float, 1),
                        ONE(OPERATION_CONVOLUTION_BWD_FILTER_BETA, FLOAT, float, 0));
    return DESCRIBE(b, OPERATION_CONVOLUTION_FORWARD, PART(OPERATION_CONVOLUTION_FORWARD_X, x),
                    PART(OPERATION_CONVOLUTION_FORWARD_W, w), PART(OPERATION_CONVOLUTION_FORWARD_Y, y),
                    PART(OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window),
                    ONE(OPERATION_CONVOLUTION_FORWARD_ALPHA, FLOAT, float, 1),
                    ONE(OPERATION_CONVOLUTION_FORWARD_BETA, FLOAT, float, 0));
}

static lt_cudnn_descriptor describe_addition(builder *b, lt_cudnn_descriptor sums, lt_cudnn_descriptor addend,
                                             lt_cudnn_descriptor result) {
    lt_cudnn_descriptor add = DESCRIBE(b, POINTWISE, ONE(POINTWISE_MODE, POINTWISE_MODE, int, LT_CUDNN_POINTWISE_ADD),
                                       ONE(POINTWISE_MATH_PREC, DATA_TYPE, int, LT_CUDNN_DATA_FLOAT));
    return DESCRIBE(b, OPERATION_POINTWISE, PART(OPERATION_POINTWISE_PW_DESCRIPTOR, add),
                    PART(OPERATION_POINTWISE_XDESC, sums), PART(OPERATION_POINTWISE_BDESC, addend),
                    PART(OPERATION_POINTWISE_YDESC, result));
}

/* The precompiled engines know only this order: the convolution, the residual, and then the bias. */
static lt_cudnn_descriptor describe_graph(builder *b, const lt_conv_problem *p) {
    int count = 1 + p->tensors - LT_CONV_BIAS;
    lt_cudnn_descriptor results[3], operations[3];
    for (int i = 0; i < count; i++) {
        results[i] = describe_tensor(b, p, i == count - 1 ? LT_CONV_Y : LT_CONV_TENSORS + i);
        operations[i] = i == 0
                            ? describe_convolution(b, p, results[0])
                            : describe_addition(b, results[i - 1], describe_tensor(b, p, p->tensors - i), results[i]);
    }
    return DESCRIBE(b, OPERATIONGRAPH, HANDLE(OPERATIONGRAPH_HANDLE, b->cudnn),
                    LIST(OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, count, operations));
}

/* ---- Engines ---- */

static bool has_note(builder *b, lt_cudnn_descriptor engine, int name, int type, unsigned wanted) {
    int notes[MOST_NOTES];
    for (int i = get(b, engine, name, type, MOST_NOTES, notes); i-- > 0;)
        if (notes[i] < MOST_NOTES && wanted >> notes[i] & 1)
            return true;
    return false;
}

static bool has_numerical_note(builder *b, lt_cudnn_descriptor engine, unsigned wanted) {
    return has_note(b, engine, LT_CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, LT_CUDNN_TYPE_NUMERICAL_NOTE, wanted);
}

#define NOTE(name) (1u << LT_CUDNN_NUMERICAL_NOTE_##name)

static bool is_allowed(builder *b, const lt_conv_problem *p, lt_cudnn_descriptor engine) {
    unsigned barred = NOTE(WINOGRAD) | NOTE(FFT) | NOTE(NONDETERMINISTIC) | NOTE(REDUCED_PRECISION_REDUCTION) |
                      NOTE(DOWN_CONVERT_INPUTS) | (p->tensor_cores ? 0 : NOTE(TENSOR_CORE));
    return !has_numerical_note(b, engine, barred) &&
           !has_note(b, engine, LT_CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, LT_CUDNN_TYPE_BEHAVIOR_NOTE,
                     1u << LT_CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
}

/* Heuristics also offer engines that cannot be planned, so a failure here only passes over the offer. */
static void try_offer(const lt_cudnn *cudnn, const lt_conv_problem *p, lt_cudnn_descriptor offer, lt_cudnn_plan *plan) {
    builder b = {.cudnn = cudnn};
    lt_cudnn_descriptor engine = create(&b, LT_CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    get(&b, offer, LT_CUDNN_ATTR_ENGINECFG_ENGINE, LT_CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &engine);
    plan->uses_tensor_cores = has_numerical_note(&b, engine, NOTE(TENSOR_CORE));
    if (is_allowed(&b, p, engine)) {
        lt_cudnn_descriptor made =
            DESCRIBE(&b, EXECUTION_PLAN, HANDLE(EXECUTION_PLAN_HANDLE, cudnn), CARD(EXECUTION_PLAN_DEVICEPROP, cudnn),
                     PART(EXECUTION_PLAN_ENGINE_CONFIG, offer));
        get(&b, made, LT_CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, LT_CUDNN_TYPE_INT64, 1, &plan->workspace_bytes);
        if (!b.status && plan->workspace_bytes <= p->workspace_bytes)
            plan->descriptor = keep(&b, made);
    }
    release(&b);
}

/* cuDNN's statuses come in thousands. */
static bool is_of_class(lt_cudnn_status status, lt_cudnn_status first) {
    return status / 1000 == first / 1000;
}

/* A heuristic that knows nothing of a graph fails too. It returns only the failure of a cuDNN that cannot work at all,
 * as when it lacks one of its own libraries, since the plain kernel would hide that behind a far slower run. */
static lt_cudnn_status try_heuristic(const lt_cudnn *cudnn, const lt_conv_problem *p, lt_cudnn_descriptor graph,
                                     int mode, int *offers_before, lt_cudnn_plan *plan) {
    builder b = {.cudnn = cudnn};
    lt_cudnn_descriptor heuristic =
        DESCRIBE(&b, ENGINEHEUR, ONE(ENGINEHEUR_MODE, HEUR_MODE, int, mode), PART(ENGINEHEUR_OPERATION_GRAPH, graph),
                 CARD(ENGINEHEUR_DEVICEPROP, cudnn));
    lt_cudnn_descriptor offers[MOST_OFFERS - 1];
    for (int i = 0; i < LT_COUNT(offers); i++)
        offers[i] = create(&b, LT_CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    int count = get(&b, heuristic, LT_CUDNN_ATTR_ENGINEHEUR_RESULTS, LT_CUDNN_TYPE_BACKEND_DESCRIPTOR, LT_COUNT(offers),
                    offers);
    while (!plan->descriptor && plan->offers_seen < *offers_before + count)
        try_offer(cudnn, p, offers[plan->offers_seen++ - *offers_before], plan);
    if (plan->descriptor)
        plan->offer = keep(&b, offers[plan->offers_seen - 1 - *offers_before]);
    *offers_before += count;
    release(&b);
    return is_of_class(b.status, LT_CUDNN_STATUS_NOT_INITIALIZED) ? b.status : LT_CUDNN_STATUS_SUCCESS;
}

void lt_cudnn_release_plan(const lt_cudnn *cudnn, lt_cudnn_plan *plan) {
    if (plan->descriptor) {
        cudnn->calls.cudnnBackendDestroyDescriptor(plan->descriptor);
        cudnn->calls.cudnnBackendDestroyDescriptor(plan->offer);
    }
    plan->descriptor = plan->offer = NULL;
}

lt_status lt_cudnn_next_plan(const lt_cudnn *cudnn, const lt_conv_problem *problem, lt_cudnn_plan *plan,
                             lt_error *error) {
    static const int modes[] = {LT_CUDNN_HEUR_MODE_A, LT_CUDNN_HEUR_MODE_FALLBACK};
    lt_cudnn_release_plan(cudnn, plan);
    builder b = {.cudnn = cudnn};
    lt_cudnn_descriptor graph = describe_graph(&b, problem);
    for (int i = 0, offers = 0; i < LT_COUNT(modes) && !b.status && !plan->descriptor; i++)
        b.status = try_heuristic(cudnn, problem, graph, modes[i], &offers, plan);
    release(&b);
    return is_of_class(b.status, LT_CUDNN_STATUS_NOT_SUPPORTED)
               ? LT_OK
               : lt_cudnn_check(cudnn, b.status, "take a convolution", error);
}

lt_status lt_cudnn_execute(const lt_cudnn *cudnn, const lt_conv_problem *problem, const lt_cudnn_plan *plan,
                           void *const *tensors, void *workspace, lt_error *error) {
    int64_t ids[LT_CONV_TENSORS];
    for (int tensor = 0; tensor < problem->tensors; tensor++)
        ids[tensor] = id_of(tensor);
    builder b = {.cudnn = cudnn};
    lt_cudnn_descriptor pack = DESCRIBE(&b, VARIANT_PACK, LIST(VARIANT_PACK_UNIQUE_IDS, INT64, problem->tensors, ids),
                                        LIST(VARIANT_PACK_DATA_POINTERS, VOID_PTR, problem->tensors, tensors),
                                        LIST(VARIANT_PACK_WORKSPACE, VOID_PTR, 1, &workspace));
    if (!b.status)
        b.status = cudnn->calls.cudnnBackendExecute(cudnn->handle, plan->descriptor, pack);
    release(&b);
    return lt_cudnn_check(cudnn, b.status, "convolve", error);
}
