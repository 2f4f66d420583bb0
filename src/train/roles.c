#include "train/roles.h"

#include <stdio.h>
#include <string.h>

#define HOW_TO_EXPORT "write the model with lowtide.torch.export"
#define MOST_NAMES 4 /* A message lists at most this many tensors. */

/* A tensor that no gradient reaches stays as it is, whatever its role. */
static bool would_change(const lt_trainer *trainer, int index) {
    const lt_weight *weight = &trainer->weights[index];
    return !weight->info.frozen && (trainer->step.weights[index].reached || weight->new_statistic);
}

static lt_status check_parameter(const lt_parameter *parameter, lt_error *error) {
    if (parameter->role == LT_ROLE_FOLDED)
        return lt_fail(error, LT_ERROR_DATA,
                       "the exporter has folded weights, or a BatchNorm, into '%.300s', so training it would not train "
                       "the module; " HOW_TO_EXPORT ", or keep that tensor as it is with --freeze",
                       parameter->tensor.name);
    if (parameter->tensor.dtype == LT_F64)
        return lt_fail(error, LT_ERROR_DATA,
                       "'%.300s' is float64, and trained weights are kept in float32; export the model in float32",
                       parameter->tensor.name);
    return LT_OK;
}

static lt_status check_doubts(const lt_trainer *trainer, lt_error *error) {
    char names[MOST_NAMES * 110] = "";
    int count = 0;
    for (int i = 0; i < trainer->parameters.count; i++) {
        const lt_weight *weight = &trainer->weights[i];
        if (!weight->info.in_doubt || !would_change(trainer, i) || ++count > MOST_NAMES)
            continue;
        size_t length = strlen(names);
        snprintf(names + length, sizeof names - length, "%s'%.100s'", length ? ", " : "", weight->info.name);
    }
    if (count == 0)
        return LT_OK;
    if (count > MOST_NAMES)
        snprintf(names + strlen(names), sizeof names - strlen(names), " and %d more", count - MOST_NAMES);
    return lt_fail(error, LT_ERROR_DATA,
                   "the file does not say whether %s %s; name parameters with --unfreeze and the rest with --freeze, "
                   "or " HOW_TO_EXPORT,
                   names, count == 1 ? "is a parameter or a buffer" : "are parameters or buffers");
}

static lt_status check_roles(const lt_trainer *trainer, lt_error *error) {
    const lt_parameters *parameters = &trainer->parameters;
    if (parameters->flaw)
        return lt_fail(error, LT_ERROR_DATA, "%s, so training the file would not train the module; " HOW_TO_EXPORT,
                       parameters->flaw);
    for (int i = 0; i < parameters->count; i++)
        if (would_change(trainer, i))
            LT_TRY(check_parameter(&parameters->items[i], error));
    return check_doubts(trainer, error);
}

lt_status lt_check_roles(const lt_trainer *trainer, lt_error *error) {
    if (trainer->options.optimizer == LT_OPTIMIZER_NONE || check_roles(trainer, error) == LT_OK)
        return LT_OK;
    return lt_error_context(error, "%s", lt_session_model_path(trainer->session));
}
