#include "backends/cuda/training.h"

#include "backends/cuda/device/link.h"
#include "backends/cuda/kernels/update/update.h"

/* The workspace holds a pass's result, and after it one chunk of each operand. CHUNK counts elements. */
#define RESULT_BYTES 256
#define OPERANDS (2 + LT_MAX_MOMENTS)
#define CHUNK ((LT_CUDA_WORKSPACE_BYTES - RESULT_BYTES) / OPERANDS / 256 * 256 / (int64_t)sizeof(float))

_Static_assert(CHUNK * sizeof(float) >= LT_CUDA_SQUARES_SCRATCH_BYTES, "a chunk serves as scratch");

typedef struct pass {
    lt_cuda_device *device;
    const lt_update_rule *rule; /* NULL for a sum of squares. */
    const lt_storage *operands[OPERANDS];
    int operand_count;
    int64_t count;
} pass;

static lt_cu_address chunk_of(const pass *self, int operand) {
    return self->device->workspace + RESULT_BYTES + (lt_cu_address)(operand * CHUNK) * sizeof(float);
}

static lt_status copy_chunk(const pass *self, lt_direction direction, int operand, const lt_region *part,
                            lt_error *error) {
    if (self->operands[operand]->device)
        return LT_OK;
    lt_shape vector = {1, {self->count}};
    lt_view view = lt_view_dense(lt_cu_pointer_to(chunk_of(self, operand)), part, sizeof(float));
    lt_transfer transfer = {self->operands[operand], &vector, sizeof(float), part, &view, NULL};
    return lt_cuda_copy_in_order(self->device, direction, &transfer, error);
}

static lt_status pass_over(const pass *self, const lt_region *part, lt_error *error) {
    lt_cuda_device *device = self->device;
    lt_cu_address at[OPERANDS] = {0};
    for (int i = 0; i < self->operand_count; i++) {
        const lt_storage *operand = self->operands[i];
        at[i] = operand->device ? lt_cu_address_of((float *)operand->memory + part->lo[0]) : chunk_of(self, i);
        LT_TRY(copy_chunk(self, LT_TO_ARENA, i, part, error));
    }
    int64_t count = part->hi[0] - part->lo[0];
    if (!self->rule)
        return lt_cuda_add_squares(device, at[0], count, device->workspace, chunk_of(self, 1), error);
    LT_TRY(lt_cuda_update(device, self->rule, at[0], at[1], at + 2, count, device->workspace, error));
    for (int i = 1; i < self->operand_count; i++)
        LT_TRY(copy_chunk(self, LT_FROM_ARENA, i, part, error));
    return LT_OK;
}

static lt_status queue_pass(const pass *self, void *result, size_t result_bytes, lt_error *error) {
    const lt_cuda_device *device = self->device;
    int64_t step = self->count;
    for (int i = 0; i < self->operand_count; i++)
        step = self->operands[i]->device ? step : CHUNK;
    LT_TRY(LT_CU(&device->driver, error, cuMemsetD8Async, device->workspace, 0, result_bytes, device->stream));
    for (int64_t first = 0; first < self->count; first += step)
        LT_TRY(pass_over(self, &(lt_region){1, {first}, {lt_min(first + step, self->count)}}, error));
    return LT_CU(&device->driver, error, cuMemcpyDtoHAsync_v2, result, device->workspace, result_bytes, device->stream);
}

static lt_status run_pass(const pass *self, void *result, size_t result_bytes, lt_error *error) {
    LT_TRY(lt_cuda_enter(self->device, error));
    lt_status status = queue_pass(self, result, result_bytes, error);
    lt_status finished = lt_cuda_finish_copies(self->device, status == LT_OK ? error : NULL);
    lt_cuda_leave(self->device);
    return status == LT_OK ? finished : status;
}

lt_status lt_cuda_update_weight(const lt_updater *updater, const lt_update_rule *rule, const lt_update *update,
                                bool *finite, lt_error *error) {
    pass self = {.device = LT_CUDA_DEVICE_AROUND(updater->device, interface),
                 .rule = rule,
                 .operands = {&update->gradient, &update->weight, &update->moments[0], &update->moments[1]},
                 .operand_count = 2 + (int)lt_clamp(rule->moments, 0, LT_MAX_MOMENTS),
                 .count = update->count};
    uint32_t not_finite = 0;
    LT_TRY(run_pass(&self, &not_finite, sizeof not_finite, error));
    *finite = !not_finite;
    return LT_OK;
}

lt_status lt_cuda_sum_squares(const lt_updater *updater, const lt_storage *tensor, int64_t count, double *sum,
                              lt_error *error) {
    pass self = {LT_CUDA_DEVICE_AROUND(updater->device, interface), NULL, {tensor}, 1, count};
    double squares = 0;
    LT_TRY(run_pass(&self, &squares, sizeof squares, error));
    *sum += squares;
    return LT_OK;
}

lt_traffic lt_cuda_update_traffic(int64_t count, int moments, int on_host) {
    double bytes = (double)count * sizeof(float);
    return (lt_traffic){.moved_bytes = (3 + 2 * moments) * bytes,
                        .link_bytes = 2 * on_host * bytes,
                        .launches = (double)(on_host ? lt_ceil_div(count, CHUNK) : count > 0)};
}
