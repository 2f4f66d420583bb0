#include "train/checkpoint.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "train/destination.h"
#include "train/fingerprint.h"
#include "train/loss.h"
#include "train/save.h"
#include "train/weights.h"

#define VERSION 1
#define MAX_ENTRIES 40
#define GROWTH_BYTES 64 /* The header may grow by this much as the counters get more digits. */
#define MAX_COUNTER (INT64_C(1) << 53)

/* The metadata's entries come in this order: those that must agree with the trainer that resumes, the counters, the
 * settings that may differ, and the loss scale. */
enum { AT_VERSION, AT_MODEL, AT_OPTIMISER, AT_COUNTERS, COUNTERS = 4, AT_SETTINGS = AT_COUNTERS + COUNTERS };

/* The checkpoint that the trainer would write now. Resuming compares a file with it. */
typedef struct checkpoint {
    lt_trainer *trainer;
    lt_zone zone;
    lt_stored *tensors;
    int tensor_count;
    lt_metadatum entries[MAX_ENTRIES];
    char texts[MAX_ENTRIES][LT_SETTING_BYTES];
    uint64_t inputs, targets; /* The hashes of their files, or 0 if they are not in files. */
    int entry_count;
    int data_entry;    /* The index at which the hashes of the data begin. */
    int machine_entry; /* The index at which the settings begin that change only the rounding. */
    int settings_end;  /* The index at which the entries of the loss scale begin. */
} checkpoint;

/* ---- Contents ---- */

#define ADD_ENTRY(self, name, ...)                                                                                     \
    do {                                                                                                               \
        char *text = (self)->texts[(self)->entry_count];                                                               \
        snprintf(text, sizeof *(self)->texts, __VA_ARGS__);                                                            \
        (self)->entries[(self)->entry_count++] = (lt_metadatum){name, text};                                           \
    } while (0)

/* Writes a decimal point, even if the caller's locale uses a comma. */
static void add_real(checkpoint *self, const char *name, double value) {
    ADD_ENTRY(self, name, "%.15g", value);
    char *comma = strchr(self->texts[self->entry_count - 1], ',');
    if (comma)
        *comma = '.';
}

static void add_losses(checkpoint *self) {
    const lt_trainer *trainer = self->trainer;
    char list[LT_SETTING_BYTES] = "";
    for (int i = 0; i < trainer->session->output_count; i++) {
        size_t length = strlen(list);
        snprintf(list + length, sizeof list - length, "%s%s", i ? ", " : "", lt_loss_text(trainer->objectives[i].loss));
    }
    ADD_ENTRY(self, "loss", "%s", list);
}

/* Adds the settings that the plan depends on. Another plan adds up in another order, and so rounds differently. */
static void add_machine(checkpoint *self) {
    static const char *const precisions[] = {"the model's", "fp32", "bf16", "fp16"};
    const lt_session *session = self->trainer->session;
    ADD_ENTRY(self, "lowtide", "%s", LT_VERSION);
    ADD_ENTRY(self, "instruction_set", "%s", lt_isa_name(session->machine.hardware.isa));
    ADD_ENTRY(self, "threads", "%d", session->machine.hardware.threads);
    if (session->asked_budget > 0)
        ADD_ENTRY(self, "budget", "%" PRId64, session->asked_budget);
    else
        ADD_ENTRY(self, "budget", "%s", session->asked_budget == LT_BUDGET_SMALLEST ? "min" : "free memory");
    ADD_ENTRY(self, "precision", "%s", precisions[session->options.precision]);
    ADD_ENTRY(self, "winograd", "%s", session->options.no_winograd ? "false" : "true");
    ADD_ENTRY(self, "spill", "%s", session->spill ? "true" : "false");
}

static void list_entries(checkpoint *self) {
    const lt_trainer *trainer = self->trainer;
    const lt_trainer_options *options = &trainer->options;
    ADD_ENTRY(self, "lowtide_checkpoint", "%d", VERSION);
    ADD_ENTRY(self, "model", "%016" PRIx64, trainer->fingerprint);
    ADD_ENTRY(self, "optimizer", "%s", lt_optimiser_text(options->optimizer));
    ADD_ENTRY(self, "steps", "%" PRId64, trainer->public_state.steps);
    ADD_ENTRY(self, "passes", "%" PRId64, trainer->passes);
    ADD_ENTRY(self, "epoch", "%" PRId64, trainer->sampler.epoch);
    ADD_ENTRY(self, "position", "%" PRId64, trainer->sampler.position);
    add_real(self, "rate", options->rate);
    add_real(self, "momentum", options->momentum);
    add_real(self, "beta1", options->beta1);
    add_real(self, "beta2", options->beta2);
    add_real(self, "epsilon", options->epsilon);
    add_real(self, "weight_decay", options->weight_decay);
    add_real(self, "clip_norm", options->clip_norm);
    ADD_ENTRY(self, "batch", "%" PRId64, options->batch);
    ADD_ENTRY(self, "seed", "%" PRIu64, options->seed);
    ADD_ENTRY(self, "shuffle", "%s", options->shuffle ? "true" : "false");
    ADD_ENTRY(self, "drop_last", "%s", options->drop_last ? "true" : "false");
    if (trainer->sampler.samples)
        ADD_ENTRY(self, "samples", "%" PRId64, trainer->sampler.samples);
    if (*trainer->schedule)
        ADD_ENTRY(self, "schedule", "%s", trainer->schedule);
    add_losses(self);
    self->data_entry = self->entry_count;
    if (self->inputs)
        ADD_ENTRY(self, "inputs", "%016" PRIx64, self->inputs);
    if (self->targets)
        ADD_ENTRY(self, "targets", "%016" PRIx64, self->targets);
    self->machine_entry = self->entry_count;
    add_machine(self);
    self->settings_end = self->entry_count;
    if (trainer->scale.used) {
        ADD_ENTRY(self, "loss_scale_exponent", "%d", trainer->scale.exponent);
        ADD_ENTRY(self, "loss_scale_steps", "%" PRId64, trainer->scale.steps);
    }
}

static lt_status add_tensor(checkpoint *self, const char *kind, lt_stored tensor, lt_error *error) {
    size_t size = strlen(kind) + strlen(tensor.name) + 2;
    char *name = LT_NEW(&self->zone, char, (int64_t)size);
    if (!name)
        return lt_out_of_memory(error);
    snprintf(name, size, "%s/%s", kind, tensor.name);
    tensor.name = name;
    self->tensors[self->tensor_count++] = tensor;
    return LT_OK;
}

static lt_status list_contents(checkpoint *self, lt_error *error) {
    lt_trainer *trainer = self->trainer;
    const lt_session *session = trainer->session;
    LT_TRY(lt_fingerprint_model(trainer, error));
    LT_TRY(lt_fingerprint_data(trainer, session->bindings, session->input_count, &self->inputs, error));
    LT_TRY(lt_fingerprint_data(trainer, session->targets, session->output_count, &self->targets, error));
    LT_TRY(lt_make_state(trainer, error));
    list_entries(self);
    int moments = lt_moment_count(&trainer->options);
    self->tensors = LT_NEW(&self->zone, lt_stored, (int64_t)trainer->parameters.count * (1 + moments));
    if (!self->tensors)
        return lt_out_of_memory(error);
    for (int i = 0; i < trainer->parameters.count; i++) {
        const lt_weight *weight = &trainer->weights[i];
        lt_stored tensor = lt_weight_values(trainer, i);
        if (!weight->info.frozen)
            LT_TRY(add_tensor(self, "weight", tensor, error));
        for (int m = 0; lt_weight_trains(weight) && m < moments; m++) {
            tensor.storage = lt_state_at(&trainer->state, weight->moments[m]);
            LT_TRY(add_tensor(self, lt_moment_name(&trainer->options, m), tensor, error));
        }
    }
    return LT_OK;
}

static lt_safetensors contents_of(const checkpoint *self) {
    return (lt_safetensors){self->tensors, self->tensor_count, self->entries, self->entry_count};
}

lt_status lt_checkpoint_bytes(lt_trainer *trainer, int64_t *bytes, lt_error *error) {
    checkpoint self = {.trainer = trainer, .zone.heap = &trainer->session->work};
    lt_status status = list_contents(&self, error);
    lt_safetensors contents = contents_of(&self);
    *bytes = lt_safetensors_bytes(&contents) + GROWTH_BYTES;
    lt_zone_release(&self.zone);
    return status;
}

lt_status lt_trainer_checkpoint(lt_trainer *trainer, const char *path, lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    LT_TRY(lt_check_trainer(trainer, error));
    LT_TRY(lt_lock_destination(trainer, path, &trainer->checkpoint, error));
    checkpoint self = {.trainer = trainer, .zone.heap = &trainer->session->work};
    lt_status status = list_contents(&self, error);
    lt_safetensors contents = contents_of(&self);
    if (status == LT_OK)
        status = lt_write_tensors(trainer, path, &contents, error);
    lt_zone_release(&self.zone);
    return status;
}

/* ---- Resuming ---- */

/* Returns -1 if the entry is missing or is not a count. */
static int64_t count_in(const lt_safetensors *found, const char *key) {
    const char *text = lt_safetensors_metadatum(found, key);
    if (!text || !*text || text[strspn(text, "0123456789")])
        return -1;
    long long count = strtoll(text, NULL, 10);
    return count > MAX_COUNTER ? -1 : count;
}

static const char *entry_in(const lt_safetensors *found, const lt_metadatum *entry) {
    const char *text = lt_safetensors_metadatum(found, entry->key);
    return text ? text : "not given";
}

/* A checkpoint from training without float16 has no loss scale, and gets the initial one. Returns false if the entries
 * are damaged. */
static bool read_scale(const lt_safetensors *found, lt_loss_scale *scale) {
    const char *text = lt_safetensors_metadatum(found, "loss_scale_exponent");
    char *end = NULL;
    long exponent = text ? strtol(text, &end, 10) : LT_FIRST_SCALE_EXPONENT;
    scale->exponent = (int)lt_clamp(exponent, -LT_MOST_SCALE_EXPONENT, LT_MOST_SCALE_EXPONENT);
    scale->steps = text ? count_in(found, "loss_scale_steps") : 0;
    return !text || (end > text && !*end && scale->exponent == exponent && scale->steps >= 0);
}

static lt_status check_entries(const checkpoint *self, const lt_safetensors *found, lt_error *error) {
    const lt_metadatum *entries = self->entries;
    int64_t version = count_in(found, entries[AT_VERSION].key);
    if (version < 1)
        return lt_fail(error, LT_ERROR_DATA, "it is a safetensors file, but no checkpoint of lowtide's");
    if (version > VERSION)
        return lt_fail(error, LT_ERROR_DATA,
                       "the checkpoint has version %" PRId64 " of the format, and lowtide " LT_VERSION
                       " reads up to %d; use a newer lowtide",
                       version, VERSION);
    if (strcmp(entry_in(found, &entries[AT_MODEL]), entries[AT_MODEL].value) != 0)
        return lt_fail(error, LT_ERROR_DATA, "the checkpoint is of another model than %s",
                       lt_session_model_path(self->trainer->session));
    if (strcmp(entry_in(found, &entries[AT_OPTIMISER]), entries[AT_OPTIMISER].value) != 0)
        return lt_fail(error, LT_ERROR_DATA, "the checkpoint's optimiser is %.50s, not %s",
                       entry_in(found, &entries[AT_OPTIMISER]), entries[AT_OPTIMISER].value);
    for (int i = AT_COUNTERS; i < AT_SETTINGS; i++)
        if (count_in(found, entries[i].key) < 0)
            return lt_fail(error, LT_ERROR_DATA, "the checkpoint is damaged: its '%s' is no count", entries[i].key);
    if (!read_scale(found, &(lt_loss_scale){0}))
        return lt_fail(error, LT_ERROR_DATA, "the checkpoint is damaged: its scale of the loss is out of range");
    return LT_OK;
}

static lt_status check_tensors(const checkpoint *self, const lt_safetensors *found, lt_error *error) {
    static const char advice[] = "was it made with other frozen weights, or another momentum?";
    for (const lt_stored *wanted = self->tensors; wanted < self->tensors + self->tensor_count; wanted++) {
        const lt_stored *tensor = lt_safetensors_tensor(found, wanted->name);
        if (!tensor)
            return lt_fail(error, LT_ERROR_DATA, "the checkpoint lacks '%.300s'; %s", wanted->name, advice);
        if (tensor->dtype != LT_F32 || !lt_shape_equal(&tensor->shape, &wanted->shape))
            return lt_fail(error, LT_ERROR_DATA, "the checkpoint is damaged: '%.300s' is not float32 of shape %s",
                           wanted->name, lt_shape_text(&wanted->shape).text);
    }
    if (found->tensor_count != self->tensor_count)
        return lt_fail(error, LT_ERROR_DATA, "the checkpoint has %d tensors where %d are expected; %s",
                       found->tensor_count, self->tensor_count, advice);
    return LT_OK;
}

static lt_status restore(const checkpoint *self, const lt_safetensors *found, lt_error *error) {
    lt_trainer *trainer = self->trainer;
    lt_trainer_state *state = &trainer->public_state;
    state->damaged = true;
    for (const lt_stored *place = self->tensors; place < self->tensors + self->tensor_count; place++)
        LT_TRY(
            lt_stored_copy(lt_safetensors_tensor(found, place->name), LT_F32, &place->storage, trainer->buffer, error));
    state->damaged = false;
    int64_t *counters[COUNTERS] = {&state->steps, &trainer->passes, &state->epoch, &state->position};
    for (int i = 0; i < COUNTERS; i++)
        *counters[i] = count_in(found, self->entries[AT_COUNTERS + i].key);
    read_scale(found, &trainer->scale);
    trainer->sampler.epoch = state->epoch;
    trainer->sampler.position = state->position;
    trainer->valid_from = trainer->passes + 1;
    trainer->saved_pass = 0;
    return LT_OK;
}

static void warn_of_changes(const checkpoint *self, const lt_safetensors *found, const char *path) {
    for (int i = AT_SETTINGS; i < self->settings_end; i++) {
        const lt_metadatum *entry = &self->entries[i];
        const char *before = lt_safetensors_metadatum(found, entry->key);
        if (!before || strcmp(before, entry->value) == 0)
            continue;
        if (i >= self->data_entry && i < self->machine_entry)
            lt_session_warn(self->trainer->session,
                            "%.600s: the checkpoint was made with other data: the %s differ. Its weights train on with "
                            "the new data; to start anew, name another checkpoint",
                            path, entry->key);
        else
            lt_session_warn(self->trainer->session,
                            "%.600s: '%s' was %.100s in the checkpoint, and is %s from now on%s", path, entry->key,
                            before, entry->value, i < self->machine_entry ? "" : ", which may round differently");
    }
}

static lt_status resume(checkpoint *self, const lt_file *file, lt_error *error) {
    lt_safetensors found;
    LT_TRY(lt_safetensors_read(file, &self->zone, &found, error));
    LT_TRY(list_contents(self, error));
    if (check_entries(self, &found, error) != LT_OK || check_tensors(self, &found, error) != LT_OK)
        return lt_error_context(error, "%s", lt_file_path(file));
    warn_of_changes(self, &found, lt_file_path(file));
    return restore(self, &found, error);
}

lt_status lt_trainer_resume(lt_trainer *trainer, const char *path, lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    if (!trainer || !path)
        return lt_fail(error, LT_ERROR_USAGE, "lt_trainer_resume needs a trainer and a path");
    checkpoint self = {.trainer = trainer, .zone.heap = &trainer->session->work};
    lt_file *file;
    lt_status status = lt_file_open(&self.zone, path, &file, error);
    if (status == LT_OK)
        status = resume(&self, file, error);
    lt_file_close(file);
    lt_zone_release(&self.zone);
    return status;
}
