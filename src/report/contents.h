/* What a report holds, for the files of this folder. */
#ifndef LT_REPORT_CONTENTS_H
#define LT_REPORT_CONTENTS_H

#include "report/report.h"

/* In the order of every report's colours. */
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
    int64_t peak_bytes;    /* that it holds in the fullest stage */
    int64_t spilled_bytes; /* that it writes to the spill file */
    int computed;          /* the most times that any of its results is */
} lt_layer_row;

typedef struct lt_stage_row {
    lt_stage_info info;
    int64_t memory[LT_KIND_COUNT];
    bool forward, backward; /* it has work of that pass */
} lt_stage_row;

/* What only a plan's report has. */
typedef struct lt_findings {
    lt_setting setting;
    int64_t at_peak[LT_KIND_COUNT];
    lt_memory_split split; /* the same */
    int peak_stage;
    int64_t running_bytes; /* the most that any phase takes once it is planned */
    double recomputing_seconds;
    lt_tradeoffs tradeoffs;
    int64_t own_bytes;                            /* of this plan's point among them */
    lt_summary precisions[LT_PRECISION_FP16 + 1]; /* zeros for those that are not known */
} lt_findings;

struct lt_report {
    lt_heap heap;
    lt_zone zone;
    lt_layer_row *layers;
    lt_stage_row *stages;
    lt_task_info *tasks;
    int layer_count, stage_count, task_count;
    int stage_capacity, task_capacity;
    int64_t layerwise_bytes;
    bool planned; /* it is concluded, and so no profile */
    lt_findings findings;
};

int64_t lt_stage_total(const lt_stage_row *stage);
const char *lt_precision_name(lt_precision precision);
const char *lt_keeping_name(lt_keeping keeping);

#endif
