#define _POSIX_C_SOURCE 200809L
#include "inputs.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "text.h"

struct input_source {
    const char *file, *shape_text;
    lt_shape shape;
    lt_dtype dtype;
    uint64_t seed;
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
    bool floating = wanted == LT_F32 || wanted == LT_F64 || wanted == LT_F16 || wanted == LT_BF16;
    source->dtype = floating ? LT_F32 : wanted == LT_BOOL ? LT_BOOL : LT_U8;
    source->seed = (uint64_t)index + 1;
    return lt_bind_input_callback(session, index, source->dtype, &source->shape, read_random, source, error);
}

/* ---- Which word is for which input ---- */

/* Names may hold '=' themselves, so this takes the longest that fits. -1 for none. */
static int named_input(const lt_session *session, const char *word, const char **value) {
    int found = -1;
    *value = word;
    for (int i = 0; i < lt_session_input_count(session); i++) {
        const char *name = lt_session_input(session, i)->name;
        size_t length = strlen(name);
        if (strncmp(word, name, length) == 0 && word[length] == '=' && word + length >= *value) {
            found = i;
            *value = word + length + 1;
        }
    }
    return found;
}

static lt_status fail_listing_inputs(const lt_session *session, const char *option, const char *word,
                                     const char *problem, lt_error *error) {
    fail(error, LT_ERROR_USAGE, "%s %.300s: %s; the model's inputs are", option, word, problem);
    int count = lt_session_input_count(session);
    for (int i = 0; i < (count ? count : 1); i++) {
        size_t length = strlen(error->message);
        snprintf(error->message + length, sizeof error->message - length, count ? "%s '%s'" : " none", i ? "," : "",
                 count ? lt_session_input(session, i)->name : "");
    }
    return LT_ERROR_USAGE;
}

/* The one input that has neither a file nor a shape; else -1. */
static int only_choice(const lt_session *session, const input_source *sources) {
    int found = -1, choices = 0;
    for (int i = 0; i < lt_session_input_count(session); i++) {
        if (!sources[i].file && !sources[i].shape_text) {
            found = i;
            choices++;
        }
    }
    return choices == 1 ? found : -1;
}

/* Takes either the words that name an input, or those that do not. */
static lt_status assign(const lt_session *session, const word_list *list, bool files, bool named, input_source *sources,
                        lt_error *error) {
    const char *option = files ? "--input" : "--shape";
    for (int i = 0; i < list->count; i++) {
        const char *word = list->words[i], *value;
        int index = named_input(session, word, &value);
        if ((index >= 0) != named)
            continue;
        if (!named && strchr(word, '=') && (!files || access(word, F_OK) != 0))
            return fail_listing_inputs(session, option, word, "no input has that name", error);
        if (!named && (index = only_choice(session, sources)) < 0)
            return fail_listing_inputs(session, option, word, "say which input it is for, with NAME=", error);
        if (sources[index].file || sources[index].shape_text)
            return fail(error, LT_ERROR_USAGE, "input '%s' is given twice", lt_session_input(session, index)->name);
        *(files ? &sources[index].file : &sources[index].shape_text) = value;
    }
    return LT_OK;
}

static bool is_fixed(const lt_shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] < 0)
            return false;
    return shape->rank >= 0;
}

static lt_status bind_input(lt_session *session, const arguments *parsed, int index, input_source *source,
                            lt_error *error) {
    const lt_tensor_info *input = lt_session_input(session, index);
    if (source->file)
        return lt_bind_input_file(session, index, source->file, error);
    if (parsed->command == COMMAND_RUN && !parsed->random_inputs)
        return fail(error, LT_ERROR_USAGE, "input '%s' has no file: add --input '%s=FILE.npy'", input->name,
                    input->name);
    source->shape = input->shape;
    if (source->shape_text && !parse_shape(source->shape_text, &source->shape))
        return fail(error, LT_ERROR_USAGE, "--shape takes up to %d sizes, such as 1x3x224x224; not '%s'", LT_MAX_RANK,
                    source->shape_text);
    if (!is_fixed(&source->shape))
        return fail(error, LT_ERROR_USAGE, "input '%s' has dynamic axes: give it --shape or --input", input->name);
    return parsed->random_inputs ? bind_random(session, index, source, error)
                                 : lt_bind_input_shape(session, index, &source->shape, error);
}

lt_status bind_inputs(lt_session *session, const arguments *parsed, input_source **sources, lt_error *error) {
    int count = lt_session_input_count(session);
    *sources = calloc((size_t)count + 1, sizeof **sources);
    if (!*sources)
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    for (int round = 0; round < 2; round++) {
        TRY(assign(session, &parsed->inputs, true, round == 0, *sources, error));
        TRY(assign(session, &parsed->shapes, false, round == 0, *sources, error));
    }
    for (int i = 0; i < count; i++)
        TRY(bind_input(session, parsed, i, &(*sources)[i], error));
    return LT_OK;
}
