#include "ops/matmul.h"

#include <string.h>

#include "backends/cpu/parallel.h"
#include "backends/script/sizes.h"
#include "ops/direct.h"
#include "ops/panels.h"
#include "ops/product_grad.h"

#define PACK_SECONDS_PER_PANEL_ROW 5e-9
#define STAGED_ROWS 32

typedef struct pack_attrs {
    bool transposed;
} pack_attrs;

/* The right operand's axes. */
static int depth_axis(const lt_node *pack) {
    return pack->inputs[0]->shape.rank - (((const pack_attrs *)pack->attrs)->transposed ? 1 : 2);
}

static int column_axis(const lt_node *pack) {
    return 2 * pack->inputs[0]->shape.rank - 3 - depth_axis(pack);
}

static int64_t depth_of(const lt_node *pack) {
    return pack->inputs[0]->shape.dims[depth_axis(pack)];
}

static int64_t columns_of(const lt_node *pack) {
    return pack->inputs[0]->shape.dims[column_axis(pack)];
}

static lt_panel_format format_of(const lt_node *pack) {
    return lt_panel_format_of(pack->dtype, false);
}

static lt_status pack_infer(lt_node *node, lt_error *error) {
    const lt_node *right = node->inputs[0];
    if (!lt_dtype_widens(right->dtype) || right->shape.rank < 2)
        return lt_fail(error, LT_ERROR_DATA, "a matrix product needs float32 matrices, not %s %s",
                       lt_dtype_text(right->dtype), lt_shape_text(&right->shape).text);
    node->dtype = LT_F32;
    node->shape = (lt_shape){.rank = right->shape.rank - 1};
    memcpy(node->shape.dims, right->shape.dims, (size_t)(node->shape.rank - 1) * sizeof(int64_t));
    node->shape.dims[node->shape.rank - 1] = lt_ceil_div(columns_of(node), LT_PANEL);
    return LT_OK;
}

static void pack_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    (void)input;
    int last = region->rank - 1;
    *need = *region;
    need->rank++;
    need->lo[column_axis(node)] = region->lo[last] * LT_PANEL;
    need->hi[column_axis(node)] = lt_min(region->hi[last] * LT_PANEL, columns_of(node));
    need->lo[depth_axis(node)] = 0;
    need->hi[depth_axis(node)] = depth_of(node);
}

static double pack_seconds(const lt_node *node, const lt_shape *extent) {
    return (double)lt_shape_elements(extent) * (double)(depth_of(node) + 8) * PACK_SECONDS_PER_PANEL_ROW;
}

static bool pack_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                      lt_cost *cost) {
    (void)algorithm;
    cost->seconds = lt_items_seconds(machine, pack_seconds(node, extent), lt_shape_elements(extent));
    cost->element_bytes = lt_panel_bytes(format_of(node), depth_of(node));
    return true;
}

/* The panels of one matrix, and where they come from. */
typedef struct matrix_part {
    const lt_call *call;
    const char *source; /* at index 0 of its rows and columns */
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

/* Some rows of the panel from `column` on, as floats, from an operand of any type. */
static void stage_rows(const matrix_part *part, int64_t column, const lt_panel_rows *rows, float *staged) {
    const lt_node *node = part->call->node;
    lt_isa isa = part->call->machine->hardware.isa;
    bool transposed = ((const pack_attrs *)node->attrs)->transposed;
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
    int64_t depth = depth_of(call->node);
    lt_region at = *region;
    do {
        matrix_part part = {.call = call,
                            .source = lt_row_address(&call->inputs[0], last, at.lo),
                            .panels = lt_view_at(&call->output, at.lo),
                            .panel_bytes = lt_panel_bytes(format_of(call->node), depth),
                            .first_column = region->lo[last] * LT_PANEL,
                            .end_column = lt_min(region->hi[last] * LT_PANEL, columns_of(call->node))};
        for (int64_t i = 0; i < region->hi[last] - region->lo[last]; i++)
            lt_panel_open(format_of(call->node), part.panels + i * part.panel_bytes, depth);
        if (call->node->dtype != LT_F32 || call->node->inputs[0]->dtype != LT_F32)
            pack_converting(&part, depth);
        else
            (((const pack_attrs *)call->node->attrs)->transposed ? pack_transposed : pack_straight)(&part, depth);
    } while (lt_region_next(region, last, at.lo));
}

static lt_status pack_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_shape extent = lt_region_extent(&call->region);
    int64_t parts = lt_part_count(call, pack_seconds(call->node, &extent));
    lt_for_parts(call->threads, &call->region, LT_ALL_AXES, parts, pack_part, (void *)call);
    return LT_OK;
}

static void pack_describe(const lt_node *node, lt_describer *to) {
    lt_describe_integer(to, "transposed", ((const pack_attrs *)node->attrs)->transposed);
    to->numbers(to, "block", LT_I64, (int64_t[]){LT_PANEL, depth_of(node)}, 2);
}

const lt_replay lt_replay_pack_matrix = {pack_describe, NULL};

static const lt_op pack_op = {
    .kind = LT_OP_PACK_MATRIX,
    .name = "pack_matrix",
    .typing = LT_TYPES_CONVERTED,
    .attrs_bytes = sizeof(pack_attrs),
    .packs = true,
    .infer = pack_infer,
    .needs = pack_needs,
    .grad = lt_packing_grad,
};

const lt_kernel lt_cpu_pack_matrix = {.cost = pack_cost, .run = pack_run};

/* Leading axes along which the right operand stays the same just add rows. */
static void describe(const lt_node *node, lt_product *product) {
    const lt_node *pack = node->inputs[1];
    product->axes = node->shape.rank - 1;
    product->batch_axes = 0;
    for (int i = 0; i < product->axes; i++) {
        product->axis[i] = (lt_product_axis){.taps = 1, .stride = node->inputs[0]->shape.dims[i] != 1, .dilation = 1};
        if (i < product->axes - 1 && pack->shape.dims[i] != 1)
            product->batch_axes = i + 1;
    }
    product->taps = product->groups = 1;
    product->inputs = depth_of(pack);
    product->outputs = columns_of(pack);
    product->depthwise = false;
    lt_product_attach(product, node);
}

lt_status lt_matmul_output_shape(const lt_shape *left, const lt_shape *right, bool right_transposed, lt_shape *output,
                                 lt_error *error) {
    int last = right->rank - 1;
    bool fits = left->rank == right->rank && left->dims[last] == right->dims[last - !right_transposed];
    *output = *left;
    output->dims[last] = right->dims[last - right_transposed];
    for (int i = 0; fits && i < last - 1; i++) {
        if (output->dims[i] == 1)
            output->dims[i] = right->dims[i];
        fits = right->dims[i] == 1 || right->dims[i] == output->dims[i];
    }
    if (!fits)
        return lt_fail(error, LT_ERROR_DATA, "cannot multiply %s by %s%s", lt_shape_text(left).text,
                       lt_shape_text(right).text, right_transposed ? " transposed" : "");
    return LT_OK;
}

static lt_status matmul_infer(lt_node *node, lt_error *error) {
    lt_matmul_spec spec = lt_matmul_spec_of(node);
    node->dtype = LT_F32;
    if (!lt_dtype_widens(spec.left->dtype))
        return lt_fail(error, LT_ERROR_DATA, "cannot multiply %s by float32", lt_dtype_text(spec.left->dtype));
    LT_TRY(lt_matmul_output_shape(&spec.left->shape, &spec.right->shape, spec.right_transposed, &node->shape, error));
    return lt_epilogue_check(node, node->attrs, error);
}

static void matmul_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    lt_product product;
    describe(node, &product);
    lt_product_needs(&product, node, region, input, need);
}

static bool matmul_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                        lt_cost *cost) {
    (void)algorithm;
    lt_product product;
    describe(node, &product);
    lt_direct_cost(&product, machine, extent, cost);
    cost->seconds += lt_epilogue_seconds(product.epilogue, machine, extent);
    return true;
}

static lt_status matmul_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_product product;
    describe(call->node, &product);
    lt_direct_run(&product, call);
    return LT_OK;
}

/* Dense copies of the operands, broadcast over the batch; of the right one only if it has a batch of its own. */
static int64_t matmul_temporaries(const lt_node *node, const lt_region *region) {
    lt_shape extent = lt_region_extent(region);
    int last = region->rank - 1;
    int64_t batch = 1, right_batch = 1, depth = node->inputs[0]->shape.dims[last];
    for (int axis = 0; axis < last - 1; axis++) {
        batch *= extent.dims[axis];
        right_batch *= lt_min(extent.dims[axis], node->inputs[1]->shape.dims[axis]);
    }
    int64_t vectors = batch * (extent.dims[last - 1] + (right_batch > 1 ? extent.dims[last] : 0));
    return lt_max(LT_FLOAT_BYTES * vectors * depth, lt_epilogue_temporaries(node, region));
}

const lt_replay lt_replay_matmul = {lt_describe_epilogue, matmul_temporaries};

const lt_op lt_op_matmul = {
    .kind = LT_OP_MATMUL,
    .name = "matmul",
    .typing = LT_TYPES_CONVERTED,
    .attrs_bytes = sizeof(lt_epilogue_attrs),
    .infer = matmul_infer,
    .needs = matmul_needs,
    .grad = lt_matmul_grad,
};

const lt_kernel lt_cpu_matmul = {.cost = matmul_cost, .run = matmul_run};

lt_node *lt_matmul(lt_graph *graph, const lt_matmul_spec *spec) {
    pack_attrs layout = {.transposed = spec->right_transposed};
    lt_node *inputs[4] = {spec->left, lt_graph_add(graph, &pack_op, &layout, &spec->right, 1)};
    lt_epilogue_attrs attrs = {0};
    int count = lt_epilogue_attach(&spec->epilogue, &attrs, inputs);
    return lt_graph_add(graph, &lt_op_matmul, &attrs, inputs, count);
}

lt_matmul_spec lt_matmul_spec_of(const lt_node *node) {
    const lt_node *pack = node->inputs[1];
    return (lt_matmul_spec){.left = node->inputs[0],
                            .right = pack->inputs[0],
                            .right_transposed = ((const pack_attrs *)pack->attrs)->transposed,
                            .epilogue = lt_epilogue_of(node, node->attrs)};
}
