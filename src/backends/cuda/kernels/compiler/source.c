#include "backends/cuda/kernels/compiler/source.h"

#include <string.h>

#include "ops/attention/gradient.h"
#include "ops/copy/copy.h"
#include "ops/index/index.h"

#define FOLDER "backends/cuda/kernels/"
#define INCLUDE "#include "

const lt_cuda_text lt_cuda_texts[] = {
#include "cuda_sources.inc"
    {NULL, NULL},
};

/* The kernels know these by the names that the host uses. */
/* clang-format off */
#define CONSTANTS(X)                                                                                                   \
    X(LT_MAX_RANK) X(LT_MAX_INPUTS) X(LT_MAX_EDITS)                                                                    \
    X(LT_F32) X(LT_F64) X(LT_F16) X(LT_BF16) X(LT_I8) X(LT_I16) X(LT_I32) X(LT_I64)                                    \
    X(LT_U8) X(LT_U16) X(LT_U32) X(LT_U64) X(LT_BOOL)                                                                  \
    X(LT_BORDER_FILL) X(LT_BORDER_EDGE) X(LT_BORDER_REFLECT) X(LT_BORDER_WRAP)                                         \
    X(LT_REPLACE) X(LT_COMBINE_ADD) X(LT_COMBINE_MUL) X(LT_COMBINE_MIN) X(LT_COMBINE_MAX)                              \
    X(LT_EDIT_ADD) X(LT_EDIT_ADD_EITHER) X(LT_EDIT_KEEP) X(LT_EDIT_HIDE) X(LT_EDIT_DROP)                               \
    X(LT_QUERIES) X(LT_KEYS) X(LT_VALUES) X(LT_SAVED_STATISTICS) X(LT_RESULT_PRODUCTS)                                 \
    X(LT_VOID_NONE) X(LT_VOID_IF_NAN) X(LT_LARGEST_SCORE) X(LT_SUM_OF_POWERS)                                          \
    X(LT_OF_QUERIES) X(LT_OF_KEYS) X(LT_OF_VALUES) X(LT_OF_SCORES) X(LT_PARTS)
/* clang-format on */

static void put_constants(lt_writer *out) {
#define PUT(name) lt_put_format(out, "enum { " #name " = %d };\n", (int)(name));
    CONSTANTS(PUT)
#undef PUT
}

/* Returns the number of the embedded file that is `prefix` and then the first `length` bytes of `name`, or -1. */
static int find_text(const char *prefix, const char *name, size_t length) {
    size_t skipped = strlen(prefix);
    for (int i = 0; lt_cuda_texts[i].path; i++) {
        const char *path = lt_cuda_texts[i].path;
        if (strlen(path) == skipped + length && strncmp(path, prefix, skipped) == 0 &&
            strncmp(path + skipped, name, length) == 0)
            return i;
    }
    return -1;
}

/* Each file is written once. An include of a file that is not embedded serves only the host, and is dropped. */
static void put_expanded(lt_writer *out, int number, bool *written) {
    if (number < 0 || written[number])
        return;
    written[number] = true;
    for (const char *line = lt_cuda_texts[number].text; *line;) {
        size_t length = strcspn(line, "\n");
        if (strncmp(line, INCLUDE, strlen(INCLUDE)) == 0) {
            const char *name = line + strlen(INCLUDE) + 1;
            put_expanded(out, find_text("", name, strcspn(name, "\">")), written);
        } else {
            lt_put_bytes(out, line, (int64_t)length);
            lt_put_text(out, "\n");
        }
        line += length + (line[length] == '\n');
    }
}

bool lt_cuda_put_source(lt_writer *out, const char *file, const char *settings) {
    bool written[LT_COUNT(lt_cuda_texts)] = {false};
    int number = find_text(FOLDER, file, strlen(file));
    put_constants(out);
    lt_put_text(out,
                "#define int8_t signed char\n#define int16_t short\n#define int32_t int\n#define uint32_t unsigned\n"
                "#define int64_t long long\n#define uint64_t unsigned long long\n");
    lt_put_text(out, settings);
    lt_put_text(out, "\n");
    put_expanded(out, number, written);
    return number >= 0;
}
