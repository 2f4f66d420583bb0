#include "backends/cuda/kernels/detection/detection.h"

#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/detection/arguments.h"
#include "backends/cuda/kernels/index/sort.h"
#include "ops/detection/detection.h"

/* ---- Non-maximum suppression ---- */

enum { SUPPRESSED_BOXES, SCORES };
enum { SAMPLE, CLASS, PLACE };

static const lt_cuda_sorting by_score = {SCORES, PLACE, .descending = true};

/* The numbers of the kept boxes follow the sorted entries in the scratch. */
static void suppress_tally(const lt_node *node, const lt_region *region, lt_cost *cost) {
    lt_shape extent = lt_region_extent(region);
    int64_t kept_bytes = extent.dims[SAMPLE] * extent.dims[CLASS] * node->shape.dims[PLACE] * (int64_t)sizeof(int64_t);
    lt_cuda_sort_tally(node, region, &by_score, cost);
    lt_cuda_one_pass(node, region, cost);
    cost->scratch_bytes += kept_bytes;
    cost->moved_bytes += lt_cuda_input_bytes(node, region, SCORES) + 2 * (double)kept_bytes;
}

static lt_status suppress_run(const lt_call *call, lt_error *error) {
    const lt_suppress_attrs *attrs = call->node->attrs;
    lt_shape classes = lt_region_extent(&call->region);
    lt_cost sorting = {0};
    lt_cuda_sort_tally(call->node, &call->region, &by_score, &sorting);
    classes.rank = PLACE;
    lt_cuda_suppress_arguments a = {.classes = lt_cuda_box_of(&classes, 1),
                                    .output = lt_cuda_output_in_region(call),
                                    .boxes = lt_cuda_input(call, SUPPRESSED_BOXES),
                                    .scores = lt_cuda_input_in_region(call, SCORES),
                                    .kept = (int64_t *)((char *)call->scratch + sorting.scratch_bytes),
                                    .count = call->node->inputs[SCORES]->shape.dims[PLACE],
                                    .first = call->region.lo[PLACE],
                                    .end = call->region.hi[PLACE],
                                    .overlap = attrs->overlap,
                                    .score = attrs->score,
                                    .centred = attrs->centred != 0};
    lt_cuda_shift(&a.boxes, SAMPLE, call->region.lo[SAMPLE]);
    lt_cuda_shift(&a.scores, PLACE, -a.first);
    LT_TRY(lt_cuda_sort(call, &by_score, &a.sorted, error));
    return lt_cuda_launch(lt_cuda_device_of(call->machine), &(lt_cuda_entry){"detection/suppress.cu", "suppress", NULL},
                          a.classes.count, &a, error);
}

LT_CUDA_KERNEL(lt_cuda_suppress, suppress_tally, suppress_run);

/* ---- RoI align ---- */

enum { FEATURES, BOXES, OWNERS };
enum { CHANNEL = 3 };

static lt_status roi_run(const lt_call *call, lt_error *error) {
    const lt_node *node = call->node;
    bool forward = node->op->kind == LT_OP_ROI_ALIGN;
    const lt_roi_align_attrs *attrs = forward ? node->attrs : &((const lt_roi_gradient_attrs *)node->attrs)->sampling;
    lt_shape extent = lt_region_extent(&call->region);
    lt_cuda_roi_arguments a = {.box = lt_cuda_box_of(&extent, LT_CUDA_QUAD),
                               .output = lt_cuda_output_in_region(call),
                               .input = lt_cuda_input(call, FEATURES),
                               .boxes = lt_cuda_input(call, BOXES),
                               .owners = lt_cuda_input(call, OWNERS),
                               .reporter = lt_cuda_reporter_of(call),
                               .samples = attrs->samples,
                               .scale = attrs->scale,
                               .half_pixel = attrs->half_pixel,
                               .maximum = attrs->maximum};
    lt_cuda_shift(&a.input, CHANNEL, call->region.lo[CHANNEL]);
    for (int axis = 0; axis < CHANNEL; axis++) {
        a.first[axis] = call->region.lo[axis];
        a.features[axis] = (forward ? node->inputs[FEATURES] : node)->shape.dims[axis];
        a.bins[axis] = (forward ? node : node->inputs[FEATURES])->shape.dims[axis];
    }
    lt_cuda_entry entry = {"detection/roi_align.cu", forward ? "roi_align" : "roi_align_gradient",
                           lt_cuda_number_settings(node->dtype)};
    return lt_cuda_launch_threads(call, &entry, a.box.count, &a, error);
}

LT_CUDA_KERNEL(lt_cuda_roi_align, lt_cuda_one_pass, roi_run);
