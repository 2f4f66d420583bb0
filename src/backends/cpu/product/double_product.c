#include "backends/cpu/product/double_product.h"

#include <string.h>

#include "backends/cpu/parallel.h"
#include "backends/cpu/product/operands.h"
#include "ops/conv/double_conv.h"
#include "ops/matmul/double_matmul.h"

#define MULTIPLY_ADD_SECONDS 0.3e-9
#define TAP_SECONDS 6e-9
#define PARTIAL_SUMS 4 /* Independent sums hide the latency of an addition. */

static void describe(const lt_node *node, lt_product *product) {
    (node->op == &lt_op_double_conv ? lt_double_conv_product : lt_double_matmul_product)(node, product);
}

static double work_seconds(const lt_product *product, const lt_shape *extent) {
    return (double)lt_shape_elements(extent) * (double)product->taps *
           (TAP_SECONDS + (double)product->inputs * MULTIPLY_ADD_SECONDS);
}

static bool product_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                         lt_cost *cost) {
    (void)algorithm;
    lt_product product;
    describe(node, &product);
    cost->seconds = lt_call_seconds(machine, work_seconds(&product, extent));
    cost->multiply_adds = (double)lt_shape_elements(extent) * (double)(product.taps * product.inputs);
    return true;
}

typedef struct job {
    const lt_call *call;
    lt_product product;
    lt_region need, taps;
} job;

static double dot(const double *a, const double *b, int64_t count) {
    double sums[PARTIAL_SUMS] = {0};
    int64_t at = 0;
    for (; at + PARTIAL_SUMS <= count; at += PARTIAL_SUMS)
        for (int i = 0; i < PARTIAL_SUMS; i++)
            sums[i] += a[at + i] * b[at + i];
    for (; at < count; at++)
        sums[0] += a[at] * b[at];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* The channels that a tap reads for a row of the output, or NULL in the padding. */
static const double *source_row(const job *j, const int64_t *index, const int64_t *tap) {
    int x = j->product.axes - 1;
    const char *line = lt_source_line(&j->product, j->call, &j->need, index, tap);
    int64_t at = lt_product_source(&j->product.axis[x], index[x], tap[x]);
    bool inside = line && at >= j->need.lo[x] && at < j->need.hi[x];
    return inside ? (const double *)(line + lt_view_offset(&j->call->inputs[0], x, at)) : NULL;
}

/* Adds one tap's terms to the sums of a row. The last entry of `index` is the channel of the first sum. */
static void add_tap(const job *j, const int64_t *index, const int64_t *tap, int64_t columns, double *sums) {
    const lt_product *product = &j->product;
    const double *source = source_row(j, index, tap);
    const lt_shape *shape = &j->call->node->inputs[1]->shape;
    int64_t at[LT_MAX_RANK] = {0};
    for (int axis = 0; axis < product->axes; axis++)
        at[axis] = axis >= product->batch_axes ? tap[axis] : shape->dims[axis] > 1 ? index[axis] : 0;
    for (int64_t i = 0; source && i < columns; i++) {
        int64_t column = at[product->batch_axes] = index[product->axes] + i;
        int64_t channel = product->groups > 1 ? column / product->outputs * product->inputs : 0;
        sums[i] += dot(source + channel, lt_view_at(&j->call->inputs[1], at), product->inputs);
    }
}

static void run_part(void *context, const lt_region *part, int thread) {
    (void)thread;
    const job *j = context;
    int last = j->product.axes;
    int64_t columns = part->hi[last] - part->lo[last];
    lt_region at = *part;
    do {
        double *sums = memset(lt_view_at(&j->call->output, at.lo), 0, (size_t)columns * sizeof(double));
        int64_t tap[LT_MAX_RANK] = {0};
        for (bool more = j->product.inputs > 0; more; more = lt_region_next(&j->taps, last, tap))
            add_tap(j, at.lo, tap, columns, sums);
    } while (lt_region_next(part, last, at.lo));
}

static lt_status product_run(const lt_call *call, lt_error *error) {
    (void)error;
    job j = {.call = call};
    describe(call->node, &j.product);
    lt_product_needs(&j.product, call->node, &call->region, 0, &j.need);
    j.taps.rank = j.product.axes;
    for (int axis = 0; axis < j.product.axes; axis++)
        j.taps.hi[axis] = j.product.axis[axis].taps;
    lt_shape extent = lt_region_extent(&call->region);
    int64_t parts = lt_part_count(call, work_seconds(&j.product, &extent));
    lt_for_parts(call->threads, &call->region, LT_ALL_AXES, parts, run_part, &j);
    return LT_OK;
}

const lt_kernel lt_cpu_double_conv = {.cost = product_cost, .run = product_run};
const lt_kernel lt_cpu_double_matmul = {.cost = product_cost, .run = product_run};
