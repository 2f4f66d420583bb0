/* Checks and keeps what the caller asks to be done to inputs and outputs, and works out how they then look. */
#include "formats/onnx/processing.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "formats/axes.h"

#define MAX_CHANNEL_VALUES 65536
#define MAX_MULTIPLE 65536

/* ---- The caller's view ---- */

static void move_declared_axis(lt_declared *tensor, int from, int to) {
    int64_t size = tensor->shape.dims[from];
    const char *name = tensor->axis_names[from];
    for (int axis = from, step = from < to ? 1 : -1; axis != to; axis += step) {
        tensor->shape.dims[axis] = tensor->shape.dims[axis + step];
        tensor->axis_names[axis] = tensor->axis_names[axis + step];
    }
    tensor->shape.dims[to] = size;
    tensor->axis_names[to] = name;
}

static lt_declared as_seen(const lt_model *model, int slot, bool may_be_cropped) {
    lt_declared seen = *lt_declared_at(model, slot);
    int rank = seen.shape.rank;
    lt_axis_roles roles = lt_model_roles(model, slot, rank);
    bool argmax = model->processing[slot].argmax;
    int channels = argmax ? lt_class_axis(roles, rank) : roles.channels;
    for (int axis = 0; may_be_cropped && axis < rank; axis++)
        if (lt_is_spatial(roles, axis) || roles.certainty == LT_AXES_UNKNOWN)
            seen.shape.dims[axis] = -1;
    if (argmax)
        seen.dtype = lt_label_type(channels == LT_NO_CHANNELS ? 0 : seen.shape.dims[channels]);
    if (channels == LT_NO_CHANNELS)
        return seen;
    move_declared_axis(&seen, channels, argmax ? rank - 1 : lt_caller_roles(model, slot, rank).channels);
    seen.shape.rank -= argmax;
    return seen;
}

static void update_view(lt_model *model) {
    bool pads = false;
    for (int slot = 0; slot < lt_port_count(model); slot++) {
        pads |= model->processing[slot].pad_to > 0;
        model->seen[slot] = as_seen(model, slot, pads && slot >= model->graph.input_count);
    }
}

/* Surveys the axes at the first call. */
static lt_status prepare(lt_model *model, lt_error *error) {
    if (model->processing)
        return LT_OK;
    model->seen = LT_NEW(&model->zone, lt_declared, lt_port_count(model));
    lt_processing *processing = LT_NEW(&model->zone, lt_processing, lt_port_count(model));
    if (!model->seen || !processing)
        return lt_out_of_memory(error);
    LT_TRY(lt_survey_axes(model, processing, error));
    model->processing = processing;
    update_view(model);
    return LT_OK;
}

/* ---- Which tensors a setting suits ---- */

/* A tensor whose axes are not known yet is given the benefit of the doubt. If they stay so, the run is refused. */
typedef bool (*suitability)(const lt_model *model, int slot, bool named);

static bool is_open(const lt_model *model, int slot) {
    const lt_processing *found = &model->processing[slot];
    return found->roles.certainty == LT_AXES_UNKNOWN ||
           (found->provisional && lt_declared_at(model, slot)->shape.rank < 0);
}

/* Beside an image, a list of boxes or of words has channels too. But it is no image, unless it is named. */
static bool takes_layout(const lt_model *model, int slot, bool named) {
    const lt_processing *own = &model->processing[slot], *image = &model->processing[lt_main_input(model)];
    bool is_flatter = own->rank < 3 || lt_spatial_count(own->roles) < lt_spatial_count(image->roles);
    bool is_list = own->rank >= 0 && own->rank < image->rank && is_flatter;
    return (named || !is_list) && (is_open(model, slot) || lt_is_image(own->roles));
}

static bool takes_normalising(const lt_model *model, int slot, bool named) {
    const lt_declared *input = &model->inputs[slot];
    bool like_main = input->shape.rank == model->inputs[lt_main_input(model)].shape.rank;
    return lt_dtype_is_float(input->dtype) && (named || like_main || takes_layout(model, slot, named));
}

static int64_t spatial_size(const lt_model *model, int input, int number) {
    const lt_processing *found = &model->processing[input];
    return lt_declared_with_rank(model, input, found->rank).dims[lt_spatial_axis(found->roles, number)];
}

/* A mask is padded with its image, and a list of points is not. */
static bool takes_padding(const lt_model *model, int slot, bool named) {
    int leading = lt_main_input(model), count = lt_spatial_count(model->processing[slot].roles);
    bool alike = count > 0 && (named || count == lt_spatial_count(model->processing[leading].roles));
    for (int i = 0; alike && !named && i < count; i++)
        alike = spatial_size(model, slot, i) == spatial_size(model, leading, i);
    return alike || takes_layout(model, slot, named);
}

static bool takes_argmax(const lt_model *model, int slot, bool named) {
    const lt_processing *found = &model->processing[slot];
    int channels = lt_class_axis(found->roles, found->rank);
    bool has_classes =
        channels != LT_NO_CHANNELS && lt_declared_with_rank(model, slot, found->rank).dims[channels] != 1;
    const lt_declared *output = lt_declared_at(model, slot);
    bool scores = lt_dtype_is_float(output->dtype) && output->shape.rank != 1;
    return (is_open(model, slot) || has_classes) && (named || scores);
}

/* The slots that a call is for. */
typedef struct choice {
    int first, end;
    bool named;
    const char *noun;
} choice;

static choice choose(int index, int first, int count, const char *noun) {
    return index == LT_EVERY_TENSOR ? (choice){first, first + count, false, noun}
                                    : (choice){first + index, first + index + 1, true, noun};
}

static lt_status require_some(const lt_model *model, choice chosen, suitability suits, const char *need,
                              lt_error *error) {
    for (int slot = chosen.first; slot < chosen.end; slot++)
        if (suits(model, slot, chosen.named))
            return LT_OK;
    const char *path = lt_file_path(model->files[0]);
    if (!chosen.named)
        return lt_fail(error, LT_ERROR_USAGE, "%.400s: %s, which no %s has", path, need, chosen.noun);
    return lt_fail(error, LT_ERROR_USAGE, "%.400s: %s, which %s '%.200s' lacks", path, need, chosen.noun,
                   lt_declared_at(model, chosen.first)->name);
}

/* ---- Settings ---- */

static lt_status check_layout(lt_tensor_layout layout, lt_error *error) {
    return (unsigned)layout <= LT_CHANNELS_LAST ? LT_OK
                                                : lt_fail(error, LT_ERROR_USAGE, "%d is no layout", (int)layout);
}

/* Replaces the caller's values with a copy. */
static lt_status keep_values(lt_model *model, const char *name, bool factor, lt_channel_values *list, lt_error *error) {
    if (list->count == 0)
        return LT_OK;
    if (list->count < 0 || list->count > MAX_CHANNEL_VALUES || !list->values)
        return lt_fail(error, LT_ERROR_USAGE, "the %s takes from 1 to %d values", name, MAX_CHANNEL_VALUES);
    for (const double *value = list->values; value < list->values + list->count; value++)
        if (!(fabs(*value) <= FLT_MAX) || (factor && fabs(*value) < FLT_MIN))
            return lt_fail(error, LT_ERROR_USAGE, "the %s cannot be %g", name, *value);
    list->values = lt_zone_copy(&model->zone, list->values, (size_t)list->count * sizeof(double));
    return list->values ? LT_OK : lt_out_of_memory(error);
}

static lt_status check_input(const lt_model *model, choice chosen, const lt_input_processing *asked, lt_error *error) {
    LT_TRY(check_layout(asked->layout, error));
    if (asked->pad_to < 0 || asked->pad_to > MAX_MULTIPLE)
        return lt_fail(error, LT_ERROR_USAGE, "padding is to a multiple of 1 to %d", MAX_MULTIPLE);
    if (asked->layout && chosen.named)
        LT_TRY(require_some(model, chosen, takes_layout, "a layout needs channel and spatial axes", error));
    if (asked->pad_to)
        LT_TRY(require_some(model, chosen, takes_padding, "padding needs spatial axes", error));
    if (asked->scale.count || asked->mean.count || asked->std.count)
        LT_TRY(require_some(model, chosen, takes_normalising, "scale, mean and std need a floating-point type", error));
    return LT_OK;
}

lt_status lt_model_process_input(lt_model *model, int index, lt_input_processing asked, lt_error *error) {
    choice chosen = choose(index, 0, model->graph.input_count, "input");
    LT_TRY(prepare(model, error));
    LT_TRY(check_input(model, chosen, &asked, error));
    LT_TRY(keep_values(model, "scale", true, &asked.scale, error));
    LT_TRY(keep_values(model, "mean", false, &asked.mean, error));
    LT_TRY(keep_values(model, "std", true, &asked.std, error));
    for (int slot = chosen.first; slot < chosen.end; slot++) {
        lt_processing *kept = &model->processing[slot];
        if (asked.layout && takes_layout(model, slot, chosen.named))
            kept->layout = asked.layout;
        if (asked.pad_to && takes_padding(model, slot, chosen.named))
            kept->pad_to = asked.pad_to;
        if (!takes_normalising(model, slot, chosen.named))
            continue;
        kept->scale = asked.scale.count ? asked.scale : kept->scale;
        kept->mean = asked.mean.count ? asked.mean : kept->mean;
        kept->std = asked.std.count ? asked.std : kept->std;
    }
    update_view(model);
    return LT_OK;
}

lt_status lt_model_process_output(lt_model *model, int index, lt_output_processing asked, lt_error *error) {
    choice chosen = choose(index, model->graph.input_count, model->graph.output_count, "output");
    LT_TRY(prepare(model, error));
    LT_TRY(check_layout(asked.layout, error));
    if (asked.argmax)
        LT_TRY(require_some(model, chosen, takes_argmax, "argmax needs scores in two or more channels", error));
    for (int slot = chosen.first; slot < chosen.end; slot++) {
        if (asked.layout && takes_layout(model, slot, chosen.named))
            model->processing[slot].layout = asked.layout;
        model->processing[slot].narrow_labels |= asked.narrow_labels;
        model->processing[slot].argmax |= asked.argmax && takes_argmax(model, slot, chosen.named);
    }
    update_view(model);
    return LT_OK;
}

/* ---- Axes ---- */

static bool has_axis(const lt_model *model, int slot, int axis) {
    int rank = model->processing[slot].rank;
    rank = rank < 0 || lt_declared_at(model, slot)->shape.rank < 0 ? LT_MAX_RANK : rank;
    return -rank <= axis && axis < rank;
}

static bool is_meant(const lt_model *model, int slot, const char *name) {
    return !name || strcmp(lt_declared_at(model, slot)->name, name) == 0;
}

static lt_status check_channel_axis(const lt_model *model, const char *name, int axis, lt_error *error) {
    bool exists = false;
    for (int slot = 0; slot < lt_port_count(model); slot++) {
        if (is_meant(model, slot, name) && has_axis(model, slot, axis))
            return LT_OK;
        exists |= is_meant(model, slot, name);
    }
    const char *path = lt_file_path(model->files[0]);
    if (!name)
        return lt_fail(error, LT_ERROR_USAGE, "%.400s: no input or output has an axis %d for its channels", path, axis);
    if (!exists)
        return lt_fail(error, LT_ERROR_USAGE, "%.400s: no input or output is named '%.200s'", path, name);
    return lt_fail(error, LT_ERROR_USAGE, "%.400s: '%.200s' has no axis %d for its channels", path, name, axis);
}

lt_status lt_model_set_channel_axis(lt_model *model, const char *name, int axis, lt_error *error) {
    LT_TRY(prepare(model, error));
    LT_TRY(check_channel_axis(model, name, axis, error));
    size_t bytes = (size_t)lt_port_count(model) * sizeof(lt_processing);
    lt_zone zone = {.heap = model->zone.heap};
    lt_processing *changed = lt_zone_copy(&zone, model->processing, bytes);
    if (!changed)
        return lt_out_of_memory(error);
    for (int slot = 0; slot < lt_port_count(model); slot++)
        if (is_meant(model, slot, name) && (name || !changed[slot].choice.named))
            changed[slot].choice = (lt_axis_choice){axis, true, name != NULL};
    lt_status status = lt_survey_axes(model, changed, error);
    if (status == LT_OK)
        memcpy(model->processing, changed, bytes);
    lt_zone_release(&zone);
    update_view(model);
    return status;
}

lt_status lt_model_axes(lt_model *model, int slot, lt_tensor_axes *axes, lt_error *error) {
    LT_TRY(prepare(model, error));
    const lt_processing *found = &model->processing[slot];
    *axes = (lt_tensor_axes){found->rank, found->roles.channels, found->roles.spatial};
    return LT_OK;
}
