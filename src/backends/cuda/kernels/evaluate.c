#include "backends/cuda/kernels/evaluate.h"

#include "backends/cuda/kernels/kernels.h"

/* A node's place in the workspace. */
typedef struct place {
    const lt_node *node; /* NULL for a node that the result does not depend on. */
    int64_t offset, element_bytes, scratch_offset, scratch_bytes;
} place;

typedef struct evaluation {
    lt_cuda_device *device;
    lt_machine machine;
    place *places; /* by the nodes' ids */
    int count;
} evaluation;

static int64_t bytes_of(const place *p) {
    return lt_shape_elements(&p->node->shape) * p->element_bytes;
}

/* Returns the bytes that all the places take. */
static int64_t lay_out(evaluation *e) {
    int64_t end = LT_ALIGNMENT;
    for (place *p = e->places + e->count - 1; p >= e->places; p--) {
        if (!p->node)
            continue;
        lt_cost cost = {0};
        if (!lt_node_source(p->node) && lt_shape_elements(&p->node->shape) > 0)
            lt_cuda_own_kernel(p->node->op->kind)->cost(p->node, &e->machine, &p->node->domain, 0, &cost);
        p->element_bytes = p->node->op->packs ? cost.element_bytes : lt_dtype_bytes(p->node->dtype);
        p->scratch_bytes = cost.scratch_bytes;
        p->offset = end;
        p->scratch_offset = end + lt_round_up(bytes_of(p), LT_ALIGNMENT);
        end = p->scratch_offset + lt_round_up(p->scratch_bytes, LT_ALIGNMENT);
        for (int i = 0; i < p->node->input_count; i++)
            e->places[p->node->inputs[i]->id].node = p->node->inputs[i];
    }
    return end;
}

static lt_view view_of(const evaluation *e, const lt_node *node) {
    const place *p = &e->places[node->id];
    lt_region whole = lt_region_whole(&node->shape);
    return lt_view_dense(lt_cu_pointer_to(e->device->workspace + (uint64_t)p->offset), &whole, p->element_bytes);
}

static lt_status compute(const evaluation *e, const place *p, lt_error *error) {
    const lt_node *node = p->node;
    const lt_source *source = lt_node_source(node);
    if (source)
        return LT_CU(&e->device->driver, error, cuMemcpyHtoDAsync_v2, e->device->workspace + (uint64_t)p->offset,
                     source->storage.memory, (size_t)bytes_of(p), e->device->stream);
    lt_view inputs[LT_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = view_of(e, node->inputs[i]);
    lt_call call = {.node = node,
                    .machine = &e->machine,
                    .region = lt_region_whole(&node->domain),
                    .inputs = inputs,
                    .output = view_of(e, node),
                    .scratch = lt_cu_pointer_to(e->device->workspace + (uint64_t)p->scratch_offset),
                    .scratch_bytes = p->scratch_bytes};
    return lt_cuda_own_kernel(node->op->kind)->run(&call, error);
}

static lt_status compute_all(const evaluation *e, const lt_node *node, void *elements, lt_error *error) {
    for (int id = 0; id < e->count; id++)
        if (e->places[id].node && bytes_of(&e->places[id]) > 0)
            LT_TRY(compute(e, &e->places[id], error));
    const place *result = &e->places[node->id];
    lt_cuda_fault fault;
    LT_TRY(LT_CU(&e->device->driver, error, cuMemcpyDtoHAsync_v2, elements,
                 e->device->workspace + (uint64_t)result->offset, (size_t)lt_node_bytes(node), e->device->stream));
    LT_TRY(lt_cuda_take_fault(e->device, &fault, error));
    return fault.kind ? lt_cuda_explain_fault(e->places[fault.node].node, &fault, error) : LT_OK;
}

lt_status lt_cuda_evaluate(lt_cuda_device *device, const lt_node *node, lt_zone *zone, void **elements,
                           lt_error *error) {
    evaluation e = {device, {.backend = &device->backend}, LT_NEW(zone, place, node->id + 1), .count = node->id + 1};
    *elements = LT_NEW(zone, char, lt_node_bytes(node));
    if (!e.places || !*elements)
        return lt_out_of_memory(error);
    e.places[node->id].node = node;
    if (lay_out(&e) > LT_CUDA_WORKSPACE_BYTES)
        return lt_fail(error, LT_ERROR_USAGE, "the constant is too large for the card's workspace");
    lt_status status = compute_all(&e, node, *elements, error);
    device->driver.cuStreamSynchronize(device->stream); /* After a failure, copies may still be under way. */
    return status;
}
