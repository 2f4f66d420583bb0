/* Plans a forward and a backward pass for a replayer. A trainer does the planning, and never runs. */
#include <string.h>

#include "backends/script/backend.h"
#include "backends/script/write.h"
#include "train/trainer.h"

typedef struct scripter {
    lt_trainer *trainer;
    lt_script_options options;
    float stand_in; /* every tensor is bound here, since a plan only asks whether one is in memory */
} scripter;

static bool is_listed(const char *const *names, const char *name) {
    for (; names && *names; names++)
        if (strcmp(*names, name) == 0)
            return true;
    return false;
}

static lt_dtype gradient_type(const lt_tensor_info *tensor) {
    return tensor->dtype == LT_F64 ? LT_F64 : LT_F32;
}

static lt_status bind_stand_ins(scripter *self, lt_error *error) {
    lt_trainer *trainer = self->trainer;
    lt_session *session = trainer->session;
    for (int i = 0; i < session->input_count; i++) {
        lt_binding *input = &session->bindings[i];
        if (input->declared.shape.rank < 0 || !lt_shape_valid(&input->declared.shape))
            return lt_fail(error, LT_ERROR_DATA, "%.400s: a script needs fixed shapes, and input '%.200s' has none",
                           lt_session_model_path(session), input->declared.name);
        input->to = LT_TO_MEMORY;
        input->actual = input->declared;
        trainer->input_gradients[i].data =
            is_listed(self->options.gradients, input->declared.name) ? &self->stand_in : NULL;
        trainer->input_gradients[i].dtype = gradient_type(&input->declared);
    }
    for (int i = 0; i < session->output_count; i++) {
        trainer->goals[i].unused = is_listed(self->options.unused_outputs, lt_session_output(session, i)->name);
        trainer->goals[i].gradient.dtype = gradient_type(lt_session_output(session, i));
    }
    for (lt_weight *weight = trainer->weights; weight < trainer->weights + trainer->parameters.count; weight++) {
        bool given = is_listed(self->options.weights, weight->info.name);
        weight->memory = given ? &self->stand_in : NULL;
        weight->info.frozen |=
            !given || !(weight->info.statistic || is_listed(self->options.gradients, weight->info.name));
    }
    return LT_OK;
}

static void describe(lt_describer *to, const char *role, const char *name) {
    to->word(to, "role", role);
    to->numbers(to, "name", LT_U8, name, (int64_t)strlen(name));
}

static void describe_slot(const void *context, int slot, lt_describer *to) {
    const lt_trainer *trainer = context;
    const lt_session *session = trainer->session;
    const lt_trainer_slots *first = &trainer->slot;
    if (slot >= first->results) {
        const lt_weight_info *weight = &trainer->weights[slot - first->results].info;
        describe(to, weight->statistic ? "statistic" : "gradient", weight->name);
    } else if (slot >= first->weights) {
        describe(to, "given", trainer->weights[slot - first->weights].info.name);
    } else if (slot >= first->input_gradients) {
        describe(to, "gradient", lt_session_input(session, slot - first->input_gradients)->name);
    } else if (slot >= first->goals) {
        describe(to, "output_gradient", lt_session_output(session, slot - first->goals)->name);
    } else if (slot == first->seed) {
        describe(to, "seed", "");
    } else {
        describe(to, slot < session->input_count ? "given" : "output", session->bindings[slot].declared.name);
    }
}

static lt_status plan_and_write(scripter *self, lt_error *error) {
    lt_trainer *trainer = self->trainer;
    lt_session *session = trainer->session;
    session->machine.backend = &lt_script_backend;
    trainer->job = self->options.gradients && *self->options.gradients ? LT_FORWARD_FIRST : LT_FORWARD_ONLY;
    LT_TRY(bind_stand_ins(self, error));
    lt_memory_estimate estimate;
    LT_TRY(lt_promise_step(&trainer->purpose, &estimate, error));

    /* The promise leaves its plan in the cache. Nothing is allocated on the device for the plan's own bytes. */
    lt_cache *cache = &session->cache;
    cache->in_use = cache->phases;
    if (!cache->in_use)
        return lt_out_of_memory(error);
    lt_scripting scripting = {.write = self->options.write,
                              .user = self->options.user,
                              .describe_slot = describe_slot,
                              .context = trainer,
                              .planned_bytes = session->summary.planned_bytes};
    lt_status status = lt_script_plan(cache->in_use->plan, &scripting, &session->work, error);
    cache->in_use = NULL;
    if (scripting.failed_layer != LT_NO_LAYER)
        lt_error_context(error, "%s: node '%s' (%s)", lt_session_model_path(session),
                         lt_model_layer_name(session->model, scripting.failed_layer),
                         lt_model_layer_type(session->model, scripting.failed_layer));
    return status;
}

lt_status lt_write_script(const lt_model_source *source, const lt_session_options *session_options,
                          const lt_script_options *options, lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    scripter self = {0};
    lt_session_options terms;
    LT_TRY(lt_copy_options(&self.options, sizeof self.options, options, error));
    LT_TRY(lt_copy_options(&terms, sizeof terms, session_options, error));
    if (!self.options.write)
        return lt_fail(error, LT_ERROR_USAGE, "lt_write_script needs a callback that writes");
    if (terms.spill_directory)
        return lt_fail(error, LT_ERROR_USAGE, "a plan for a GPU cannot spill: leave the spill directory out");
    terms.size = sizeof terms;
    terms.threads = 1;
    if (terms.precision == LT_PRECISION_FP16) /* whose gradients need a scale that only a running trainer finds */
        terms.precision = LT_PRECISION_BF16;
    terms.single_run = true;
    terms.warn = NULL; /* a model in evaluation mode is as welcome here as any */
    LT_TRY(lt_trainer_open_from(source, &terms, NULL, &self.trainer, error));
    lt_status status = plan_and_write(&self, error);
    if (self.options.min_bytes)
        *self.options.min_bytes = self.trainer->session->summary.min_bytes;
    lt_close_files(self.trainer->session);
    lt_trainer_close(self.trainer);
    return status;
}
