/* One JSON object for programs. docs/cli.md lists the keys. */
#include <inttypes.h>

#include "output.h"
#include "text.h"

static const char *separator(int index) {
    return index ? ", " : "";
}

static void print_member(const char *before, const char *key, const char *text) {
    printf("%s\"%s\": ", before, key);
    print_json_string(text);
}

static void print_type(lt_dtype dtype, const lt_shape *shape) {
    printf(", \"dtype\": \"%s\", \"shape\": [", lt_dtype_name(dtype));
    for (int axis = 0; axis < shape->rank; axis++)
        printf("%s%" PRId64, separator(axis), shape->dims[axis]);
    putchar(']');
}

static void print_seconds(double estimated, double measured, bool timed) {
    printf(", \"estimated_seconds\": %.6g", estimated);
    if (timed)
        printf(", \"seconds\": %.6g", measured);
}

static void print_summary(const lt_summary *summary) {
    printf("{\"planned_bytes\": %" PRId64 ", \"budget_bytes\": %" PRId64 ", \"data_dependent\": %s, "
           "\"spill_bytes\": %" PRId64 ", \"estimated_seconds\": %.6g, \"threads\": %d, \"instruction_set\": \"%s\"",
           summary->planned_bytes, summary->budget_bytes, summary->data_dependent ? "true" : "false",
           summary->spill_bytes, summary->estimated_seconds, summary->threads, summary->instruction_set);
}

static void print_layers(const lt_report *report, bool timed) {
    fputs(",\n \"layers\": [", stdout);
    const lt_layer_info *layer;
    for (int i = 0; (layer = lt_report_layer(report, i)); i++) {
        print_member(i ? ",\n  {" : "\n  {", "name", layer->name);
        print_member(", ", "type", layer->type);
        printf(", \"output_bytes\": %" PRId64 ", \"weight_bytes\": %" PRId64 ", \"kept_output_bytes\": %" PRId64
               ", \"kept_weight_bytes\": %" PRId64 ", \"keeps\": \"%s\"",
               layer->output_bytes, layer->weight_bytes, layer->kept_output_bytes, layer->kept_weight_bytes,
               keeping_text(layer->keeping));
        print_seconds(layer->estimated_seconds, layer->measured_seconds, timed);
        putchar('}');
    }
    putchar(']');
}

static void print_task(const lt_task_info *task, bool timed) {
    printf("\n   {\"layer\": %d, \"primitive\": \"%s\"", task->layer, task->primitive);
    print_member(", ", "algorithm", task->algorithm);
    print_type(task->dtype, &task->shape);
    printf(", \"axis\": %d, \"granule\": %" PRId64 ", \"kept_bytes\": %" PRId64
           ", \"keeps\": \"%s\", \"constant\": %s, \"multiply_adds\": %.0f",
           task->axis, task->granule, task->kept_bytes, keeping_text(task->keeping), task->constant ? "true" : "false",
           task->multiply_adds);
    print_seconds(task->estimated_seconds, task->measured_seconds, timed);
    putchar('}');
}

static void print_stages(const lt_report *report, bool timed) {
    fputs(",\n \"stages\": [", stdout);
    const lt_stage_info *stage;
    for (int i = 0; (stage = lt_report_stage(report, i)); i++) {
        printf("%s\n  {\"phase\": %d, \"tiles\": %" PRId64 ", \"live_bytes\": %" PRId64, i ? "," : "", stage->phase,
               stage->tiles, stage->live_bytes);
        print_seconds(stage->estimated_seconds, stage->measured_seconds, timed);
        fputs(", \"tasks\": [", stdout);
        for (int j = 0; j < stage->task_count; j++) {
            fputs(j ? "," : "", stdout);
            print_task(lt_report_task(report, stage->first_task + j), timed);
        }
        fputs("]}", stdout);
    }
    putchar(']');
}

static void print_split(const lt_memory_split *split) {
    printf(",\n \"memory\": {\"weights\": %" PRId64 ", \"gradients\": %" PRId64 ", \"optimizer_state\": %" PRId64
           ", \"saved_activations\": %" PRId64 ", \"scratch\": %" PRId64 ", \"other\": %" PRId64 "}",
           split->weight_bytes, split->gradient_bytes, split->optimizer_bytes, split->activation_bytes,
           split->scratch_bytes, split->other_bytes);
}

/* Ends the object. */
static void print_profile(const run_record *record) {
    if (record->profile) {
        printf(",\n \"multiply_add_limit\": %.6g", record->multiply_add_limit);
        print_layers(record->profile, true);
        print_stages(record->profile, true);
    }
    puts("}");
}

void print_plan_json(const lt_summary *summary, const lt_report *report) {
    print_summary(summary);
    printf(", \"min_bytes\": %" PRId64 ", \"layerwise_bytes\": %" PRId64, summary->min_bytes,
           lt_report_layerwise_bytes(report));
    if (lt_report_memory(report))
        print_split(lt_report_memory(report));
    print_layers(report, false);
    print_stages(report, false);
    puts("}");
}

void print_run_json(const lt_session *session, const run_record *record) {
    print_summary(&record->summary);
    printf(", \"peak_bytes\": %" PRId64 ",\n \"seconds\": [", record->peak_bytes);
    for (int i = 0; i < record->runs; i++)
        printf("%s%.6g", separator(i), record->seconds[i]);
    fputs("],\n \"outputs\": [", stdout);
    const lt_tensor_info *result;
    for (int i = 0; (result = lt_session_result(session, i)); i++) {
        print_member(i ? ",\n  {" : "\n  {", "name", result->name);
        print_member(", ", "path", result->path);
        print_type(result->dtype, &result->shape);
        putchar('}');
    }
    putchar(']');
    print_profile(record);
}

void print_training_json(const training_record *record) {
    print_summary(&record->run.summary);
    printf(", \"peak_bytes\": %" PRId64 ",\n \"resumed_steps\": %" PRId64 ", \"steps\": %" PRId64
           ", \"steps_per_epoch\": %" PRId64 ", \"samples\": %" PRId64,
           record->run.peak_bytes, record->first_step, record->state.steps, record->state.steps_per_epoch,
           record->state.samples);
    print_member(", ", "saved", record->saved);
    print_member(", ", "checkpoint", record->checkpoint);
    fputs(",\n \"losses\": [", stdout);
    history_print(&record->history, true);
    fputs("],\n \"seconds\": [", stdout);
    history_print(&record->history, false);
    putchar(']');
    print_profile(&record->run);
}
