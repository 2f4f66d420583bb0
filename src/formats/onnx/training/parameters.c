#include "formats/onnx/training/parameters.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/onnx/fields.h"
#include "formats/onnx/training/dynamo.h"
#include "formats/onnx/training/matching.h"
#include "formats/onnx/training/provenance.h"
#include "formats/onnx/types.h"

#define LEAST_BATCH_KEY "lowtide.least_batch"
#define UNTRAINABLE_KEY "lowtide.untrainable"

typedef enum writer {
    BY_LOWTIDE, /* every initializer is the module's, and those that are not trained stop their gradient */
    BY_DYNAMO,  /* PyTorch's newer exporter, which lists the module's tensors in the metadata */
    BY_PYTORCH, /* any other export from PyTorch, which leaves only the tensors' names to go by */
    BY_ANOTHER
} writer;

typedef struct classifier {
    lt_parameter_search search;
    writer writer;
} classifier;

/* ---- Names ---- */

static bool is_number(const char *text) {
    return *text && text[strspn(text, "0123456789")] == '\0';
}

/* Some exporters and simplifiers make initializers of the numbers in a model's code, under names like these. */
static bool named_as_constant(const char *name) {
    return (lt_starts_with(name, "val_") && is_number(name + 4)) || lt_starts_with(name, "scalar_tensor") ||
           lt_starts_with(name, "const_fold_opt") || strstr(name, "Constant_");
}

/* PyTorch's recurrent layers and cells have names such as weight_ih_l0. */
static bool named_as_parameter(const char *name) {
    static const char *const recurrent[] = {"weight_ih", "weight_hh", "bias_ih", "bias_hh"};
    const char *dot = strrchr(name, '.');
    for (int i = 0; i < LT_COUNT(recurrent); i++)
        if (lt_starts_with(dot ? dot + 1 : name, recurrent[i]))
            return true;
    return lt_ends_with(name, "weight") || lt_ends_with(name, "bias");
}

/* A frozen BatchNorm that is spelled out in arithmetic, such as torchvision's, has buffers named weight and bias. */
static bool belongs_to_frozen_norm(classifier *self, const char *name) {
    const char *dot = strrchr(name, '.');
    char variance[512];
    snprintf(variance, sizeof variance, "%.*srunning_var", dot ? (int)(dot + 1 - name) : 0, name);
    int value = lt_value_named(&self->search, variance);
    return value != LT_NO_VALUE && !(self->search.uses[value] & LT_AS_STATISTIC);
}

/* ---- Roles ---- */

static bool is_read_as_weight(const lt_onnx_tensor *tensor, int use) {
    int long_axes = 0;
    for (int axis = 0; axis < tensor->rank; axis++)
        long_axes += tensor->dims[axis] != 1;
    bool vector = tensor->rank > 0 && long_axes <= 1;
    return use & (LT_AS_FACTOR | LT_AS_AFFINE) || (use & LT_AS_ADDEND && vector);
}

static bool is_constant(const classifier *self, const lt_weight_candidate *candidate, int use, int64_t elements) {
    if (use & LT_AS_OPTION || candidate->stated == LT_STATED_CONSTANT)
        return true;
    if (self->writer == BY_LOWTIDE || candidate->stated || !named_as_constant(candidate->name) || use & LT_AS_FACTOR)
        return false;
    /* Without a list of the parameters, anything but a single number could have been folded from one. */
    return self->writer == BY_DYNAMO || (elements == 1 && !is_read_as_weight(candidate->initializer, use));
}

static bool is_statistic(const classifier *self, const lt_weight_candidate *candidate, int use) {
    bool may_train = candidate->stated == LT_STATED_PARAMETER || (self->writer == BY_LOWTIDE && use & LT_AS_OPERAND);
    bool named = lt_ends_with(candidate->name, "running_mean") || lt_ends_with(candidate->name, "running_var");
    return use & LT_AS_STATISTIC || (named && !may_train);
}

/* PyTorch's exporters give a tensor that they have folded from others a name of their own making. */
static bool is_folded(const classifier *self, const char *name, int use) {
    bool renamed = is_number(name) || (named_as_constant(name) && use & LT_AS_FACTOR);
    return lt_starts_with(name, "onnx::") || (self->writer != BY_ANOTHER && renamed);
}

static lt_role role_of(classifier *self, const lt_weight_candidate *candidate, int use) {
    const char *name = candidate->name;
    if (is_statistic(self, candidate, use))
        return LT_ROLE_STATISTIC;
    if (self->writer == BY_LOWTIDE || candidate->stated == LT_STATED_PARAMETER)
        return LT_ROLE_WEIGHT;
    if (candidate->stated == LT_STATED_BUFFER)
        return LT_ROLE_BUFFER;
    if (is_folded(self, name, use))
        return LT_ROLE_FOLDED;
    if (self->writer == BY_ANOTHER && is_read_as_weight(candidate->initializer, use))
        return LT_ROLE_WEIGHT;
    return named_as_parameter(name) && !belongs_to_frozen_norm(self, name) ? LT_ROLE_WEIGHT : LT_ROLE_IN_DOUBT;
}

/* Takes the role that the caller has stated, and returns whether the tensor is a parameter. Names play no part. */
static bool take_stated_role(lt_tensor_role stated, int use, lt_parameter *item) {
    item->role = use & LT_AS_STATISTIC        ? LT_ROLE_STATISTIC
                 : stated == LT_TENSOR_BUFFER ? LT_ROLE_BUFFER
                                              : LT_ROLE_WEIGHT;
    return stated != LT_TENSOR_CONSTANT && !(use & LT_AS_OPTION);
}

/* Describes a candidate, and returns whether it is a parameter. */
static bool describe(classifier *self, int index, lt_parameter *item) {
    const lt_weight_candidate *candidate = &self->search.items[index];
    int use = self->search.uses[self->search.model->graph.first_value + index];
    lt_onnx_stored(candidate->initializer, &item->tensor);
    item->tensor.name = candidate->name;
    item->moves = use & LT_AS_MOVED;
    if (candidate->initializer->role != LT_TENSOR_AS_IN_MODEL)
        return take_stated_role((lt_tensor_role)candidate->initializer->role, use, item);
    if (is_constant(self, candidate, use, lt_shape_elements(&item->tensor.shape)))
        return false;
    item->role = role_of(self, candidate, use);
    return true;
}

/* ---- The list ---- */

static void list(classifier *self, lt_zone *zone, lt_parameters *parameters) {
    lt_parameter_search *search = &self->search;
    const int values = search->model->graph.value_count;
    int end = 0;
    for (int index = 0; index < values; index++)
        end += search->items[index].initializer != NULL;
    lt_parameter *items = LT_NEW(zone, lt_parameter, end);
    int *item_of = LT_NEW(zone, int, values);
    if (!items || !item_of)
        lt_out_of_memory(&search->proto.error);
    for (int index = 0; index < values && lt_proto_ok(&search->proto); index++) {
        item_of[index] = -1;
        if (!search->items[index].initializer)
            continue;
        lt_parameter item = {0};
        item_of[index] = describe(self, index, &item) ? parameters->count++ : --end;
        items[item_of[index]] = item;
    }
    parameters->items = items;
    parameters->lookup = item_of;
}

static void read_provenance(classifier *self, lt_zone *zone, lt_parameters *parameters) {
    lt_parameter_search *search = &self->search;
    lt_span file = {0, lt_file_size(search->proto.file)};
    const char *producer =
        lt_read_string(search, search->work, lt_proto_last(&search->proto, file, MODEL_PRODUCER).span);
    self->writer = lt_read_signature(search)          ? BY_DYNAMO
                   : strcmp(producer, "lowtide") == 0 ? BY_LOWTIDE
                   : strcmp(producer, "pytorch") == 0 ? BY_PYTORCH
                                                      : BY_ANOTHER;
    if (self->writer == BY_PYTORCH)
        lt_suspect_flaws(search);
    const char *flaw = search->flaw.message;
    if (*flaw && !(parameters->flaw = lt_zone_string(zone, flaw, strlen(flaw))))
        lt_out_of_memory(&search->proto.error);
    const char *least = lt_read_metadatum(search, file, MODEL_METADATA, LEAST_BATCH_KEY);
    parameters->least_batch = is_number(least) ? strtoll(least, NULL, 10) : LT_BATCH_NOT_STATED;
    const char *obstacle = lt_read_metadatum(search, file, MODEL_METADATA, UNTRAINABLE_KEY);
    if (*obstacle)
        lt_proto_fail(&search->proto, "the model cannot be trained: %.500s", obstacle);
}

static lt_status find_parameters(const lt_onnx_model *model, lt_zone *zone, lt_zone *work, lt_parameters *parameters,
                                 lt_error *error) {
    classifier *self = LT_NEW(work, classifier, 1);
    if (!self)
        return lt_out_of_memory(error);
    lt_parameter_search *search = &self->search;
    search->model = model;
    search->work = search->names.zone = work;
    search->proto.file = model->files[0];
    search->uses = LT_NEW(work, unsigned char, model->value_count);
    search->items = LT_NEW(work, lt_weight_candidate, model->graph.value_count);
    if (!search->uses || !search->items)
        return lt_out_of_memory(error);
    lt_find_candidates(search);
    lt_name_candidates(search, zone);
    read_provenance(self, zone, parameters);
    list(self, zone, parameters);
    lt_symbols_release(&search->names);
    return lt_proto_status(&search->proto, error);
}

lt_status lt_onnx_parameters(const lt_model *model, lt_zone *zone, lt_parameters *parameters, lt_error *error) {
    lt_zone work = {.heap = zone->heap};
    lt_status status = find_parameters(lt_as_onnx(model), zone, &work, parameters, error);
    lt_zone_release(&work);
    return status;
}
