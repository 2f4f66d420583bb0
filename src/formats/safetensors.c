#include "formats/safetensors.h"

#include <inttypes.h>
#include <string.h>

#include "base/utf8.h"
#include "formats/file_kind.h"
#include "formats/json_reader.h"
#include "formats/json_writer.h"

#define LENGTH_BYTES 8
#define METADATA_KEY "__metadata__"

static const char *const dtype_names[] = {
    [LT_F32] = "F32", [LT_F64] = "F64", [LT_F16] = "F16", [LT_BF16] = "BF16", [LT_BOOL] = "BOOL",
    [LT_I8] = "I8",   [LT_I16] = "I16", [LT_I32] = "I32", [LT_I64] = "I64",   [LT_U8] = "U8",
    [LT_U16] = "U16", [LT_U32] = "U32", [LT_U64] = "U64",
};

/* ---- Order ---- */

typedef bool precedes_fn(const lt_stored *a, const lt_stored *b);

static bool precedes_by_name(const lt_stored *a, const lt_stored *b) {
    return strcmp(a->name, b->name) < 0;
}

static bool precedes_in_file(const lt_stored *a, const lt_stored *b) {
    if (a->storage.offset != b->storage.offset)
        return a->storage.offset < b->storage.offset;
    return lt_stored_bytes(a) < lt_stored_bytes(b);
}

static void sift_down(lt_stored *tensors, int count, int root, lt_stored sinking, precedes_fn *precedes) {
    for (int child; (child = 2 * root + 1) < count; root = child) {
        child += child + 1 < count && precedes(&tensors[child], &tensors[child + 1]);
        if (!precedes(&sinking, &tensors[child]))
            break;
        tensors[root] = tensors[child];
    }
    tensors[root] = sinking;
}

/* A heapsort, since qsort may allocate. */
static void sort(lt_stored *tensors, int count, precedes_fn *precedes) {
    for (int root = count / 2 - 1; root >= 0; root--)
        sift_down(tensors, count, root, tensors[root], precedes);
    while (--count > 0) {
        lt_stored last = tensors[count];
        tensors[count] = tensors[0];
        sift_down(tensors, count, 0, last, precedes);
    }
}

/* ---- Reading ---- */

typedef struct reader {
    const lt_file *file;
    lt_zone *zone;
    lt_json_reader json;
    int64_t data_at;
    lt_stored *tensors;
    lt_metadatum *metadata;
    int tensor_count, tensor_capacity, metadata_count, metadata_capacity;
} reader;

static lt_status check_count(int count, lt_error *error) {
    if (count <= LT_SAFETENSORS_MAX_ENTRIES)
        return LT_OK;
    return lt_fail(error, LT_ERROR_DATA, "it has more than %d tensors or metadata", LT_SAFETENSORS_MAX_ENTRIES);
}

static lt_status read_metadata(reader *r, lt_error *error) {
    if (lt_json_null(&r->json))
        return LT_OK;
    lt_json_open(&r->json, '{');
    for (const char *key; (key = lt_json_next_key(&r->json)) != NULL;) {
        LT_TRY(check_count(r->metadata_count + 1, error));
        r->metadata = lt_zone_grow(r->zone, r->metadata, r->metadata_count, &r->metadata_capacity, sizeof *r->metadata);
        if (!r->metadata)
            return lt_out_of_memory(error);
        r->metadata[r->metadata_count++] = (lt_metadatum){key, lt_json_string(&r->json)};
    }
    return LT_OK;
}

/* Stores at most `capacity` numbers, and returns how many there are. */
static int read_counts(lt_json_reader *json, int64_t *counts, int capacity) {
    int length = 0;
    lt_json_open(json, '[');
    for (; lt_json_next_item(json); length++) {
        int64_t count = lt_json_count(json);
        if (length < capacity)
            counts[length] = count;
    }
    return length;
}

static lt_status find_dtype(const char *name, lt_dtype *dtype, lt_error *error) {
    for (int i = 0; i < LT_COUNT(dtype_names); i++) {
        *dtype = (lt_dtype)i;
        if (dtype_names[i] && strcmp(name, dtype_names[i]) == 0)
            return LT_OK;
    }
    return lt_fail(error, LT_ERROR_DATA, "its type is '%.40s', which lowtide does not support", name);
}

static lt_status describe_tensor(reader *r, lt_stored *tensor, lt_error *error) {
    const char *type = NULL;
    int64_t offsets[2] = {0};
    int offset_count = 0;
    tensor->shape.rank = -1;
    lt_json_open(&r->json, '{');
    for (const char *key; (key = lt_json_next_key(&r->json)) != NULL;) {
        if (strcmp(key, "dtype") == 0)
            type = lt_json_string(&r->json);
        else if (strcmp(key, "shape") == 0)
            tensor->shape.rank = read_counts(&r->json, tensor->shape.dims, LT_MAX_RANK);
        else if (strcmp(key, "data_offsets") == 0)
            offset_count = read_counts(&r->json, offsets, 2);
        else
            lt_json_skip(&r->json);
    }
    if (r->json.expected)
        return LT_OK; /* the caller reports a syntax error, for the header as a whole */
    if (!type || tensor->shape.rank < 0 || offset_count != 2)
        return lt_fail(error, LT_ERROR_DATA, "it lacks a dtype, a shape or a pair of data_offsets");
    LT_TRY(find_dtype(type, &tensor->dtype, error));
    if (tensor->shape.rank > LT_MAX_RANK || !lt_shape_valid(&tensor->shape))
        return lt_fail(error, LT_ERROR_DATA, "it has more than %d axes or 2^44 elements", LT_MAX_RANK);
    if (offsets[1] - offsets[0] != lt_stored_bytes(tensor))
        return lt_fail(error, LT_ERROR_DATA, "its shape needs %" PRId64 " bytes, and it holds %" PRId64,
                       lt_stored_bytes(tensor), offsets[1] - offsets[0]);
    tensor->storage = (lt_storage){.file = r->file, .offset = r->data_at + offsets[0]};
    return LT_OK;
}

static lt_status read_tensor(reader *r, const char *name, lt_error *error) {
    LT_TRY(check_count(r->tensor_count + 1, error));
    r->tensors = lt_zone_grow(r->zone, r->tensors, r->tensor_count, &r->tensor_capacity, sizeof *r->tensors);
    if (!r->tensors)
        return lt_out_of_memory(error);
    lt_stored *tensor = &r->tensors[r->tensor_count++];
    tensor->name = name;
    lt_status status = describe_tensor(r, tensor, error);
    if (status != LT_OK)
        lt_error_context(error, "tensor '%.200s'", name);
    return status;
}

static lt_status check_size(const lt_file *file, int64_t needed, lt_error *error) {
    if (lt_file_size(file) >= needed)
        return LT_OK;
    return lt_fail(error, LT_ERROR_DATA, "the file is cut short: it has %" PRId64 " bytes, and needs at least %" PRId64,
                   lt_file_size(file), needed);
}

/* The format has every byte after the header belong to exactly one tensor. */
static lt_status check_tensors(const reader *r, lt_error *error) {
    sort(r->tensors, r->tensor_count, precedes_in_file);
    int64_t end = r->data_at;
    for (int i = 0; i < r->tensor_count; end += lt_stored_bytes(&r->tensors[i++]))
        if (r->tensors[i].storage.offset != end)
            return lt_fail(error, LT_ERROR_DATA, "tensor '%.200s' %s", r->tensors[i].name,
                           r->tensors[i].storage.offset < end ? "overlaps another" : "has a gap before it");
    LT_TRY(check_size(r->file, end, error));
    if (lt_file_size(r->file) > end)
        return lt_fail(error, LT_ERROR_DATA, "%" PRId64 " bytes follow the last tensor", lt_file_size(r->file) - end);

    sort(r->tensors, r->tensor_count, precedes_by_name);
    for (int i = 1; i < r->tensor_count; i++)
        if (!precedes_by_name(&r->tensors[i - 1], &r->tensors[i]))
            return lt_fail(error, LT_ERROR_DATA, "two tensors are named '%.200s'", r->tensors[i].name);
    return LT_OK;
}

static lt_status refuse_long_header(int64_t bytes, lt_error *error) {
    if (bytes <= LT_SAFETENSORS_MAX_HEADER)
        return LT_OK;
    return lt_fail(error, LT_ERROR_DATA, "its header has %" PRId64 " bytes, and the limit is %" PRId64, bytes,
                   LT_SAFETENSORS_MAX_HEADER);
}

static lt_status read_header(reader *r, int64_t bytes, lt_error *error) {
    LT_TRY(refuse_long_header(bytes, error));
    r->data_at = LENGTH_BYTES + bytes;
    LT_TRY(check_size(r->file, r->data_at, error));
    char *header = LT_NEW(r->zone, char, bytes + 1);
    if (!header)
        return lt_out_of_memory(error);
    LT_TRY(lt_file_read(r->file, LENGTH_BYTES, header, bytes, error));
    r->json.at = header;
    lt_json_open(&r->json, '{');
    for (const char *key; (key = lt_json_next_key(&r->json)) != NULL;)
        LT_TRY(strcmp(key, METADATA_KEY) == 0 ? read_metadata(r, error) : read_tensor(r, key, error));
    lt_json_finish(&r->json, header + bytes);
    if (r->json.expected)
        return lt_fail(error, LT_ERROR_DATA, "its header is damaged: at byte %td there should be %s",
                       LENGTH_BYTES + (r->json.at - header), r->json.expected);
    return check_tensors(r, error);
}

static lt_status read_length(const lt_file *file, int64_t *bytes, lt_error *error) {
    unsigned char start[LENGTH_BYTES + 1] = {0};
    LT_TRY(lt_file_read(file, 0, start, lt_min(lt_file_size(file), sizeof start), error));
    memcpy(bytes, start, LENGTH_BYTES);
    if (*bytes >= 0 && *bytes <= UINT32_MAX && start[LENGTH_BYTES] && strchr("{ \t\r\n", start[LENGTH_BYTES]))
        return LT_OK;
    LT_TRY(lt_refuse_known_kind(file, "a safetensors file", error));
    return lt_fail(error, LT_ERROR_DATA, "%s: not a safetensors file", lt_file_path(file));
}

lt_status lt_safetensors_read(const lt_file *file, lt_zone *zone, lt_safetensors *contents, lt_error *error) {
    *contents = (lt_safetensors){0};
    int64_t bytes;
    LT_TRY(read_length(file, &bytes, error));
    reader r = {.file = file, .zone = zone};
    lt_status status = read_header(&r, bytes, error);
    if (status == LT_OK)
        *contents = (lt_safetensors){r.tensors, r.tensor_count, r.metadata, r.metadata_count};
    else if (status == LT_ERROR_DATA)
        lt_error_context(error, "%s", lt_file_path(file));
    return status;
}

const lt_stored *lt_safetensors_tensor(const lt_safetensors *contents, const char *name) {
    for (int first = 0, end = contents->tensor_count; first < end;) {
        int middle = first + (end - first) / 2, order = strcmp(name, contents->tensors[middle].name);
        if (order == 0)
            return &contents->tensors[middle];
        if (order < 0)
            end = middle;
        else
            first = middle + 1;
    }
    return NULL;
}

const char *lt_safetensors_metadatum(const lt_safetensors *contents, const char *key) {
    for (int i = contents->metadata_count - 1; i >= 0; i--)
        if (strcmp(contents->metadata[i].key, key) == 0)
            return contents->metadata[i].value;
    return NULL;
}

/* ---- Writing ---- */

/* Iterates over the tensors in the order in which they are written: the widest types first, so that each tensor is
 * aligned. Start with `*cursor` at 0. Returns NULL after the last. */
static const lt_stored *next_written(const lt_safetensors *contents, int *cursor) {
    while (*cursor < 4 * contents->tensor_count) {
        const lt_stored *tensor = &contents->tensors[*cursor % contents->tensor_count];
        if (lt_dtype_bytes(tensor->dtype) == 8 >> (*cursor)++ / contents->tensor_count)
            return tensor;
    }
    return NULL;
}

static void put_metadata(lt_json_writer *json, const lt_safetensors *contents) {
    lt_json_begin(json, METADATA_KEY, '{');
    for (int i = 0; i < contents->metadata_count; i++)
        lt_json_put_string(json, contents->metadata[i].key, contents->metadata[i].value);
    lt_json_end(json, '}');
}

static void put_header(lt_writer *out, const lt_safetensors *contents) {
    lt_json_writer json = {.out = out};
    lt_json_begin(&json, NULL, '{');
    if (contents->metadata_count > 0)
        put_metadata(&json, contents);
    int64_t offset = 0;
    int cursor = 0;
    for (const lt_stored *tensor; (tensor = next_written(contents, &cursor)) != NULL;) {
        lt_json_begin(&json, tensor->name, '{');
        lt_json_put_string(&json, "dtype", dtype_names[tensor->dtype]);
        lt_json_put_integers(&json, "shape", tensor->shape.dims, tensor->shape.rank);
        lt_json_put_integers(&json, "data_offsets", (int64_t[]){offset, offset + lt_stored_bytes(tensor)}, 2);
        lt_json_end(&json, '}');
        offset += lt_stored_bytes(tensor);
    }
    lt_json_end(&json, '}');
    while (out->bytes % LENGTH_BYTES != 0)
        lt_put_text(out, " ");
}

/* Refuses contents that lt_safetensors_read would refuse, and measures their header. */
static lt_status check_writable(const lt_safetensors *contents, int64_t *header_bytes, lt_error *error) {
    LT_TRY(check_count((int)lt_max(contents->tensor_count, contents->metadata_count), error));
    for (int i = 0; i < contents->tensor_count; i++) {
        const char *name = contents->tensors[i].name;
        if (!lt_is_utf8(name) || strcmp(name, METADATA_KEY) == 0)
            return lt_fail(error, LT_ERROR_DATA, "the name of tensor '%.200s' is reserved, or is not UTF-8", name);
    }
    for (int i = 0; i < contents->metadata_count; i++)
        if (!lt_is_utf8(contents->metadata[i].key) || !lt_is_utf8(contents->metadata[i].value))
            return lt_fail(error, LT_ERROR_DATA, "metadata '%.200s' is not UTF-8", contents->metadata[i].key);
    lt_writer counter = {0};
    put_header(&counter, contents);
    *header_bytes = counter.bytes;
    return refuse_long_header(counter.bytes, error);
}

int64_t lt_safetensors_bytes(const lt_safetensors *contents) {
    lt_writer counter = {.bytes = LENGTH_BYTES};
    put_header(&counter, contents);
    for (int i = 0; i < contents->tensor_count; i++)
        counter.bytes += lt_stored_bytes(&contents->tensors[i]);
    return counter.bytes;
}

lt_status lt_safetensors_write(lt_file *file, const lt_safetensors *contents, lt_buffer buffer, lt_error *error) {
    int64_t header_bytes = 0;
    if (check_writable(contents, &header_bytes, error) != LT_OK) {
        lt_error_context(error, "%s", lt_file_path(file));
        return LT_ERROR_DATA;
    }
    lt_writer out = lt_file_writer(file, buffer, error);
    lt_put_bytes(&out, &header_bytes, LENGTH_BYTES);
    put_header(&out, contents);
    int cursor = 0;
    for (const lt_stored *tensor; (tensor = next_written(contents, &cursor)) != NULL;)
        lt_put_stored(&out, tensor, tensor->dtype);
    return lt_writer_flush(&out);
}
