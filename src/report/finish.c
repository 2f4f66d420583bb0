#include "report/finish.h"

#include <string.h>

#define TRADEOFF_STEPS 10

void lt_report_add_tradeoffs(lt_report *report, const lt_tradeoffs *tradeoffs, int64_t beside, const lt_floor *floor) {
    lt_tradeoffs whole = *tradeoffs;
    for (int i = 0; i < whole.count; i++)
        whole.points[i].bytes += beside;
    lt_tradeoffs_start_at(&whole, (lt_tradeoff){floor->bytes, floor->seconds});
    lt_tradeoffs_append(&report->analysis.tradeoffs, &whole);
}

void lt_report_widen_bands(lt_report *report, int64_t bytes) {
    for (int i = 0; i < report->stage_count; i++)
        report->stages[i].memory[LT_KIND_ACTIVATIONS] += bytes;
    report->analysis.running_bytes += bytes;
    report->analysis.tradeoffs.count = 0;
}

/* Whatever the promised peak has beyond the fullest stage is counted as a reserve, which every stage holds. */
static void complete_stages(lt_report *report) {
    lt_plan_analysis *analysis = &report->analysis;
    const lt_report_context *context = &analysis->context;
    lt_stage_row none = {0}, *peak = report->stage_count ? &report->stages[analysis->peak_stage] : &none;
    int64_t reserve = context->summary.planned_bytes - lt_stage_total(peak);
    for (int i = 0; i < lt_max(report->stage_count, 1); i++) {
        int64_t *memory = report->stage_count ? report->stages[i].memory : none.memory;
        memory[LT_KIND_WEIGHTS] += context->weight_bytes;
        memory[LT_KIND_OPTIMIZER] += context->optimizer_bytes;
        memory[LT_KIND_OTHER] += reserve - context->weight_bytes - context->optimizer_bytes;
    }
    memcpy(analysis->at_peak, peak->memory, sizeof analysis->at_peak);
    analysis->split = (lt_memory_split){.weight_bytes = peak->memory[LT_KIND_WEIGHTS],
                                        .optimizer_bytes = peak->memory[LT_KIND_OPTIMIZER],
                                        .gradient_bytes = peak->memory[LT_KIND_GRADIENTS],
                                        .activation_bytes = peak->memory[LT_KIND_ACTIVATIONS],
                                        .scratch_bytes = peak->memory[LT_KIND_SCRATCH],
                                        .other_bytes = peak->memory[LT_KIND_OTHER]};
}

/* Pins the curve to the two points that are known exactly: the smallest budget, and this plan. */
static void complete_tradeoffs(lt_plan_analysis *analysis) {
    const lt_summary *summary = &analysis->context.summary;
    lt_tradeoffs *curve = &analysis->tradeoffs;
    if (curve->count == 0 && summary->window_runs > 0)
        return;
    if (analysis->context.floor.seconds > 0)
        lt_tradeoffs_start_at(curve, (lt_tradeoff){summary->min_bytes, analysis->context.floor.seconds});
    analysis->own_bytes = lt_max(summary->planned_bytes, summary->min_bytes);
    lt_tradeoffs_settle(curve, (lt_tradeoff){analysis->own_bytes, summary->estimated_seconds}, summary->budget_bytes);
    lt_tradeoffs_thin(curve, TRADEOFF_STEPS, analysis->own_bytes);
}

lt_status lt_report_finish(lt_report *report, const lt_report_context *context, lt_error *error) {
    lt_report_context *kept = &report->analysis.context;
    *kept = *context;
    kept->model_path = lt_zone_string(&report->zone, context->model_path, strlen(context->model_path));
    kept->inputs = lt_zone_string(&report->zone, context->inputs, strlen(context->inputs));
    if (!kept->model_path || !kept->inputs)
        return lt_out_of_memory(error);
    complete_stages(report);
    complete_tradeoffs(&report->analysis);
    report->planned = true;
    return LT_OK;
}

lt_status lt_report_add_precision(lt_report *report, lt_precision precision, const lt_summary *summary,
                                  lt_error *error) {
    if (!report || !report->planned || !summary || precision < LT_PRECISION_FP32 || precision > LT_PRECISION_FP16)
        return lt_fail(error, LT_ERROR_USAGE, "lt_report_add_precision needs a plan's report, a type and a summary");
    /* A caller that was built with an earlier lowtide.h has a shorter struct, so only the members in use are read. */
    report->analysis.precisions[precision] = (lt_summary){.planned_bytes = summary->planned_bytes,
                                                          .min_bytes = summary->min_bytes,
                                                          .spill_bytes = summary->spill_bytes,
                                                          .estimated_seconds = summary->estimated_seconds};
    return LT_OK;
}
