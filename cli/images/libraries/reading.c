#include "reading.h"

#include <string.h>

#include "../../process.h"
#include "../../text.h"

#define ORIENTATION_TAG 0x0112
#define SHORT_TYPE 3
#define LONG_TYPE 4

lt_status check_interrupt(lt_error *error) {
    return process_interrupted() ? fail(error, LT_ERROR_CANCELLED, "the run was cancelled") : LT_OK;
}

lt_status read_encoded(const lt_file *file, int64_t offset, void *data, int64_t bytes, lt_error *error) {
    TRY(check_interrupt(error));
    if (offset + bytes > lt_file_size(file))
        return fail(error, LT_ERROR_DATA, "%s: the file is cut short", lt_file_path(file));
    return lt_file_read(file, offset, data, bytes, error);
}

uint32_t unpack_number(const uint8_t *bytes, int count, bool big_endian) {
    uint32_t number = 0;
    for (int i = 0; i < count; i++)
        number = number << 8 | bytes[big_endian ? i : count - 1 - i];
    return number;
}

/* EXIF data are a TIFF file: a byte order, the offset of a directory, and there a count and the entries. */
lt_status read_orientation(const lt_file *file, int64_t start, int64_t end, int *orientation, lt_error *error) {
    uint8_t header[8] = {0}, count[2] = {0}, entry[12] = {0};
    if (end - start < (int64_t)sizeof header)
        return LT_OK;
    TRY(read_encoded(file, start, header, sizeof header, error));
    bool big_endian = memcmp(header, "MM\0*", 4) == 0;
    int64_t at = start + unpack_number(header + 4, 4, big_endian);
    if ((!big_endian && memcmp(header, "II*\0", 4) != 0) || end - at < (int64_t)sizeof count)
        return LT_OK;
    TRY(read_encoded(file, at, count, sizeof count, error));
    at += sizeof count;
    for (uint32_t left = unpack_number(count, 2, big_endian); left > 0 && end - at >= (int64_t)sizeof entry; left--) {
        TRY(read_encoded(file, at, entry, sizeof entry, error));
        at += sizeof entry;
        uint32_t type = unpack_number(entry + 2, 2, big_endian);
        if (unpack_number(entry, 2, big_endian) != ORIENTATION_TAG || (type != SHORT_TYPE && type != LONG_TYPE))
            continue;
        uint32_t value = unpack_number(entry + 8, type == SHORT_TYPE ? 2 : 4, big_endian);
        *orientation = value >= 1 && value <= 8 ? (int)value : *orientation;
        break;
    }
    return LT_OK;
}
