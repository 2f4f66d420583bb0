#include "formats/onnx/reading/link.h"

#include <string.h>

typedef struct scope {
    lt_reader *reader;
    lt_onnx_graph *graph;
    int *names;    /* the name of each of the graph's values */
    int *hidden;   /* for each value, the outer value that its name shadows */
    int *producer; /* for each value, the node that computes it, or -1 */
    int declared;
} scope;

static void declare(scope *s, int name, int producer) {
    lt_symbol *symbol = &s->reader->names.items[name];
    if (symbol->meaning >= s->graph->first_value)
        lt_proto_fail(&s->reader->proto, "tensor '%s' is defined twice", symbol->text);
    s->names[s->declared] = name;
    s->hidden[s->declared] = symbol->meaning;
    s->producer[s->declared] = producer;
    if (name != LT_EMPTY_NAME)
        symbol->meaning = s->graph->first_value + s->declared;
    s->declared++;
}

static void declare_all(scope *s) {
    lt_onnx_graph *graph = s->graph;
    for (int i = 0; i < graph->input_count + graph->initializer_count; i++)
        declare(s, graph->names[i], -1);
    graph->names = NULL;
    for (int n = 0; n < graph->node_count; n++) {
        lt_onnx_node *node = &graph->nodes[n];
        node->first_output = graph->first_value + s->declared;
        for (int i = 0; i < node->output_count; i++)
            declare(s, node->reads[node->input_count + i], n);
    }
}

static bool is_outside(const lt_onnx_graph *graph, int value) {
    return value != LT_NO_VALUE && value < graph->first_value;
}

/* Counts the values that `graph` reads from outside, and stores them unless `values` is NULL. */
static int64_t list_captures(const lt_onnx_graph *graph, int *values) {
    int64_t count = 0;
    for (int n = 0; n <= graph->order_count; n++) {
        const lt_onnx_node *node = n < graph->order_count ? &graph->nodes[graph->order[n]] : NULL;
        const int *reads = node ? node->reads : graph->outputs;
        for (int i = 0; i < (node ? node->read_count : graph->output_count); i++) {
            if (is_outside(graph, reads[i]) && values)
                values[count] = reads[i];
            count += is_outside(graph, reads[i]);
        }
    }
    return count;
}

static void link_subgraph(lt_reader *reader, lt_onnx_node *node, lt_onnx_graph *subgraph) {
    lt_link_graph(reader, subgraph);
    if (!lt_proto_ok(&reader->proto))
        return;
    int *reads =
        lt_reader_items(reader, &reader->model->zone, node->read_count + list_captures(subgraph, NULL), sizeof(int));
    if (!reads)
        return;
    memcpy(reads, node->reads, (size_t)node->read_count * sizeof(int));
    node->read_count += (int)list_captures(subgraph, reads + node->read_count);
    node->reads = reads;
}

static void link_node(lt_reader *reader, lt_onnx_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        const lt_symbol *symbol = &reader->names.items[node->reads[i]];
        if (symbol->meaning == LT_NO_VALUE && symbol->length > 0)
            lt_proto_fail(&reader->proto, "node '%.200s' (%.100s) reads tensor '%s', which nothing defines", node->name,
                          node->type, symbol->text);
        node->reads[i] = symbol->meaning;
    }
    for (int i = 0; i < node->attributes.count; i++)
        if (node->attributes.items[i].type == LT_ATTRIBUTE_GRAPH)
            link_subgraph(reader, node, (lt_onnx_graph *)node->attributes.items[i].data);
}

static void link_outputs(lt_reader *reader, lt_onnx_graph *graph) {
    for (int i = 0; i < graph->output_count; i++) {
        const lt_symbol *symbol = &reader->names.items[graph->outputs[i]];
        if (symbol->meaning == LT_NO_VALUE)
            lt_proto_fail(&reader->proto, "nothing computes output '%s'", symbol->text);
        graph->outputs[i] = symbol->meaning;
    }
}

/* A depth-first topological sort, which keeps the order of nodes that are sorted already. For each node, `visited` is 0
 * before the walk gets there and -1 after it has left; in between it is 1 + the number of reads that have been
 * followed. */
static void sort_from(const scope *s, int root, int *visited, int *stack) {
    lt_onnx_graph *graph = s->graph;
    int depth = 0;
    visited[stack[depth++] = root] = 1;
    while (depth > 0) {
        int n = stack[depth - 1];
        const lt_onnx_node *node = &graph->nodes[n];
        if (visited[n] > node->read_count) {
            visited[n] = -1;
            graph->order[graph->order_count++] = stack[--depth];
            continue;
        }
        int value = node->reads[visited[n]++ - 1] - graph->first_value;
        int producer = value >= 0 ? s->producer[value] : -1;
        if (producer >= 0 && visited[producer] == 0)
            visited[stack[depth++] = producer] = 1;
        else if (producer >= 0 && visited[producer] > 0)
            lt_proto_fail(&s->reader->proto, "the graph has a cycle: tensor '%s' depends on itself",
                          lt_name_text(s->reader, s->names[value]));
    }
}

static void mark_used(lt_onnx_graph *graph, const int *values, int count) {
    for (int i = 0; i < count; i++)
        if (values[i] >= graph->first_value)
            graph->used[values[i] - graph->first_value] = true;
}

/* A BatchNormalization in training mode moves its statistics, whether or not anything reads it. */
static bool matters(const lt_onnx_graph *graph, const lt_onnx_node *node) {
    return memchr(graph->used + (node->first_output - graph->first_value), true, (size_t)node->output_count) ||
           (node->output_count > 1 && strcmp(node->type, "BatchNormalization") == 0);
}

static void drop_unused(lt_onnx_graph *graph) {
    mark_used(graph, graph->outputs, graph->output_count);
    int first = graph->order_count;
    for (int n = graph->order_count - 1; n >= 0; n--) {
        const lt_onnx_node *node = &graph->nodes[graph->order[n]];
        if (!matters(graph, node))
            continue;
        mark_used(graph, node->reads, node->read_count);
        graph->order[--first] = graph->order[n];
    }
    graph->order += first;
    graph->order_count -= first;
}

static void order_nodes(const scope *s) {
    lt_reader *reader = s->reader;
    lt_onnx_graph *graph = s->graph;
    graph->order = lt_reader_array(reader, &reader->model->zone, graph->node_count, sizeof(int));
    graph->used = lt_reader_array(reader, &reader->model->zone, graph->value_count, sizeof(bool));
    int *visited = lt_reader_array(reader, &reader->work, graph->node_count, 2 * sizeof(int));
    if (!visited)
        return;
    for (int n = 0; n < graph->node_count; n++)
        if (visited[n] == 0)
            sort_from(s, n, visited, visited + graph->node_count);
    drop_unused(graph);
}

void lt_link_graph(lt_reader *reader, lt_onnx_graph *graph) {
    if (!lt_proto_ok(&reader->proto))
        return;
    int count = graph->input_count + graph->initializer_count;
    for (int n = 0; n < graph->node_count; n++)
        count += graph->nodes[n].output_count;
    graph->first_value = reader->value_count;
    graph->value_count = count;
    reader->value_count += count;

    int *tables = lt_reader_array(reader, &reader->work, count, 3 * sizeof(int));
    if (!tables)
        return;
    scope s = {reader, graph, .names = tables, .hidden = tables + count, .producer = tables + count + count};
    declare_all(&s);
    for (int n = 0; n < graph->node_count; n++)
        link_node(reader, &graph->nodes[n]);
    link_outputs(reader, graph);
    order_nodes(&s);
    while (s.declared-- > 0)
        reader->names.items[s.names[s.declared]].meaning = s.hidden[s.declared];
}
