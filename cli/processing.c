#include "processing.h"

#include <stdlib.h>
#include <string.h>

#include "text.h"

#define MAX_MULTIPLE 65536
#define MAX_SIDE (1 << 24)
#define ABSENT (-2)

/* One use of an option: its value, and the input and the output that it applies to. Each of those is an index,
 * LT_EVERY_TENSOR or ABSENT. */
typedef struct setting {
    const char *option, *value;
    int input, output;
    const images *pictures;
} setting;

typedef lt_status (*setter)(lt_session *session, const setting *given, lt_error *error);

/* Reads a number, or a fraction such as 1/255, and moves `text` past it. */
static bool read_fraction(const char **text, double *value) {
    char *end;
    *value = strtod(*text, &end);
    if (end > *text && *end == '/') {
        *text = end + 1;
        *value /= strtod(*text, &end);
    }
    bool read = end > *text;
    *text = end;
    return read;
}

/* `list` is a member of `processing`. */
static lt_status set_values(lt_session *session, const setting *given, lt_input_processing *processing,
                            lt_channel_values *list, lt_error *error) {
    const char *text = given->value;
    double *values = calloc(strlen(text) / 2 + 1, sizeof *values);
    if (!values)
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    *list = (lt_channel_values){values, 0};
    bool read;
    while ((read = read_fraction(&text, &values[list->count++])) && *text == ',')
        text++;
    lt_status status = read && !*text ? lt_process_input(session, given->input, processing, error)
                                      : fail(error, LT_ERROR_USAGE,
                                             "%s takes a number such as 0.5 or 1/255, or one for each channel with "
                                             "commas between; not '%.200s'",
                                             given->option, given->value);
    free(values);
    return status;
}

static lt_status set_scale(lt_session *session, const setting *given, lt_error *error) {
    lt_input_processing processing = {.size = sizeof processing};
    return set_values(session, given, &processing, &processing.scale, error);
}

static lt_status set_mean(lt_session *session, const setting *given, lt_error *error) {
    lt_input_processing processing = {.size = sizeof processing};
    return set_values(session, given, &processing, &processing.mean, error);
}

static lt_status set_std(lt_session *session, const setting *given, lt_error *error) {
    lt_input_processing processing = {.size = sizeof processing};
    return set_values(session, given, &processing, &processing.std, error);
}

static lt_status set_padding(lt_session *session, const setting *given, lt_error *error) {
    lt_input_processing processing = {.size = sizeof processing};
    TRY(parse_count(given->option, given->value, MAX_MULTIPLE, &processing.pad_to, error));
    return lt_process_input(session, given->input, &processing, error);
}

static lt_status parse_image_size(const char *option, const char *text, lt_image_size *size, lt_error *error) {
    lt_shape sides;
    bool read = parse_shape(text, &sides) && (sides.rank == 1 || sides.rank == 2);
    for (int i = 0; read && i < sides.rank; i++)
        read = sides.dims[i] >= 1 && sides.dims[i] <= MAX_SIDE;
    if (!read)
        return fail(error, LT_ERROR_USAGE,
                    "%s takes a size such as 224, or a height and a width such as 480x640; "
                    "not '%.200s'",
                    option, text);
    *size = (lt_image_size){(int32_t)sides.dims[0], (int32_t)sides.dims[1]};
    return LT_OK;
}

static lt_status set_resize(lt_session *session, const setting *given, lt_error *error) {
    lt_input_processing processing = {.size = sizeof processing};
    TRY(parse_image_size(given->option, given->value, &processing.resize, error));
    return is_framed_apart(given->pictures) ? LT_OK : lt_process_input(session, given->input, &processing, error);
}

static lt_status set_crop(lt_session *session, const setting *given, lt_error *error) {
    lt_input_processing processing = {.size = sizeof processing};
    TRY(parse_image_size(given->option, given->value, &processing.crop, error));
    return is_framed_apart(given->pictures) ? LT_OK : lt_process_input(session, given->input, &processing, error);
}

/* Images have a layout of their own. So if any input is an image, a --layout without NAME= is applied to each other
 * input in turn, and those that refuse it as unsuitable are left as they are. */
static lt_status set_input_layout(lt_session *session, const setting *given, const lt_input_processing *processing,
                                  lt_error *error) {
    if (!reads_image(given->pictures, given->input))
        return lt_process_input(session, given->input, processing, error);
    for (int i = 0; given->input == LT_EVERY_TENSOR && i < lt_session_input_count(session); i++) {
        lt_status status = reads_image(given->pictures, i) ? LT_OK : lt_process_input(session, i, processing, error);
        if (status != LT_OK && status != LT_ERROR_USAGE)
            return status;
    }
    return LT_OK;
}

static lt_status set_layout(lt_session *session, const setting *given, lt_error *error) {
    bool last = strcmp(given->value, "channels-last") == 0;
    if (!last && strcmp(given->value, "channels-first") != 0)
        return fail(error, LT_ERROR_USAGE, "--layout takes channels-last or channels-first, not '%.200s'",
                    given->value);
    lt_input_processing input = {.size = sizeof input, .layout = last ? LT_CHANNELS_LAST : LT_CHANNELS_FIRST};
    lt_output_processing output = {.size = sizeof output, .layout = input.layout};
    if (given->input != ABSENT)
        TRY(set_input_layout(session, given, &input, error));
    if (given->output == ABSENT)
        return LT_OK;
    if (!given->pictures->outputs)
        return lt_process_output(session, given->output, &output, error);
    if (last)
        take_channels_as_last(given->pictures, session, given->output);
    return LT_OK;
}

static lt_status set_argmax(lt_session *session, const setting *given, lt_error *error) {
    lt_output_processing processing = {.size = sizeof processing, .argmax = true};
    return lt_process_output(session, given->output, &processing, error);
}

static lt_status set_channel_axis(lt_session *session, const setting *given, lt_error *error) {
    bool from_end = *given->value == '-';
    const char *end = given->value + from_end;
    int64_t number;
    if (!read_number(&end, &number) || *end || number > LT_MAX_RANK)
        return fail(error, LT_ERROR_USAGE, "--channel-axis takes the number of an axis, such as 1 or -1; not '%.200s'",
                    given->value);
    const lt_tensor_info *named =
        given->input != ABSENT ? lt_session_input(session, given->input) : lt_session_output(session, given->output);
    return lt_set_channel_axis(session, named ? named->name : NULL, (int)(from_end ? -number : number), error);
}

static int find_tensor(const lt_session *session, const lt_tensor_info *(*tensor_at)(const lt_session *, int),
                       const char *name, size_t length) {
    const lt_tensor_info *tensor;
    for (int i = 0; (tensor = tensor_at(session, i)); i++)
        if (strlen(tensor->name) == length && memcmp(tensor->name, name, length) == 0)
            return i;
    return ABSENT;
}

typedef struct option_kind {
    const char *option;
    const word_list *words;
    setter set;
    bool for_inputs, for_outputs;
} option_kind;

/* Applies either the option's values that start with NAME=, or those that do not. A name may hold '=', and a value
 * never does. */
static lt_status apply_words(lt_session *session, const option_kind *kind, bool named, const images *pictures,
                             lt_error *error) {
    for (int i = 0; i < kind->words->count; i++) {
        const char *word = kind->words->words[i];
        const char *name_end = kind->for_inputs ? strrchr(word, '=') : *word ? word + strlen(word) : NULL;
        if ((name_end != NULL) != named)
            continue;
        setting given = {kind->option, word, LT_EVERY_TENSOR, LT_EVERY_TENSOR, pictures};
        if (name_end) {
            size_t length = (size_t)(name_end - word);
            given.value = name_end + (*name_end == '=');
            given.input = kind->for_inputs ? find_tensor(session, lt_session_input, word, length) : ABSENT;
            given.output = kind->for_outputs ? find_tensor(session, lt_session_output, word, length) : ABSENT;
        }
        const char *noun = !kind->for_outputs ? "input" : kind->for_inputs ? "input or output" : "output";
        if (given.input == ABSENT && given.output == ABSENT)
            return fail(error, LT_ERROR_USAGE, "%s %.300s: no %s has that name", kind->option, word, noun);
        TRY(kind->set(session, &given, error));
    }
    return LT_OK;
}

static bool find_size(const lt_session *session, const word_list *list, int index, lt_image_size *size) {
    lt_error ignored;
    bool named = false;
    for (int i = 0; i < list->count; i++) {
        const char *word = list->words[i], *name_end = strrchr(word, '=');
        if (name_end && find_tensor(session, lt_session_input, word, (size_t)(name_end - word)) != index)
            return false;
        if ((name_end || !named) && parse_image_size("", name_end ? name_end + 1 : word, size, &ignored) != LT_OK)
            return false;
        named |= name_end != NULL;
    }
    return true;
}

bool find_framing(const lt_session *session, const processing_arguments *parsed, int index,
                  lt_input_processing *sizes) {
    *sizes = (lt_input_processing){.size = sizeof *sizes};
    return find_size(session, &parsed->resizes, index, &sizes->resize) &&
           find_size(session, &parsed->crops, index, &sizes->crop);
}

bool has_processing(const processing_arguments *parsed) {
    return parsed->channel_axes.count || parsed->layouts.count || parsed->resizes.count || parsed->crops.count ||
           parsed->scales.count || parsed->means.count || parsed->deviations.count || parsed->paddings.count ||
           parsed->labelled.count;
}

lt_status set_channel_axes(lt_session *session, const processing_arguments *parsed, lt_error *error) {
    const option_kind kind = {"--channel-axis", &parsed->channel_axes, set_channel_axis, true, true};
    TRY(apply_words(session, &kind, false, NULL, error));
    return apply_words(session, &kind, true, NULL, error);
}

lt_status apply_processing(lt_session *session, const processing_arguments *parsed, const images *pictures,
                           lt_error *error) {
    const option_kind kinds[] = {{"--layout", &parsed->layouts, set_layout, true, true},
                                 {"--resize", &parsed->resizes, set_resize, true, false},
                                 {"--crop", &parsed->crops, set_crop, true, false},
                                 {"--scale", &parsed->scales, set_scale, true, false},
                                 {"--mean", &parsed->means, set_mean, true, false},
                                 {"--std", &parsed->deviations, set_std, true, false},
                                 {"--pad-to", &parsed->paddings, set_padding, true, false},
                                 {"--argmax", &parsed->labelled, set_argmax, false, true}};
    for (size_t i = 0; i < sizeof kinds / sizeof kinds[0]; i++) {
        TRY(apply_words(session, &kinds[i], false, pictures, error));
        TRY(apply_words(session, &kinds[i], true, pictures, error));
    }
    return LT_OK;
}
