#include "folder.h"

#include <stdlib.h>
#include <string.h>

#include "../text.h"

/* The usual reserve takes at most one part in this many of the budget, and so does a picture that is framed apart. */
#define RESERVE_SHARE 4
#define FRAME_SHARE 8
#define LARGEST_BUDGET (INT64_C(1) << 30) /* A larger budget, or none, counts as this. */

bool names_folder(const arguments *parsed) {
    for (int i = 0; !parsed->trains && !parsed->streams && i < parsed->inputs.count; i++)
        for (const char *path = parsed->inputs.words[i]; path; path = strchr(path, '=') ? strchr(path, '=') + 1 : NULL)
            if (file_is_directory(path))
                return true;
    return false;
}

static int64_t host_budget(const arguments *parsed) {
    int64_t asked = parsed->device && strcmp(parsed->device, "cpu") != 0 ? parsed->host_budget : parsed->budget;
    return asked == LT_BUDGET_SMALLEST ? 0 : smaller(asked ? asked : lt_available_bytes(), LARGEST_BUDGET);
}

/* ---- One file ---- */

/* Without a `file`, only the other inputs' files are opened. */
static lt_status open_entry(folder *self, const entry *file, lt_error *error) {
    if (file)
        self->path = input_path(&self->files, file);
    set_input_file(self->sources, self->index, file ? self->path.text : NULL);
    return open_input_files(self->session, self->pictures, self->sources, error);
}

lt_status release_entry(folder *self, lt_status status, lt_error *error) {
    status = close_image_files(self->pictures, status, error);
    (void)lt_session_close_files(self->session, NULL);
    return status;
}

/* Setting the processing drops the session's plans, so it is done only when another kind of file comes. */
static lt_status describe_entry(folder *self, lt_error *error) {
    file_traits now = traits_of(self->pictures, self->index), before = self->described;
    if (self->is_described && now.is_picture == before.is_picture && now.framed == before.framed &&
        now.scale == before.scale)
        return LT_OK;
    self->is_described = false;
    lt_input_processing nothing = {.size = sizeof nothing, .anew = true};
    TRY(lt_process_input(self->session, LT_EVERY_TENSOR, &nothing, error));
    TRY(describe_inputs(self->session, self->parsed, self->pictures, error));
    self->is_described = true;
    self->described = now;
    return LT_OK;
}

lt_status bind_entry(folder *self, const entry *file, const char *output_directory, bool frugal, lt_error *error) {
    if (file->decoding_bytes > self->usual_bytes) /* Its header may be large too, and the arena may fill the budget. */
        lt_session_rest(self->session);
    self->pictures->frugal = frugal;
    TRY(open_entry(self, file, error));
    TRY(describe_entry(self, error));
    TRY(bind_opened_inputs(self->session, self->parsed, self->pictures, self->sources, error));
    TRY(lt_bind_output_directory(self->session, output_directory, error));
    return reserve_for_images(self->pictures, self->session, frugal ? 0 : self->usual_bytes, true, error);
}

/* ---- The survey ---- */

static uint64_t mixed(uint64_t hash, int64_t value) {
    return (hash ^ (uint64_t)value) * UINT64_C(0x100000001b3);
}

/* The highest bits hold what the processing depends on, so that it changes as seldom as possible. */
static void record_traits(entry *file, file_traits traits) {
    uint64_t hash = mixed(mixed(UINT64_C(0xcbf29ce484222325), traits.dtype), traits.sequential);
    file->elements = 1;
    for (int axis = 0; axis < traits.shape.rank; axis++) {
        hash = mixed(hash, traits.shape.dims[axis]);
        file->elements *= traits.shape.dims[axis];
    }
    uint64_t depth = traits.scale == 0 ? 0 : traits.scale < 1.0 / UINT8_MAX ? 1 : 2;
    file->traits = (uint64_t)!traits.is_picture << 63 | (uint64_t)traits.framed << 62 | depth << 60 | hash << 4 >> 4;
}

/* A file that cannot be opened fails again in its turn, and is reported then. */
static lt_status survey_entry(folder *self, entry *file, lt_error *error) {
    lt_status status = open_entry(self, file, error);
    if (status == LT_OK) {
        record_traits(file, traits_of(self->pictures, self->index));
        file->decoding_bytes = decoding_bytes(self->pictures);
    }
    if (file->kind == ENTRY_UNKNOWN) {
        bool is_input = status == LT_OK ? holds_tensor(self->pictures, self->index) : status == LT_ERROR_DATA;
        file->kind = is_input ? ENTRY_INPUT : ENTRY_OTHER;
    }
    status = release_entry(self, status, error);
    return status == LT_ERROR_CANCELLED ? status : LT_OK;
}

static int by_traits(const void *first, const void *second) {
    const entry *a = first, *b = second;
    if (a->kind != b->kind)
        return (int)a->kind - (int)b->kind;
    return a->traits == b->traits ? strcmp(a->name, b->name) : a->traits < b->traits ? -1 : 1;
}

static lt_status survey(folder *self, lt_error *error) {
    listing *files = &self->files;
    int64_t most_bytes = host_budget(self->parsed) / RESERVE_SHARE;
    for (entry *file = files->entries; file < files->entries + files->count; file++) {
        if (file->kind != ENTRY_OTHER)
            TRY(survey_entry(self, file, error));
        self->input_count += file->kind == ENTRY_INPUT;
        if (file->decoding_bytes <= most_bytes)
            self->usual_bytes = larger(self->usual_bytes, file->decoding_bytes);
    }
    if (self->input_count == 0)
        return fail(error, LT_ERROR_DATA,
                    "%.700s: the directory has no picture or array; folders in it are not searched", files->folder);
    name_outputs(files);
    qsort(files->entries, (size_t)files->count, sizeof *files->entries, by_traits);
    return LT_OK;
}

/* ---- Opening ---- */

static lt_status find_folder(folder *self, lt_error *error) {
    self->index = -1;
    for (int i = 0; i < lt_session_input_count(self->session); i++) {
        const char *path = input_file(self->sources, i);
        if (path && file_is_directory(path) && self->index >= 0)
            return fail(error, LT_ERROR_USAGE, "--input %.700s: only one input can be given a directory", path);
        self->index = path && file_is_directory(path) ? i : self->index;
    }
    if (self->index < 0)
        return fail(error, LT_ERROR_USAGE,
                    "the text after an '=' in --input is a directory, but names no input's file");
    if (self->parsed->repeat > 1 || self->parsed->profile || self->parsed->random_inputs)
        return fail(error, LT_ERROR_USAGE, "--repeat, --profile and --random-inputs are not for a directory of inputs");
    return list_entries(&self->files, input_file(self->sources, self->index), error);
}

/* Framing apart takes the place of --resize and --crop, so those must be meant for no other input. */
static lt_status choose_framing(folder *self, lt_error *error) {
    lt_input_processing sizes;
    bool alone = find_framing(self->session, &self->parsed->processing, self->index, &sizes);
    for (int i = 0; alone && i < lt_session_input_count(self->session); i++) {
        lt_tensor_axes axes;
        TRY(lt_session_axes(self->session, false, i, &axes, error));
        alone = i == self->index || axes.rank < 3;
    }
    int64_t most_bytes = alone ? host_budget(self->parsed) / FRAME_SHARE : 0;
    return frame_apart(self->pictures, self->session, self->index, &sizes, most_bytes, error);
}

static lt_status bind_largest(folder *self, lt_error *error) {
    const entry *largest = self->files.entries;
    for (const entry *file = largest; file < self->files.entries + self->input_count; file++)
        if (file->elements > largest->elements ||
            (file->elements == largest->elements && file->decoding_bytes > largest->decoding_bytes))
            largest = file;
    return bind_entry(self, largest, ".", false, error);
}

lt_status open_folder(folder *self, lt_error *error) {
    TRY(find_folder(self, error));
    self->pictures->lasting_bytes += self->files.bytes;
    TRY(choose_framing(self, error));
    TRY(release_entry(self, open_entry(self, NULL, error), error));
    TRY(survey(self, error));
    return self->parsed->command == COMMAND_PLAN ? bind_largest(self, error) : LT_OK;
}

void close_folder(folder *self) {
    free_listing(&self->files);
}
