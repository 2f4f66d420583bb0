#include "passes/processing/settings.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "passes/processing/axis_survey.h"
#include "passes/processing/nodes.h"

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

static lt_declared as_seen(const lt_processing *processing, int slot, bool may_be_cropped) {
    lt_declared seen = *lt_declared_at(processing->model, slot);
    int rank = seen.shape.rank;
    lt_axis_roles roles = lt_model_roles(processing, slot, rank);
    bool argmax = processing->ports[slot].argmax;
    int channels = argmax ? lt_class_axis(roles, rank) : roles.channels;
    for (int axis = 0; may_be_cropped && axis < rank; axis++)
        if (lt_is_spatial(roles, axis) || roles.certainty == LT_AXES_UNKNOWN)
            seen.shape.dims[axis] = -1;
    if (argmax) {
        seen.dtype = lt_label_type(channels == LT_NO_CHANNELS ? 0 : seen.shape.dims[channels]);
        seen.form = NULL; /* a list of maps becomes the column of each map's best key */
    }
    if (channels == LT_NO_CHANNELS)
        return seen;
    move_declared_axis(&seen, channels, argmax ? rank - 1 : lt_caller_roles(processing, slot, rank).channels);
    seen.shape.rank -= argmax;
    return seen;
}

static void update_view(lt_processing *processing) {
    bool pads = false;
    for (int slot = 0; slot < lt_port_count(processing->model); slot++) {
        pads |= processing->ports[slot].pad_to > 0;
        processing->seen[slot] = as_seen(processing, slot, pads && slot >= processing->model->input_count);
    }
}

/* Allocates the settings and surveys the axes, unless an earlier call has. */
static lt_status prepare(lt_processing *processing, lt_error *error) {
    if (processing->ports)
        return LT_OK;
    processing->seen = LT_NEW(processing->zone, lt_declared, lt_port_count(processing->model));
    lt_port_processing *ports = LT_NEW(processing->zone, lt_port_processing, lt_port_count(processing->model));
    if (!processing->seen || !ports)
        return lt_out_of_memory(error);
    LT_TRY(lt_survey_axes(processing->model, processing->zone->heap, ports, error));
    processing->ports = ports;
    update_view(processing);
    return LT_OK;
}

/* ---- Which tensors a setting suits ---- */

/* Whether a setting suits a tensor. `named` is true if the caller has singled the tensor out. A tensor whose axes are
 * not known yet gets the benefit of the doubt; if they stay unknown, the run is refused. */
typedef bool (*suitability)(const lt_processing *processing, int slot, bool named);

static bool is_plain(const lt_processing *processing, int slot) {
    return !lt_declared_at(processing->model, slot)->form;
}

static bool is_open(const lt_processing *processing, int slot) {
    const lt_port_processing *found = &processing->ports[slot];
    return found->roles.certainty == LT_AXES_UNKNOWN ||
           (found->provisional && lt_declared_at(processing->model, slot)->shape.rank < 0);
}

/* In a model that also takes an image, a list of boxes or of words has channels too. But a layout applies to it only if
 * the caller names it. */
static bool takes_layout(const lt_processing *processing, int slot, bool named) {
    const lt_port_processing *own = &processing->ports[slot],
                             *image = &processing->ports[lt_main_input(processing->model)];
    bool is_flatter = own->rank < 3 || lt_spatial_count(own->roles) < lt_spatial_count(image->roles);
    bool is_list = own->rank >= 0 && own->rank < image->rank && is_flatter;
    return is_plain(processing, slot) && (named || !is_list) && (is_open(processing, slot) || lt_is_image(own->roles));
}

static bool takes_normalising(const lt_processing *processing, int slot, bool named) {
    const lt_declared *input = &processing->model->inputs[slot];
    bool like_main = input->shape.rank == processing->model->inputs[lt_main_input(processing->model)].shape.rank;
    return !input->form && lt_dtype_is_float(input->dtype) &&
           (named || like_main || takes_layout(processing, slot, named));
}

static int64_t spatial_size(const lt_processing *processing, int input, int number) {
    const lt_port_processing *found = &processing->ports[input];
    return lt_declared_with_rank(processing->model, input, found->rank).dims[lt_spatial_axis(found->roles, number)];
}

/* A mask is padded with its image, and a list of points is not. */
static bool takes_padding(const lt_processing *processing, int slot, bool named) {
    int leading = lt_main_input(processing->model), count = lt_spatial_count(processing->ports[slot].roles);
    bool alike = count > 0 && (named || count == lt_spatial_count(processing->ports[leading].roles));
    for (int i = 0; alike && !named && i < count; i++)
        alike = spatial_size(processing, slot, i) == spatial_size(processing, leading, i);
    return (alike && is_plain(processing, slot)) || takes_layout(processing, slot, named);
}

static bool takes_framing(const lt_processing *processing, int slot, bool named) {
    return takes_padding(processing, slot, named) &&
           (is_open(processing, slot) || lt_spatial_count(processing->ports[slot].roles) >= 2);
}

static bool takes_argmax(const lt_processing *processing, int slot, bool named) {
    const lt_port_processing *found = &processing->ports[slot];
    int channels = lt_class_axis(found->roles, found->rank);
    bool has_classes =
        channels != LT_NO_CHANNELS && lt_declared_with_rank(processing->model, slot, found->rank).dims[channels] != 1;
    const lt_declared *output = lt_declared_at(processing->model, slot);
    bool scores = lt_dtype_is_float(output->dtype) && output->shape.rank != 1;
    if (output->form && output->form->kind != LT_VALUE_MAPS)
        return false;
    return (is_open(processing, slot) || has_classes) && (named || scores);
}

/* The slots that a call is for. */
typedef struct selection {
    int first, end;
    bool named;
    const char *noun;
} selection;

static selection choose(int index, int first, int count, const char *noun) {
    return index == LT_EVERY_TENSOR ? (selection){first, first + count, false, noun}
                                    : (selection){first + index, first + index + 1, true, noun};
}

static lt_status require_some(const lt_processing *processing, selection chosen, suitability suits, const char *need,
                              lt_error *error) {
    for (int slot = chosen.first; slot < chosen.end; slot++)
        if (suits(processing, slot, chosen.named))
            return LT_OK;
    const char *path = processing->model->name;
    if (!chosen.named)
        return lt_fail(error, LT_ERROR_USAGE, "%.400s: %s, which no %s has", path, need, chosen.noun);
    return lt_fail(error, LT_ERROR_USAGE, "%.400s: %s, which %s '%.200s' lacks", path, need, chosen.noun,
                   lt_declared_at(processing->model, chosen.first)->name);
}

/* ---- Settings ---- */

static lt_status check_layout(lt_tensor_layout layout, lt_error *error) {
    return (unsigned)layout <= LT_CHANNELS_LAST ? LT_OK
                                                : lt_fail(error, LT_ERROR_USAGE, "%d is no layout", (int)layout);
}

/* Replaces the caller's values with a copy. */
static lt_status keep_values(lt_processing *processing, const char *name, bool factor, lt_channel_values *list,
                             lt_error *error) {
    if (list->count == 0)
        return LT_OK;
    if (list->count < 0 || list->count > MAX_CHANNEL_VALUES || !list->values)
        return lt_fail(error, LT_ERROR_USAGE, "the %s takes from 1 to %d values", name, MAX_CHANNEL_VALUES);
    for (const double *value = list->values; value < list->values + list->count; value++)
        if (!(fabs(*value) <= FLT_MAX) || (factor && fabs(*value) < FLT_MIN))
            return lt_fail(error, LT_ERROR_USAGE, "the %s cannot be %g", name, *value);
    list->values = lt_zone_copy(processing->zone, list->values, (size_t)list->count * sizeof(double));
    return list->values ? LT_OK : lt_out_of_memory(error);
}

static bool is_image_size(lt_image_size size) {
    return size.height >= 0 && size.width >= 0 && (size.height > 0 || size.width == 0);
}

static lt_status check_input(const lt_processing *processing, selection chosen, const lt_input_processing *asked,
                             lt_error *error) {
    LT_TRY(check_layout(asked->layout, error));
    if (asked->pad_to < 0 || asked->pad_to > MAX_MULTIPLE)
        return lt_fail(error, LT_ERROR_USAGE, "padding is to a multiple of 1 to %d", MAX_MULTIPLE);
    if (!is_image_size(asked->resize) || !is_image_size(asked->crop))
        return lt_fail(error, LT_ERROR_USAGE, "the sizes for resizing and cropping must be positive");
    if (asked->resize.height || asked->crop.height)
        LT_TRY(require_some(processing, chosen, takes_framing, "resizing and cropping need two spatial axes", error));
    if (asked->layout && chosen.named)
        LT_TRY(require_some(processing, chosen, takes_layout, "a layout needs channel and spatial axes", error));
    if (asked->pad_to)
        LT_TRY(require_some(processing, chosen, takes_padding, "padding needs spatial axes", error));
    if (asked->scale.count || asked->mean.count || asked->std.count)
        LT_TRY(require_some(processing, chosen, takes_normalising, "scale, mean and std need a floating-point type",
                            error));
    return LT_OK;
}

static void forget_settings(lt_port_processing *port) {
    port->scale = port->mean = port->std = (lt_channel_values){0};
    port->resize = port->crop = (lt_image_size){0};
    port->layout = LT_LAYOUT_OF_MODEL;
    port->pad_to = 0;
}

lt_status lt_add_input_processing(lt_processing *processing, int index, lt_input_processing asked, lt_error *error) {
    selection chosen = choose(index, 0, processing->model->input_count, "input");
    LT_TRY(prepare(processing, error));
    LT_TRY(check_input(processing, chosen, &asked, error));
    LT_TRY(keep_values(processing, "scale", true, &asked.scale, error));
    LT_TRY(keep_values(processing, "mean", false, &asked.mean, error));
    LT_TRY(keep_values(processing, "std", true, &asked.std, error));
    for (int slot = chosen.first; slot < chosen.end; slot++) {
        lt_port_processing *kept = &processing->ports[slot];
        if (asked.anew)
            forget_settings(kept);
        if (asked.resize.height && takes_framing(processing, slot, chosen.named))
            kept->resize = asked.resize;
        if (asked.crop.height && takes_framing(processing, slot, chosen.named))
            kept->crop = asked.crop;
        if (asked.layout && takes_layout(processing, slot, chosen.named))
            kept->layout = asked.layout;
        if (asked.pad_to && takes_padding(processing, slot, chosen.named))
            kept->pad_to = asked.pad_to;
        if (!takes_normalising(processing, slot, chosen.named))
            continue;
        kept->scale = asked.scale.count ? asked.scale : kept->scale;
        kept->mean = asked.mean.count ? asked.mean : kept->mean;
        kept->std = asked.std.count ? asked.std : kept->std;
    }
    update_view(processing);
    return LT_OK;
}

lt_status lt_add_output_processing(lt_processing *processing, int index, lt_output_processing asked, lt_error *error) {
    selection chosen = choose(index, processing->model->input_count, processing->model->output_count, "output");
    LT_TRY(prepare(processing, error));
    LT_TRY(check_layout(asked.layout, error));
    if (asked.argmax)
        LT_TRY(require_some(processing, chosen, takes_argmax, "argmax needs scores in two or more channels", error));
    for (int slot = chosen.first; slot < chosen.end; slot++) {
        if (asked.layout && takes_layout(processing, slot, chosen.named))
            processing->ports[slot].layout = asked.layout;
        processing->ports[slot].narrow_labels |= asked.narrow_labels && is_plain(processing, slot);
        processing->ports[slot].argmax |= asked.argmax && takes_argmax(processing, slot, chosen.named);
    }
    update_view(processing);
    return LT_OK;
}

/* ---- Axes ---- */

static bool has_axis(const lt_processing *processing, int slot, int axis) {
    int rank = processing->ports[slot].rank;
    rank = rank < 0 || lt_declared_at(processing->model, slot)->shape.rank < 0 ? LT_MAX_RANK : rank;
    return -rank <= axis && axis < rank;
}

static bool is_meant(const lt_processing *processing, int slot, const char *name) {
    return !name || strcmp(lt_declared_at(processing->model, slot)->name, name) == 0;
}

static lt_status check_channel_axis(const lt_processing *processing, const char *name, int axis, lt_error *error) {
    bool exists = false;
    for (int slot = 0; slot < lt_port_count(processing->model); slot++) {
        if (is_meant(processing, slot, name) && has_axis(processing, slot, axis))
            return LT_OK;
        exists |= is_meant(processing, slot, name);
    }
    const char *path = processing->model->name;
    if (!name)
        return lt_fail(error, LT_ERROR_USAGE, "%.400s: no input or output has an axis %d for its channels", path, axis);
    if (!exists)
        return lt_fail(error, LT_ERROR_USAGE, "%.400s: no input or output is named '%.200s'", path, name);
    return lt_fail(error, LT_ERROR_USAGE, "%.400s: '%.200s' has no axis %d for its channels", path, name, axis);
}

lt_status lt_choose_channel_axis(lt_processing *processing, const char *name, int axis, lt_error *error) {
    LT_TRY(prepare(processing, error));
    LT_TRY(check_channel_axis(processing, name, axis, error));
    size_t bytes = (size_t)lt_port_count(processing->model) * sizeof(lt_port_processing);
    lt_zone zone = {.heap = processing->zone->heap};
    lt_port_processing *changed = lt_zone_copy(&zone, processing->ports, bytes);
    if (!changed)
        return lt_out_of_memory(error);
    for (int slot = 0; slot < lt_port_count(processing->model); slot++)
        if (is_meant(processing, slot, name) && (name || !changed[slot].choice.named))
            changed[slot].choice = (lt_axis_choice){axis, true, name != NULL};
    lt_status status = lt_survey_axes(processing->model, processing->zone->heap, changed, error);
    if (status == LT_OK)
        memcpy(processing->ports, changed, bytes);
    lt_zone_release(&zone);
    update_view(processing);
    return status;
}

lt_status lt_port_axes(lt_processing *processing, int slot, lt_tensor_axes *axes, lt_error *error) {
    LT_TRY(prepare(processing, error));
    const lt_port_processing *found = &processing->ports[slot];
    *axes = (lt_tensor_axes){found->rank, found->roles.channels, found->roles.spatial};
    return LT_OK;
}
