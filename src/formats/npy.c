#include "formats/npy.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "formats/file_kind.h"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the file formats are read as on a little-endian machine"
#endif

static const char magic[6] = "\x93NUMPY";

/* How much of a header is read. Any numeric array's description is far shorter, and the rest is padding. */
#define HEAD_BYTES 1024

static const struct {
    const char *code;
    lt_dtype dtype;
} codes[] = {
    {"f4", LT_F32}, {"f8", LT_F64}, {"f2", LT_F16}, {"i1", LT_I8},  {"i2", LT_I16},  {"i4", LT_I32}, {"i8", LT_I64},
    {"u1", LT_U8},  {"u2", LT_U16}, {"u4", LT_U32}, {"u8", LT_U64}, {"b1", LT_BOOL}, {"?", LT_BOOL},
};

/* ---- The header's text: a Python dictionary, ended here by a zero ---- */

static void skip_spaces(char **at) {
    *at += strspn(*at, " \t\r\n");
}

static bool take(char **at, const char *token) {
    skip_spaces(at);
    if (strncmp(*at, token, strlen(token)) != 0)
        return false;
    *at += strlen(token);
    return true;
}

/* Takes a quoted string, and overwrites its closing quote with a zero. */
static const char *take_string(char **at) {
    if (!take(at, "'") && !take(at, "\""))
        return NULL;
    char *start = *at;
    char *end = strchr(start, start[-1]);
    if (!end)
        return NULL;
    *end = '\0';
    *at = end + 1;
    return start;
}

/* Takes a decimal size. The value stops growing once it is above LT_MAX_ELEMENTS, so it cannot overflow. */
static bool take_size(char **at, int64_t *size) {
    skip_spaces(at);
    const char *start = *at;
    for (*size = 0; **at >= '0' && **at <= '9'; ++*at)
        *size = lt_min(*size * 10 + (**at - '0'), LT_MAX_ELEMENTS + 1);
    bool found = *at > start;
    take(at, "L"); /* Python 2 wrote long integers with this suffix */
    return found;
}

static lt_status malformed(lt_error *error) {
    return lt_fail(error, LT_ERROR_DATA, "the .npy header is damaged");
}

static const char *unusable_elements(const char *code) {
    switch (code[0]) {
    case 'O':
        return "pickled Python objects, as a ragged list or a dictionary gives; save one array of numbers";
    case 'U':
    case 'S':
        return "strings, not numbers";
    case 'c':
        return "complex numbers; give the real and imaginary parts an axis of their own";
    case 'M':
    case 'm':
        return "dates or durations, not numbers";
    case 'V':
        return "raw bytes, as bfloat16 and 8-bit floats are saved; convert it to float32";
    case 'f':
        return "floats that are not 16, 32 or 64 bits wide; convert it to float64";
    default:
        return "elements of an unknown type";
    }
}

static lt_status parse_type(char **at, lt_npy *npy, lt_error *error) {
    if (take(at, "["))
        return lt_fail(error, LT_ERROR_DATA, "the array is structured, with named fields; save one array of numbers");
    const char *type = take_string(at);
    if (!type)
        return malformed(error);
    const char *code = type + (type[0] && strchr("<>|=", type[0]));
    for (int i = 0; i < LT_COUNT(codes); i++) {
        if (strcmp(code, codes[i].code) == 0) {
            npy->dtype = codes[i].dtype;
            npy->swap_bytes = type[0] == '>' && lt_dtype_bytes(npy->dtype) > 1;
            return LT_OK;
        }
    }
    return lt_fail(error, LT_ERROR_DATA, "the array's type is '%.16s': it holds %s", type, unusable_elements(code));
}

static lt_status parse_order(char **at, lt_npy *npy, lt_error *error) {
    npy->column_major = take(at, "True");
    return npy->column_major || take(at, "False") ? LT_OK : malformed(error);
}

static lt_status parse_shape(char **at, lt_npy *npy, lt_error *error) {
    lt_shape *shape = &npy->shape;
    if (!take(at, "("))
        return malformed(error);
    shape->rank = 0;
    for (int64_t size; take_size(at, &size);) {
        if (shape->rank == LT_MAX_RANK)
            return lt_fail(error, LT_ERROR_DATA, "the array has more than %d axes", LT_MAX_RANK);
        shape->dims[shape->rank++] = size;
        if (!take(at, ","))
            break;
    }
    if (!take(at, ")"))
        return malformed(error);
    return lt_shape_valid(shape) ? LT_OK : lt_fail(error, LT_ERROR_DATA, "the array has more than 2^44 elements");
}

static lt_status parse_dictionary(char *at, lt_npy *npy, lt_error *error) {
    static const struct {
        const char *key;
        lt_status (*parse)(char **at, lt_npy *npy, lt_error *error);
    } entries[] = {{"descr", parse_type}, {"fortran_order", parse_order}, {"shape", parse_shape}};

    if (!take(&at, "{"))
        return malformed(error);
    unsigned seen = 0;
    for (const char *key; (key = take_string(&at)); take(&at, ",")) {
        int i = 0;
        while (i < LT_COUNT(entries) && strcmp(key, entries[i].key) != 0)
            i++;
        if (i == LT_COUNT(entries) || !take(&at, ":"))
            return malformed(error);
        LT_TRY(entries[i].parse(&at, npy, error));
        seen |= 1U << i;
    }
    return take(&at, "}") && seen == (1U << LT_COUNT(entries)) - 1 ? LT_OK : malformed(error);
}

/* ---- The file ---- */

static lt_status cut_short(int64_t size, int64_t needed, lt_error *error) {
    return lt_fail(error, LT_ERROR_DATA, "the file is cut short: it has %" PRId64 " bytes, and needs at least %" PRId64,
                   size, needed);
}

/* `head` has zeros past the end of the file. */
static lt_status parse_head(char *head, int64_t size, lt_npy *npy, lt_error *error) {
    const unsigned char *bytes = (const unsigned char *)head;
    int version = bytes[6];
    int text_at = version == 1 ? 10 : 12;
    if (size < text_at)
        return cut_short(size, text_at, error);
    if (version < 1 || version > 3)
        return lt_fail(error, LT_ERROR_DATA, "the .npy format's version %d.%d is not known", version, bytes[7]);
    npy->offset = text_at;
    for (int i = 8; i < text_at; i++)
        npy->offset += (int64_t)bytes[i] << (8 * (i - 8));
    if (size < npy->offset)
        return cut_short(size, npy->offset, error);

    head[lt_min(npy->offset, HEAD_BYTES)] = '\0';
    LT_TRY(parse_dictionary(head + text_at, npy, error));
    int64_t needed = npy->offset + lt_shape_elements(&npy->shape) * lt_dtype_bytes(npy->dtype);
    return size < needed ? cut_short(size, needed, error) : LT_OK;
}

lt_status lt_npy_read_header(const lt_file *file, lt_npy *npy, lt_error *error) {
    *npy = (lt_npy){0};
    char head[HEAD_BYTES + 1] = {0};
    int64_t size = lt_file_size(file);
    LT_TRY(lt_file_read(file, 0, head, lt_min(size, HEAD_BYTES), error));
    if (size == 0 || memcmp(head, magic, (size_t)lt_min(size, sizeof magic)) != 0) {
        LT_TRY(lt_refuse_known_kind(file, "a NumPy .npy array", error));
        return lt_fail(error, LT_ERROR_DATA, "%s: not a NumPy .npy array: %s", lt_file_path(file),
                       head[0] == '\x08' ? "it looks like an ONNX model or tensor"
                                         : "it has no header; write it with numpy.save, not tofile");
    }
    return parse_head(head, size, npy, error) == LT_OK ? LT_OK : lt_error_context(error, "%s", lt_file_path(file));
}

static int format_header(char order, const char *code, const lt_shape *shape, char header[LT_NPY_MAX_HEADER]) {
    const int text_at = 10;
    int used = text_at;
    used += snprintf(header + used, (size_t)(LT_NPY_MAX_HEADER - used),
                     "{'descr': '%c%s', 'fortran_order': False, 'shape': (", order, code);
    for (int axis = 0; axis < shape->rank; axis++)
        used += snprintf(header + used, (size_t)(LT_NPY_MAX_HEADER - used), "%s%" PRId64, axis ? ", " : "",
                         shape->dims[axis]);
    used += snprintf(header + used, (size_t)(LT_NPY_MAX_HEADER - used), "%s), }", shape->rank == 1 ? "," : "");

    int length = (int)lt_round_up(used + 1, 64);
    memset(header + used, ' ', (size_t)(length - used));
    header[length - 1] = '\n';
    memcpy(header, magic, sizeof magic);
    const unsigned char version_and_length[] = {1, 0, (length - text_at) & 0xff, (length - text_at) >> 8};
    memcpy(header + sizeof magic, version_and_length, sizeof version_and_length);
    return length;
}

int lt_npy_format_header(lt_dtype dtype, const lt_shape *shape, char header[LT_NPY_MAX_HEADER]) {
    for (int i = 0; i < LT_COUNT(codes); i++)
        if (codes[i].dtype == dtype)
            return format_header(lt_dtype_bytes(dtype) > 1 ? '<' : '|', codes[i].code, shape, header);
    return 0;
}

int lt_npy_format_text_header(int characters, const lt_shape *shape, char header[LT_NPY_MAX_HEADER]) {
    char code[16];
    (void)snprintf(code, sizeof code, "U%d", characters);
    return format_header('<', code, shape, header);
}
