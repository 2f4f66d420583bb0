#include "info.h"

#include <inttypes.h>

#include "text.h"

/* Longer lists of classes are cut short, except in JSON. */
#define SHOWN_LABELS 8

static const char *kind_of(const lt_tensor_info *tensor) {
    static const char *const kinds[] = {"strings", "maps", "sequence", "optional"};
    return tensor->form ? kinds[tensor->form->kind] : "tensor";
}

static const lt_tensor_info *port_at(const lt_session *session, bool output, int index) {
    return (output ? lt_session_output : lt_session_input)(session, index);
}

static void print_name(const char *name, bool json) {
    if (json)
        lt_name_write(name, LT_FORMAT_JSON, 0, write_to_stream, stdout);
    else
        print_text(stdout, name);
}

static void print_labels(const lt_value_form *form, bool json) {
    for (int i = 0; i < form->count && (json || i < SHOWN_LABELS); i++) {
        fputs(i ? ", " : "", stdout);
        if (form->numbers)
            printf("%" PRId64, form->numbers[i]);
        else
            print_name(form->strings[i], json);
    }
    if (!json && form->count > SHOWN_LABELS)
        printf(" and %d more", form->count - SHOWN_LABELS);
}

/* A dynamic size is its name, if it has one. */
static void print_sizes(const lt_tensor_info *tensor, bool json) {
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        fputs(axis ? ", " : "", stdout);
        if (tensor->shape.dims[axis] >= 0)
            printf("%" PRId64, tensor->shape.dims[axis]);
        else
            print_name(tensor->axis_names[axis] || json ? tensor->axis_names[axis] : "any", json);
    }
}

/* ---- Text ---- */

static void print_port_line(const char *role, const lt_tensor_info *tensor) {
    printf("%-17s", role);
    print_text(stdout, tensor->name);
    printf(": %s [%s", lt_dtype_name(tensor->dtype), tensor->shape.rank < 0 ? "any shape" : "");
    print_sizes(tensor, false);
    putchar(']');
    if (tensor->form) {
        printf(" as %s%s", kind_of(tensor), tensor->form->count ? ": " : "");
        print_labels(tensor->form, false);
    }
    putchar('\n');
}

static void print_line(const char *label, const char *key, const char *value) {
    if (!key && !*value)
        return;
    printf("%-17s", label);
    if (key) {
        print_text(stdout, key);
        fputs(": ", stdout);
    }
    print_text(stdout, value);
    putchar('\n');
}

static void print_lines(const lt_session *session, const lt_metadata *metadata) {
    const lt_tensor_info *tensor;
    for (int output = 0; output < 2; output++)
        for (int i = 0; (tensor = port_at(session, output, i)); i++)
            print_port_line(output ? "output" : "input", tensor);
    print_line("producer", NULL, metadata->producer_name);
    print_line("domain", NULL, metadata->domain);
    if (metadata->version)
        printf("%-17s%" PRId64 "\n", "version", metadata->version);
    print_line("description", NULL, metadata->description);
    print_line("graph", NULL, metadata->graph_name);
    print_line("about the graph", NULL, metadata->graph_description);
    for (int64_t i = 0; i < metadata->count; i++)
        print_line("metadata", metadata->keys[i], metadata->values[i]);
}

/* ---- JSON ---- */

static void print_member(const char *before, const char *key, const char *value) {
    fputs(before, stdout);
    print_name(key, true);
    fputs(": ", stdout);
    print_name(value, true);
}

static void print_port_object(const lt_tensor_info *tensor) {
    print_member("{", "name", tensor->name);
    print_member(", ", "kind", kind_of(tensor));
    print_member(", ", "dtype", lt_dtype_name(tensor->dtype));
    fputs(tensor->shape.rank < 0 ? ", \"shape\": null" : ", \"shape\": [", stdout);
    print_sizes(tensor, true);
    fputs(tensor->shape.rank < 0 ? "" : "]", stdout);
    if (tensor->form && tensor->form->count) {
        printf(", \"%s\": [", tensor->form->kind == LT_VALUE_MAPS ? "keys" : "strings");
        print_labels(tensor->form, true);
        putchar(']');
    }
    putchar('}');
}

static void print_object(const lt_session *session, const lt_metadata *metadata) {
    const lt_tensor_info *tensor;
    for (int output = 0; output < 2; output++) {
        fputs(output ? "],\n \"outputs\": [" : "{\"inputs\": [", stdout);
        for (int i = 0; (tensor = port_at(session, output, i)); i++) {
            fputs(i ? ",\n  " : "\n  ", stdout);
            print_port_object(tensor);
        }
    }
    print_member("],\n ", "producer_name", metadata->producer_name);
    print_member(", ", "domain", metadata->domain);
    printf(", \"version\": %" PRId64, metadata->version);
    print_member(",\n ", "description", metadata->description);
    print_member(",\n ", "graph_name", metadata->graph_name);
    print_member(", ", "graph_description", metadata->graph_description);
    fputs(",\n \"metadata\": {", stdout);
    for (int64_t i = 0; i < metadata->count; i++)
        print_member(i ? ",\n  " : "\n  ", metadata->keys[i], metadata->values[i]);
    puts("}}");
}

lt_status info_command(const arguments *parsed, lt_error *error) {
    lt_session *session;
    lt_metadata *metadata;
    TRY(lt_session_open(parsed->model, &(lt_session_options){.size = sizeof(lt_session_options), .threads = 1},
                        &session, error));
    lt_status status = lt_session_metadata(session, &metadata, error);
    if (status == LT_OK)
        (parsed->json ? print_object : print_lines)(session, metadata);
    lt_metadata_free(metadata);
    lt_session_close(session);
    return status;
}
