/* Tests of names and of nodes' types, for the code that examines a model for training. */
#ifndef LT_FORMATS_ONNX_TRAINING_MATCHING_H
#define LT_FORMATS_ONNX_TRAINING_MATCHING_H

#include <string.h>

#include "formats/onnx/structure.h"

static inline bool lt_starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static inline bool lt_ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* The list of types ends with NULL. */
static inline bool lt_is_one_of(const lt_onnx_node *node, const char *const *types) {
    while (*types && strcmp(node->type, *types) != 0)
        types++;
    return *types != NULL;
}

#endif
