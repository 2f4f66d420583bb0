#define _POSIX_C_SOURCE 200809L
#include "listing.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "../text.h"

#define ALLOCATION_BYTES 32 /* What malloc adds to a name at most. */
#define NAME_BYTES 1024

/* ---- Paths ---- */

static path_text joined(const char *folder, const char *name) {
    path_text path;
    const char *slash = *folder && folder[strlen(folder) - 1] == '/' ? "" : "/";
    if (snprintf(path.text, sizeof path.text, "%s%s%s", folder, slash, name) >= (int)sizeof path.text)
        *path.text = '\0';
    return path;
}

static const char *output_name(const entry *file, char name[NAME_BYTES]) {
    snprintf(name, NAME_BYTES, file->output_number ? "%.*s-%d" : "%.*s", file->output_length, file->name,
             file->output_number);
    return name;
}

path_text input_path(const listing *self, const entry *file) {
    return joined(self->folder, file->name);
}

path_text output_path(const char *directory, const entry *file) {
    return joined(directory, output_name(file, (char[NAME_BYTES]){0}));
}

/* ---- Listing ---- */

/* Formats that are not read are listed too, so that such a picture is reported and not passed over. */
static entry_kind kind_of(const char *name) {
    static const char *const extensions[] = {"npy", "npz",  "png", "apng", "jpg", "jpeg", "jpe",  "jfif", "mpo",
                                             "tif", "tiff", "btf", "tf8",  "svs", "webp", "bmp",  "gif",  "ppm",
                                             "pgm", "pbm",  "pnm", "pfm",  "jp2", "jxl",  "avif", "heic", "heif",
                                             "exr", "hdr",  "tga", "qoi",  "dcm", "nii"};
    const char *dot = strrchr(name, '.');
    if (!dot || !dot[1 + strspn(dot + 1, "0123456789")])
        return ENTRY_UNKNOWN;
    for (size_t i = 0; i < sizeof extensions / sizeof *extensions; i++)
        if (strcasecmp(dot + 1, extensions[i]) == 0)
            return ENTRY_INPUT;
    return ENTRY_OTHER;
}

static bool add_entry(void *user, const char *name) {
    listing *self = user;
    if (*name == '.')
        return true;
    if (self->count == self->capacity) {
        int capacity = self->capacity + self->capacity / 4 + 64;
        entry *grown = realloc(self->entries, (size_t)capacity * sizeof *grown);
        if (!grown)
            return false;
        self->entries = grown;
        self->capacity = capacity;
    }
    size_t size = strlen(name) + 1;
    entry file = {.name = malloc(size)};
    if (!file.name)
        return false;
    memcpy(file.name, name, size);
    file.kind = file_is_directory(input_path(self, &file).text) ? ENTRY_OTHER : kind_of(name);
    self->entries[self->count++] = file;
    self->bytes += (int64_t)(size + ALLOCATION_BYTES + 2 * sizeof file);
    return true;
}

lt_status list_entries(listing *self, const char *folder, lt_error *error) {
    *self = (listing){.folder = folder};
    if (visit_directory(folder, add_entry, self))
        return LT_OK;
    return errno == ENOMEM ? fail(error, LT_ERROR_SYSTEM, "out of memory")
                           : fail(error, LT_ERROR_SYSTEM, "%.700s: cannot list: %s", folder, strerror(errno));
}

void free_listing(listing *self) {
    for (int i = 0; i < self->count; i++)
        free(self->entries[i].name);
    free(self->entries);
}

/* ---- The outputs' folders ---- */

/* Windows drops the dots and spaces at the end of a name. */
static int without_loose_end(const char *name, size_t length) {
    while (length > 1 && strchr(". ", name[length - 1]))
        length--;
    return (int)length;
}

static int compare_outputs(const entry *a, const entry *b) {
    return strcasecmp(output_name(a, (char[NAME_BYTES]){0}), output_name(b, (char[NAME_BYTES]){0}));
}

static int by_output(const void *first, const void *second) {
    const entry *a = first, *b = second;
    if (a->kind != b->kind)
        return (int)a->kind - (int)b->kind;
    int order = compare_outputs(a, b);
    return order ? order : strcmp(a->name, b->name);
}

/* Files that would share a folder first get their whole names, and then numbers. Returns false if there are none. */
static bool separate_namesakes(listing *self) {
    bool found = false;
    qsort(self->entries, (size_t)self->count, sizeof *self->entries, by_output);
    entry *last = self->entries + self->count;
    for (entry *first = self->entries, *end; first < last && first->kind == ENTRY_INPUT; first = end) {
        for (end = first + 1; end < last && end->kind == ENTRY_INPUT && compare_outputs(first, end) == 0;)
            end++;
        found |= end - first > 1;
        int number = 0;
        for (entry *file = first; end - first > 1 && file < end; file++) {
            int whole = without_loose_end(file->name, strlen(file->name));
            if (file->output_length == whole && number++)
                file->output_number += file->output_number ? number - 1 : number;
            file->output_length = whole;
        }
    }
    return found;
}

void name_outputs(listing *self) {
    for (entry *file = self->entries; file < self->entries + self->count; file++) {
        const char *dot = kind_of(file->name) == ENTRY_INPUT ? strrchr(file->name, '.') : strchr(file->name, '\0');
        file->output_length = without_loose_end(file->name, (size_t)(dot - file->name));
    }
    while (separate_namesakes(self))
        continue;
}

static bool is_ascii(const char *name) {
    while (*name && (unsigned char)*name < 0x80)
        name++;
    return !*name;
}

static bool is_same_file(file_identity a, file_identity b) {
    return a.device == b.device && a.number == b.number;
}

/* Only the file system knows which other letters it folds, and whether it normalises accents. */
lt_status check_output_is_own(const listing *self, const entry *file, const char *path, lt_error *error) {
    file_identity there, inputs;
    if (!identify_file(path, &there))
        return LT_OK;
    if (identify_file(self->folder, &inputs) && is_same_file(inputs, there))
        return fail(error, LT_ERROR_DATA,
                    "%.700s: its outputs would go among the inputs, and might replace one; choose another --output-dir",
                    input_path(self, file).text);
    if (is_ascii(file->name))
        return LT_OK;
    for (const entry *other = self->entries; other < file; other++)
        if (is_same_file(other->written, there))
            return fail(error, LT_ERROR_DATA,
                        "%.400s: its outputs would replace those of '%.300s'; rename one of the two",
                        input_path(self, file).text, other->name);
    return LT_OK;
}
