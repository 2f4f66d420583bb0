#include "zip.h"

#include <string.h>

#include "../text.h"

#define END_BYTES 22
#define LOCATOR_BYTES 20
#define LONG_END_BYTES 56
#define ENTRY_BYTES 46
#define LOCAL_BYTES 30
#define LONGEST_COMMENT 65535
#define LONGEST_NAME 511
#define DEFLATE 8
#define DEFLATE_RATIO 1032 /* No stream unpacks to more than this many times its size. */
#define LONG_FIELDS 1      /* the tag of the extra field that holds what does not fit in 32 bits */

typedef struct entry {
    uint8_t head[ENTRY_BYTES];
    int64_t extra, end; /* where its extra fields begin and end */
    char name[LONGEST_NAME + 1];
} entry;

/* A number that is too large for any file comes out as one that is still safe to add to. */
static int64_t number_at(const uint8_t *bytes, int count) {
    uint64_t number = 0;
    while (count-- > 0)
        number = number << 8 | bytes[count];
    return number > INT64_MAX / 4 ? INT64_MAX / 4 : (int64_t)number;
}

static lt_status refuse(const lt_file *file, const char *cause, lt_error *error) {
    return fail(error, LT_ERROR_DATA, "%s: cannot read the .npz archive: %s", lt_file_path(file), cause);
}

static lt_status read_record(const lt_file *file, int64_t at, const char *magic, uint8_t *record, int bytes,
                             lt_error *error) {
    bool inside = at >= 0 && at + bytes <= lt_file_size(file);
    if (inside)
        TRY(lt_file_read(file, at, record, bytes, error));
    return inside && memcmp(record, magic, strlen(magic)) == 0 ? LT_OK
                                                               : refuse(file, "its directory is damaged", error);
}

/* Leaves the name without its extension, or empty if the member is no array. macOS adds members of its own. */
static lt_status read_name(const lt_file *file, int64_t at, int64_t length, char *name, lt_error *error) {
    *name = '\0';
    if (length < 4 || length > LONGEST_NAME || at + length > lt_file_size(file))
        return LT_OK;
    TRY(lt_file_read(file, at, name, length, error));
    name[length] = '\0';
    bool is_array = memcmp(name + length - 4, ".npy", 4) == 0 && strncmp(name, "__MACOSX/", 9) != 0;
    name[is_array ? length - 4 : 0] = '\0';
    return LT_OK;
}

/* The last record ends with a comment of any length, so it is searched for from the end. It is -1 if there is none. */
static lt_status find_end(const lt_file *file, int64_t *end, lt_error *error) {
    uint8_t window[4096];
    int64_t size = lt_file_size(file), start = size;
    for (*end = size - END_BYTES; *end >= 0 && *end >= size - END_BYTES - LONGEST_COMMENT; --*end) {
        if (*end < start) {
            start = *end + 4 > (int64_t)sizeof window ? *end + 4 - (int64_t)sizeof window : 0;
            TRY(lt_file_read(file, start, window, *end + 4 - start, error));
        }
        if (memcmp(window + (*end - start), "PK\5\6", 4) == 0)
            return LT_OK;
    }
    *end = -1;
    return LT_OK;
}

static lt_status find_directory(const lt_file *file, int64_t end, int64_t *at, int64_t *count, lt_error *error) {
    uint8_t record[LONG_END_BYTES] = {0};
    TRY(read_record(file, end, "PK\5\6", record, END_BYTES, error));
    *count = number_at(record + 10, 2);
    *at = number_at(record + 16, 4);
    TRY(read_record(file, end - LOCATOR_BYTES, "", record, LOCATOR_BYTES, error));
    if (memcmp(record, "PK\6\7", 4) != 0)
        return LT_OK;
    TRY(read_record(file, number_at(record + 8, 8), "PK\6\6", record, LONG_END_BYTES, error));
    *count = number_at(record + 32, 8);
    *at = number_at(record + 48, 8);
    return LT_OK;
}

/* Moves `at` to the next entry. */
static lt_status read_entry(const lt_file *file, int64_t *at, entry *found, lt_error *error) {
    TRY(read_record(file, *at, "PK\1\2", found->head, ENTRY_BYTES, error));
    int64_t name = *at + ENTRY_BYTES;
    found->extra = name + number_at(found->head + 28, 2);
    found->end = found->extra + number_at(found->head + 30, 2);
    *at = found->end + number_at(found->head + 32, 2);
    return read_name(file, name, found->extra - name, found->name, error);
}

/* Those of the three fields that hold 2^32 - 1 follow one another in an extra field, with 64 bits each. */
static lt_status read_long_fields(const entry *from, zip_member *member, lt_error *error) {
    int64_t *const fields[] = {&member->bytes, &member->stored_bytes, &member->offset};
    uint8_t bytes[8] = {0};
    for (int64_t at = from->extra; at + 4 <= from->end; at += 4 + number_at(bytes + 2, 2)) {
        TRY(read_record(member->file, at, "", bytes, 4, error));
        if (number_at(bytes, 2) != LONG_FIELDS)
            continue;
        at += 4;
        for (int i = 0; i < 3; i++) {
            if (*fields[i] != UINT32_MAX)
                continue;
            TRY(read_record(member->file, at, "", bytes, 8, error));
            *fields[i] = number_at(bytes, 8);
            at += 8;
        }
        break;
    }
    return LT_OK;
}

static lt_status locate(const lt_file *file, const entry *from, zip_member *member, lt_error *error) {
    const uint8_t *head = from->head;
    int64_t method = number_at(head + 10, 2);
    if (head[8] & 1)
        return refuse(file, "it is encrypted", error);
    if (method != 0 && method != DEFLATE)
        return refuse(file, "its compression is not the one of numpy.savez_compressed", error);
    *member = (zip_member){file,
                           number_at(head + 42, 4),
                           number_at(head + 20, 4),
                           number_at(head + 24, 4),
                           (uint32_t)number_at(head + 16, 4),
                           method == DEFLATE};
    TRY(read_long_fields(from, member, error));
    uint8_t local[LOCAL_BYTES] = {0};
    TRY(read_record(file, member->offset, "PK\3\4", local, LOCAL_BYTES, error));
    member->offset += LOCAL_BYTES + number_at(local + 26, 2) + number_at(local + 28, 2);
    bool possible = member->deflated ? member->bytes / DEFLATE_RATIO <= member->stored_bytes
                                     : member->bytes == member->stored_bytes;
    return possible && member->offset + member->stored_bytes <= lt_file_size(file)
               ? LT_OK
               : refuse(file, "the array's size is damaged", error);
}

static lt_status choose(const lt_file *file, int64_t end, const char *name, zip_member *member, lt_error *error) {
    int64_t at, left, arrays = 0;
    entry each = {0}, chosen = {0};
    char names[300] = "";
    TRY(find_directory(file, end, &at, &left, error));
    for (; left > 0; left--) {
        TRY(read_entry(file, &at, &each, error));
        if (!*each.name)
            continue;
        size_t length = strlen(names);
        snprintf(names + length, sizeof names - length, "%s'%.100s'", arrays ? ", " : "", each.name);
        if (arrays++ == 0 || strcmp(each.name, name) == 0)
            chosen = each;
    }
    if (arrays > 1 && strcmp(chosen.name, name) != 0)
        return fail(error, LT_ERROR_DATA, "%.400s: it has several arrays, and none is named like input '%.200s': %s",
                    lt_file_path(file), name, names);
    return arrays ? locate(file, &chosen, member, error) : LT_OK;
}

lt_status find_array(const lt_file *file, const char *name, zip_member *member, lt_error *error) {
    uint8_t local[LOCAL_BYTES];
    *member = (zip_member){0};
    if (lt_file_size(file) < LOCAL_BYTES)
        return LT_OK;
    TRY(lt_file_read(file, 0, local, LOCAL_BYTES, error));
    if (memcmp(local, "PK\3\4", 4) != 0)
        return LT_OK;
    int64_t end;
    TRY(find_end(file, &end, error));
    if (end >= 0)
        return choose(file, end, name, member, error);
    char first[LONGEST_NAME + 1];
    TRY(read_name(file, LOCAL_BYTES, number_at(local + 26, 2), first, error));
    return *first ? refuse(file, "the file is cut short", error) : LT_OK;
}
