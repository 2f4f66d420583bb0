#include "train/optimiser.h"

#include <math.h>
#include <stdatomic.h>

#define OPERANDS (2 + LT_MAX_MOMENTS)
#define CHUNK (LT_UPDATE_BUFFER_BYTES / OPERANDS / (int64_t)sizeof(float))

const char *lt_optimiser_text(lt_optimizer optimizer) {
    static const char *const texts[] = {"none", "sgd", "adam", "adamw"};
    return (unsigned)optimizer < LT_COUNT(texts) ? texts[optimizer] : NULL;
}

/* ---- Settings ---- */

static double or_default(double given, double usual) {
    return given == 0 ? usual : given == LT_EXACTLY_ZERO ? 0 : given;
}

lt_status lt_settle_optimiser(lt_trainer_options *options, lt_error *error) {
    if (!lt_optimiser_text(options->optimizer))
        return lt_fail(error, LT_ERROR_USAGE, "%d is not an optimiser", (int)options->optimizer);
    options->beta1 = or_default(options->beta1, 0.9);
    options->beta2 = or_default(options->beta2, 0.999);
    options->epsilon = options->epsilon == 0 ? 1e-8 : options->epsilon;
    const struct {
        const char *name;
        double value, limit;
    } settings[] = {
        {"the rate", options->rate, INFINITY},
        {"the momentum", options->momentum, 1},
        {"beta1", options->beta1, 1},
        {"beta2", options->beta2, 1},
        {"epsilon", options->epsilon, INFINITY},
        {"the weight decay", options->weight_decay, INFINITY},
        {"the norm to clip to", options->clip_norm, INFINITY},
    };
    for (int i = 0; i < LT_COUNT(settings); i++)
        if (!(settings[i].value >= 0 && settings[i].value < settings[i].limit))
            return lt_fail(error, LT_ERROR_USAGE, "%s must be at least 0 and %s, not %g", settings[i].name,
                           settings[i].limit == 1 ? "below 1" : "finite", settings[i].value);
    if (options->momentum != 0 && options->optimizer != LT_OPTIMIZER_SGD)
        return lt_fail(error, LT_ERROR_USAGE, "momentum is for SGD; Adam has its betas");
    return LT_OK;
}

int lt_moment_count(const lt_trainer_options *options) {
    return options->optimizer == LT_OPTIMIZER_ADAM || options->optimizer == LT_OPTIMIZER_ADAMW ? 2
                                                                                               : options->momentum != 0;
}

const char *lt_moment_name(const lt_trainer_options *options, int moment) {
    return options->optimizer == LT_OPTIMIZER_SGD ? "momentum_buffer" : moment == 0 ? "exp_avg" : "exp_avg_sq";
}

lt_update_rule lt_rule_for(const lt_trainer_options *options, double rate, int64_t step, double norm) {
    bool decoupled = options->optimizer == LT_OPTIMIZER_ADAMW;
    double scale = options->clip_norm > 0 ? options->clip_norm / (norm + 1e-6) : 1;
    lt_update_rule rule = {.moments = lt_moment_count(options),
                           .scale = scale > 1 ? 1 : (float)scale,
                           .decay = decoupled ? 0 : (float)options->weight_decay,
                           .keep = decoupled ? (float)(1 - rate * options->weight_decay) : 1,
                           .rate = (float)rate,
                           .first_keep = (float)options->momentum};
    if (rule.moments < 2)
        return rule;
    rule.rate = (float)(rate / (1 - pow(options->beta1, (double)step)));
    rule.first_gain = (float)(1 - options->beta1);
    rule.second_keep = (float)options->beta2;
    rule.second_gain = (float)(1 - options->beta2);
    rule.root_scale = (float)(1 / sqrt(1 - pow(options->beta2, (double)step)));
    rule.epsilon = (float)options->epsilon;
    return rule;
}

const lt_update_rule lt_rule_add = {.scale = 1, .keep = 1, .rate = -1};

/* ---- Updates ---- */

typedef struct job {
    const lt_updater *updater;
    const lt_update_rule *rule;
    const lt_update *update;
    atomic_bool finite;
    atomic_int status;
    lt_error *error;
} job;

static int64_t bytes_of(int64_t floats) {
    return floats * (int64_t)sizeof(float);
}

/* Finds elements where they lie, or reads them into one of the buffers. */
static lt_status reach(const lt_updater *updater, int buffer, const lt_storage *tensor, int64_t first, int64_t count,
                       float **values, lt_error *error) {
    *values = tensor->memory ? (float *)tensor->memory + first : updater->buffers + buffer * CHUNK;
    return tensor->memory
               ? LT_OK
               : lt_file_read(tensor->file, tensor->offset + bytes_of(first), *values, bytes_of(count), error);
}

static lt_status update_chunk(job *self, int64_t first, int thread, lt_error *error) {
    const lt_update *update = self->update;
    const lt_storage *tensors[OPERANDS] = {&update->gradient, &update->weight, &update->moments[0],
                                           &update->moments[1]};
    float *values[OPERANDS] = {0};
    int operands = 2 + (int)lt_min(self->rule->moments, LT_MAX_MOMENTS);
    int64_t count = lt_min(CHUNK, update->count - first);
    for (int i = 0; i < operands; i++)
        LT_TRY(reach(self->updater, thread * OPERANDS + i, tensors[i], first, count, &values[i], error));
    const lt_update_kernels *kernels = LT_TABLE_FOR(lt_update_kernels, self->updater->isa);
    if (!kernels->update(self->rule, values[0], values[1], values + 2, count))
        atomic_store(&self->finite, false);
    for (int i = 1; i < operands; i++)
        if (!tensors[i]->memory)
            LT_TRY(lt_file_write(tensors[i]->file, tensors[i]->offset + bytes_of(first), values[i], bytes_of(count),
                                 error));
    return LT_OK;
}

static void work(void *context, int64_t chunk, int thread) {
    job *self = context;
    lt_error error;
    int none = LT_OK;
    lt_status status = atomic_load(&self->status) == LT_OK ? update_chunk(self, chunk * CHUNK, thread, &error) : LT_OK;
    if (status != LT_OK && atomic_compare_exchange_strong(&self->status, &none, (int)status))
        *self->error = error;
}

lt_status lt_apply_update(const lt_updater *updater, const lt_update_rule *rule, const lt_update *update, bool *finite,
                          lt_error *error) {
    job self = {.updater = updater, .rule = rule, .update = update, .finite = true, .error = error};
    lt_parallel_for(updater->threads, lt_ceil_div(update->count, CHUNK), work, &self);
    *finite = atomic_load(&self.finite);
    return (lt_status)atomic_load(&self.status);
}

lt_status lt_add_squares(const lt_updater *updater, const lt_storage *tensor, int64_t count, double *sum,
                         lt_error *error) {
    for (int64_t first = 0; first < count; first += CHUNK) {
        float *values;
        int64_t part = lt_min(CHUNK, count - first);
        LT_TRY(reach(updater, 0, tensor, first, part, &values, error));
        *sum += LT_TABLE_FOR(lt_update_kernels, updater->isa)->sum_squares(values, part);
    }
    return LT_OK;
}
