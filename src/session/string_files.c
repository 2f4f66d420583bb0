#include "session/string_files.h"

#include "base/new_file.h"
#include "base/utf8.h"
#include "formats/npy.h"

/* NumPy gives every string the room of the longest, in 32-bit code points. */
static int longest_string(const lt_value_form *form) {
    int longest = 1;
    for (int i = 0; i < form->count; i++) {
        int length = 0;
        for (const char *text = form->strings[i]; *text; lt_utf8_next(&text))
            length++;
        longest = length > longest ? length : longest;
    }
    return longest;
}

static lt_status write_string(const lt_file *file, int64_t offset, const char *text, int width) {
    uint32_t codes[64];
    for (int done = 0; done < width; done += LT_COUNT(codes)) {
        int64_t count = lt_min(width - done, LT_COUNT(codes));
        for (int i = 0; i < count; i++)
            codes[i] = *text ? lt_utf8_next(&text) : 0;
        LT_TRY(lt_file_write(file, offset + 4 * (int64_t)done, codes, 4 * count, NULL));
    }
    return LT_OK;
}

/* The graph has checked that the indices are in range. */
static int write_region(void *user, const lt_region *region, void *data) {
    const lt_binding *output = user;
    const lt_tensor_info *tensor = &output->actual;
    char header[LT_NPY_MAX_HEADER];
    int width = longest_string(tensor->form), start = lt_npy_format_text_header(width, &tensor->shape, header);
    lt_shape extent = lt_region_extent(region);
    for (int64_t i = 0; i < lt_shape_elements(&extent); i++) {
        int64_t index[LT_MAX_RANK], position = 0;
        lt_region_seek(region, region->rank, i, index);
        for (int axis = 0; axis < region->rank; axis++)
            position = position * tensor->shape.dims[axis] + index[axis];
        const char *text = tensor->form->strings[((const int64_t *)data)[i]];
        if (write_string(output->file, start + 4 * position * width, text, width) != LT_OK)
            return 1;
    }
    return 0;
}

lt_status lt_place_strings_in_file(lt_binding *output, lt_storage *storage, lt_error *error) {
    char header[LT_NPY_MAX_HEADER];
    int width = longest_string(output->actual.form);
    int length = lt_npy_format_text_header(width, &output->actual.shape, header);
    output->actual.path = output->path;
    *storage = (lt_storage){.callback = write_region, .user = output};
    LT_TRY(lt_file_reserve(output->file, length + 4 * lt_shape_elements(&output->actual.shape) * width, error));
    return lt_file_write(output->file, 0, header, length, error);
}
