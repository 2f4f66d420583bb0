/* Completes a plan's report once the promise is known. */
#include <string.h>

#include "report/contents.h"

#define TRADEOFF_STEPS 10

void lt_report_add_tradeoffs(lt_report *report, const lt_tradeoffs *tradeoffs, int64_t beside, const lt_floor *floor) {
    lt_tradeoffs whole = *tradeoffs;
    for (int i = 0; i < whole.count; i++)
        whole.points[i].bytes += beside;
    lt_tradeoffs_start_at(&whole, (lt_tradeoff){floor->bytes, floor->seconds});
    lt_tradeoffs_append(&report->findings.tradeoffs, &whole);
}

/* What the promise has beyond the fullest stage is held in reserve throughout. */
static void complete_stages(lt_report *report) {
    lt_findings *found = &report->findings;
    const lt_setting *setting = &found->setting;
    lt_stage_row none = {0}, *peak = report->stage_count ? &report->stages[found->peak_stage] : &none;
    int64_t reserve = setting->summary.planned_bytes - lt_stage_total(peak);
    for (int i = 0; i < lt_max(report->stage_count, 1); i++) {
        int64_t *memory = report->stage_count ? report->stages[i].memory : none.memory;
        memory[LT_KIND_WEIGHTS] += setting->weight_bytes;
        memory[LT_KIND_OPTIMIZER] += setting->optimizer_bytes;
        memory[LT_KIND_OTHER] += reserve - setting->weight_bytes - setting->optimizer_bytes;
    }
    memcpy(found->at_peak, peak->memory, sizeof found->at_peak);
    found->split = (lt_memory_split){.weight_bytes = peak->memory[LT_KIND_WEIGHTS],
                                     .optimizer_bytes = peak->memory[LT_KIND_OPTIMIZER],
                                     .gradient_bytes = peak->memory[LT_KIND_GRADIENTS],
                                     .activation_bytes = peak->memory[LT_KIND_ACTIVATIONS],
                                     .scratch_bytes = peak->memory[LT_KIND_SCRATCH],
                                     .other_bytes = peak->memory[LT_KIND_OTHER]};
}

/* The two points that are known exactly are the floor and this plan. */
static void complete_tradeoffs(lt_findings *found) {
    const lt_summary *summary = &found->setting.summary;
    lt_tradeoffs *curve = &found->tradeoffs;
    if (found->setting.floor.seconds > 0)
        lt_tradeoffs_start_at(curve, (lt_tradeoff){summary->min_bytes, found->setting.floor.seconds});
    found->own_bytes = lt_max(summary->planned_bytes, summary->min_bytes);
    lt_tradeoffs_settle(curve, (lt_tradeoff){found->own_bytes, summary->estimated_seconds}, summary->budget_bytes);
    lt_tradeoffs_thin(curve, TRADEOFF_STEPS, found->own_bytes);
}

lt_status lt_report_conclude(lt_report *report, const lt_setting *setting, lt_error *error) {
    lt_setting *kept = &report->findings.setting;
    *kept = *setting;
    kept->model_path = lt_zone_string(&report->zone, setting->model_path, strlen(setting->model_path));
    kept->inputs = lt_zone_string(&report->zone, setting->inputs, strlen(setting->inputs));
    if (!kept->model_path || !kept->inputs)
        return lt_out_of_memory(error);
    complete_stages(report);
    complete_tradeoffs(&report->findings);
    report->planned = true;
    return LT_OK;
}

const char *lt_precision_name(lt_precision precision) {
    return precision == LT_PRECISION_FP32 ? "fp32" : precision == LT_PRECISION_BF16 ? "bf16" : "fp16";
}

lt_status lt_report_add_precision(lt_report *report, lt_precision precision, const lt_summary *summary,
                                  lt_error *error) {
    if (!report || !report->planned || !summary || precision < LT_PRECISION_FP32 || precision > LT_PRECISION_FP16)
        return lt_fail(error, LT_ERROR_USAGE, "lt_report_add_precision needs a plan's report, a type and a summary");
    report->findings.precisions[precision] = *summary;
    return LT_OK;
}
