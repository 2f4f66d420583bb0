/* The driver's entry points that allocate, copy and fill memory. */
#include <stdlib.h>
#include <string.h>

#include "ordering.h"
#include "streams.h"

static char *pointer_to(CUdeviceptr address) {
    return (char *)(uintptr_t)address;
}

/* ---- Allocation ---- */

ENTRY_POINT CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    IN_CONTEXT;
    *free_bytes = (size_t)(card.memory_bytes > counts.held_bytes ? card.memory_bytes - counts.held_bytes : 0);
    *total_bytes = (size_t)card.memory_bytes;
    return CUDA_SUCCESS;
}

static CUresult add(memory_kind kind, void **data, size_t bytes) {
    IN_CONTEXT;
    if (bytes == 0)
        return CUDA_ERROR_INVALID_VALUE;
    for (const allocation *other = allocations; other && kind == REGISTERED; other = other->next)
        if (holds(other, *data, 1) || (uintptr_t)other->data - (uintptr_t)*data < bytes)
            return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    const allocation *block = add_allocation(kind, *data, bytes);
    if (block)
        *data = block->data;
    return block ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* This works after a fault too, so that a test's cleaning up leaks nothing. */
static CUresult drop(memory_kind kind, const void *data) {
    LOCKED;
    if (context_status() != fault_status())
        return refuse(context_status(), "memory is freed without a context");
    allocation *block = allocation_at(data);
    if (!block || block->data != data || block->kind != kind)
        return refuse(kind == REGISTERED ? CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED : CUDA_ERROR_INVALID_VALUE,
                      "%p is freed, but was not allocated in that way", data);
    finish_all_streams();
    remove_allocation(block);
    return fault_status();
}

ENTRY_POINT CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
    void *data = NULL;
    CUresult result = add(ON_CARD, &data, bytes);
    *address = (uintptr_t)data;
    return result;
}

ENTRY_POINT CUresult cuMemFree_v2(CUdeviceptr address) {
    return drop(ON_CARD, pointer_to(address));
}

ENTRY_POINT CUresult cuMemHostAlloc(void **data, size_t bytes, unsigned flags) {
    *data = NULL;
    return flags > 7 ? CUDA_ERROR_INVALID_VALUE : add(PINNED, data, bytes);
}

ENTRY_POINT CUresult cuMemFreeHost(void *data) {
    return drop(PINNED, data);
}

ENTRY_POINT CUresult cuMemHostRegister_v2(void *data, size_t bytes, unsigned flags) {
    return flags > 15 || !data ? CUDA_ERROR_INVALID_VALUE : add(REGISTERED, &data, bytes);
}

ENTRY_POINT CUresult cuMemHostUnregister(void *data) {
    return drop(REGISTERED, data);
}

ENTRY_POINT CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *data, unsigned flags) {
    IN_CONTEXT;
    const allocation *block = allocation_at(data);
    *address = (uintptr_t)data;
    return block && block->kind != ON_CARD && !flags ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* ---- Copies ---- */

typedef struct plane {
    char *data;
    size_t pitch;
    bool on_card;
} plane;

typedef struct copy {
    plane to, from;
    size_t width, height;
    char staged[]; /* The source as it was at the call, if it is pageable. */
} copy;

static bool stamp_row(const plane *side, size_t row, size_t width, bool writes) {
    allocation *block = allocation_at(side->data);
    if (block)
        expose(block);
    return !block || !block->writers || stamp_bytes_of(block, side->data + row * side->pitch, width, writes) >= 0;
}

static void run_copy(void *work) {
    const copy *c = work;
    for (size_t row = 0; row < c->height; row++) {
        if (!stamp_row(&c->from, row, c->width, false) || !stamp_row(&c->to, row, c->width, true))
            return;
        memcpy(c->to.data + row * c->to.pitch, c->from.data + row * c->from.pitch, c->width);
    }
    int64_t bytes = (int64_t)(c->width * c->height);
    if (c->to.on_card && c->from.on_card)
        counts.device_copies++, counts.moved_bytes += 2 * bytes;
    else if (c->to.on_card || c->from.on_card)
        *(c->to.on_card ? &counts.bytes_to_card : &counts.bytes_to_host) += bytes;
}

static bool is_valid(const plane *side, size_t width, size_t height) {
    if (height > 1 && (side->pitch < width || side->pitch > INT32_MAX))
        return false;
    size_t span = (height - 1) * side->pitch + width;
    const allocation *block = allocation_at(side->data);
    if (!block)
        return !side->on_card && side->data && !allocation_at(side->data + span - 1);
    return holds(block, side->data, span) && side->on_card == (block->kind == ON_CARD);
}

/* True if any row of the source shares a byte with any of the destination. The rows of each ascend. */
static bool overlaps(const plane *a, const plane *b, size_t width, size_t height) {
    for (size_t i = 0, j = 0; i < height && j < height;) {
        uintptr_t x = (uintptr_t)(a->data + i * a->pitch), y = (uintptr_t)(b->data + j * b->pitch);
        if ((x < y ? y - x : x - y) < width)
            return true;
        x < y ? i++ : j++;
    }
    return false;
}

static CUresult start_copy(plane to, plane from, size_t width, size_t height, CUstream stream) {
    if (width == 0 || height == 0)
        return CUDA_SUCCESS;
    if (!is_valid(&to, width, height) || !is_valid(&from, width, height))
        return refuse(CUDA_ERROR_INVALID_VALUE, "a copy of %zu x %zu bytes leaves its memory, or has a bad pitch",
                      height, width);
    if (overlaps(&to, &from, width, height))
        return refuse(CUDA_ERROR_INVALID_VALUE, "the two sides of a copy overlap");
    bool stages = !allocation_at(from.data);
    copy *c = allocate(sizeof *c + (stages ? width * height : 0));
    *c = (copy){to, stages ? (plane){c->staged, width, false} : from, width, height};
    for (size_t row = 0; stages && row < height; row++)
        memcpy(c->staged + row * width, from.data + row * from.pitch, width);
    CUresult result = enqueue(stream, "a copy", run_copy, c);
    /* A copy to pageable memory has ended when the call returns. */
    return result == CUDA_SUCCESS && !allocation_at(to.data) ? finish_stream(stream) : result;
}

static plane on_card(CUdeviceptr address) {
    return (plane){pointer_to(address), 0, true};
}

static plane on_host(const void *data) {
    return (plane){(char *)data, 0, false};
}

ENTRY_POINT CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    IN_CONTEXT;
    return start_copy(on_card(to), on_host(from), bytes, 1, stream);
}

ENTRY_POINT CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    IN_CONTEXT;
    return start_copy(on_host(to), on_card(from), bytes, 1, stream);
}

ENTRY_POINT CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    IN_CONTEXT;
    return start_copy(on_card(to), on_card(from), bytes, 1, stream);
}

/* From pageable memory, even this may return before the data has arrived. */
ENTRY_POINT CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes) {
    IN_CONTEXT;
    CUresult result = start_copy(on_card(to), on_host(from), bytes, 1, NULL);
    return result == CUDA_SUCCESS && allocation_at(from) ? finish_stream(NULL) : result;
}

ENTRY_POINT CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes) {
    IN_CONTEXT;
    CUresult result = start_copy(on_host(to), on_card(from), bytes, 1, NULL);
    return result == CUDA_SUCCESS ? finish_stream(NULL) : result;
}

static plane plane_of(CUmemorytype type, const void *host, CUdeviceptr device, size_t x, size_t y, size_t pitch) {
    if (type != CU_MEMORYTYPE_HOST && type != CU_MEMORYTYPE_DEVICE && type != CU_MEMORYTYPE_UNIFIED)
        return (plane){0};
    char *data = (type == CU_MEMORYTYPE_HOST ? (char *)host : pointer_to(device)) + y * pitch + x;
    const allocation *block = allocation_at(data);
    return (plane){data, pitch,
                   type == CU_MEMORYTYPE_UNIFIED ? block && block->kind == ON_CARD : type == CU_MEMORYTYPE_DEVICE};
}

ENTRY_POINT CUresult cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D *c, CUstream stream) {
    IN_CONTEXT;
    if (c->srcPitch < c->WidthInBytes + c->srcXInBytes || c->dstPitch < c->WidthInBytes + c->dstXInBytes)
        return refuse(CUDA_ERROR_INVALID_VALUE, "a pitch is less than the width of its copy");
    return start_copy(plane_of(c->dstMemoryType, c->dstHost, c->dstDevice, c->dstXInBytes, c->dstY, c->dstPitch),
                      plane_of(c->srcMemoryType, c->srcHost, c->srcDevice, c->srcXInBytes, c->srcY, c->srcPitch),
                      c->WidthInBytes, c->Height, stream);
}

/* ---- Fills ---- */

typedef struct fill {
    plane to;
    size_t bytes;
    uint32_t pattern;
} fill;

static void run_fill(void *work) {
    const fill *f = work;
    if (!stamp_row(&f->to, 0, f->bytes, true))
        return;
    for (size_t i = 0; i < f->bytes; i++)
        f->to.data[i] = (char)(f->pattern >> 8 * (i % 4));
    counts.device_copies++, counts.moved_bytes += (int64_t)f->bytes;
}

static CUresult start_fill(CUdeviceptr to, uint32_t pattern, size_t element_bytes, size_t count, CUstream stream) {
    IN_CONTEXT;
    fill contents = {on_card(to), element_bytes * count, pattern};
    if (count == 0)
        return CUDA_SUCCESS;
    if (to % element_bytes || !is_valid(&contents.to, contents.bytes, 1))
        return refuse(CUDA_ERROR_INVALID_VALUE, "a fill is unaligned, or leaves the card's memory");
    return enqueue(stream, "a fill", run_fill, memcpy(allocate(sizeof contents), &contents, sizeof contents));
}

ENTRY_POINT CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
    return start_fill(to, value * UINT32_C(0x01010101), 1, count, stream);
}

ENTRY_POINT CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
    return start_fill(to, value, 4, count, stream);
}
