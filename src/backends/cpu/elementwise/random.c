/* The CPU's kernel for the random primitive. */
#include "backends/cpu/elementwise/random.h"

#include "backends/cpu/elementwise/elementwise.h"
#include "backends/cpu/parallel.h"
#include "ops/copy/arrange.h"
#include "ops/elementwise/random.h"

#define VECTOR_SECONDS 3.5e-9
#define ROW_SECONDS 10e-9

static double random_seconds(const lt_machine *machine, const lt_shape *extent) {
    int last = (int)lt_max(extent->rank - 1, 0);
    return (double)lt_elements_between(extent, 0, last) * ROW_SECONDS +
           (double)lt_shape_elements(extent) * lt_vector_share(machine) * VECTOR_SECONDS;
}

static bool random_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                        lt_cost *cost) {
    (void)node, (void)algorithm;
    cost->seconds = lt_call_seconds(machine, random_seconds(machine, extent));
    return true;
}

void lt_draw_row(lt_generator *g, int64_t position, int64_t step, float *out, int64_t count) {
    for (int64_t run; count > 0; count -= run, out += run, position += run * step) {
        if (g->last_position != (position | UINT32_MAX)) {
            g->last_position = position | UINT32_MAX;
            g->key = lt_random_key(g->seed, g->stream, position);
        }
        int64_t room = g->last_position - position;
        run = (count - 1) * step <= room ? count : room / step + 1;
        g->kernels->draw(g->key, (uint32_t)position, (uint32_t)step, out, run);
    }
}

static void draw_part(void *context, const lt_region *part, int thread) {
    (void)thread;
    const lt_call *call = context;
    const lt_random_attrs *attrs = call->node->attrs;
    int last = (int)lt_max(part->rank - 1, 0);
    lt_generator g = {LT_TABLE_FOR(lt_hash_kernels, call->machine->hardware.isa), .stream = attrs->stream};
    g.seed = *(const int64_t *)lt_view_at(&call->inputs[0], (int64_t[LT_MAX_RANK]){0});
    lt_region at = *part;
    do {
        int64_t position = 0;
        for (int axis = 0; axis < part->rank; axis++)
            position += at.lo[axis] * attrs->axes[axis].stride;
        lt_draw_row(&g, position, attrs->axes[last].stride, lt_view_at(&call->output, at.lo),
                    part->rank ? part->hi[last] - part->lo[last] : 1);
    } while (lt_region_next(part, last, at.lo));
}

static lt_status random_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_shape extent = lt_region_extent(&call->region);
    lt_for_parts(call->threads, &call->region, LT_ALL_AXES, lt_part_count(call, random_seconds(call->machine, &extent)),
                 draw_part, (void *)call);
    return LT_OK;
}

const lt_kernel lt_cpu_random = {.cost = random_cost, .run = random_run};
