#include "formats/onnx/reading/strings.h"

const lt_value_form lt_maps_without_keys = {.kind = LT_VALUE_MAPS};

static int read_string(lt_reader *reader, lt_span span) {
    int length = lt_read_text(reader, span, 0);
    if (strlen(reader->text) != (size_t)length)
        lt_proto_fail(&reader->proto, "the string '%.100s' has a zero byte", reader->text);
    return lt_reader_intern(reader, &reader->strings, length);
}

const int64_t *lt_read_strings(lt_reader *reader, lt_span message, int number, int *count) {
    int64_t listed = lt_proto_tally(&reader->proto, message).of[number];
    int64_t *indices = lt_reader_items(reader, &reader->model->zone, listed, sizeof *indices);
    *count = 0;
    for (lt_field field; *count < listed && lt_proto_find(&reader->proto, &message, number, &field);)
        indices[(*count)++] = read_string(reader, field.span);
    return indices;
}

bool lt_read_string_attribute(lt_reader *reader, lt_span message, lt_onnx_attribute *attribute) {
    const char *suffix = strrchr(attribute->name, '_');
    if (suffix && strcmp(suffix, "_strings") == 0) {
        attribute->type = LT_ATTRIBUTE_INTS;
        attribute->data = lt_read_strings(reader, message, ATTRIBUTE_STRINGS, &attribute->count);
        return true;
    }
    if (!suffix || strcmp(suffix, "_string") != 0)
        return false;
    int64_t index = read_string(reader, lt_proto_last(&reader->proto, message, ATTRIBUTE_STRING).span);
    attribute->type = LT_ATTRIBUTE_INT;
    attribute->data = lt_keep_constant(reader, &index, sizeof index);
    return true;
}

void lt_list_default_string(lt_reader *reader, const lt_onnx_node *node) {
    bool encodes =
        strcmp(node->type, "ai.onnx.ml.LabelEncoder") == 0 || strcmp(node->type, "ai.onnx.ml.CategoryMapper") == 0;
    if (encodes && lt_symbols_intern(&reader->strings, LT_DEFAULT_STRING, sizeof LT_DEFAULT_STRING - 1) < 0)
        lt_reader_out_of_memory(reader);
}

/* The texts with these indices, or all of them for NULL. */
static const char *const *list_strings(lt_reader *reader, const int64_t *indices, int count) {
    const char **texts = lt_reader_array(reader, &reader->model->zone, count, sizeof *texts);
    for (int i = 0; texts && i < count; i++)
        texts[i] = reader->strings.items[indices ? indices[i] : i].text;
    return texts;
}

/* The form of a ZipMap's result. NULL if the node lists no keys, and after a failure. */
static const lt_value_form *form_of_maps(lt_reader *reader, const lt_onnx_node *node) {
    const lt_onnx_attribute *names = lt_onnx_attribute_named(&node->attributes, "classlabels_strings");
    bool named = names && names->count > 0;
    const lt_onnx_attribute *keys = named ? names : lt_onnx_attribute_named(&node->attributes, "classlabels_int64s");
    lt_value_form *form = lt_reader_array(reader, &reader->model->zone, 1, sizeof *form);
    if (!form || !keys || keys->type != LT_ATTRIBUTE_INTS)
        return NULL;
    *form = (lt_value_form){.kind = LT_VALUE_MAPS, .count = keys->count};
    if (named)
        form->strings = list_strings(reader, keys->data, keys->count);
    else
        form->numbers = keys->data;
    return form;
}

/* For each value of the main graph, its form if it is the result of a ZipMap. NULL after a failure. */
static const lt_value_form **find_maps(lt_reader *reader) {
    const lt_onnx_graph *graph = &reader->model->graph;
    const lt_value_form **forms = lt_reader_array(reader, &reader->work, graph->value_count, sizeof(void *));
    for (int n = 0; forms && n < graph->order_count; n++) {
        const lt_onnx_node *node = &graph->nodes[graph->order[n]];
        if (strcmp(node->type, "ai.onnx.ml.ZipMap") == 0)
            forms[node->first_output - graph->first_value] = form_of_maps(reader, node);
    }
    return forms;
}

void lt_name_classes(lt_reader *reader) {
    lt_onnx_model *model = reader->model;
    int count = reader->strings.count;
    model->strings = (lt_value_form){LT_VALUE_STRINGS, count, list_strings(reader, NULL, count), NULL};
    const lt_value_form **maps = NULL;
    for (int i = 0; i < model->base.output_count && lt_proto_ok(&reader->proto); i++) {
        lt_declared *output = (lt_declared *)&model->base.outputs[i];
        if (output->form != &lt_maps_without_keys)
            continue;
        maps = maps ? maps : find_maps(reader);
        output->form = maps ? maps[model->graph.outputs[i] - model->graph.first_value] : NULL;
        if (output->form)
            output->shape.dims[1] = output->form->count;
        else
            lt_proto_fail(&reader->proto, "output '%s' is a list of maps, but no ZipMap names its keys", output->name);
    }
}
