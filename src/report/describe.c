/* Puts a plan's report into words and sections: the document that the look then shows. */
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/path.h"
#include "report/contents.h"

#define BRIEF_LAYERS "20"
#define WORTH_SPILLING_BYTES (16 * LT_MIB) /* a floor below this is mostly the kernels' working space */
#define NAME_COLUMNS 60                    /* of a name within a sentence */
#define NAME_BYTES 240
#define SENTENCE_BYTES 1024

/* These last until the end of the block. */
#define BYTES(count) lt_format_bytes(count, (char[LT_QUANTITY_SIZE]){0})
#define SECONDS(time) lt_format_seconds(time, (char[LT_QUANTITY_SIZE]){0})
#define NAME(report, layer) short_name(report, layer, (char[NAME_BYTES + 3]){0})

/* ---- Sections, rows and cells ---- */

typedef struct page {
    lt_writer *out;
    int sections, rows, cells; /* so far in the document, the section and the row */
} page;

static void end_section(const page *p) {
    lt_put(p->out, p->sections == 0 ? "" : p->rows ? "]]}" : "]}");
}

/* `members` is JSON. */
static void section(page *p, const char *show, const char *title, const char *members) {
    end_section(p);
    lt_put_format(p->out, "%s\n{\"show\":\"%s\",\"title\":\"%s\",", p->sections++ ? "," : "", show, title);
    lt_put(p->out, members);
    lt_put(p->out, *members ? ",\"rows\":[" : "\"rows\":[");
    p->rows = 0;
}

static void row(page *p) {
    lt_put(p->out, p->rows++ ? "],\n[" : "[");
    p->cells = 0;
}

static void text(page *p, const char *words) {
    lt_put(p->out, p->cells++ ? "," : "");
    lt_put_json_string(p->out, words);
}

static void LT_PRINTF(2, 3) phrase(page *p, const char *format, ...) {
    char words[SENTENCE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);
    text(p, words);
}

static void number(page *p, int64_t value) {
    lt_put_format(p->out, "%s%" PRId64, p->cells++ ? "," : "", lt_clamp(value, 0, INT64_C(999999999999999999)));
}

static void duration(page *p, double seconds) {
    number(p, llrint(fmin(seconds * 1e9, 1e18)));
}

static void figure(page *p, const char *label, int64_t bytes) {
    row(p);
    text(p, label);
    number(p, bytes);
}

/* ---- Words ---- */

static const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}

static const char *short_name(const lt_report *report, int layer, char *buffer) {
    const char *name = layer == LT_NO_LAYER ? "-" : report->layers[layer].info.name;
    const char *end = lt_end_within(name, NAME_COLUMNS);
    if (strlen(end) > NAME_BYTES) /* marks that take no columns */
        end += strlen(end) - NAME_BYTES;
    (void)snprintf(buffer, NAME_BYTES + 3, "%s%s", end > name ? ".." : "", end);
    return buffer;
}

static const char *kind_name(const lt_setting *setting, lt_kind kind) {
    static const char *const names[] = {
        "weights", "gradients", "optimiser state", "saved activations", "slices and workspace", "program and reserve"};
    return kind == LT_KIND_ACTIVATIONS && !setting->trains ? "whole tensors" : names[kind];
}

/* Says which layers a stage works on. */
static void stage_name(page *p, const lt_report *report, int index, const char *lead) {
    const lt_stage_info *stage = &report->stages[index].info;
    int first = LT_NO_LAYER, last = LT_NO_LAYER;
    for (int i = 0; i < stage->task_count; i++) {
        const lt_task_info *task = &report->tasks[stage->first_task + i];
        if (task->layer == LT_NO_LAYER || (task->constant && first != LT_NO_LAYER) || task->estimated_seconds == 0)
            continue;
        first = first == LT_NO_LAYER ? task->layer : first;
        last = task->layer;
    }
    phrase(p, "%s %d of %d%s%s%s%s", lead, index + 1, report->stage_count, first == LT_NO_LAYER ? "" : ": ",
           first == LT_NO_LAYER ? "" : NAME(report, first), last == first ? "" : " to ",
           last == first ? "" : NAME(report, last));
}

/* ---- The figures ---- */

static void put_figures(page *p, const lt_report *report) {
    const lt_setting *setting = &report->findings.setting;
    const lt_summary *summary = &setting->summary;
    section(p, "figures", "", "");
    figure(p, "planned peak", summary->planned_bytes);
    phrase(p, "of a budget of %s%s", BYTES(summary->budget_bytes),
           summary->data_dependent ? ", for the worst case: sizes depend on the data" : "");
    figure(p, "smallest budget", summary->min_bytes);
    phrase(p, "--budget %" PRId64 "K", lt_ceil_div(summary->min_bytes, LT_KIB));
    if (!setting->trains) {
        figure(p, "layer by layer", report->layerwise_bytes);
        text(p, "with whole tensors and all weights held");
    }
    row(p);
    text(p, "estimated time");
    text(p, SECONDS(summary->estimated_seconds));
    phrase(p, "on %d thread%s with %s", summary->threads, plural(summary->threads), summary->instruction_set);
    if (summary->spill_bytes) {
        figure(p, "disk", summary->spill_bytes);
        text(p, "in the spill directory");
    }
}

static void put_timeline(page *p, const lt_report *report) {
    const lt_findings *found = &report->findings;
    char members[SENTENCE_BYTES];
    int length =
        snprintf(members, sizeof members,
                 "\"note\":\"Each stage at its fullest, over estimated time.\",\"peak\":%d,\"budget\":%" PRId64,
                 found->peak_stage, found->setting.summary.budget_bytes);
    for (int kind = 0; kind < LT_KIND_COUNT; kind++)
        length += snprintf(members + length, sizeof members - (size_t)length, "%s\"%s\"%s", kind ? "," : ",\"kinds\":[",
                           kind_name(&found->setting, (lt_kind)kind), kind == LT_KIND_COUNT - 1 ? "]" : "");
    section(p, "timeline", "Memory over time", members);
    bool backward = false; /* once it has begun, forward work is only done again for it */
    for (int i = 0; i < report->stage_count; i++) {
        const lt_stage_row *stage = &report->stages[i];
        row(p);
        stage_name(p, report, i, "stage");
        if (found->setting.trains)
            text(p, !backward && stage->backward && stage->forward ? "forward and backward"
                    : backward || stage->backward                  ? "backward"
                                                                   : "forward");
        else if (found->setting.summary.data_dependent)
            phrase(p, "phase %d", stage->info.phase + 1);
        else
            phrase(p, "stage %d", i + 1);
        backward |= stage->backward;
        duration(p, stage->info.estimated_seconds);
        for (int kind = 0; kind < LT_KIND_COUNT; kind++)
            number(p, stage->memory[kind]);
    }
}

static void put_split(page *p, const lt_findings *found) {
    section(p, "split", "At the peak", "");
    for (int kind = 0; kind < LT_KIND_COUNT; kind++)
        figure(p, kind_name(&found->setting, (lt_kind)kind), found->at_peak[kind]);
}

static void put_tradeoffs(page *p, const lt_findings *found) {
    const lt_tradeoffs *curve = &found->tradeoffs;
    if (curve->count < 2)
        return;
    section(p, "curve", "Time against budget",
            "\"note\":\"Rough figures from the planner's search. Plan with a budget to see its own.\"");
    for (const lt_tradeoff *point = curve->points; point < curve->points + curve->count; point++) {
        row(p);
        number(p, point->bytes);
        duration(p, point->seconds);
        text(p, point->bytes == found->own_bytes                   ? "this plan"
                : point->bytes == found->setting.summary.min_bytes ? "smallest"
                                                                   : "");
    }
}

static void put_precisions(page *p, const lt_findings *found) {
    bool begun = false;
    for (lt_precision precision = LT_PRECISION_FP32; precision <= LT_PRECISION_FP16; precision++) {
        const lt_summary *summary = &found->precisions[precision];
        if (summary->planned_bytes == 0)
            continue;
        if (!begun)
            section(p, "table", "Precisions",
                    "\"columns\":[\"--precision\",\"planned peak\",\"smallest budget\",\"time\"],"
                    "\"units\":[\"text\",\"bytes\",\"bytes\",\"nanoseconds\"],\"limit\":3");
        begun = true;
        figure(p, lt_precision_name(precision), summary->planned_bytes);
        number(p, summary->min_bytes);
        duration(p, summary->estimated_seconds);
    }
}

/* ---- Causes ---- */

static void explain_peak(page *p, const lt_report *report) {
    const lt_findings *found = &report->findings;
    int64_t planned = found->setting.summary.planned_bytes, live = report->stages[found->peak_stage].info.live_bytes;
    int largest = 0, holders = 0;
    for (int i = 0; i < report->layer_count; i++) {
        largest = report->layers[i].peak_bytes > report->layers[largest].peak_bytes ? i : largest;
        holders += report->layers[i].peak_bytes > 0;
    }
    if (planned - found->running_bytes > planned / 20) {
        figure(p, "The peak is set by loading and planning", planned);
        phrase(p, "Running a finished plan takes %s.", BYTES(found->running_bytes));
    }
    row(p);
    stage_name(p, report, found->peak_stage, "The fullest is stage");
    number(p, live);
    if (holders > 0)
        phrase(p, "%d layer%s hold%s memory then. The most, %s, is for %s (%.40s).", holders, plural(holders),
               holders == 1 ? "s" : "", BYTES(report->layers[largest].peak_bytes), NAME(report, largest),
               report->layers[largest].info.type);
}

static void explain_floor(page *p, const lt_report *report) {
    const lt_setting *setting = &report->findings.setting;
    const lt_floor *floor = &setting->floor;
    int64_t smallest = setting->summary.min_bytes;
    figure(p, "The smallest budget", smallest);
    if (floor->arena_bytes == 0) {
        text(p, "Loading the model's structure sets it.");
    } else if (floor->layer == LT_NO_LAYER) {
        phrase(p, "Its plan has an arena of %s.", BYTES(floor->arena_bytes));
    } else {
        const char *others = setting->trains                   ? "the weights, the optimiser, "
                             : setting->summary.data_dependent ? "tensors carried between phases, "
                                                               : "";
        phrase(p,
               "Its plan has an arena of %s. The largest buffer of its fullest stage, %s, is for %s (%.40s). "
               "The other %s is for %sthe program and planning.",
               BYTES(floor->arena_bytes), BYTES(floor->layer_bytes), NAME(report, floor->layer),
               report->layers[floor->layer].info.type, BYTES(smallest - floor->arena_bytes),
               setting->may_spill ? "" : others);
    }
    if (!setting->may_spill && floor->arena_bytes > 0 && smallest > WORTH_SPILLING_BYTES)
        text(p, "With a spill directory it may be less.");
}

/* Of the layers to which one of the planner's moves applies. */
typedef struct tally {
    int count;
    int64_t bytes;
} tally;

static void note(tally *sum, bool applies, int64_t bytes) {
    sum->count += applies;
    sum->bytes += applies ? bytes : 0;
}

static void put_moves(page *p, const lt_report *report) {
    tally streamed = {0}, kept = {0}, recomputed = {0}, spilled = {0};
    for (const lt_layer_row *layer = report->layers; layer < report->layers + report->layer_count; layer++) {
        note(&streamed, layer->info.keeping == LT_KEEPS_PART, layer->info.output_bytes);
        note(&kept, layer->info.keeping == LT_KEEPS_PART, layer->info.kept_output_bytes);
        note(&recomputed, layer->computed > 1, layer->info.output_bytes);
        note(&spilled, layer->spilled_bytes > 0, layer->spilled_bytes);
    }
    section(p, "figures", "How the plan saves memory", "");
    figure(p, "streamed", streamed.bytes);
    phrase(p, streamed.count ? "the outputs of %d layer%s, in buffers of %s in all" : "no layer", streamed.count,
           plural(streamed.count), BYTES(kept.bytes));
    figure(p, "recomputed", recomputed.bytes);
    phrase(p, recomputed.count ? "the outputs of %d layer%s, for about %s more" : "no layer", recomputed.count,
           plural(recomputed.count), SECONDS(report->findings.recomputing_seconds));
    figure(p, "spilled", spilled.bytes);
    phrase(p, spilled.count ? "written by %d layer%s" : "no layer", spilled.count, plural(spilled.count));
}

/* ---- Tables ---- */

static void put_layers(page *p, const lt_report *report) {
    section(p, "table", "Layers",
            "\"columns\":[\"layer\",\"type\",\"output\",\"keeps\",\"buffer\",\"weights\",\"at peak\",\"time\"],"
            "\"units\":[\"text\",\"text\",\"bytes\",\"text\",\"bytes\",\"bytes\",\"bytes\",\"nanoseconds\"],"
            "\"rank\":6,\"limit\":" BRIEF_LAYERS);
    for (const lt_layer_row *each = report->layers; each < report->layers + report->layer_count; each++) {
        const lt_layer_info *layer = &each->info;
        if (layer->output_bytes == 0 && layer->weight_bytes == 0 && each->peak_bytes == 0)
            continue;
        row(p);
        text(p, layer->name);
        text(p, layer->type);
        number(p, layer->output_bytes);
        phrase(p, each->computed > 1 ? "%s x%d" : "%s",
               layer->keeping == LT_KEEPS_NOTHING ? "" : lt_keeping_name(layer->keeping), each->computed);
        number(p, layer->kept_output_bytes);
        number(p, layer->weight_bytes);
        number(p, each->peak_bytes);
        duration(p, layer->estimated_seconds);
    }
}

static void put_stages(page *p, const lt_report *report) {
    section(p, "table", "Stages",
            "\"columns\":[\"stage\",\"tiles\",\"live\",\"time\"],"
            "\"units\":[\"text\",\"count\",\"bytes\",\"nanoseconds\"],\"limit\":0");
    for (int i = 0; i < report->stage_count; i++) {
        const lt_stage_info *stage = &report->stages[i].info;
        row(p);
        stage_name(p, report, i, "stage");
        number(p, stage->tiles);
        number(p, stage->live_bytes);
        duration(p, stage->estimated_seconds);
    }
}

static void put_task(page *p, const lt_report *report, int stage, const lt_task_info *task) {
    row(p);
    number(p, stage + 1);
    text(p, task->layer == LT_NO_LAYER ? "-" : report->layers[task->layer].info.name);
    phrase(p, "%s%s%s", task->primitive, task->algorithm ? " " : "", task->algorithm ? task->algorithm : "");
    text(p, lt_shape_text(&task->shape).text);
    phrase(p, task->axis < 0 ? "whole" : "%" PRId64 "@%d", task->granule, task->axis);
    text(p, lt_keeping_name(task->keeping));
    number(p, task->kept_bytes);
    duration(p, task->estimated_seconds);
}

static void put_tasks(page *p, const lt_report *report) {
    section(p, "table", "Tasks",
            "\"columns\":[\"stage\",\"layer\",\"primitive\",\"shape\",\"step\",\"keeps\",\"buffer\",\"time\"],"
            "\"units\":[\"count\",\"text\",\"text\",\"text\",\"text\",\"text\",\"bytes\",\"nanoseconds\"],\"limit\":0");
    for (int s = 0; s < report->stage_count; s++) {
        const lt_task_info *tasks = &report->tasks[report->stages[s].info.first_task];
        for (int i = 0; i < report->stages[s].info.task_count; i++)
            if (!tasks[i].constant && tasks[i].estimated_seconds > 0)
                put_task(p, report, s, &tasks[i]);
    }
}

void lt_put_report_document(lt_writer *out, const lt_report *report) {
    const lt_setting *setting = &report->findings.setting;
    page p = {.out = out};
    lt_put(out, "{\"title\":");
    phrase(&p, "%.500s: the plan of %s", lt_path_name(setting->model_path),
           setting->trains ? "a training step" : "a run");
    lt_put(out, ",\"subtitle\":");
    lt_put_json_string(out, setting->inputs);
    lt_put(out, ",\"sections\":[");
    put_figures(&p, report);
    put_timeline(&p, report);
    put_split(&p, &report->findings);
    put_tradeoffs(&p, &report->findings);
    put_precisions(&p, &report->findings);
    section(&p, "causes", "What sets the peak and the floor", "");
    if (report->stage_count > 0)
        explain_peak(&p, report);
    explain_floor(&p, report);
    put_moves(&p, report);
    put_layers(&p, report);
    put_stages(&p, report);
    put_tasks(&p, report);
    end_section(&p);
    lt_put(out, "]}");
}
