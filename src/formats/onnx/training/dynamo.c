#include "formats/onnx/training/dynamo.h"

#include <ctype.h>
#include <string.h>

#include "formats/onnx/fields.h"
#include "formats/onnx/training/matching.h"
#include "formats/onnx/training/provenance.h"

#define SIGNATURE_KEY "pkg.torch.export.ExportedProgram.graph_signature"
#define CALL_KEY "pkg.torch.onnx.fx_node"

#define MERGED "folded or merged the module's weights, such as"

static void note_flaw(lt_parameter_search *search, const char *deed, const char *name) {
    if (search->flaw.status == LT_OK)
        lt_fail(&search->flaw, LT_ERROR_DATA, "the exporter has %s '%.300s'", deed, name);
}

/* ---- The signature ---- */

/* Ends `text` at `mark`, and returns what follows that; or NULL if there is no mark. */
static char *cut_at(char *text, const char *mark) {
    char *at = text ? strstr(text, mark) : NULL;
    if (at)
        *at = '\0';
    return at ? at + strlen(mark) : NULL;
}

/* The exporter drops all changes of buffers, and writes a BatchNorm in training mode as one in evaluation mode. */
static void check_mutation(lt_parameter_search *search, const char *name) {
    int value = lt_value_named(search, name);
    if (!strstr(name, "num_batches_tracked") && (value == LT_NO_VALUE || !(search->uses[value] & LT_AS_MOVED)))
        note_flaw(search, "left out that each forward pass changes", name);
}

static void state_role(lt_parameter_search *search, const char *name, const char *placeholder, lt_stated stated) {
    lt_weight_candidate *candidate = lt_weight_candidate_at(search, lt_value_named(search, name));
    if (candidate) {
        candidate->stated = stated;
        candidate->placeholder = placeholder;
    } else if (stated == LT_STATED_PARAMETER) {
        note_flaw(search, MERGED, name);
    }
}

/* Takes a line such as "b_centre: BUFFER target='centre' persistent=True". */
static void read_line(lt_parameter_search *search, char *line) {
    char *kind = cut_at(line, ": "), *name = cut_at(kind, " target='"), *rest = cut_at(name, "'");
    if (!rest)
        return;
    if (strcmp(kind, "PARAMETER") == 0)
        state_role(search, name, line, LT_STATED_PARAMETER);
    else if (strcmp(kind, "BUFFER") == 0)
        state_role(search, name, line, strstr(rest, "persistent=False") ? LT_STATED_CONSTANT : LT_STATED_BUFFER);
    else if (strcmp(kind, "CONSTANT_TENSOR") == 0)
        state_role(search, name, line, LT_STATED_CONSTANT);
    else if (strcmp(kind, "BUFFER_MUTATION") == 0)
        check_mutation(search, name);
}

/* ---- Nodes and their calls ---- */

/* How often a call such as "%linear = call_function[...](args = (%x, %p_fc_weight))" passes the placeholder. */
static int count_mentions(const char *call, const char *placeholder) {
    int count = 0;
    size_t length = strlen(placeholder);
    for (const char *at = strchr(call, '%'); at; at = strchr(at + 1, '%'))
        count +=
            lt_starts_with(at + 1, placeholder) && !isalnum((unsigned char)at[1 + length]) && at[1 + length] != '_';
    return count;
}

static int count_reads(const lt_onnx_node *node, int value) {
    int count = 0;
    for (int i = 0; i < node->input_count; i++)
        count += node->reads[i] == value;
    return count;
}

/* The exporter makes one tensor of all that are equal. So a tensor that changes in training, and is read more than
 * once, is truly shared only if each reader's call names it. */
static bool is_merged(const lt_parameter_search *search, const lt_onnx_node *node, int value, const char *call) {
    const lt_weight_candidate *input = lt_weight_candidate_at(search, value);
    if (!input || !input->placeholder || input->reads < 2)
        return false;
    bool changes = input->stated == LT_STATED_PARAMETER || search->uses[value] & LT_AS_MOVED;
    return changes && count_mentions(call, input->placeholder) < count_reads(node, value);
}

static void check_call(lt_parameter_search *search, const lt_onnx_node *node, lt_span message) {
    const char *call = lt_read_metadatum(search, message, NODE_METADATA, CALL_KEY);
    for (int i = 0; i < node->input_count; i++)
        if (is_merged(search, node, node->reads[i], call))
            note_flaw(search, MERGED, lt_weight_candidate_at(search, node->reads[i])->name);
    if (*call && strstr(call + 1, "%detach"))
        note_flaw(search, "dropped a detach() before node", node->name);
}

static void check_nodes(lt_parameter_search *search,
                        void (*check)(lt_parameter_search *, const lt_onnx_node *, lt_span)) {
    const lt_onnx_graph *graph = &search->model->graph;
    for (const lt_onnx_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        for (int i = 0; i < node->input_count; i++) {
            lt_weight_candidate *input = lt_weight_candidate_at(search, node->reads[i]);
            if (input)
                input->reads++;
        }
    }
    lt_span message = search->model->graph_message;
    lt_field field;
    for (int n = 0; n < graph->node_count && lt_proto_find(&search->proto, &message, GRAPH_NODE, &field); n++)
        check(search, &graph->nodes[n], field.span);
}

bool lt_read_signature(lt_parameter_search *search) {
    char *line = lt_read_metadatum(search, search->model->graph_message, GRAPH_METADATA, SIGNATURE_KEY);
    if (!*line)
        return false;
    for (char *next; line; line = next) {
        next = cut_at(line, "\n");
        read_line(search, line);
    }
    check_nodes(search, check_call);
    return true;
}

/* ---- Files without their metadata ---- */

/* The exporter leaves a convolution with the output of the BatchNorm that it has folded into it. */
static bool took_over_output(lt_parameter_search *search, const lt_onnx_node *node, lt_span message) {
    lt_span output = lt_proto_last(&search->proto, message, NODE_OUTPUT).span;
    return lt_starts_with(node->type, "Conv") &&
           lt_starts_with(lt_read_string(search, search->work, output), "getitem");
}

/* The exporter's nodes are named "node_...", and its weights after their modules, with a dot. */
static void check_without_call(lt_parameter_search *search, const lt_onnx_node *node, lt_span message) {
    for (int i = 0; lt_starts_with(node->name, "node_") && i < node->input_count; i++) {
        const lt_weight_candidate *input = lt_weight_candidate_at(search, node->reads[i]);
        if (input && strchr(input->name, '.') && (input->reads > 1 || took_over_output(search, node, message)))
            note_flaw(search, MERGED, input->name);
    }
}

void lt_suspect_flaws(lt_parameter_search *search) {
    check_nodes(search, check_without_call);
}
