#include "formats/onnx/reading/resolve.h"

#include <stdio.h>
#include <string.h>

#include "formats/onnx/lowering/control.h"
#include "formats/onnx/operators/table.h"

typedef struct resolver {
    lt_reader *reader;
    lt_symbols missing;
} resolver;

static bool find_operator(lt_onnx_node *node, int opset) {
    for (int i = 0; (node->entry = lt_control_operator_at(i)); i++)
        if (strcmp(node->entry->name, node->type) == 0)
            return true;
    node->entry = lt_operator_find(node->type, opset);
    return node->entry != NULL;
}

static bool known_in_another_opset(const char *name) {
    for (int i = 0; lt_operator_at(i); i++)
        if (strcmp(lt_operator_at(i)->name, name) == 0)
            return true;
    return false;
}

static void note_missing(resolver *r, const char *type, int opset) {
    char *text = r->reader->text;
    int length = known_in_another_opset(type) ? snprintf(text, LT_ONNX_MAX_TEXT, "%s in opset %d", type, opset)
                                              : snprintf(text, LT_ONNX_MAX_TEXT, "%.100s", type[0] ? type : "''");
    if (lt_symbols_intern(&r->missing, text, length) < 0)
        lt_reader_out_of_memory(r->reader);
}

static lt_onnx_extent resolve_graph(resolver *r, const lt_onnx_graph *graph, int level);

static lt_onnx_extent resolve_call(resolver *r, const lt_onnx_node *node, int level) {
    lt_onnx_function *function = node->function;
    if (function->resolving) {
        lt_proto_fail(&r->reader->proto, "function '%s' calls itself", node->type);
    } else if (function->extent.depth == 0) {
        function->resolving = true;
        function->extent = resolve_graph(r, &function->body, level);
        function->resolving = false;
    }
    return function->extent;
}

static void include(lt_onnx_extent *extent, lt_onnx_extent inner) {
    extent->depth = (int)lt_max(extent->depth, 1 + inner.depth);
    extent->nodes += inner.nodes;
}

static bool within_limits(resolver *r, lt_onnx_extent extent, int level) {
    lt_proto *proto = &r->reader->proto;
    if (level + extent.depth > LT_ONNX_MAX_NESTING)
        lt_proto_fail(proto, "subgraphs and functions are nested more than %d deep", LT_ONNX_MAX_NESTING);
    if (extent.nodes > LT_ONNX_MAX_OPERATIONS)
        lt_proto_fail(proto, "the model has more than %d nodes, with calls unrolled", LT_ONNX_MAX_OPERATIONS);
    return lt_proto_ok(proto);
}

/* `level` is the number of graphs around this one. */
static lt_onnx_extent resolve_graph(resolver *r, const lt_onnx_graph *graph, int level) {
    lt_onnx_extent extent = {1, graph->order_count};
    for (int n = 0; within_limits(r, extent, level) && n < graph->order_count; n++) {
        lt_onnx_node *node = &graph->nodes[graph->order[n]];
        if (node->function)
            include(&extent, resolve_call(r, node, level + 1));
        else if (!find_operator(node, graph->opset))
            note_missing(r, node->type, graph->opset);
        for (int i = 0; i < node->attributes.count; i++)
            if (node->attributes.items[i].type == LT_ATTRIBUTE_GRAPH)
                include(&extent, resolve_graph(r, node->attributes.items[i].data, level + 1));
    }
    return extent;
}

static void refuse_missing(const resolver *r) {
    const int room = 640; /* the rest of the message is for the model's path */
    char *list = r->reader->text;
    int length = 0, listed = 0, count = r->missing.count;
    while (listed < count && length < room) {
        length += snprintf(list + length, (size_t)(LT_ONNX_MAX_TEXT - length), "%s%s", listed ? ", " : "",
                           r->missing.items[listed].text);
        listed++;
    }
    if (listed < count)
        (void)snprintf(list + length, (size_t)(LT_ONNX_MAX_TEXT - length), " and %d more", count - listed);
    lt_proto_fail(&r->reader->proto, "the model uses %s that lowtide does not support: %s",
                  count == 1 ? "an operator" : "operators", list);
}

void lt_resolve_operators(lt_reader *reader) {
    resolver r = {reader, {.zone = &reader->work}};
    resolve_graph(&r, &reader->model->graph, 0);
    if (r.missing.count > 0)
        refuse_missing(&r);
    lt_symbols_release(&r.missing);
}
