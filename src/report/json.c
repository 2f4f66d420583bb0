#include "report/json.h"

#include <string.h>

#include "formats/json_writer.h"
#include "report/contents.h"

#define NANOSECONDS "%.9f" /* for the times in a report */
#define SIX_DIGITS "%.6g"  /* for the times and rates in a record */
#define EXACT_FLOAT "%.9g" /* enough digits to tell any two float32 values apart */

/* Each item of a long list gets a line of its own, and so does the list's key. */
static void begin_list(lt_json_writer *json, const char *key) {
    lt_json_break_line(json, 1);
    lt_json_begin(json, key, '[');
}

static void begin_item(lt_json_writer *json, const char *key, int indent) {
    lt_json_break_line(json, indent);
    lt_json_begin(json, key, '{');
}

static void put_type(lt_json_writer *json, lt_dtype dtype, const lt_shape *shape) {
    lt_json_put_string(json, "dtype", lt_dtype_name(dtype));
    lt_json_put_integers(json, "shape", shape->dims, shape->rank);
}

static void put_summary(lt_json_writer *json, const lt_summary *summary, const char *time_format) {
    lt_json_put_integer(json, "planned_bytes", summary->planned_bytes);
    lt_json_put_integer(json, "budget_bytes", summary->budget_bytes);
    lt_json_put_bool(json, "data_dependent", summary->data_dependent);
    lt_json_put_integer(json, "spill_bytes", summary->spill_bytes);
    lt_json_put_real(json, "estimated_seconds", time_format, summary->estimated_seconds);
    lt_json_put_integer(json, "threads", summary->threads);
    lt_json_put_string(json, "instruction_set", summary->instruction_set);
    lt_json_put_string(json, "device", summary->device);
    /* A caller that was built with an earlier lowtide.h has a summary that ends here, and no GPU. */
    if (!summary->device || strcmp(summary->device, "cpu") == 0 || !summary->gpu)
        return;
    lt_json_break_line(json, 1);
    lt_json_put_string(json, "gpu", summary->gpu);
    lt_json_put_integer(json, "host_bytes", summary->host_bytes);
    lt_json_put_integer(json, "host_budget_bytes", summary->host_budget_bytes);
    lt_json_put_integer(json, "moved_bytes", summary->moved_bytes);
    lt_json_put_integer(json, "link_bytes", summary->link_bytes);
    lt_json_put_integer(json, "launches", summary->launches);
}

/* ---- Layers, stages and tasks, which plans and profiles share ---- */

static void put_times(lt_json_writer *json, const lt_report *report, double estimated, double measured) {
    lt_json_put_real(json, "estimated_seconds", NANOSECONDS, estimated);
    if (!report->planned)
        lt_json_put_real(json, "seconds", NANOSECONDS, measured);
}

static void put_memory(lt_json_writer *json, const int64_t *memory) {
    static const char *const keys[LT_KIND_COUNT] = {"weights",           "gradients", "optimizer_state",
                                                    "saved_activations", "scratch",   "other"};
    lt_json_begin(json, "memory", '{');
    for (int kind = 0; kind < LT_KIND_COUNT; kind++)
        lt_json_put_integer(json, keys[kind], memory[kind]);
    lt_json_end(json, '}');
}

static void put_layer(lt_json_writer *json, const lt_report *report, const lt_layer_row *row) {
    const lt_layer_info *layer = &row->info;
    begin_item(json, NULL, 2);
    lt_json_put_string(json, "name", layer->name);
    lt_json_put_string(json, "type", layer->type);
    lt_json_put_integer(json, "output_bytes", layer->output_bytes);
    lt_json_put_integer(json, "weight_bytes", layer->weight_bytes);
    lt_json_put_integer(json, "kept_output_bytes", layer->kept_output_bytes);
    lt_json_put_integer(json, "kept_weight_bytes", layer->kept_weight_bytes);
    lt_json_put_string(json, "keeps", lt_keeping_name(layer->keeping));
    put_times(json, report, layer->estimated_seconds, layer->measured_seconds);
    if (report->planned) {
        lt_json_put_integer(json, "peak_bytes", row->peak_bytes);
        lt_json_put_integer(json, "spilled_bytes", row->spilled_bytes);
        lt_json_put_integer(json, "computed", row->computed);
    }
    lt_json_end(json, '}');
}

static void put_task(lt_json_writer *json, const lt_report *report, const lt_task_info *task) {
    begin_item(json, NULL, 3);
    lt_json_put_integer(json, "layer", task->layer);
    lt_json_put_string(json, "primitive", task->primitive);
    lt_json_put_string(json, "algorithm", task->algorithm);
    put_type(json, task->dtype, &task->shape);
    lt_json_put_integer(json, "axis", task->axis);
    lt_json_put_integer(json, "granule", task->granule);
    lt_json_put_integer(json, "kept_bytes", task->kept_bytes);
    lt_json_put_string(json, "keeps", lt_keeping_name(task->keeping));
    lt_json_put_bool(json, "constant", task->constant);
    lt_json_put_real(json, "multiply_adds", "%.0f", task->multiply_adds);
    put_times(json, report, task->estimated_seconds, task->measured_seconds);
    lt_json_end(json, '}');
}

static void put_stage(lt_json_writer *json, const lt_report *report, const lt_stage_row *row) {
    const lt_stage_info *stage = &row->info;
    begin_item(json, NULL, 2);
    lt_json_put_integer(json, "phase", stage->phase);
    lt_json_put_integer(json, "tiles", stage->tiles);
    lt_json_put_integer(json, "teams", stage->teams);
    lt_json_put_integer(json, "live_bytes", stage->live_bytes);
    put_times(json, report, stage->estimated_seconds, stage->measured_seconds);
    if (report->planned)
        put_memory(json, row->memory);
    lt_json_begin(json, "tasks", '[');
    for (int i = 0; i < stage->task_count; i++)
        put_task(json, report, &report->tasks[stage->first_task + i]);
    lt_json_end(json, ']');
    lt_json_end(json, '}');
}

static void put_layers_and_stages(lt_json_writer *json, const lt_report *report) {
    lt_json_begin(json, "layers", '[');
    for (int i = 0; i < report->layer_count; i++)
        put_layer(json, report, &report->layers[i]);
    lt_json_end(json, ']');
    begin_list(json, "stages");
    for (int i = 0; i < report->stage_count; i++)
        put_stage(json, report, &report->stages[i]);
    lt_json_end(json, ']');
}

/* ---- Plans ---- */

static void put_tradeoffs(lt_json_writer *json, const lt_tradeoffs *curve) {
    begin_list(json, "tradeoffs");
    for (int i = 0; i < curve->count; i++) {
        begin_item(json, NULL, 2);
        lt_json_put_integer(json, "budget_bytes", curve->points[i].bytes);
        lt_json_put_real(json, "estimated_seconds", NANOSECONDS, curve->points[i].seconds);
        lt_json_end(json, '}');
    }
    lt_json_end(json, ']');
}

static void put_precisions(lt_json_writer *json, const lt_summary *summaries) {
    begin_item(json, "precisions", 1);
    for (lt_precision precision = LT_PRECISION_FP32; precision <= LT_PRECISION_FP16; precision++) {
        const lt_summary *summary = &summaries[precision];
        if (summary->planned_bytes == 0)
            continue;
        begin_item(json, lt_precision_name(precision), 2);
        lt_json_put_integer(json, "planned_bytes", summary->planned_bytes);
        lt_json_put_integer(json, "min_bytes", summary->min_bytes);
        lt_json_put_integer(json, "spill_bytes", summary->spill_bytes);
        lt_json_put_real(json, "estimated_seconds", NANOSECONDS, summary->estimated_seconds);
        lt_json_end(json, '}');
    }
    lt_json_end(json, '}');
}

static void put_stream(lt_json_writer *json, const lt_summary *summary) {
    if (summary->chunk_frames == 0)
        return;
    lt_json_put_integer(json, "chunk_frames", summary->chunk_frames);
    lt_json_put_integer(json, "delay_frames", summary->delay_frames);
    lt_json_put_integer(json, "state_bytes", summary->state_bytes);
}

static void put_plan(lt_json_writer *json, const lt_report *report) {
    const lt_plan_analysis *analysis = &report->analysis;
    put_summary(json, &analysis->context.summary, NANOSECONDS);
    lt_json_put_integer(json, "min_bytes", analysis->context.summary.min_bytes);
    if (analysis->context.summary.window_runs > 0)
        lt_json_put_integer(json, "window_runs", analysis->context.summary.window_runs);
    put_stream(json, &analysis->context.summary);
    lt_json_put_integer(json, "layerwise_bytes", report->layerwise_bytes);
    put_memory(json, analysis->at_peak);
    lt_json_put_integer(json, "peak_stage", analysis->peak_stage);
    lt_json_put_integer(json, "floor_layer", analysis->context.floor.layer);
    put_tradeoffs(json, &analysis->tradeoffs);
    put_precisions(json, analysis->precisions);
}

void lt_put_report_json(lt_writer *out, const lt_report *report) {
    lt_json_writer json = {.out = out, .spaced = true};
    lt_json_begin(&json, NULL, '{');
    if (report->planned) {
        put_plan(&json, report);
        lt_json_break_line(&json, 1);
    }
    put_layers_and_stages(&json, report);
    lt_json_end(&json, '}');
    lt_json_end_line(&json);
}

/* ---- Records of runs and of training ---- */

/* Lists either the losses or the times. */
static void put_measurements(lt_json_writer *json, const lt_run_record *record, bool losses) {
    begin_list(json, losses ? "losses" : "seconds");
    double seconds = 0, loss = 0;
    for (int64_t i = 0; record->measurement && record->measurement(record->user, i, &seconds, &loss); i++)
        lt_json_put_real(json, NULL, losses ? EXACT_FLOAT : SIX_DIGITS, losses ? loss : seconds);
    lt_json_end(json, ']');
}

static void put_form(lt_json_writer *json, const lt_value_form *form) {
    static const char kinds[][9] = {"strings", "maps", "sequence", "optional"};
    lt_json_put_string(json, "kind", kinds[form->kind]);
    if (form->numbers) {
        lt_json_put_integers(json, "keys", form->numbers, form->count);
    } else if (form->kind == LT_VALUE_MAPS) {
        lt_json_begin(json, "keys", '[');
        for (int i = 0; i < form->count; i++)
            lt_json_put_string(json, NULL, form->strings[i]);
        lt_json_end(json, ']');
    }
}

static void put_runs(lt_json_writer *json, const lt_run_record *record) {
    put_measurements(json, record, false);
    begin_list(json, "outputs");
    for (const lt_tensor_info *const *output = record->outputs; output && *output; output++) {
        begin_item(json, NULL, 2);
        lt_json_put_string(json, "name", (*output)->name);
        lt_json_put_string(json, "path", (*output)->path);
        put_type(json, (*output)->dtype, &(*output)->shape);
        if ((*output)->form)
            put_form(json, (*output)->form);
        lt_json_end(json, '}');
    }
    lt_json_end(json, ']');
}

static void put_training(lt_json_writer *json, const lt_run_record *record) {
    lt_json_break_line(json, 1);
    lt_json_put_integer(json, "resumed_steps", record->resumed_steps);
    lt_json_put_integer(json, "steps", record->training->steps);
    lt_json_put_integer(json, "steps_per_epoch", record->training->steps_per_epoch);
    lt_json_put_integer(json, "samples", record->training->samples);
    lt_json_put_string(json, "saved", record->save_path);
    lt_json_put_string(json, "checkpoint", record->checkpoint_path);
    put_measurements(json, record, true);
    put_measurements(json, record, false);
}

void lt_put_record_json(lt_writer *out, const lt_run_record *record) {
    lt_json_writer json = {.out = out, .spaced = true};
    lt_json_begin(&json, NULL, '{');
    put_summary(&json, record->summary, SIX_DIGITS);
    lt_json_put_integer(&json, "peak_bytes", record->peak_bytes);
    (record->training ? put_training : put_runs)(&json, record);
    if (record->profile) {
        lt_json_break_line(&json, 1);
        lt_json_put_real(&json, "multiply_add_limit", SIX_DIGITS, record->multiply_add_limit);
        lt_json_break_line(&json, 1);
        put_layers_and_stages(&json, record->profile);
    }
    lt_json_end(&json, '}');
    lt_json_end_line(&json);
}
