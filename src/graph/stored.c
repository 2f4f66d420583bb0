#include "graph/stored.h"

#include "base/elements.h"

#define CONVERTED_AT_ONCE 256

lt_status lt_stored_require_values(const lt_stored *tensor, lt_error *error) {
    if (lt_stored_has_values(tensor) || lt_stored_bytes(tensor) == 0)
        return LT_OK;
    if (!tensor->name)
        return lt_fail(error, LT_ERROR_DATA, "a weight has no values: the model was opened without them");
    return lt_fail(error, LT_ERROR_DATA, "weight '%.200s' has no values: the model was opened without them",
                   tensor->name);
}

/* `move` is lt_storage_read or lt_storage_write. */
static lt_status move_elements(lt_status (*move)(const lt_transfer *, lt_error *), const lt_stored *tensor,
                               int64_t first, int64_t count, void *data, lt_error *error) {
    lt_shape vector = {1, {lt_shape_elements(&tensor->shape)}};
    lt_region region = {.rank = 1, .lo = {first}, .hi = {first + count}};
    int element_bytes = lt_dtype_bytes(tensor->dtype);
    lt_view view = lt_view_dense(data, &region, element_bytes);
    return move(&(lt_transfer){&tensor->storage, &vector, element_bytes, &region, &view, NULL}, error);
}

static lt_status read_as_stored(const lt_stored *tensor, int64_t first, int64_t count, void *data, lt_error *error) {
    LT_TRY(lt_stored_require_values(tensor, error));
    return move_elements(lt_storage_read, tensor, first, count, data, error);
}

static void convert(lt_dtype from, const char *source, lt_dtype to, char *target, int64_t count) {
    lt_number numbers[CONVERTED_AT_ONCE];
    for (int64_t done = 0; done < count; done += CONVERTED_AT_ONCE) {
        int64_t part = lt_min(count - done, CONVERTED_AT_ONCE);
        lt_widen(from, source + done * lt_dtype_bytes(from), numbers, part);
        lt_convert(from, to, numbers, part);
        lt_narrow(to, numbers, target + done * lt_dtype_bytes(to), part);
    }
}

/* Each round reads as much as fits into the end of what is left of `data`, and converts it towards the start. */
lt_status lt_stored_read(const lt_stored *tensor, int64_t first, int64_t count, lt_dtype dtype, void *data,
                         lt_error *error) {
    if (dtype == tensor->dtype)
        return read_as_stored(tensor, first, count, data, error);
    const int64_t from_bytes = lt_dtype_bytes(tensor->dtype), to_bytes = lt_dtype_bytes(dtype);
    char *end = (char *)data + count * to_bytes, last[sizeof(lt_number)];
    for (int64_t done = 0, part; done < count; done += part) {
        part = lt_min(count - done, (count - done) * to_bytes / from_bytes);
        char *source = part > 0 ? end - part * from_bytes : last;
        part = lt_max(part, 1);
        LT_TRY(read_as_stored(tensor, first + done, part, source, error));
        convert(tensor->dtype, source, dtype, (char *)data + done * to_bytes, part);
    }
    return LT_OK;
}

lt_status lt_stored_copy(const lt_stored *tensor, lt_dtype dtype, const lt_storage *to, lt_buffer buffer,
                         lt_error *error) {
    const int64_t count = lt_shape_elements(&tensor->shape), bytes = lt_dtype_bytes(dtype);
    if (to->memory && !to->device)
        return lt_stored_read(tensor, 0, count, dtype, to->memory, error);
    lt_stored copy = {.dtype = dtype, .shape = tensor->shape, .storage = *to};
    for (int64_t first = 0; first < count; first += buffer.bytes / bytes) {
        int64_t part = lt_min(count - first, buffer.bytes / bytes);
        LT_TRY(lt_stored_read(tensor, first, part, dtype, buffer.memory, error));
        LT_TRY(move_elements(lt_storage_write, &copy, first, part, buffer.memory, error));
    }
    return LT_OK;
}

void lt_put_stored(lt_writer *out, const lt_stored *tensor, lt_dtype dtype) {
    lt_storage place = {.file = out->file, .offset = out->bytes};
    if (out->file && lt_writer_flush(out) == LT_OK)
        out->status = lt_stored_copy(tensor, dtype, &place, out->buffer, out->error);
    out->bytes += lt_shape_elements(&tensor->shape) * lt_dtype_bytes(dtype);
}
