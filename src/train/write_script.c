/* lt_write_script: plans a forward and a backward pass for the script backend, and writes the plan's steps out. Another
 * program replays them on its own tensors, so nothing is bound or run here. */
#include <string.h>

#include "backends/script/backend.h"
#include "backends/script/write.h"
#include "base/options.h"
#include "formats/open.h"
#include "session/promise.h"
#include "train/step_plan.h"

/* ---- Describing the step ---- */

static bool is_listed(const char *const *names, const char *name) {
    for (; names && *names; names++)
        if (strcmp(*names, name) == 0)
            return true;
    return false;
}

static lt_dtype gradient_type(const lt_tensor_info *tensor) {
    return tensor->dtype == LT_F64 ? LT_F64 : LT_F32;
}

static lt_status describe_inputs(lt_step_spec *spec, const lt_script_options *options, lt_error *error) {
    lt_session *session = spec->session;
    for (int i = 0; i < session->input_count; i++) {
        const lt_tensor_info *input = lt_session_input(session, i);
        if (input->shape.rank < 0 || !lt_shape_valid(&input->shape))
            return lt_fail(error, LT_ERROR_DATA, "%.400s: a script needs fixed shapes, and input '%.200s' has none",
                           lt_session_model_path(session), input->name);
        session->given[i] = (lt_given){.dtype = input->dtype, .shape = input->shape, .in_memory = true};
        spec->inputs[i] = (lt_step_input){is_listed(options->gradients, input->name), gradient_type(input)};
    }
    return LT_OK;
}

static lt_status describe_step(lt_step_spec *spec, const lt_script_options *options, lt_error *error) {
    spec->kind = options->gradients && *options->gradients ? LT_STEP_SPLIT : LT_STEP_FORWARD_ONLY;
    for (int i = 0; i < spec->session->output_count; i++) {
        const lt_tensor_info *output = lt_session_output(spec->session, i);
        spec->outputs[i] = (lt_step_output){.wanted = true,
                                            .unused = is_listed(options->unused_outputs, output->name),
                                            .gradient_dtype = gradient_type(output)};
    }
    for (int i = 0; i < spec->parameters->count; i++) {
        const lt_parameter *parameter = &spec->parameters->items[i];
        bool given = is_listed(options->weights, parameter->tensor.name);
        bool changes = parameter->role == LT_ROLE_STATISTIC || is_listed(options->gradients, parameter->tensor.name);
        spec->weights[i] = (lt_step_weight){
            .has_slot = given, .in_memory = given, .frozen = !given || !changes || lt_is_frozen_in_model(parameter)};
    }
    return describe_inputs(spec, options, error);
}

/* ---- Writing ---- */

static void name_slot(lt_describer *to, const char *role, const char *name) {
    to->word(to, "role", role);
    to->numbers(to, "name", LT_U8, name, (int64_t)strlen(name));
}

/* Tells the replayer which of its tensors a slot stands for. */
static void describe_slot(const void *context, int slot, lt_describer *to) {
    const lt_step_spec *spec = context;
    const lt_session *session = spec->session;
    const lt_step_slots *first = &spec->slot;
    if (slot >= first->weight_results) {
        const lt_parameter *parameter = &spec->parameters->items[slot - first->weight_results];
        name_slot(to, parameter->role == LT_ROLE_STATISTIC ? "statistic" : "gradient", parameter->tensor.name);
    } else if (slot >= first->weights) {
        name_slot(to, "given", spec->parameters->items[slot - first->weights].tensor.name);
    } else if (slot >= first->input_gradients) {
        name_slot(to, "gradient", lt_session_input(session, slot - first->input_gradients)->name);
    } else if (slot >= first->targets) {
        name_slot(to, "output_gradient", lt_session_output(session, slot - first->targets)->name);
    } else if (slot == first->seed) {
        name_slot(to, "seed", "");
    } else {
        name_slot(to, slot < session->input_count ? "given" : "output", session->bindings[slot].declared.name);
    }
}

static lt_status write_plan(const lt_step_spec *spec, lt_prepared *prepared, const lt_script_options *options,
                            lt_error *error) {
    lt_session *session = spec->session;
    lt_scripting scripting = {.write = options->write,
                              .user = options->user,
                              .describe_slot = describe_slot,
                              .context = spec,
                              .planned_bytes = session->summary.planned_bytes};
    session->cache.in_use = prepared; /* Writing allocates, which must not evict the plan. */
    lt_status status = lt_script_plan(prepared->plan, &scripting, &session->work, error);
    session->cache.in_use = NULL;
    return status;
}

static lt_status plan_and_write(lt_session *session, const lt_script_options *options, lt_error *error) {
    lt_parameters parameters;
    lt_step_spec spec;
    session->machine.backend = &lt_script_backend;
    LT_TRY(lt_model_parameters(session->model, &session->zone, &parameters, error));
    LT_TRY(lt_step_spec_init(&spec, session, &parameters, error));
    session->loading_bytes = session->work.peak;
    LT_TRY(describe_step(&spec, options, error));

    lt_memory_estimate estimate;
    LT_TRY(lt_promise_step(&spec, NULL, &estimate, error));
    lt_prepare_options real = lt_real_run_options(&estimate, NULL);
    lt_prepared *prepared;
    LT_TRY(lt_prepare_step(&spec, &real, &prepared, error));
    return write_plan(&spec, prepared, options, error);
}

static lt_status settle_session_options(lt_session_options *options, const lt_session_options *given, lt_error *error) {
    LT_TRY(lt_copy_options(options, sizeof *options, given, error));
    if (options->spill_directory)
        return lt_fail(error, LT_ERROR_USAGE, "a plan for a GPU cannot spill: leave the spill directory out");
    options->size = sizeof *options;
    options->device = NULL; /* The script backend takes the place of the default one. */
    options->gpu_profile = NULL;
    options->host_budget_bytes = 0;
    options->device_memory = options->device_callbacks = false;
    options->cuda_stream = NULL;
    options->device_allocate = NULL;
    options->device_free = NULL;
    options->threads = 1;
    /* Gradients in float16 need a loss scale, which only a running trainer can find. */
    if (options->precision == LT_PRECISION_FP16)
        options->precision = LT_PRECISION_BF16;
    options->single_run = true;
    options->warn = NULL; /* The caller has chosen the model's mode, so there is nothing to warn of. */
    return LT_OK;
}

lt_status lt_write_script_from(const lt_model_source *source, const lt_session_options *session_options,
                               const lt_script_options *options, lt_error *error) {
    lt_error ignored;
    error = error ? error : &ignored;
    lt_script_options script;
    lt_session_options settled;
    lt_session *session;
    LT_TRY(lt_copy_options(&script, sizeof script, options, error));
    if (!script.write)
        return lt_fail(error, LT_ERROR_USAGE, "lt_write_script needs a callback that writes");
    LT_TRY(settle_session_options(&settled, session_options, error));
    LT_TRY(lt_session_open_from(source, &settled, &session, error));
    lt_status status = plan_and_write(session, &script, error);
    if (script.min_bytes)
        *script.min_bytes = session->summary.min_bytes;
    lt_session_close(session);
    return status;
}

lt_status lt_write_script(const char *model_path, const lt_session_options *session_options,
                          const lt_script_options *options, lt_error *error) {
    return lt_write_script_from(LT_MODEL_AT(model_path), session_options, options, error);
}
