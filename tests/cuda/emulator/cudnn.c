/* The entry points of the stand-in for cuDNN. */
#include <stdlib.h>
#include <string.h>

#include "descriptors.h"

struct cudnnContext {
    CUstream stream;
};

ENTRY_POINT const char *cudnnGetErrorString(cudnnStatus_t status) {
    return status == CUDNN_STATUS_SUCCESS         ? "CUDNN_STATUS_SUCCESS"
           : status == CUDNN_STATUS_BAD_PARAM     ? "CUDNN_STATUS_BAD_PARAM"
           : status == CUDNN_STATUS_NOT_SUPPORTED ? "CUDNN_STATUS_NOT_SUPPORTED"
                                                  : "CUDNN_STATUS_EXECUTION_FAILED";
}

ENTRY_POINT cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    LOCKED;
    if (context_status() != CUDA_SUCCESS)
        return refuse(CUDNN_STATUS_NOT_INITIALIZED, "cuDNN is started without a context");
    *handle = allocate(sizeof **handle);
    return CUDNN_STATUS_SUCCESS;
}

ENTRY_POINT cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    free(handle);
    return CUDNN_STATUS_SUCCESS;
}

ENTRY_POINT cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, CUstream stream) {
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

ENTRY_POINT cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t kind,
                                                       cudnnBackendDescriptor_t *made) {
    descriptor *d = *made = allocate(sizeof *d);
    d->self.kind = (int)kind;
    return CUDNN_STATUS_SUCCESS;
}

ENTRY_POINT cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
    descriptor *d = handle;
    for (int i = 0; i < d->attribute_count; i++)
        free(d->attributes[i].values);
    free(d);
    return CUDNN_STATUS_SUCCESS;
}

static size_t bytes_of(int type) {
    bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_VOID_PTR;
    return type == CUDNN_TYPE_BACKEND_DESCRIPTOR ? sizeof(part) : is_wide ? 8 : type == CUDNN_TYPE_BOOLEAN ? 1 : 4;
}

ENTRY_POINT cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                                   cudnnBackendAttributeType_t type, int64_t count,
                                                   const void *values) {
    descriptor *d = handle;
    if (d->is_final || d->attribute_count == MAX_ATTRIBUTES || count < 1 || !values)
        return refuse(CUDNN_STATUS_BAD_PARAM, "cuDNN's attribute %d cannot be set", (int)name);
    void *copy = allocate((size_t)count * bytes_of((int)type));
    d->attributes[d->attribute_count++] = (attribute){(int)name, (int)type, count, copy};
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR)
        memcpy(copy, values, (size_t)count * bytes_of((int)type));
    for (int64_t i = 0; type == CUDNN_TYPE_BACKEND_DESCRIPTOR && i < count; i++) {
        const descriptor *given = ((const cudnnBackendDescriptor_t *)values)[i];
        if (!given || !given->is_final)
            return refuse(CUDNN_STATUS_BAD_PARAM, "cuDNN's attribute %d is given no finalised descriptor", (int)name);
        ((part *)copy)[i] = given->self;
    }
    return CUDNN_STATUS_SUCCESS;
}

ENTRY_POINT cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
    descriptor *d = handle;
    cudnnStatus_t status = d->is_final ? CUDNN_STATUS_BAD_PARAM : finalise(d);
    d->is_final |= status == CUDNN_STATUS_SUCCESS;
    return status;
}

/* The caller must have created each descriptor that it gets. */
static cudnnStatus_t give_engines(const meaning *from, const engine *const *engines, int64_t count, int kind,
                                  cudnnBackendDescriptor_t *to) {
    for (int64_t i = 0; i < count; i++) {
        descriptor *d = to[i];
        if (!d || d->self.kind != kind)
            return refuse(CUDNN_STATUS_BAD_PARAM, "cuDNN is given no descriptor of kind %d to fill", kind);
        d->self.meaning = *from;
        d->self.meaning.engine = engines[i];
        d->is_final = true;
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t give_note(int note, int64_t *count, int *to) {
    *count = note >= 0;
    if (note >= 0)
        *to = note;
    return CUDNN_STATUS_SUCCESS;
}

ENTRY_POINT cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                                   cudnnBackendAttributeType_t type, int64_t room, int64_t *count,
                                                   void *values) {
    const descriptor *d = handle;
    const meaning *m = &d->self.meaning;
#define ASKS(owner, attribute, of_type)                                                                                \
    (d->is_final && room > 0 && d->self.kind == CUDNN_BACKEND_##owner##_DESCRIPTOR &&                                  \
     name == CUDNN_ATTR_##owner##_##attribute && type == CUDNN_TYPE_##of_type)
    *count = 1;
    if (ASKS(ENGINEHEUR, RESULTS, BACKEND_DESCRIPTOR)) {
        const engine *offers[MAX_OFFERS];
        int offered = offer_engines(&m->graph, m->mode, offers);
        *count = offered < room ? offered : room;
        return give_engines(m, offers, *count, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, values);
    }
    if (ASKS(ENGINECFG, ENGINE, BACKEND_DESCRIPTOR))
        return give_engines(m, &m->engine, 1, CUDNN_BACKEND_ENGINE_DESCRIPTOR, values);
    if (ASKS(ENGINE, NUMERICAL_NOTE, NUMERICAL_NOTE))
        return give_note(m->engine->numerical_note, count, values);
    if (ASKS(ENGINE, BEHAVIOR_NOTE, BEHAVIOR_NOTE))
        return give_note(m->engine->behaviour_note, count, values);
    if (!ASKS(EXECUTION_PLAN, WORKSPACE_SIZE, INT64))
        return refuse(CUDNN_STATUS_BAD_PARAM, "cuDNN's attribute %d cannot be read", (int)name);
    *(int64_t *)values = workspace_bytes(&m->graph, m->engine);
    return CUDNN_STATUS_SUCCESS;
}

ENTRY_POINT cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan_handle,
                                              cudnnBackendDescriptor_t pack_handle) {
    LOCKED;
    const descriptor *plan = plan_handle, *pack = pack_handle;
    if (context_status() != CUDA_SUCCESS)
        return CUDNN_STATUS_EXECUTION_FAILED;
    if (!plan->is_final || plan->self.kind != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR || !pack->is_final ||
        pack->self.kind != CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
        return refuse(CUDNN_STATUS_BAD_PARAM, "cuDNN is given no finalised plan and variant pack");
    const graph *g = &plan->self.meaning.graph;
    const meaning *given = &pack->self.meaning;
    void *data[MAX_TENSORS] = {0};
    for (int t = 0; t < g->tensor_count; t++)
        for (int i = 0; i < MAX_TENSORS && !data[t]; i++)
            data[t] = given->ids[i] == g->tensors[t].id ? given->pointers[i] : NULL;
    CUresult started = start_graph(handle->stream, g, plan->self.meaning.engine, data, given->workspace);
    return started == CUDA_SUCCESS ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}
