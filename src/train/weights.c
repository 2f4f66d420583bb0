#include "train/weights.h"

#include <inttypes.h>
#include <string.h>

#include "session/prepare.h"

/* With a spill directory, the state takes at most one part in this many of the budget. The rest saves more time if
 * it holds activations. */
#define STATE_SHARE 4

/* The same for a device and for the host beside it. Every step carries the rest over the link, twice. */
#define DEVICE_SHARE 2

/* The allowance for the paths and open files of the state and a checkpoint, and what each target adds to it. */
#define FILE_ALLOWANCE (32 * LT_KIB)
#define FILE_ALLOWANCE_EACH (2 * LT_KIB)

lt_status lt_list_weights(lt_trainer *trainer, lt_error *error) {
    lt_zone *zone = &trainer->session->zone;
    LT_TRY(lt_model_parameters(trainer->session->model, zone, &trainer->parameters, error));
    trainer->weights = LT_NEW(zone, lt_weight, trainer->parameters.count);
    if (!trainer->weights)
        return lt_out_of_memory(error);
    for (int i = 0; i < trainer->parameters.count; i++) {
        const lt_parameter *parameter = &trainer->parameters.items[i];
        lt_weight *weight = &trainer->weights[i];
        weight->info = (lt_weight_info){.name = parameter->tensor.name,
                                        .shape = parameter->tensor.shape,
                                        .statistic = parameter->role == LT_ROLE_STATISTIC,
                                        .frozen = lt_is_frozen_in_model(parameter),
                                        .in_doubt = parameter->role == LT_ROLE_IN_DOUBT};
        weight->count = lt_shape_elements(&weight->info.shape);
        if (parameter->moves && !(weight->new_statistic = LT_NEW(zone, float, weight->count)))
            return lt_out_of_memory(error);
    }
    return LT_OK;
}

/* ---- The state ---- */

static bool in_state(const lt_weight *weight) {
    return !weight->info.frozen && !weight->memory;
}

static int64_t append_tensor(lt_state *state, const lt_weight *weight) {
    int64_t offset = state->bytes;
    state->bytes += lt_round_up(lt_max(weight->count, 1) * (int64_t)sizeof(float), LT_ALIGNMENT);
    return offset;
}

static void place_tensors(lt_trainer *trainer) {
    lt_state *state = &trainer->state;
    lt_weight *weights = trainer->weights, *end = weights + trainer->parameters.count;
    state->bytes = 0;
    for (lt_weight *weight = weights; weight < end; weight++)
        weight->offset = in_state(weight) && weight->info.statistic ? append_tensor(state, weight) : LT_NOT_IN_STATE;
    trainer->statistic_bytes = state->bytes;
    for (lt_weight *weight = weights; weight < end; weight++)
        if (in_state(weight) && !weight->info.statistic)
            weight->offset = append_tensor(state, weight);
    trainer->weight_bytes = state->bytes;
    for (lt_weight *weight = weights; weight < end; weight++)
        for (int m = 0; m < LT_MAX_MOMENTS; m++)
            weight->moments[m] = lt_weight_trains(weight) && m < lt_moment_count(&trainer->options)
                                     ? append_tensor(state, weight)
                                     : LT_NOT_IN_STATE;
}

/* Returns the last offset within `limit` at which the state may be divided. That is never among the statistics, which
 * always stay in memory, and never between a weight's two moments. */
static int64_t boundary_within(const lt_trainer *trainer, int64_t limit) {
    if (trainer->state.bytes <= limit)
        return trainer->state.bytes;
    int64_t boundary = trainer->statistic_bytes;
    for (const lt_weight *weight = trainer->weights; weight < trainer->weights + trainer->parameters.count; weight++) {
        boundary = weight->offset <= limit ? lt_max(boundary, weight->offset) : boundary;
        boundary = weight->moments[0] <= limit ? lt_max(boundary, weight->moments[0]) : boundary;
    }
    return boundary;
}

/* The host reads and writes the statistics itself, so the device's part starts after them. Returns the offset up to
 * which the state may be in memory. */
static int64_t share_with_device(lt_trainer *trainer, const lt_device *device) {
    lt_state *state = &trainer->state;
    int64_t share = trainer->low_memory ? 0 : lt_max(trainer->session->options.budget_bytes, 0) / DEVICE_SHARE;
    if (!state->exists) {
        state->device_from = trainer->statistic_bytes;
        state->device_to = boundary_within(trainer, state->device_from + share - share % device->block_bytes);
    }
    return state->device_to + lt_max(lt_host_budget(trainer->session) - device->host_bytes, 0) / DEVICE_SHARE;
}

void lt_lay_out_state(lt_trainer *trainer) {
    lt_session *session = trainer->session;
    const lt_device *device = lt_session_device(session);
    lt_state *state = &trainer->state;
    if (!state->exists)
        place_tensors(trainer);
    int64_t share = device                ? share_with_device(trainer, device)
                    : trainer->low_memory ? 0
                                          : lt_max(session->options.budget_bytes, 0) / STATE_SHARE;
    state->resident = state->file ? boundary_within(trainer, share) : state->bytes;
    session->client_bytes =
        lt_heap_rounded(lt_state_host_bytes(state)) + FILE_ALLOWANCE + session->output_count * FILE_ALLOWANCE_EACH;
    session->client_device_bytes = lt_state_device_bytes(state);
}

/* Memory and files start as zeros, but a device's memory does not. */
static lt_status clear_moments_on_device(const lt_trainer *trainer, lt_error *error) {
    const lt_state *state = &trainer->state;
    for (int64_t offset = trainer->weight_bytes; offset < state->device_to; offset += trainer->buffer.bytes) {
        lt_storage place = lt_state_at(state, offset);
        int64_t bytes = lt_min(trainer->buffer.bytes, state->device_to - offset);
        LT_TRY(place.device->exchange(place.device, true, place.memory,
                                      memset(trainer->buffer.memory, 0, (size_t)bytes), bytes, error));
    }
    return LT_OK;
}

static lt_status fill_state(lt_trainer *trainer, lt_error *error) {
    LT_TRY(clear_moments_on_device(trainer, error));
    for (int i = 0; i < trainer->parameters.count; i++) {
        if (trainer->weights[i].offset == LT_NOT_IN_STATE)
            continue;
        lt_storage place = lt_state_at(&trainer->state, trainer->weights[i].offset);
        LT_TRY(lt_stored_copy(&trainer->parameters.items[i].tensor, LT_F32, &place, trainer->buffer, error));
    }
    return LT_OK;
}

lt_status lt_make_state(lt_trainer *trainer, lt_error *error) {
    lt_session *session = trainer->session;
    lt_lay_out_state(trainer);
    if (trainer->state.exists)
        return lt_state_allocate(&trainer->state, error);
    int64_t budget = lt_host_budget(session), needed = lt_session_fixed_bytes(session) + session->work.live;
    LT_TRY(lt_check_host_budget(session, needed, error));
    if (budget != LT_BUDGET_SMALLEST && needed > budget)
        return lt_fail(error, LT_ERROR_BUDGET,
                       "%.400s: a budget of %.1f MiB is too small: the weights and the optimiser's state alone bring "
                       "it to %" PRId64 " MiB; a plan names the smallest that works",
                       lt_session_model_path(session), (double)budget / LT_MIB, lt_ceil_div(needed, LT_MIB));
    LT_TRY(lt_state_allocate(&trainer->state, error));
    lt_status status = fill_state(trainer, error);
    if (status != LT_OK)
        lt_state_release(&trainer->state);
    return status;
}

lt_stored lt_weight_values(const lt_trainer *trainer, int index) {
    const lt_weight *weight = &trainer->weights[index];
    lt_stored values = trainer->parameters.items[index].tensor;
    if (weight->memory || (trainer->state.exists && in_state(weight))) {
        values.dtype = LT_F32;
        values.storage = weight->memory ? lt_bound_memory(trainer->session, weight->memory)
                                        : lt_state_at(&trainer->state, weight->offset);
    }
    return values;
}

lt_status lt_copy_statistic(const lt_trainer *trainer, int index, bool back, lt_error *error) {
    const lt_weight *weight = &trainer->weights[index];
    lt_stored values = lt_weight_values(trainer, index);
    lt_stored moved = {.dtype = LT_F32, .shape = values.shape, .storage.memory = weight->new_statistic};
    return lt_stored_copy(back ? &moved : &values, LT_F32, back ? &values.storage : &moved.storage, trainer->buffer,
                          error);
}

/* ---- The public calls ---- */

int lt_trainer_weight_count(const lt_trainer *trainer) {
    return trainer ? trainer->parameters.count : 0;
}

const lt_weight_info *lt_trainer_weight(const lt_trainer *trainer, int index) {
    return index >= 0 && index < lt_trainer_weight_count(trainer) ? &trainer->weights[index].info : NULL;
}

int lt_trainer_find_weight(const lt_trainer *trainer, const char *name) {
    for (int i = 0; name && i < lt_trainer_weight_count(trainer); i++)
        if (strcmp(trainer->weights[i].info.name, name) == 0)
            return i;
    return -1;
}

static lt_status check_index(const lt_trainer *trainer, int index, lt_error *error) {
    return lt_trainer_weight(trainer, index) ? LT_OK
                                             : lt_fail(error, LT_ERROR_USAGE, "the model has no weight %d", index);
}

static lt_status check_elements(const lt_trainer *trainer, int index, const float *data, size_t count,
                                lt_error *error) {
    LT_TRY(check_index(trainer, index, error));
    const lt_weight *weight = &trainer->weights[index];
    if (!data || count != (size_t)weight->count)
        return lt_fail(error, LT_ERROR_USAGE, "weight '%s' has %" PRId64 " elements, and %zu are given",
                       weight->info.name, weight->count, data ? count : 0);
    return LT_OK;
}

/* Replaces a weight's description, unless that would change a state that exists. */
static lt_status change(lt_trainer *trainer, int index, const lt_weight *changed, lt_error *error) {
    lt_weight *weight = &trainer->weights[index];
    bool moments_differ = lt_moment_count(&trainer->options) && lt_weight_trains(changed) != lt_weight_trains(weight);
    if (trainer->state.exists && (in_state(changed) != in_state(weight) || moments_differ))
        return lt_fail(error, LT_ERROR_USAGE, "weight '%s' can be frozen, thawed or bound only before training starts",
                       weight->info.name);
    *weight = *changed;
    return LT_OK;
}

lt_status lt_trainer_freeze(lt_trainer *trainer, int weight, bool frozen, lt_error *error) {
    LT_TRY(check_index(trainer, weight, error));
    lt_weight changed = trainer->weights[weight];
    changed.info.frozen = frozen;
    changed.info.in_doubt = false;
    return change(trainer, weight, &changed, error);
}

lt_status lt_bind_weight_memory(lt_trainer *trainer, int weight, float *data, size_t count, lt_error *error) {
    LT_TRY(check_elements(trainer, weight, data, count, error));
    lt_weight changed = trainer->weights[weight];
    changed.memory = data;
    return change(trainer, weight, &changed, error);
}

lt_status lt_bind_weight_gradient(lt_trainer *trainer, int weight, float *data, size_t count, lt_error *error) {
    LT_TRY(data ? check_elements(trainer, weight, data, count, error) : check_index(trainer, weight, error));
    trainer->weights[weight].gradient = data;
    return LT_OK;
}

lt_status lt_trainer_read_weight(lt_trainer *trainer, int weight, float *data, size_t count, lt_error *error) {
    LT_TRY(check_elements(trainer, weight, data, count, error));
    lt_stored values = lt_weight_values(trainer, weight);
    return values.storage.memory == data ? LT_OK : lt_stored_read(&values, 0, (int64_t)count, LT_F32, data, error);
}

lt_status lt_trainer_write_weight(lt_trainer *trainer, int weight, const float *data, size_t count, lt_error *error) {
    LT_TRY(check_elements(trainer, weight, data, count, error));
    if (!lt_weight_has_slot(&trainer->weights[weight]))
        return lt_fail(
            error, LT_ERROR_USAGE,
            "weight '%s' is frozen, and stays in the model's file; to give it other values, bind it to memory",
            trainer->weights[weight].info.name);
    LT_TRY(lt_make_state(trainer, error));
    lt_storage place = lt_weight_values(trainer, weight).storage;
    trainer->valid_from = trainer->passes + 1;
    if (place.device)
        return place.device->exchange(place.device, true, place.memory, (float *)data, (int64_t)(count * sizeof *data),
                                      error);
    if (!place.memory)
        return lt_file_write(place.file, place.offset, data, (int64_t)(count * sizeof *data), error);
    memmove(place.memory, data, count * sizeof *data);
    return LT_OK;
}
