#include "formats/onnx/reading/limits.h"

bool lt_check_text(lt_proto *proto, int64_t bytes) {
    if (bytes > LT_ONNX_MAX_TEXT)
        lt_proto_fail(proto, "a name or a string is longer than %d bytes", LT_ONNX_MAX_TEXT);
    return lt_proto_ok(proto);
}

bool lt_check_rank(lt_proto *proto, int axes) {
    if (axes > LT_MAX_RANK)
        lt_proto_fail(proto, "it has more than %d axes", LT_MAX_RANK);
    return lt_proto_ok(proto);
}

void lt_check_items(lt_proto *proto, int64_t items) {
    if (items > LT_ONNX_MAX_ITEMS)
        lt_proto_fail(proto, "the model has more than %d nodes, attributes and names", LT_ONNX_MAX_ITEMS);
}

void lt_check_nesting(lt_proto *proto, int depth) {
    if (depth > LT_ONNX_MAX_NESTING)
        lt_proto_fail(proto, "subgraphs are nested more than %d deep", LT_ONNX_MAX_NESTING);
}
