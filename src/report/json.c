/* A report as one JSON object. docs/cli.md lists the keys. */
#include <inttypes.h>
#include <math.h>

#include "report/contents.h"

/* Each of these puts a member that follows another. */

static void put_integer(lt_writer *out, const char *key, int64_t value) {
    lt_put_format(out, ", \"%s\": %" PRId64, key, value);
}

static void put_string(lt_writer *out, const char *key, const char *text) {
    lt_put_format(out, ", \"%s\": ", key);
    lt_put_json_string(out, text);
}

static void put_flag(lt_writer *out, const char *key, bool value) {
    lt_put_format(out, ", \"%s\": %s", key, value ? "true" : "false");
}

/* "%g" would take the locale's decimal mark. */
static void put_seconds(lt_writer *out, const char *key, double seconds) {
    double whole = floor(seconds);
    lt_put_format(out, ", \"%s\": %.0f.%09d", key, whole, (int)lt_min(llrint((seconds - whole) * 1e9), 999999999));
}

static void put_times(lt_writer *out, const lt_report *report, double estimated, double measured) {
    put_seconds(out, "estimated_seconds", estimated);
    if (!report->planned)
        put_seconds(out, "seconds", measured);
}

static void put_memory(lt_writer *out, const int64_t *memory) {
    static const char *const keys[] = {"gradients", "optimizer_state", "saved_activations", "scratch", "other"};
    lt_put_format(out, ", \"memory\": {\"weights\": %" PRId64, memory[LT_KIND_WEIGHTS]);
    for (int kind = LT_KIND_GRADIENTS; kind < LT_KIND_COUNT; kind++)
        put_integer(out, keys[kind - LT_KIND_GRADIENTS], memory[kind]);
    lt_put(out, "}");
}

static void put_layer(lt_writer *out, const lt_report *report, const lt_layer_row *row) {
    const lt_layer_info *layer = &row->info;
    lt_put(out, "\n  {\"name\": ");
    lt_put_json_string(out, layer->name);
    put_string(out, "type", layer->type);
    put_integer(out, "output_bytes", layer->output_bytes);
    put_integer(out, "weight_bytes", layer->weight_bytes);
    put_integer(out, "kept_output_bytes", layer->kept_output_bytes);
    put_integer(out, "kept_weight_bytes", layer->kept_weight_bytes);
    put_string(out, "keeps", lt_keeping_name(layer->keeping));
    put_times(out, report, layer->estimated_seconds, layer->measured_seconds);
    if (report->planned) {
        put_integer(out, "peak_bytes", row->peak_bytes);
        put_integer(out, "spilled_bytes", row->spilled_bytes);
        put_integer(out, "computed", row->computed);
    }
    lt_put(out, "}");
}

static void put_task(lt_writer *out, const lt_report *report, const lt_task_info *task) {
    lt_put_format(out, "\n   {\"layer\": %d", task->layer);
    put_string(out, "primitive", task->primitive);
    put_string(out, "algorithm", task->algorithm);
    put_string(out, "dtype", lt_dtype_name(task->dtype));
    lt_put(out, ", \"shape\": [");
    for (int axis = 0; axis < task->shape.rank; axis++)
        lt_put_format(out, "%s%" PRId64, axis ? ", " : "", task->shape.dims[axis]);
    lt_put(out, "]");
    put_integer(out, "axis", task->axis);
    put_integer(out, "granule", task->granule);
    put_integer(out, "kept_bytes", task->kept_bytes);
    put_string(out, "keeps", lt_keeping_name(task->keeping));
    put_flag(out, "constant", task->constant);
    lt_put_format(out, ", \"multiply_adds\": %.0f", task->multiply_adds);
    put_times(out, report, task->estimated_seconds, task->measured_seconds);
    lt_put(out, "}");
}

static void put_stage(lt_writer *out, const lt_report *report, const lt_stage_row *row) {
    const lt_stage_info *stage = &row->info;
    lt_put_format(out, "\n  {\"phase\": %d", stage->phase);
    put_integer(out, "tiles", stage->tiles);
    put_integer(out, "live_bytes", stage->live_bytes);
    put_times(out, report, stage->estimated_seconds, stage->measured_seconds);
    if (report->planned)
        put_memory(out, row->memory);
    lt_put(out, ", \"tasks\": [");
    for (int i = 0; i < stage->task_count; i++) {
        lt_put(out, i ? "," : "");
        put_task(out, report, &report->tasks[stage->first_task + i]);
    }
    lt_put(out, "]}");
}

static void put_promise(lt_writer *out, const lt_report *report) {
    const lt_summary *summary = &report->findings.setting.summary;
    lt_put_format(out, "\"planned_bytes\": %" PRId64, summary->planned_bytes);
    put_integer(out, "budget_bytes", summary->budget_bytes);
    put_flag(out, "data_dependent", summary->data_dependent);
    put_integer(out, "spill_bytes", summary->spill_bytes);
    put_seconds(out, "estimated_seconds", summary->estimated_seconds);
    put_integer(out, "threads", summary->threads);
    put_string(out, "instruction_set", summary->instruction_set);
    put_integer(out, "min_bytes", summary->min_bytes);
    put_integer(out, "layerwise_bytes", report->layerwise_bytes);
}

static void put_precisions(lt_writer *out, const lt_findings *found) {
    lt_put(out, "\"precisions\": {");
    for (int precision = LT_PRECISION_FP32, count = 0; precision <= LT_PRECISION_FP16; precision++) {
        const lt_summary *summary = &found->precisions[precision];
        if (summary->planned_bytes == 0)
            continue;
        lt_put_format(out, "%s\n  \"%s\": {\"planned_bytes\": %" PRId64, count++ ? "," : "",
                      lt_precision_name((lt_precision)precision), summary->planned_bytes);
        put_integer(out, "min_bytes", summary->min_bytes);
        put_integer(out, "spill_bytes", summary->spill_bytes);
        put_seconds(out, "estimated_seconds", summary->estimated_seconds);
        lt_put(out, "}");
    }
    lt_put(out, "},\n ");
}

static void put_findings(lt_writer *out, const lt_findings *found) {
    put_memory(out, found->at_peak);
    put_integer(out, "peak_stage", found->peak_stage);
    put_integer(out, "floor_layer", found->setting.floor.layer);
    lt_put(out, ",\n \"tradeoffs\": [");
    for (int i = 0; i < found->tradeoffs.count; i++) {
        lt_put_format(out, "%s\n  {\"budget_bytes\": %" PRId64, i ? "," : "", found->tradeoffs.points[i].bytes);
        put_seconds(out, "estimated_seconds", found->tradeoffs.points[i].seconds);
        lt_put(out, "}");
    }
    lt_put(out, "],\n ");
}

void lt_put_report_json(lt_writer *out, const lt_report *report) {
    lt_put(out, "{");
    if (report->planned) {
        put_promise(out, report);
        put_findings(out, &report->findings);
        put_precisions(out, &report->findings);
    }
    lt_put(out, "\"layers\": [");
    for (int i = 0; i < report->layer_count; i++) {
        lt_put(out, i ? "," : "");
        put_layer(out, report, &report->layers[i]);
    }
    lt_put(out, "],\n \"stages\": [");
    for (int i = 0; i < report->stage_count; i++) {
        lt_put(out, i ? "," : "");
        put_stage(out, report, &report->stages[i]);
    }
    lt_put(out, "]}\n");
}
