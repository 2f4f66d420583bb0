#include "passes/quantised/tables.h"

#include "backends/cpu/evaluate.h"
#include "ops/elementwise/map.h"
#include "ops/index/index.h"

/* This bounds the work for one table, in which a map with two readers is computed twice. */
#define MOST_MAPS 64

/* What is known of a node of the old graph. */
typedef struct entry {
    const lt_node *codes; /* The 8-bit tensor of which the node is a function, element by element; or NULL. */
    int maps;             /* How many maps lead to the node from the nearest tables. */
    const void *table;    /* For an 8-bit node, its value for each code. */
} entry;

static bool is_number(const lt_node *node) {
    return lt_node_source(node) && lt_node_source(node)->literal && lt_shape_elements(&node->shape) == 1;
}

static entry entry_of_map(const entry *entries, const lt_node *map) {
    entry own = {.maps = 1};
    for (int i = 0; i < map->input_count; i++) {
        const entry *operand = &entries[map->inputs[i]->id];
        if (is_number(map->inputs[i]))
            continue;
        if (!operand->codes || (own.codes && own.codes != operand->codes))
            return (entry){0};
        own.codes = operand->codes;
        own.maps += operand->maps;
    }
    return own.maps <= MOST_MAPS ? own : (entry){0};
}

static lt_node *table_literal(lt_graph *graph, const lt_node *node, const void *values) {
    lt_shape shape = {.rank = node->shape.rank};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axis == shape.rank - 1 ? LT_TABLE_SIZE : 1;
    return lt_graph_literal(graph, node->dtype, &shape, values);
}

/* Builds in `graph` the values that a node has for each code. */
static lt_node *for_each_code(lt_graph *graph, const entry *entries, const lt_node *node) {
    if (entries[node->id].table)
        return table_literal(graph, node, entries[node->id].table);
    lt_node *inputs[LT_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = for_each_code(graph, entries, node->inputs[i]);
    return lt_graph_clone(graph, node, inputs);
}

static const void *compute_table(lt_rewrite *rewrite, const entry *entries, const lt_node *map) {
    lt_graph chain;
    lt_graph_init(&chain, rewrite->zone.heap);
    const lt_node *last = for_each_code(&chain, entries, map);
    void *table = NULL;
    lt_error error;
    if (lt_graph_status(&chain, &error) || lt_evaluate(&chain, last, INT64_MAX, &rewrite->zone, &table, &error))
        lt_graph_fail(rewrite->to, error.status, "%s", error.message);
    lt_graph_release(&chain);
    return table;
}

void lt_tabulate_maps(lt_rewrite *rewrite) {
    entry *entries = LT_PER_NODE(rewrite, entry);
    uint8_t identity[LT_TABLE_SIZE];
    for (int code = 0; code < LT_TABLE_SIZE; code++)
        identity[code] = (uint8_t)code;
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));) {
        entry *own = &entries[node->id];
        if (node->op == &lt_op_map)
            *own = entry_of_map(entries, node);
        bool has_codes = lt_dtype_is_byte(node->dtype) && !node->constant && node->shape.rank > 0;
        const void *table = has_codes && own->codes ? compute_table(rewrite, entries, node) : NULL;
        if (table) {
            *own = (entry){own->codes, 0, table};
            rewrite->replacement[node->id] = lt_gather(rewrite->to, table_literal(rewrite->to, node, table),
                                                       rewrite->replacement[own->codes->id], node->shape.rank - 1);
            continue;
        }
        if (has_codes)
            *own = (entry){node, 0, identity};
        lt_rewrite_clone(rewrite, node);
    }
    lt_rewrite_outputs(rewrite);
}
