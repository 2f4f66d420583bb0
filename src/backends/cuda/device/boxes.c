#include "backends/cuda/device/boxes.h"

#define LARGEST_PITCH INT32_MAX

typedef struct box_axis {
    int64_t extent, card_stride, host_stride;
} box_axis;

/* A box as rows of `width` contiguous bytes. The axes go from the innermost to the outermost. */
typedef struct box {
    int64_t width;
    box_axis axes[LT_MAX_RANK];
    int rank;
} box;

static box merge_axes(const lt_cuda_box_copy *copy, const lt_region *region) {
    box merged = {.width = copy->element_bytes};
    for (int i = region->rank - 1; i >= 0; i--) {
        box_axis axis = {region->hi[i] - region->lo[i], copy->card->stride[i], copy->host->stride[i]};
        box_axis *inner = &merged.axes[lt_max(merged.rank - 1, 0)];
        if (axis.extent == 1)
            continue;
        if (merged.rank == 0 && axis.card_stride == merged.width && axis.host_stride == merged.width)
            merged.width *= axis.extent;
        else if (merged.rank > 0 && axis.card_stride == inner->extent * inner->card_stride &&
                 axis.host_stride == inner->extent * inner->host_stride)
            inner->extent *= axis.extent;
        else
            merged.axes[merged.rank++] = axis;
    }
    return merged;
}

/* Takes the longest axis that one call of the driver can step along out of the box. */
static box_axis take_rows(box *from) {
    box_axis none = {.extent = 1}, *longest = &none;
    for (box_axis *axis = from->axes; axis < from->axes + from->rank; axis++)
        if (axis->extent > longest->extent && lt_max(axis->card_stride, axis->host_stride) <= LARGEST_PITCH)
            longest = axis;
    box_axis rows = *longest;
    longest->extent = 1;
    return rows;
}

static lt_status copy_rows(const lt_cuda_box_copy *copy, lt_cu_address card, char *host, int64_t width, box_axis rows,
                           lt_error *error) {
    const lt_cuda_driver *driver = copy->driver;
    bool loads = copy->direction == LT_TO_ARENA;
    lt_cu_address other = lt_cu_address_of(host);
    if (rows.extent == 1 && copy->within_card)
        return LT_CU(driver, error, cuMemcpyDtoDAsync_v2, loads ? card : other, loads ? other : card, (size_t)width,
                     copy->stream);
    if (rows.extent == 1)
        return loads ? LT_CU(driver, error, cuMemcpyHtoDAsync_v2, card, host, (size_t)width, copy->stream)
                     : LT_CU(driver, error, cuMemcpyDtoHAsync_v2, host, card, (size_t)width, copy->stream);
    lt_cu_plane on_card = {.memory_type = LT_CU_MEMORYTYPE_DEVICE, .device = card, .pitch = (size_t)rows.card_stride};
    lt_cu_plane on_host = {.memory_type = LT_CU_MEMORYTYPE_HOST, .host = host, .pitch = (size_t)rows.host_stride};
    if (copy->within_card)
        on_host = (lt_cu_plane){.memory_type = LT_CU_MEMORYTYPE_DEVICE, .device = other, .pitch = on_host.pitch};
    lt_cu_copy_2d planes = {loads ? on_host : on_card, loads ? on_card : on_host, (size_t)width, (size_t)rows.extent};
    return LT_CU(driver, error, cuMemcpy2DAsync_v2, &planes, copy->stream);
}

static lt_status copy_unbroken(const lt_cuda_box_copy *copy, const lt_region *region, lt_error *error) {
    box outer = merge_axes(copy, region);
    box_axis rows = take_rows(&outer);
    int64_t calls = 1;
    for (int i = 0; i < outer.rank; i++)
        calls *= outer.axes[i].extent;
    for (int64_t call = 0; call < calls; call++) {
        char *card = lt_view_at(copy->card, region->lo), *host = lt_view_at(copy->host, region->lo);
        int64_t rest = call;
        for (const box_axis *axis = outer.axes; axis < outer.axes + outer.rank; rest /= axis->extent, axis++) {
            card += rest % axis->extent * axis->card_stride;
            host += rest % axis->extent * axis->host_stride;
        }
        LT_TRY(copy_rows(copy, lt_cu_address_of(card), host, outer.width, rows, error));
    }
    return LT_OK;
}

lt_status lt_cuda_copy_box(const lt_cuda_box_copy *copy, const lt_region *region, lt_error *error) {
    int axis = copy->card->ring_axis;
    if (axis < 0)
        return copy_unbroken(copy, region, error);
    for (lt_region part = *region; part.lo[axis] < region->hi[axis]; part.lo[axis] = part.hi[axis]) {
        int64_t left = region->hi[axis] - part.lo[axis];
        part.hi[axis] = part.lo[axis] + lt_view_unbroken(copy->card, axis, part.lo[axis], left);
        LT_TRY(copy_unbroken(copy, &part, error));
    }
    return LT_OK;
}
