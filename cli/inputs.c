#define _POSIX_C_SOURCE 200809L
#include "inputs.h"

#include <stdlib.h>
#include <string.h>

#include "files.h"
#include "text.h"

/* What the options say about one input; or, for --loss and --target, about one output. */
struct input_source {
    const char *file, *shape_text;
    lt_shape shape;
    lt_dtype dtype;
    uint64_t seed;
    lt_loss loss;
    bool takes_no_target;
};

/* ---- Random inputs ---- */

/* A value depends on its position alone, since a region may be read more than once. */
static uint32_t random_bits(uint64_t seed, uint64_t position) {
    uint64_t z = (position + (seed << 48)) * UINT64_C(0x9e3779b97f4a7c15);
    return (uint32_t)((z ^ z >> 32) * UINT64_C(0xbf58476d1ce4e5b9) >> 40);
}

/* Floats lie from 0 to 1. Integers are 0 or 1, which also makes sense as an index. */
static void *fill_row(const input_source *source, uint64_t position, int64_t length, void *data) {
    for (int64_t i = 0; i < length; i++) {
        uint32_t bits = random_bits(source->seed, position + (uint64_t)i);
        if (source->dtype == LT_F32)
            ((float *)data)[i] = (float)bits * 0x1p-24F;
        else
            ((uint8_t *)data)[i] = (uint8_t)(bits >> 23);
    }
    return (char *)data + (size_t)length * lt_dtype_size(source->dtype);
}

static int read_random(void *user, const lt_region *region, void *data) {
    const input_source *source = user;
    int last = region->rank - 1;
    int64_t rows = 1;
    for (int axis = 0; axis < last; axis++)
        rows *= region->hi[axis] - region->lo[axis];
    for (int64_t row = 0; row < rows; row++) {
        int64_t position = last < 0 ? 0 : region->lo[last], stride = 1, rest = row;
        for (int axis = last - 1; axis >= 0; axis--) {
            int64_t extent = region->hi[axis] - region->lo[axis];
            stride *= source->shape.dims[axis + 1];
            position += (region->lo[axis] + rest % extent) * stride;
            rest /= extent;
        }
        data = fill_row(source, (uint64_t)position, last < 0 ? 1 : region->hi[last] - region->lo[last], data);
    }
    return 0;
}

static lt_status bind_random(lt_session *session, int index, input_source *source, lt_error *error) {
    lt_dtype wanted = lt_session_input(session, index)->dtype;
    source->dtype = is_floating(wanted) ? LT_F32 : wanted == LT_BOOL ? LT_BOOL : LT_U8;
    source->seed = (uint64_t)index + 1;
    return lt_bind_input_callback(session, index, source->dtype, &source->shape, read_random, source, error);
}

/* ---- Which word is for which tensor ---- */

/* An option whose words are for the model's inputs, or for its outputs. */
typedef struct word_kind {
    const char *option, *noun;
    const lt_tensor_info *(*tensor)(const lt_session *session, int index);
    bool files;
} word_kind;

static const word_kind input_words = {"--input", "input", lt_session_input, true};
static const word_kind shape_words = {"--shape", "input", lt_session_input, false};
static const word_kind target_words = {"--target", "output", lt_session_output, true};
static const word_kind loss_words = {"--loss", "output", lt_session_output, false};

/* Returns the tensor that a word of the form NAME=VALUE names, or -1. A name may itself hold '=', so the longest one
 * that matches wins. */
static int named_tensor(const lt_session *session, const word_kind *kind, const char *word, const char **value) {
    int found = -1;
    *value = word;
    const lt_tensor_info *tensor;
    for (int i = 0; (tensor = kind->tensor(session, i)); i++) {
        size_t length = strlen(tensor->name);
        if (strncmp(word, tensor->name, length) == 0 && word[length] == '=' && word + length >= *value) {
            found = i;
            *value = word + length + 1;
        }
    }
    return found;
}

void append_names(const lt_session *session, const lt_tensor_info *(*tensor_at)(const lt_session *, int),
                  lt_error *error) {
    for (int i = 0; i == 0 || tensor_at(session, i); i++) {
        const lt_tensor_info *tensor = tensor_at(session, i);
        size_t length = strlen(error->message);
        snprintf(error->message + length, sizeof error->message - length, tensor ? "%s '%s'" : "%s %s", i ? "," : "",
                 tensor ? tensor->name : "none");
    }
}

static lt_status fail_listing(const lt_session *session, const word_kind *kind, const char *word, bool misnamed,
                              lt_error *error) {
    fail(error, LT_ERROR_USAGE, "%s %.300s: %s %s %s; the model's %ss are", kind->option, word,
         misnamed ? "no" : "say which", kind->noun, misnamed ? "has that name" : "it is for, with NAME=", kind->noun);
    append_names(session, kind->tensor, error);
    return LT_ERROR_USAGE;
}

static bool is_unassigned(const input_source *source) {
    return !source->file && !source->shape_text && !source->takes_no_target;
}

/* Returns the only tensor that has no file or shape yet, or -1 if there are several or none. */
static int only_choice(const lt_session *session, const word_kind *kind, const input_source *sources) {
    int found = -1, choices = 0;
    for (int i = 0; kind->tensor(session, i); i++) {
        if (is_unassigned(&sources[i])) {
            found = i;
            choices++;
        }
    }
    return choices == 1 ? found : -1;
}

/* Assigns either the words that start with NAME=, or those that do not. */
static lt_status assign(const lt_session *session, const word_kind *kind, const word_list *list, bool named,
                        input_source *sources, lt_error *error) {
    for (int i = 0; i < list->count; i++) {
        const char *word = list->words[i], *value;
        int index = named_tensor(session, kind, word, &value);
        if ((index >= 0) != named)
            continue;
        if (!named && strchr(word, '=') && (!kind->files || !file_exists(word)))
            return fail_listing(session, kind, word, true, error);
        if (!named && (index = only_choice(session, kind, sources)) < 0)
            return fail_listing(session, kind, word, false, error);
        if (!is_unassigned(&sources[index]))
            return fail(error, LT_ERROR_USAGE, "%s '%s' %s", kind->noun, kind->tensor(session, index)->name,
                        sources[index].takes_no_target ? "has a loss that takes no target" : "is given twice");
        *(kind->files ? &sources[index].file : &sources[index].shape_text) = value;
    }
    return LT_OK;
}

/* ---- Inputs ---- */

static bool is_fixed(const lt_shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] < 0)
            return false;
    return shape->rank >= 0;
}

static lt_status bind_input(lt_session *session, const arguments *parsed, images *pictures, int index,
                            input_source *source, lt_error *error) {
    const lt_tensor_info *input = lt_session_input(session, index);
    if (pictures && decodes_input(pictures, index))
        return bind_image(pictures, session, index, error);
    if (source->file)
        return lt_bind_input_file(session, index, source->file, error);
    if (parsed->command != COMMAND_PLAN && !parsed->random_inputs && !parsed->streams)
        return fail(error, LT_ERROR_USAGE, "input '%s' has no file: add --input '%s=FILE.npy'", input->name,
                    input->name);
    source->shape = input->shape;
    int64_t batch = parsed->training.options.batch;
    if (batch && input->shape.rank > 0 && input->shape.dims[0] == lt_session_input(session, 0)->shape.dims[0])
        source->shape.dims[0] = batch;
    if (source->shape_text && !parse_shape(source->shape_text, &source->shape))
        return fail(error, LT_ERROR_USAGE, "--shape takes up to %d sizes, such as 1x3x224x224; not '%s'", LT_MAX_RANK,
                    source->shape_text);
    if (!is_fixed(&source->shape))
        return fail(error, LT_ERROR_USAGE, "input '%s' has dynamic axes: give it --shape or --input", input->name);
    return parsed->random_inputs ? bind_random(session, index, source, error)
                                 : lt_bind_input_shape(session, index, &source->shape, error);
}

lt_status assign_inputs(const lt_session *session, const arguments *parsed, input_source **sources, lt_error *error) {
    *sources = calloc((size_t)lt_session_input_count(session) + 1, sizeof **sources);
    if (!*sources) {
        fail(error, LT_ERROR_SYSTEM, "out of memory");
        return LT_ERROR_SYSTEM;
    }
    for (int round = 0; round < 2; round++) {
        TRY(assign(session, &input_words, &parsed->inputs, round == 0, *sources, error));
        TRY(assign(session, &shape_words, &parsed->shapes, round == 0, *sources, error));
    }
    return LT_OK;
}

lt_status open_input_files(lt_session *session, images *pictures, const input_source *sources, lt_error *error) {
    for (int i = 0; i < lt_session_input_count(session); i++)
        if (sources[i].file)
            TRY(open_image(pictures, session, i, sources[i].file, error));
    return LT_OK;
}

lt_status describe_inputs(lt_session *session, const arguments *parsed, const images *pictures, lt_error *error) {
    for (int i = 0; i < lt_session_input_count(session); i++)
        if (reads_image(pictures, i))
            TRY(describe_image(pictures, session, i, error));
    return apply_processing(session, &parsed->processing, pictures, error);
}

lt_status bind_opened_inputs(lt_session *session, const arguments *parsed, images *pictures, input_source *sources,
                             lt_error *error) {
    for (int i = 0; i < lt_session_input_count(session); i++)
        TRY(bind_input(session, parsed, pictures, i, &sources[i], error));
    return LT_OK;
}

lt_status bind_inputs(lt_session *session, const arguments *parsed, images *pictures, input_source **sources,
                      lt_error *error) {
    TRY(assign_inputs(session, parsed, sources, error));
    if (pictures) {
        TRY(open_input_files(session, pictures, *sources, error));
        TRY(describe_inputs(session, parsed, pictures, error));
    }
    return bind_opened_inputs(session, parsed, pictures, *sources, error);
}

const char *input_file(const input_source *sources, int index) {
    return sources[index].file;
}

void set_input_file(input_source *sources, int index, const char *path) {
    sources[index].file = path;
}

const lt_shape *shape_without_file(const input_source *sources, int index) {
    return sources[index].file ? NULL : &sources[index].shape;
}

/* ---- Losses and targets ---- */

static lt_status set_loss(lt_trainer *trainer, int output, lt_loss loss, input_source *sources, lt_error *error) {
    sources[output].loss = loss;
    sources[output].takes_no_target = loss == LT_LOSS_NONE || loss == LT_LOSS_OUTPUT;
    return lt_trainer_set_loss(trainer, output, loss, error);
}

/* Applies either the losses that start with NAME=, or those that are for all outputs. */
static lt_status set_losses(lt_trainer *trainer, const word_list *list, bool named, input_source *sources,
                            lt_error *error) {
    const lt_session *session = lt_trainer_session(trainer);
    for (int i = 0; i < list->count; i++) {
        const char *value;
        int index = named_tensor(session, &loss_words, list->words[i], &value);
        if ((index >= 0) != named)
            continue;
        if (!named && strchr(value, '='))
            return fail_listing(session, &loss_words, value, true, error);
        lt_loss loss;
        TRY(parse_loss(value, &loss, error));
        for (int output = 0; output < lt_session_output_count(session); output++)
            if (!named || output == index)
                TRY(set_loss(trainer, output, loss, sources, error));
    }
    return LT_OK;
}

static lt_status bind_each_target(lt_trainer *trainer, const arguments *parsed, input_source *sources,
                                  lt_error *error) {
    const lt_session *session = lt_trainer_session(trainer);
    const training_arguments *given = &parsed->training;
    for (int i = 0; i < lt_session_output_count(session); i++)
        TRY(set_loss(trainer, i, given->losses.count ? LT_LOSS_NONE : LT_LOSS_MSE, sources, error));
    TRY(set_losses(trainer, &given->losses, false, sources, error));
    TRY(set_losses(trainer, &given->losses, true, sources, error));
    int counted = 0;
    for (int i = 0; i < lt_session_output_count(session); i++)
        counted += sources[i].loss != LT_LOSS_NONE;
    if (counted == 0)
        return fail(error, LT_ERROR_USAGE, "no output has a loss");
    TRY(assign(session, &target_words, &given->targets, true, sources, error));
    TRY(assign(session, &target_words, &given->targets, false, sources, error));
    for (int i = 0; i < lt_session_output_count(session); i++) {
        const char *name = lt_session_output(session, i)->name;
        if (sources[i].file)
            TRY(lt_bind_target_file(trainer, i, sources[i].file, error));
        else if (is_unassigned(&sources[i]) && parsed->command == COMMAND_TRAIN)
            return fail(error, LT_ERROR_USAGE,
                        "output '%.200s' has no target: add --target '%.200s=FILE.npy', or leave it out with --loss "
                        "'%.200s=none'",
                        name, name, name);
    }
    return LT_OK;
}

lt_status bind_targets(lt_trainer *trainer, const arguments *parsed, lt_error *error) {
    input_source *sources = calloc((size_t)lt_session_output_count(lt_trainer_session(trainer)) + 1, sizeof *sources);
    if (!sources)
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    lt_status status = bind_each_target(trainer, parsed, sources, error);
    free(sources);
    return status;
}
