#include "backends/cpu/matmul/pack_matrix.h"

#include <string.h>

#include "backends/cpu/parallel.h"
#include "backends/cpu/product/panels.h"
#include "ops/matmul/matmul.h"

#define PACK_SECONDS_PER_PANEL_ROW 5e-9
#define STAGED_ROWS 32

static lt_panel_format format_of(const lt_node *pack) {
    return lt_panel_format_of(pack->dtype, false);
}

static double pack_seconds(const lt_node *node, const lt_shape *extent) {
    return (double)lt_shape_elements(extent) * (double)(lt_matrix_depth(node) + 8) * PACK_SECONDS_PER_PANEL_ROW;
}

static bool pack_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                      lt_cost *cost) {
    (void)algorithm;
    cost->seconds = lt_items_seconds(machine, pack_seconds(node, extent), lt_shape_elements(extent));
    cost->element_bytes = lt_panel_bytes(format_of(node), lt_matrix_depth(node));
    return true;
}

/* Some panels of one matrix of the batch, and the matrix that they are packed from. */
typedef struct matrix_part {
    const lt_call *call;
    const char *source; /* The address of the matrix's row 0 and column 0. */
    char *panels;
    int64_t panel_bytes, first_column, end_column;
} matrix_part;

static const float *source_row(const matrix_part *part, int64_t row) {
    const lt_view *view = &part->call->inputs[0];
    return (const float *)(part->source + lt_view_offset(view, view->rank - 2, row));
}

static void pack_transposed(const matrix_part *part, int64_t depth) {
    char *panel = part->panels;
    for (int64_t column = part->first_column; column < part->end_column; column += LT_PANEL) {
        lt_panel_fill fill = {.columns = lt_min(LT_PANEL, part->end_column - column),
                              .channels = depth,
                              .taps = 1,
                              .panel = (float *)panel};
        for (int i = 0; i < fill.columns; i++)
            fill.rows[i] = source_row(part, column + i);
        LT_TABLE_FOR(lt_gemm_kernels, part->call->machine->hardware.isa)->fill_panel(&fill);
        panel += part->panel_bytes;
    }
}

/* Takes several rows at a time, so that both reads and writes come in runs of cache lines. */
static void pack_straight(const matrix_part *part, int64_t depth) {
    for (int64_t first_row = 0; first_row < depth; first_row += LT_PANEL) {
        char *panel = part->panels;
        for (int64_t column = part->first_column; column < part->end_column; column += LT_PANEL) {
            size_t bytes = (size_t)lt_min(LT_PANEL, part->end_column - column) * sizeof(float);
            for (int64_t row = first_row; row < lt_min(first_row + LT_PANEL, depth); row++) {
                float *to = (float *)panel + row * LT_PANEL;
                if (bytes == LT_PANEL * sizeof(float))
                    memcpy(to, source_row(part, row) + column, LT_PANEL * sizeof(float));
                else
                    memcpy(memset(to, 0, LT_PANEL * sizeof(float)), source_row(part, row) + column, bytes);
            }
            panel += part->panel_bytes;
        }
    }
}

/* Writes some rows of the panel that starts at `column` to `staged`, as floats. The operand may have any type. */
static void stage_rows(const matrix_part *part, int64_t column, const lt_panel_rows *rows, float *staged) {
    const lt_node *node = part->call->node;
    lt_isa isa = part->call->machine->hardware.isa;
    bool transposed = lt_packs_transposed(node);
    int64_t columns = lt_min(LT_PANEL, part->end_column - column), count = transposed ? columns : rows->count;
    const void *sources[STAGED_ROWS] = {NULL};
    for (int64_t i = 0; i < count; i++)
        sources[i] = source_row(part, (transposed ? column : rows->first) + i);
    if (!transposed) {
        memset(staged, 0, (size_t)count * LT_PANEL * sizeof(float));
        LT_TABLE_FOR(lt_convert_kernels, isa)
            ->widen_rows(node->inputs[0]->dtype, sources, count, column, columns, staged, LT_PANEL);
        return;
    }
    float widened[LT_PANEL * STAGED_ROWS];
    LT_TABLE_FOR(lt_convert_kernels, isa)
        ->widen_rows(node->inputs[0]->dtype, sources, count, rows->first, rows->count, widened, STAGED_ROWS);
    lt_panel_fill fill = {.columns = columns, .channels = rows->count, .taps = 1, .panel = staged};
    for (int64_t i = 0; i < columns; i++)
        fill.rows[i] = widened + i * STAGED_ROWS;
    LT_TABLE_FOR(lt_gemm_kernels, isa)->fill_panel(&fill);
}

static void pack_converting(const matrix_part *part, int64_t depth) {
    const lt_call *call = part->call;
    lt_panel_rows rows = {.format = format_of(call->node), .panel = part->panels, .depth = depth};
    for (int64_t column = part->first_column; column < part->end_column; column += LT_PANEL) {
        for (rows.first = 0; rows.first < depth; rows.first += rows.count) {
            float staged[STAGED_ROWS * LT_PANEL];
            rows.count = lt_min(STAGED_ROWS, depth - rows.first);
            if (rows.format == LT_PANEL_FLOATS) {
                stage_rows(part, column, &rows, (float *)rows.panel + rows.first * LT_PANEL);
                continue;
            }
            stage_rows(part, column, &rows, staged);
            LT_TABLE_FOR(lt_convert_kernels, call->machine->hardware.isa)
                ->narrow_panel(&rows, staged, call->overflowed);
        }
        rows.panel += part->panel_bytes;
    }
}

static void pack_part(void *context, const lt_region *region, int thread) {
    (void)thread;
    const lt_call *call = context;
    int last = region->rank - 1;
    int64_t depth = lt_matrix_depth(call->node);
    lt_region at = *region;
    do {
        matrix_part part = {.call = call,
                            .source = lt_row_address(&call->inputs[0], last, at.lo),
                            .panels = lt_view_at(&call->output, at.lo),
                            .panel_bytes = lt_panel_bytes(format_of(call->node), depth),
                            .first_column = region->lo[last] * LT_PANEL,
                            .end_column = lt_min(region->hi[last] * LT_PANEL, lt_matrix_columns(call->node))};
        for (int64_t i = 0; i < region->hi[last] - region->lo[last]; i++)
            lt_panel_open(format_of(call->node), part.panels + i * part.panel_bytes, depth);
        if (call->node->dtype != LT_F32 || call->node->inputs[0]->dtype != LT_F32)
            pack_converting(&part, depth);
        else
            (lt_packs_transposed(call->node) ? pack_transposed : pack_straight)(&part, depth);
    } while (lt_region_next(region, last, at.lo));
}

static lt_status pack_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_shape extent = lt_region_extent(&call->region);
    int64_t parts = lt_part_count(call, pack_seconds(call->node, &extent));
    lt_for_parts(call->threads, &call->region, LT_ALL_AXES, parts, pack_part, (void *)call);
    return LT_OK;
}

const lt_kernel lt_cpu_pack_matrix = {.cost = pack_cost, .run = pack_run};
