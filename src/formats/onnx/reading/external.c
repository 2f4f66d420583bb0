#include "formats/onnx/reading/external.h"

#include <inttypes.h>
#include <string.h>

#include "base/path.h"
#include "formats/file_kind.h"

/* Makes room for one more file in the model's list, and returns its place; or NULL after a failure. */
static lt_file **next_file(lt_reader *reader) {
    lt_onnx_model *model = reader->model;
    lt_file **files =
        lt_zone_grow(&model->zone, model->files, model->file_count, &model->file_capacity, sizeof(lt_file *));
    if (!files) {
        lt_reader_out_of_memory(reader);
        return NULL;
    }
    model->files = files;
    return &files[model->file_count];
}

const lt_file *lt_reader_open_memory(lt_reader *reader, const char *name, const void *data, size_t bytes) {
    lt_file **file = next_file(reader);
    if (!file ||
        lt_file_open_memory(&reader->model->zone, name, data, (int64_t)bytes, file, &reader->proto.error) != LT_OK)
        return NULL;
    reader->model->file_count++;
    return *file;
}

void lt_reader_open_source(lt_reader *reader) {
    const lt_model_source *source = reader->source;
    if (!source->path) {
        lt_reader_open_memory(reader, source->name ? source->name : "model", source->data, source->bytes);
        return;
    }
    lt_file **file = next_file(reader);
    if (file && lt_file_open(&reader->model->zone, source->path, file, &reader->proto.error) == LT_OK)
        reader->model->file_count++;
}

/* Lists the folders that external data may lie under, and returns how many there are: the folder in the model's path,
 * and the one where the model really lies. The two differ in a model hub's cache, where the model and its weights are
 * links into a folder of blobs. */
static int find_folders(const lt_file *model, lt_path folders[2]) {
    int count = 0;
    lt_path real;
    if (lt_real_path(lt_folder_of(lt_file_path(model)).text, &real))
        folders[count++] = lt_as_folder(real.text);
    if (lt_real_path(lt_file_path(model), &real) && lt_file_is_at(model, real.text))
        folders[count++] = lt_folder_of(real.text);
    return count;
}

/* Refuses a file that a link leads out of those folders. A link in a stranger's archive could otherwise turn a private
 * file into weights, and so into an output. */
static void open_under_folders(lt_reader *reader, const char *path) {
    lt_path folders[2];
    int count = find_folders(reader->proto.file, folders);
    lt_file **file = next_file(reader);
    if (file && lt_file_open_under(&reader->model->zone, path, folders, count, file, &reader->proto.error) == LT_OK)
        reader->model->file_count++;
}

/* Whether a relative path stays inside its folder, going by its text alone, and on any operating system. */
static bool stays_inside(const char *location) {
    if (location[0] == '/' || location[0] == '\\' || (location[0] && location[1] == ':'))
        return false;
    for (const char *part = location; *part; part += strspn(part, "/\\")) {
        size_t length = strcspn(part, "/\\");
        if (length == 2 && strncmp(part, "..", 2) == 0)
            return false;
        part += length;
    }
    return true;
}

static void open_beside_model(lt_reader *reader, const lt_symbol *location) {
    if (!reader->source->path)
        lt_proto_fail(&reader->proto,
                      "its external data has to lie beside the model, and a model in memory has no folder");
    else if (location->length == 0 || strlen(location->text) != (size_t)location->length)
        lt_proto_fail(&reader->proto, "its external data names no file");
    else if (!stays_inside(location->text))
        lt_proto_fail(&reader->proto, "the path of its external data may lead outside the model's folder: '%s'",
                      location->text);
    const char *model_path = lt_file_path(reader->proto.file);
    int64_t folder_bytes = lt_path_name(model_path) - model_path;
    char *path = lt_reader_array(reader, &reader->work, folder_bytes + location->length + 1, 1);
    if (!path)
        return;
    memcpy(path, model_path, (size_t)folder_bytes);
    memcpy(path + folder_bytes, location->text, (size_t)location->length);
    open_under_folders(reader, path);
    if (!lt_proto_ok(&reader->proto))
        lt_error_context(&reader->proto.error, "its external data has to lie beside the model");
    else
        lt_refuse_placeholder(reader->model->files[reader->model->file_count - 1], "the model's weights",
                              &reader->proto.error);
}

static const lt_file *file_at(lt_reader *reader, lt_span location) {
    int number = lt_reader_intern(reader, &reader->locations, lt_read_text(reader, location, 0));
    lt_symbol *symbol = &reader->locations.items[number];
    if (symbol->meaning < 0) {
        symbol->meaning = reader->model->file_count;
        open_beside_model(reader, symbol);
    }
    return lt_proto_ok(&reader->proto) ? reader->model->files[symbol->meaning] : NULL;
}

static int64_t read_decimal(lt_reader *reader, lt_span span) {
    int length = lt_read_text(reader, span, 0);
    if (length == 0 || length > 18 || strspn(reader->text, "0123456789") != (size_t)length) {
        lt_proto_fail(&reader->proto, "its external data has '%.40s' for an offset or a length", reader->text);
        return 0;
    }
    int64_t value = 0;
    for (int i = 0; i < length; i++)
        value = value * 10 + (reader->text[i] - '0');
    return value;
}

static void refuse_short_file(lt_reader *reader, const lt_file *file, int64_t needed) {
    if (lt_refuse_known_kind(file, "the model's weights", &reader->proto.error) == LT_OK)
        lt_proto_fail(&reader->proto,
                      "%s: the file is cut short: it has %" PRId64 " bytes, and needs at least %" PRId64,
                      lt_file_path(file), lt_file_size(file), needed);
}

void lt_locate_external(lt_reader *reader, lt_span message, int64_t bytes, lt_onnx_tensor *tensor) {
    lt_span location = {0};
    int64_t length = 0; /* some writers put 0 for "to the end" */
    for (lt_field entry; lt_proto_find(&reader->proto, &message, TENSOR_EXTERNAL_DATA, &entry);) {
        lt_span value = lt_proto_last(&reader->proto, entry.span, ENTRY_VALUE).span;
        lt_read_text(reader, lt_proto_last(&reader->proto, entry.span, ENTRY_KEY).span, 0);
        if (strcmp(reader->text, "location") == 0)
            location = value;
        else if (strcmp(reader->text, "offset") == 0)
            tensor->offset = read_decimal(reader, value);
        else if (strcmp(reader->text, "length") == 0)
            length = read_decimal(reader, value);
    }
    if (length > 0 && length != bytes)
        lt_proto_fail(&reader->proto, "its shape needs %" PRId64 " bytes, and its external data has %" PRId64, bytes,
                      length);
    tensor->file = file_at(reader, location);
    if (tensor->file && lt_file_size(tensor->file) < tensor->offset + bytes)
        refuse_short_file(reader, tensor->file, tensor->offset + bytes);
}
