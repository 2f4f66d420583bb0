#include "backends/cpu/update.h"

#include <stdatomic.h>

#include "backends/cpu/kernels/update.h"

/* A thread's buffer has room for one chunk of each operand. CHUNK counts elements. */
#define OPERANDS (2 + LT_MAX_MOMENTS)
#define CHUNK (LT_UPDATE_BUFFER_BYTES / OPERANDS / (int64_t)sizeof(float))

typedef struct update_pass {
    const lt_updater *updater;
    const lt_update_rule *rule;
    const lt_update *update;
    atomic_bool finite;
    atomic_int status; /* The first thread that fails sets this, and fills in `error`. */
    lt_error *error;
} update_pass;

static int64_t bytes_of(int64_t floats) {
    return floats * (int64_t)sizeof(float);
}

/* Points `values` at the elements if they are in memory. Otherwise it reads them into the buffer with this index. */
static lt_status load_chunk(const lt_updater *updater, int buffer, const lt_storage *tensor, int64_t first,
                            int64_t count, float **values, lt_error *error) {
    *values = tensor->memory ? (float *)tensor->memory + first : updater->buffers + buffer * CHUNK;
    return tensor->memory
               ? LT_OK
               : lt_file_read(tensor->file, tensor->offset + bytes_of(first), *values, bytes_of(count), error);
}

static lt_status update_chunk(update_pass *self, int64_t first, int thread, lt_error *error) {
    const lt_update *update = self->update;
    const lt_storage *tensors[OPERANDS] = {&update->gradient, &update->weight, &update->moments[0],
                                           &update->moments[1]};
    float *values[OPERANDS] = {0};
    int operands = 2 + (int)lt_min(self->rule->moments, LT_MAX_MOMENTS);
    int64_t count = lt_min(CHUNK, update->count - first);
    for (int i = 0; i < operands; i++)
        LT_TRY(load_chunk(self->updater, thread * OPERANDS + i, tensors[i], first, count, &values[i], error));
    const lt_update_kernels *kernels = LT_TABLE_FOR(lt_update_kernels, self->updater->hardware->isa);
    if (!kernels->update(self->rule, values[0], values[1], values + 2, count))
        atomic_store(&self->finite, false);
    for (int i = 1; i < operands; i++)
        if (!tensors[i]->memory)
            LT_TRY(lt_file_write(tensors[i]->file, tensors[i]->offset + bytes_of(first), values[i], bytes_of(count),
                                 error));
    return LT_OK;
}

static void work(void *context, int64_t chunk, int thread) {
    update_pass *self = context;
    lt_error error;
    int none = LT_OK;
    lt_status status = atomic_load(&self->status) == LT_OK ? update_chunk(self, chunk * CHUNK, thread, &error) : LT_OK;
    if (status != LT_OK && atomic_compare_exchange_strong(&self->status, &none, (int)status))
        *self->error = error;
}

lt_status lt_cpu_update(const lt_updater *updater, const lt_update_rule *rule, const lt_update *update, bool *finite,
                        lt_error *error) {
    update_pass self = {.updater = updater, .rule = rule, .update = update, .finite = true, .error = error};
    lt_parallel_for(updater->threads, lt_ceil_div(update->count, CHUNK), work, &self);
    *finite = atomic_load(&self.finite);
    return (lt_status)atomic_load(&self.status);
}

lt_status lt_cpu_add_squares(const lt_updater *updater, const lt_storage *tensor, int64_t count, double *sum,
                             lt_error *error) {
    for (int64_t first = 0; first < count; first += CHUNK) {
        float *values;
        int64_t part = lt_min(CHUNK, count - first);
        LT_TRY(load_chunk(updater, 0, tensor, first, part, &values, error));
        *sum += LT_TABLE_FOR(lt_update_kernels, updater->hardware->isa)->sum_squares(values, part);
    }
    return LT_OK;
}
