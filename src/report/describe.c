#include "report/describe.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/path.h"
#include "formats/json_writer.h"
#include "report/contents.h"
#include "report/render/columns.h"

#define BRIEF_LAYERS 20
#define WORTH_SPILLING_BYTES (16 * LT_MIB) /* a smallest budget below this is mostly the kernels' workspace */
#define NAME_COLUMNS 60                    /* the widest that a layer's name is within a sentence */
#define NAME_BYTES 240
#define SENTENCE_BYTES 1024

/* Each of these gives a string that lasts until the end of the enclosing block. */
#define BYTES(count) lt_format_bytes(count, (char[LT_QUANTITY_SIZE]){0})
#define SECONDS(time) lt_format_seconds(time, (char[LT_QUANTITY_SIZE]){0})
#define NAME(report, layer) short_name(report, layer, (char[NAME_BYTES + 3]){0})

/* ---- Sections, rows and cells ---- */

/* Writes a document's JSON. Starting a section or a row ends the one before. */
typedef struct builder {
    lt_json_writer json;
    bool in_section, in_rows;
} builder;

typedef struct column {
    const char *label, *unit;
} column;

static void end_section(builder *b) {
    if (!b->in_section)
        return;
    if (b->in_rows)
        lt_json_end(&b->json, ']');
    else
        lt_json_begin(&b->json, "rows", '[');
    lt_json_end(&b->json, ']');
    lt_json_end(&b->json, '}');
}

/* The caller may add members to the section before its first row. */
static void section(builder *b, const char *show, const char *title) {
    end_section(b);
    lt_json_break_line(&b->json, 0);
    lt_json_begin(&b->json, NULL, '{');
    lt_json_put_string(&b->json, "show", show);
    lt_json_put_string(&b->json, "title", title);
    b->in_section = true;
    b->in_rows = false;
}

static void table(builder *b, const char *title, const column *columns, int count) {
    section(b, "table", title);
    lt_json_begin(&b->json, "columns", '[');
    for (int i = 0; i < count; i++)
        lt_json_put_string(&b->json, NULL, columns[i].label);
    lt_json_end(&b->json, ']');
    lt_json_begin(&b->json, "units", '[');
    for (int i = 0; i < count; i++)
        lt_json_put_string(&b->json, NULL, columns[i].unit);
    lt_json_end(&b->json, ']');
}

static void row(builder *b) {
    if (b->in_rows) {
        lt_json_end(&b->json, ']');
        lt_json_break_line(&b->json, 0);
    } else {
        lt_json_begin(&b->json, "rows", '[');
    }
    lt_json_begin(&b->json, NULL, '[');
    b->in_rows = true;
}

static void text(builder *b, const char *words) {
    lt_json_put_string(&b->json, NULL, words);
}

static void LT_PRINTF(2, 3) phrase(builder *b, const char *format, ...) {
    char words[SENTENCE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);
    text(b, words);
}

static void number(builder *b, int64_t value) {
    lt_json_put_integer(&b->json, NULL, lt_clamp(value, 0, INT64_C(999999999999999999)));
}

static void duration(builder *b, double seconds) {
    number(b, llrint(fmin(seconds * 1e9, 1e18)));
}

static void figure(builder *b, const char *label, int64_t bytes) {
    row(b);
    text(b, label);
    number(b, bytes);
}

/* ---- Words ---- */

static const char *plural(int64_t count) {
    return count == 1 ? "" : "s";
}

static const char *short_name(const lt_report *report, int layer, char *buffer) {
    const char *name = layer == LT_NO_LAYER ? "-" : report->layers[layer].info.name;
    const char *end = lt_end_within(name, NAME_COLUMNS);
    if (strlen(end) > NAME_BYTES) /* combining marks have bytes but no width */
        end += strlen(end) - NAME_BYTES;
    (void)snprintf(buffer, NAME_BYTES + 3, "%s%s", end > name ? ".." : "", end);
    return buffer;
}

static const char *kind_name(const lt_report_context *context, lt_kind kind) {
    static const char *const names[] = {
        "weights", "gradients", "optimiser state", "saved activations", "slices and workspace", "program and reserve"};
    return kind == LT_KIND_ACTIVATIONS && !context->trains ? "whole tensors" : names[kind];
}

/* Says which layers a stage works on. */
static void stage_name(builder *b, const lt_report *report, int index, const char *lead) {
    const lt_stage_info *stage = &report->stages[index].info;
    int first = LT_NO_LAYER, last = LT_NO_LAYER;
    for (int i = 0; i < stage->task_count; i++) {
        const lt_task_info *task = &report->tasks[stage->first_task + i];
        if (task->layer == LT_NO_LAYER || (task->constant && first != LT_NO_LAYER) || task->estimated_seconds == 0)
            continue;
        first = first == LT_NO_LAYER ? task->layer : first;
        last = task->layer;
    }
    phrase(b, "%s %d of %d%s%s%s%s", lead, index + 1, report->stage_count, first == LT_NO_LAYER ? "" : ": ",
           first == LT_NO_LAYER ? "" : NAME(report, first), last == first ? "" : " to ",
           last == first ? "" : NAME(report, last));
}

/* ---- The figures ---- */

static void put_gpu_figures(builder *b, const lt_summary *summary) {
    phrase(b, "on %s (%.60s), by its profile", summary->device, summary->gpu);
    figure(b, "host's peak", summary->host_bytes);
    phrase(b, "of a budget of %s", BYTES(summary->host_budget_bytes));
    figure(b, "moved on the card", summary->moved_bytes);
    phrase(b, "in %" PRId64 " launch%s", summary->launches, summary->launches == 1 ? "" : "es");
    figure(b, "over the link", summary->link_bytes);
    text(b, "between the host and the card, both ways");
}

static void put_stream_figures(builder *b, const lt_summary *summary) {
    figure(b, "state", summary->state_bytes);
    text(b, "kept from one push to the next");
    row(b);
    text(b, "delay");
    phrase(b, "%" PRId64 " frame%s", summary->delay_frames, summary->delay_frames == 1 ? "" : "s");
    phrase(b, "of the input, which is computed in chunks of %" PRId64, summary->chunk_frames);
}

static void put_figures(builder *b, const lt_report *report) {
    const lt_report_context *context = &report->analysis.context;
    const lt_summary *summary = &context->summary;
    section(b, "figures", "");
    figure(b, "planned peak", summary->planned_bytes);
    phrase(b, "of a budget of %s%s", BYTES(summary->budget_bytes),
           summary->data_dependent ? ", for the worst case: sizes depend on the data" : "");
    figure(b, "smallest budget", summary->min_bytes);
    phrase(b, "--budget %" PRId64 "K", lt_ceil_div(summary->min_bytes, LT_KIB));
    if (summary->chunk_frames > 0) {
        put_stream_figures(b, summary);
    } else if (!context->trains) {
        figure(b, "layer by layer", report->layerwise_bytes);
        text(b, "with whole tensors and all weights held");
    }
    row(b);
    text(b, "estimated time");
    text(b, SECONDS(summary->estimated_seconds));
    if (summary->window_runs > 0)
        phrase(b, "for %" PRId64 " windows; the stages below are those of one", summary->window_runs);
    if (summary->gpu)
        put_gpu_figures(b, summary);
    else
        phrase(b, "on %d thread%s with %s", summary->threads, plural(summary->threads), summary->instruction_set);
    if (summary->spill_bytes) {
        figure(b, "disk", summary->spill_bytes);
        text(b, "in the spill directory");
    }
}

static void put_timeline(builder *b, const lt_report *report) {
    const lt_plan_analysis *analysis = &report->analysis;
    section(b, "timeline", "Memory over time");
    lt_json_put_string(&b->json, "note", "Each stage at its fullest, over estimated time.");
    lt_json_put_integer(&b->json, "peak", analysis->peak_stage);
    lt_json_put_integer(&b->json, "budget", analysis->context.summary.budget_bytes);
    lt_json_begin(&b->json, "kinds", '[');
    for (int kind = 0; kind < LT_KIND_COUNT; kind++)
        text(b, kind_name(&analysis->context, (lt_kind)kind));
    lt_json_end(&b->json, ']');
    bool backward = false; /* true once the backward pass has begun; later forward work is recomputation */
    for (int i = 0; i < report->stage_count; i++) {
        const lt_stage_row *stage = &report->stages[i];
        row(b);
        stage_name(b, report, i, "stage");
        if (analysis->context.trains)
            text(b, !backward && stage->backward && stage->forward ? "forward and backward"
                    : backward || stage->backward                  ? "backward"
                                                                   : "forward");
        else if (analysis->context.summary.data_dependent)
            phrase(b, "phase %d", stage->info.phase + 1);
        else
            phrase(b, "stage %d", i + 1);
        backward |= stage->backward;
        duration(b, stage->info.estimated_seconds);
        for (int kind = 0; kind < LT_KIND_COUNT; kind++)
            number(b, stage->memory[kind]);
    }
}

static void put_split(builder *b, const lt_plan_analysis *analysis) {
    section(b, "split", "At the peak");
    for (int kind = 0; kind < LT_KIND_COUNT; kind++)
        figure(b, kind_name(&analysis->context, (lt_kind)kind), analysis->at_peak[kind]);
}

static void put_tradeoffs(builder *b, const lt_plan_analysis *analysis) {
    const lt_tradeoffs *curve = &analysis->tradeoffs;
    if (curve->count < 2)
        return;
    section(b, "curve", "Time against budget");
    lt_json_put_string(&b->json, "note", "Rough figures from the planner's search. Plan with a budget to see its own.");
    for (const lt_tradeoff *point = curve->points; point < curve->points + curve->count; point++) {
        row(b);
        number(b, point->bytes);
        duration(b, point->seconds);
        text(b, point->bytes == analysis->own_bytes                   ? "this plan"
                : point->bytes == analysis->context.summary.min_bytes ? "smallest"
                                                                      : "");
    }
}

static void put_precisions(builder *b, const lt_plan_analysis *analysis) {
    static const column columns[] = {
        {"--precision", "text"}, {"planned peak", "bytes"}, {"smallest budget", "bytes"}, {"time", "nanoseconds"}};
    bool begun = false;
    for (lt_precision precision = LT_PRECISION_FP32; precision <= LT_PRECISION_FP16; precision++) {
        const lt_summary *summary = &analysis->precisions[precision];
        if (summary->planned_bytes == 0)
            continue;
        if (!begun) {
            table(b, "Precisions", columns, LT_COUNT(columns));
            lt_json_put_integer(&b->json, "limit", 3);
        }
        begun = true;
        figure(b, lt_precision_name(precision), summary->planned_bytes);
        number(b, summary->min_bytes);
        duration(b, summary->estimated_seconds);
    }
}

/* ---- Causes ---- */

static void explain_peak(builder *b, const lt_report *report) {
    const lt_plan_analysis *analysis = &report->analysis;
    int64_t planned = analysis->context.summary.planned_bytes,
            live = report->stages[analysis->peak_stage].info.live_bytes;
    int largest = 0, holders = 0;
    for (int i = 0; i < report->layer_count; i++) {
        largest = report->layers[i].peak_bytes > report->layers[largest].peak_bytes ? i : largest;
        holders += report->layers[i].peak_bytes > 0;
    }
    if (planned - analysis->running_bytes > planned / 20) {
        figure(b, "The peak is set by loading and planning", planned);
        phrase(b, "Running a finished plan takes %s.", BYTES(analysis->running_bytes));
    }
    row(b);
    stage_name(b, report, analysis->peak_stage, "The fullest is stage");
    number(b, live);
    if (holders > 0)
        phrase(b, "%d layer%s hold%s memory then. The most, %s, is for %s (%.40s).", holders, plural(holders),
               holders == 1 ? "s" : "", BYTES(report->layers[largest].peak_bytes), NAME(report, largest),
               report->layers[largest].info.type);
}

static void explain_floor(builder *b, const lt_report *report) {
    const lt_report_context *context = &report->analysis.context;
    const lt_floor *floor = &context->floor;
    int64_t smallest = context->summary.min_bytes;
    figure(b, "The smallest budget", smallest);
    if (floor->arena_bytes == 0) {
        text(b, "Loading the model's structure sets it.");
    } else if (floor->layer == LT_NO_LAYER || context->summary.gpu) {
        phrase(b, "Its plan has an arena of %s.", BYTES(floor->arena_bytes));
    } else {
        const char *others = context->trains                   ? "the weights, the optimiser, "
                             : context->summary.data_dependent ? "tensors carried between phases, "
                                                               : "";
        phrase(b,
               "Its plan has an arena of %s. The largest buffer of its fullest stage, %s, is for %s (%.40s). "
               "The other %s is for %sthe program and planning.",
               BYTES(floor->arena_bytes), BYTES(floor->layer_bytes), NAME(report, floor->layer),
               report->layers[floor->layer].info.type, BYTES(smallest - floor->arena_bytes),
               context->may_spill ? "" : others);
    }
    if (!context->may_spill && floor->arena_bytes > 0 && smallest > WORTH_SPILLING_BYTES)
        text(b, "With a spill directory it may be less.");
}

/* Counts the layers that are streamed, recomputed or spilled, and their bytes. */
typedef struct tally {
    int count;
    int64_t bytes;
} tally;

static void add_if(tally *sum, bool applies, int64_t bytes) {
    sum->count += applies;
    sum->bytes += applies ? bytes : 0;
}

static void put_savings(builder *b, const lt_report *report) {
    tally streamed = {0}, kept = {0}, recomputed = {0}, spilled = {0};
    for (const lt_layer_row *layer = report->layers; layer < report->layers + report->layer_count; layer++) {
        add_if(&streamed, layer->info.keeping == LT_KEEPS_PART, layer->info.output_bytes);
        add_if(&kept, layer->info.keeping == LT_KEEPS_PART, layer->info.kept_output_bytes);
        add_if(&recomputed, layer->computed > 1, layer->info.output_bytes);
        add_if(&spilled, layer->spilled_bytes > 0, layer->spilled_bytes);
    }
    section(b, "figures", "How the plan saves memory");
    figure(b, "streamed", streamed.bytes);
    phrase(b, streamed.count ? "the outputs of %d layer%s, in buffers of %s in all" : "no layer", streamed.count,
           plural(streamed.count), BYTES(kept.bytes));
    figure(b, "recomputed", recomputed.bytes);
    phrase(b, recomputed.count ? "the outputs of %d layer%s, for about %s more" : "no layer", recomputed.count,
           plural(recomputed.count), SECONDS(report->analysis.recomputing_seconds));
    figure(b, "spilled", spilled.bytes);
    phrase(b, spilled.count ? "written by %d layer%s" : "no layer", spilled.count, plural(spilled.count));
}

/* ---- Tables ---- */

static void put_layers(builder *b, const lt_report *report) {
    static const column columns[] = {{"layer", "text"},    {"type", "text"},       {"output", "bytes"},
                                     {"keeps", "text"},    {"buffer", "bytes"},    {"weights", "bytes"},
                                     {"at peak", "bytes"}, {"time", "nanoseconds"}};
    table(b, "Layers", columns, LT_COUNT(columns));
    lt_json_put_integer(&b->json, "rank", 6); /* "at peak" */
    lt_json_put_integer(&b->json, "limit", BRIEF_LAYERS);
    for (const lt_layer_row *each = report->layers; each < report->layers + report->layer_count; each++) {
        const lt_layer_info *layer = &each->info;
        if (layer->output_bytes == 0 && layer->weight_bytes == 0 && each->peak_bytes == 0)
            continue;
        row(b);
        text(b, layer->name);
        text(b, layer->type);
        number(b, layer->output_bytes);
        phrase(b, each->computed > 1 ? "%s x%d" : "%s",
               layer->keeping == LT_KEEPS_NOTHING ? "" : lt_keeping_name(layer->keeping), each->computed);
        number(b, layer->kept_output_bytes);
        number(b, layer->weight_bytes);
        number(b, each->peak_bytes);
        duration(b, layer->estimated_seconds);
    }
}

static void put_stages(builder *b, const lt_report *report) {
    static const column columns[] = {
        {"stage", "text"}, {"tiles", "count"}, {"teams", "count"}, {"live", "bytes"}, {"time", "nanoseconds"}};
    table(b, "Stages", columns, LT_COUNT(columns));
    lt_json_put_integer(&b->json, "limit", 0);
    for (int i = 0; i < report->stage_count; i++) {
        const lt_stage_info *stage = &report->stages[i].info;
        row(b);
        stage_name(b, report, i, "stage");
        number(b, stage->tiles);
        number(b, stage->teams);
        number(b, stage->live_bytes);
        duration(b, stage->estimated_seconds);
    }
}

static void put_task(builder *b, const lt_report *report, int stage, const lt_task_info *task) {
    row(b);
    number(b, stage + 1);
    text(b, task->layer == LT_NO_LAYER ? "-" : report->layers[task->layer].info.name);
    phrase(b, "%s%s%s", task->primitive, task->algorithm ? " " : "", task->algorithm ? task->algorithm : "");
    text(b, lt_shape_text(&task->shape).text);
    phrase(b, task->axis < 0 ? "whole" : "%" PRId64 "@%d", task->granule, task->axis);
    text(b, lt_keeping_name(task->keeping));
    number(b, task->kept_bytes);
    duration(b, task->estimated_seconds);
}

static void put_tasks(builder *b, const lt_report *report) {
    static const column columns[] = {{"stage", "count"},  {"layer", "text"},      {"primitive", "text"},
                                     {"shape", "text"},   {"step", "text"},       {"keeps", "text"},
                                     {"buffer", "bytes"}, {"time", "nanoseconds"}};
    table(b, "Tasks", columns, LT_COUNT(columns));
    lt_json_put_integer(&b->json, "limit", 0);
    for (int s = 0; s < report->stage_count; s++) {
        const lt_task_info *tasks = &report->tasks[report->stages[s].info.first_task];
        for (int i = 0; i < report->stages[s].info.task_count; i++)
            if (!tasks[i].constant && tasks[i].estimated_seconds > 0)
                put_task(b, report, s, &tasks[i]);
    }
}

void lt_put_report_document(lt_writer *out, const lt_report *report) {
    const lt_report_context *context = &report->analysis.context;
    char title[SENTENCE_BYTES];
    (void)snprintf(title, sizeof title, "%.500s: the plan of %s", lt_path_name(context->model_path),
                   context->trains ? "a training step" : "a run");
    builder b = {.json.out = out};
    lt_json_begin(&b.json, NULL, '{');
    lt_json_put_string(&b.json, "title", title);
    lt_json_put_string(&b.json, "subtitle", context->inputs);
    lt_json_begin(&b.json, "sections", '[');
    put_figures(&b, report);
    put_timeline(&b, report);
    put_split(&b, &report->analysis);
    put_tradeoffs(&b, &report->analysis);
    put_precisions(&b, &report->analysis);
    section(&b, "causes", "What sets the peak and the floor");
    if (report->stage_count > 0)
        explain_peak(&b, report);
    explain_floor(&b, report);
    put_savings(&b, report);
    put_layers(&b, report);
    put_stages(&b, report);
    put_tasks(&b, report);
    end_section(&b);
    lt_json_end(&b.json, ']');
    lt_json_end(&b.json, '}');
}
