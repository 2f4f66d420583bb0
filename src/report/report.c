#include "report/report.h"

#include "plan/teams.h"
#include "report/contents.h"

lt_status lt_report_new(const lt_model *model, lt_report **report, lt_error *error) {
    lt_heap heap = {0};
    lt_report *made = lt_heap_alloc(&heap, sizeof *made);
    if (!made)
        return lt_out_of_memory(error);
    made->heap = heap;
    made->zone.heap = &made->heap;
    made->layer_count = model->layer_count;
    made->layers = LT_NEW(&made->zone, lt_layer_row, made->layer_count);
    if (!made->layers) {
        lt_report_free(made);
        return lt_out_of_memory(error);
    }
    for (int i = 0; i < made->layer_count; i++)
        made->layers[i].info =
            (lt_layer_info){.name = lt_model_layer_name(model, i), .type = lt_model_layer_type(model, i)};
    *report = made;
    return LT_OK;
}

void lt_report_free(lt_report *report) {
    if (!report)
        return;
    lt_zone_release(&report->zone);
    lt_heap heap = report->heap;
    lt_heap_free(&heap, report, sizeof *report);
}

void lt_report_clear(lt_report *report) {
    report->stage_count = report->task_count = 0;
    report->analysis = (lt_plan_analysis){0};
    for (lt_layer_row *layer = report->layers; layer < report->layers + report->layer_count; layer++)
        *layer = (lt_layer_row){.info = {.name = layer->info.name, .type = layer->info.type}};
}

void lt_report_take_sizes(lt_report *report, const lt_layer_size *sizes, int64_t layerwise_bytes) {
    for (int i = 0; i < report->layer_count; i++) {
        report->layers[i].info.output_bytes = sizes[i].output_bytes;
        report->layers[i].info.weight_bytes = sizes[i].weight_bytes;
    }
    report->layerwise_bytes = layerwise_bytes;
}

static lt_keeping keeping_of(const lt_task *task) {
    if (task->home == LT_HOME_BORROWED)
        return LT_KEEPS_IN_PLACE;
    if (task->home == LT_HOME_SPILL)
        return LT_KEEPS_SPILLED;
    return lt_shape_elements(&task->held) < lt_shape_elements(&task->node->shape) ? LT_KEEPS_PART : LT_KEEPS_WHOLE;
}

static lt_task_info describe_task(const lt_plan *plan, const lt_stage *stage, const lt_task *task) {
    const lt_node *node = task->node;
    bool computes = task->action == LT_COMPUTE;
    return (lt_task_info){
        .layer = node->layer,
        .primitive = computes                  ? node->op->name
                     : task->action == LT_LOAD ? "load"
                                               : "use",
        .algorithm = computes ? lt_algorithm_name(node, &plan->machine, task->algorithm) : NULL,
        .dtype = node->dtype,
        .shape = node->shape,
        .axis = task->axis,
        .granule = task->granule,
        .kept_bytes = task->bytes * (lt_teams_own_buffer(stage, task) ? stage->teams : 1),
        .keeping = keeping_of(task),
        .constant = node->constant,
        .multiply_adds = task->multiply_adds,
        .estimated_seconds = task->seconds,
    };
}

/* A layer is represented by its largest buffer. The plan's inputs, packed operands and gradients do not count as the
 * layer's output. */
static void add_to_layer(lt_layer_info *layer, const lt_task_info *task, const lt_node *node) {
    layer->estimated_seconds += task->estimated_seconds;
    if (task->constant) {
        layer->kept_weight_bytes = lt_max(layer->kept_weight_bytes, task->kept_bytes);
    } else if (!lt_node_source(node) && !node->backward && !node->op->packs) {
        if (layer->keeping != LT_KEEPS_SPILLED &&
            (task->keeping == LT_KEEPS_SPILLED || task->kept_bytes >= layer->kept_output_bytes))
            layer->keeping = task->keeping;
        layer->kept_output_bytes = lt_max(layer->kept_output_bytes, task->kept_bytes);
    }
}

static bool add_task(lt_report *report, const lt_plan *plan, const lt_stage *stage, const lt_task *task) {
    lt_task_info *tasks =
        lt_zone_grow(&report->zone, report->tasks, report->task_count, &report->task_capacity, sizeof *tasks);
    if (!tasks)
        return false;
    report->tasks = tasks;
    lt_task_info *info = &tasks[report->task_count++];
    *info = describe_task(plan, stage, task);
    if (info->layer != LT_NO_LAYER)
        add_to_layer(&report->layers[info->layer].info, info, task->node);
    return true;
}

static bool add_stage(lt_report *report, const lt_plan *plan, const lt_stage *stage, int phase) {
    lt_stage_row *stages =
        lt_zone_grow(&report->zone, report->stages, report->stage_count, &report->stage_capacity, sizeof *stages);
    if (!stages)
        return false;
    report->stages = stages;
    stages[report->stage_count] = (lt_stage_row){0};
    lt_stage_info *info = &stages[report->stage_count++].info;
    *info = (lt_stage_info){.phase = phase,
                            .first_task = report->task_count,
                            .task_count = stage->task_count,
                            .teams = stage->teams,
                            .tiles = 1,
                            .live_bytes = stage->live_bytes,
                            .estimated_seconds = stage->seconds};
    for (int axis = 0; axis < LT_TILE_AXES; axis++)
        info->tiles *= lt_max(stage->tiles[axis], 1);
    for (int i = 0; i < stage->task_count; i++)
        if (!add_task(report, plan, stage, &stage->tasks[i]))
            return false;
    return true;
}

lt_status lt_report_add_plan(lt_report *report, const lt_plan *plan, int phase, double **task_seconds,
                             lt_error *error) {
    for (int i = 0; i < plan->stage_count; i++)
        if (!add_stage(report, plan, &plan->stages[i], phase))
            return lt_out_of_memory(error);
    if (task_seconds && !(*task_seconds = LT_NEW(&report->zone, double, plan->task_count)))
        return lt_out_of_memory(error);
    return LT_OK;
}

void lt_report_add_times(lt_report *report, const lt_plan *plan, const double *task_seconds) {
    for (int i = report->stage_count - plan->stage_count; i < report->stage_count; i++) {
        lt_stage_info *stage = &report->stages[i].info;
        for (int j = 0; j < stage->task_count; j++) {
            lt_task_info *task = &report->tasks[stage->first_task + j];
            task->measured_seconds = *task_seconds++;
            stage->measured_seconds += task->measured_seconds;
            if (task->layer != LT_NO_LAYER)
                report->layers[task->layer].info.measured_seconds += task->measured_seconds;
        }
    }
}

const lt_layer_info *lt_report_layer(const lt_report *report, int index) {
    return report && index >= 0 && index < report->layer_count ? &report->layers[index].info : NULL;
}

const lt_stage_info *lt_report_stage(const lt_report *report, int index) {
    return report && index >= 0 && index < report->stage_count ? &report->stages[index].info : NULL;
}

const lt_task_info *lt_report_task(const lt_report *report, int index) {
    return report && index >= 0 && index < report->task_count ? &report->tasks[index] : NULL;
}

int64_t lt_report_layerwise_bytes(const lt_report *report) {
    return report ? report->layerwise_bytes : 0;
}

const lt_memory_split *lt_report_memory(const lt_report *report) {
    return report && report->planned ? &report->analysis.split : NULL;
}

int64_t lt_report_own_bytes(const lt_report *report) {
    return report->heap.live;
}
