/* Reads what a file says of where its tensors came from. Only training needs that, so the model does not keep it. */
#include <ctype.h>
#include <string.h>

#include "formats/onnx/candidates.h"
#include "formats/onnx/fields.h"

#define SIGNATURE_KEY "pkg.torch.export.ExportedProgram.graph_signature"
#define CALL_KEY "pkg.torch.onnx.fx_node"

/* ---- Names and metadata ---- */

static void run_out_of_memory(lt_candidates *found) {
    if (lt_proto_ok(&found->proto))
        lt_out_of_memory(&found->proto.error);
}

char *lt_read_string(lt_candidates *found, lt_zone *zone, lt_span span) {
    char *text = lt_zone_array(zone, lt_span_bytes(span) + 1, 1);
    if (!text) {
        run_out_of_memory(found);
        return "";
    }
    lt_proto_read(&found->proto, span, text);
    return text;
}

char *lt_read_metadatum(lt_candidates *found, lt_span message, int number, const char *key) {
    lt_proto *proto = &found->proto;
    for (lt_field entry; lt_proto_find(proto, &message, number, &entry);) {
        lt_span name = lt_proto_last(proto, entry.span, ENTRY_KEY).span;
        if (lt_span_bytes(name) == (int64_t)strlen(key) && strcmp(lt_read_string(found, found->work, name), key) == 0)
            return lt_read_string(found, found->work, lt_proto_last(proto, entry.span, ENTRY_VALUE).span);
    }
    return "";
}

static lt_symbol *symbol_for(lt_candidates *found, const char *name) {
    int symbol = lt_symbols_intern(&found->names, name, (int)strlen(name));
    if (symbol < 0)
        run_out_of_memory(found);
    return symbol < 0 ? NULL : &found->names.items[symbol];
}

int lt_value_named(lt_candidates *found, const char *name) {
    const lt_symbol *symbol = symbol_for(found, name);
    return symbol ? symbol->meaning : LT_NO_VALUE;
}

static void name_value(lt_candidates *found, lt_zone *zone, int value, lt_span message, int number) {
    lt_candidate *candidate = lt_candidate_at(found, value);
    if (!candidate)
        return;
    candidate->name = lt_read_string(found, zone, lt_proto_last(&found->proto, message, number).span);
    lt_symbol *symbol = symbol_for(found, candidate->name);
    if (symbol)
        symbol->meaning = value;
}

void lt_name_candidates(lt_candidates *found, lt_zone *zone) {
    const lt_onnx_graph *graph = &found->model->graph;
    lt_span message = found->model->graph_message;
    int initializers = 0, nodes = 0;
    for (lt_field field; lt_proto_next(&found->proto, &message, &field);) {
        if (field.number == GRAPH_INITIALIZER && initializers < graph->initializer_count)
            name_value(found, zone, graph->first_value + graph->input_count + initializers++, field.span, TENSOR_NAME);
        if (field.number != GRAPH_NODE || nodes == graph->node_count)
            continue;
        const lt_onnx_node *node = &graph->nodes[nodes++];
        if (node->output_count == 1)
            name_value(found, zone, node->first_output, field.span, NODE_OUTPUT);
    }
    if (initializers < graph->initializer_count || nodes < graph->node_count)
        lt_proto_fail(&found->proto, "the file has changed since it was opened");
}

/* ---- The signature ---- */

/* Ends `text` at `mark`, and returns what follows that; or NULL if there is no mark. */
static char *cut_at(char *text, const char *mark) {
    char *at = text ? strstr(text, mark) : NULL;
    if (at)
        *at = '\0';
    return at ? at + strlen(mark) : NULL;
}

/* Takes a line such as "b_centre: BUFFER target='centre' persistent=True". Returns the name of a missing parameter. */
static const char *read_line(lt_candidates *found, char *line) {
    char *kind = cut_at(line, ": "), *name = cut_at(kind, " target='"), *rest = cut_at(name, "'");
    if (!rest)
        return NULL;
    bool in_state_dict = strcmp(kind, "BUFFER") == 0 && !strstr(rest, "persistent=False");
    lt_stated stated = strcmp(kind, "PARAMETER") == 0 ? LT_STATED_PARAMETER
                       : in_state_dict                ? LT_STATED_BUFFER
                                                      : LT_STATED_CONSTANT;
    lt_candidate *candidate = lt_candidate_at(found, lt_value_named(found, name));
    if (!candidate)
        return stated == LT_STATED_PARAMETER ? name : NULL;
    candidate->stated = stated;
    candidate->placeholder = line;
    return NULL;
}

/* How often a call such as "%linear = call_function[...](args = (%x, %p_fc_weight))" passes the placeholder. */
static int count_mentions(const char *call, const char *placeholder) {
    int count = 0;
    size_t length = strlen(placeholder);
    for (const char *at = strchr(call, '%'); at; at = strchr(at + 1, '%'))
        count += strncmp(at + 1, placeholder, length) == 0 && !isalnum((unsigned char)at[1 + length]) &&
                 at[1 + length] != '_';
    return count;
}

static int count_reads(const lt_onnx_node *node, int value) {
    int count = 0;
    for (int i = 0; i < node->input_count; i++)
        count += node->reads[i] == value;
    return count;
}

/* The exporter makes one tensor of all that are equal. So a tensor that changes in training, and is read more than
 * once, is truly shared only if each reader's call in the exported program names it. */
static const char *merged_input(lt_candidates *found, const lt_onnx_node *node, lt_span message) {
    for (int i = 0; i < node->input_count; i++) {
        const lt_candidate *input = lt_candidate_at(found, node->reads[i]);
        if (!input || !input->placeholder || input->reads < 2)
            continue;
        if (input->stated != LT_STATED_PARAMETER && !(found->uses[node->reads[i]] & LT_AS_MOVED))
            continue;
        const char *call = lt_read_metadatum(found, message, NODE_METADATA, CALL_KEY);
        if (count_mentions(call, input->placeholder) < count_reads(node, node->reads[i]))
            return input->name;
    }
    return NULL;
}

static void count_all_reads(lt_candidates *found) {
    const lt_onnx_graph *graph = &found->model->graph;
    for (const lt_onnx_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        for (int i = 0; i < node->input_count; i++)
            if (lt_candidate_at(found, node->reads[i]))
                lt_candidate_at(found, node->reads[i])->reads++;
}

typedef const char *node_check(lt_candidates *found, const lt_onnx_node *node, lt_span message);

/* The first name that `check` gives for a node of the main graph, or NULL. */
static const char *check_nodes(lt_candidates *found, node_check *check) {
    const lt_onnx_graph *graph = &found->model->graph;
    count_all_reads(found);
    const char *name = NULL;
    lt_span message = found->model->graph_message;
    lt_field field;
    for (int n = 0; !name && n < graph->node_count && lt_proto_find(&found->proto, &message, GRAPH_NODE, &field); n++)
        name = check(found, &graph->nodes[n], field.span);
    return name;
}

bool lt_read_signature(lt_candidates *found, const char **lost) {
    char *line = lt_read_metadatum(found, found->model->graph_message, GRAPH_METADATA, SIGNATURE_KEY);
    *lost = NULL;
    if (!*line)
        return false;
    cut_at(line, "# outputs");
    for (char *next; line; line = next) {
        next = cut_at(line, "\n");
        const char *missing = read_line(found, line);
        *lost = *lost ? *lost : missing;
    }
    *lost = *lost ? *lost : check_nodes(found, merged_input);
    return true;
}

/* ---- Files without their metadata ---- */

/* The exporter leaves a convolution with the output of the BatchNorm that it has folded into it. */
static bool took_over_output(lt_candidates *found, const lt_onnx_node *node, lt_span message) {
    if (strncmp(node->type, "Conv", strlen("Conv")) != 0)
        return false;
    const char *output = lt_read_string(found, found->work, lt_proto_last(&found->proto, message, NODE_OUTPUT).span);
    return strncmp(output, "getitem", strlen("getitem")) == 0;
}

/* The exporter's nodes are named "node_...", and its weights after their modules, with a dot. */
static const char *suspect_input(lt_candidates *found, const lt_onnx_node *node, lt_span message) {
    for (int i = 0; strncmp(node->name, "node_", strlen("node_")) == 0 && i < node->input_count; i++) {
        const lt_candidate *input = lt_candidate_at(found, node->reads[i]);
        if (input && strchr(input->name, '.') && (input->reads > 1 || took_over_output(found, node, message)))
            return input->name;
    }
    return NULL;
}

const char *lt_suspect_loss(lt_candidates *found) {
    return lt_proto_ok(&found->proto) ? check_nodes(found, suspect_input) : NULL;
}
