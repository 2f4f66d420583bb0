/* The data of a report, which the other files of this folder fill in and write out. */
#ifndef LT_REPORT_CONTENTS_H
#define LT_REPORT_CONTENTS_H

#include "plan/planner.h"

/* The kinds of memory, in the order in which every report shows them. */
typedef enum lt_kind {
    LT_KIND_WEIGHTS,
    LT_KIND_GRADIENTS,
    LT_KIND_OPTIMIZER,
    LT_KIND_ACTIVATIONS,
    LT_KIND_SCRATCH,
    LT_KIND_OTHER,
    LT_KIND_COUNT
} lt_kind;

typedef struct lt_layer_row {
    lt_layer_info info;
    int64_t peak_bytes;    /* what the layer holds in the fullest stage */
    int64_t spilled_bytes; /* what the layer writes to the spill file */
    int computed;          /* the most times that any of the layer's tensors is computed */
} lt_layer_row;

typedef struct lt_stage_row {
    lt_stage_info info;
    int64_t memory[LT_KIND_COUNT];
    bool forward, backward; /* whether the stage has work of each pass */
} lt_stage_row;

/* What a report needs to know of the session. */
typedef struct lt_report_context {
    const char *model_path, *inputs; /* `inputs` is a heading such as "clip 1x3x150x128x128" */
    lt_summary summary;
    lt_floor floor;
    bool trains, may_spill;
    int64_t weight_bytes, optimizer_bytes; /* what a trainer keeps in memory; else 0 */
} lt_report_context;

/* The figures that a plan's report has and a profile lacks. */
typedef struct lt_plan_analysis {
    lt_report_context context;
    int64_t at_peak[LT_KIND_COUNT];
    lt_memory_split split; /* `at_peak`, in the form that lowtide.h hands out */
    int peak_stage;
    int64_t running_bytes; /* the most that any phase takes once it is planned */
    double recomputing_seconds;
    lt_tradeoffs tradeoffs;
    int64_t own_bytes;                            /* where this plan lies on `tradeoffs` */
    lt_summary precisions[LT_PRECISION_FP16 + 1]; /* all zero for a precision that was not compared */
} lt_plan_analysis;

struct lt_report {
    lt_heap heap;
    lt_zone zone;
    lt_layer_row *layers;
    lt_stage_row *stages;
    lt_task_info *tasks;
    int layer_count, stage_count, task_count;
    int stage_capacity, task_capacity;
    int64_t layerwise_bytes;
    bool planned; /* true for a finished plan's report, and false for a profile */
    lt_plan_analysis analysis;
};

int64_t lt_stage_total(const lt_stage_row *stage);
const char *lt_precision_name(lt_precision precision);
const char *lt_keeping_name(lt_keeping keeping);

#endif
