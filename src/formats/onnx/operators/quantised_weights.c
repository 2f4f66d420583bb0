/* The products that ONNX Runtime writes for a model whose weights alone are quantised: to 8 bits with the activations
 * quantised as the model runs, or to fewer bits in blocks. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/counterpart.h"
#include "formats/onnx/operators/derived_families.h"
#include "formats/onnx/operators/quantised_inputs.h"
#include "formats/onnx/operators/recurrent.h"
#include "ops/compose.h"
#include "ops/elementwise/narrow_integers.h"
#include "ops/index/index.h"

/* ---- Dynamic quantisation ---- */

/* The eight of LSTM, and a scale and a zero point for each of its two weight tensors. */
#define LSTM_INPUTS 12

static void give_with_bias(lt_operation *op, lt_node *y, int input, const lt_node *typed) {
    lt_node *bias = lt_operand(op, input);
    if (y && bias && lt_require_broadcast(op, bias, "the bias", &y->shape))
        y = lt_binary(op->graph, LT_FN_ADD, y, lt_cast(op->graph, bias, LT_F32));
    op->outputs[0] = lt_cast_like(op->graph, y, typed);
}

/* `operands` are those of MatMulInteger. */
static lt_node *scaled_sums(lt_operation *op, lt_node *const *operands, lt_node *left_scale, lt_node *right_scale) {
    lt_graph *graph = op->graph;
    lt_node *sums = lt_lower_as(op, "MatMulInteger", operands, 4);
    lt_node *unit =
        lt_binary(graph, LT_FN_MUL, lt_cast(graph, left_scale, LT_F32), lt_cast(graph, right_scale, LT_F32));
    if (!sums || !unit)
        return NULL;
    if (lt_shape_elements(&unit->shape) == 1)
        unit = lt_reshape(graph, unit, &(lt_shape){0});
    if (!unit || !lt_require_broadcast(op, unit, "the product of the scales", &sums->shape))
        return NULL;
    return lt_binary(graph, LT_FN_MUL, lt_cast(graph, sums, LT_F32), unit);
}

static void lower_integer_to_float(lt_operation *op) {
    lt_node *const *x = op->inputs;
    lt_node *y = scaled_sums(op, (lt_node *[]){x[0], x[1], lt_operand(op, 4), lt_operand(op, 5)}, x[2], x[3]);
    give_with_bias(op, y, 6, x[2]);
}

static void lower_dynamic_mat_mul(lt_operation *op) {
    lt_quantised left = lt_quantise_dynamically(op->graph, lt_real_operand(op, 0));
    lt_node *operands[] = {left.codes, op->inputs[1], lt_cast(op->graph, left.zero, LT_U8), lt_operand(op, 3)};
    give_with_bias(op, scaled_sums(op, operands, left.scale, op->inputs[2]), 4, op->inputs[0]);
}

/* A matrix for each direction, which is stored transposed, and has one scale or one for each column. */
static lt_node *lstm_weights(lt_operation *op, int input, int scale_input) {
    lt_graph *graph = op->graph;
    lt_node *codes = op->inputs[input], *parameters[2];
    if (!lt_require_rank(op, codes, "a weight tensor", 3, 3) || !lt_require_bytes(op, codes, "a weight tensor"))
        return NULL;
    for (int i = 0; i < 2; i++) {
        lt_node *given = lt_operand(op, scale_input + i);
        if (!LT_REQUIRE(op, given, "a scale or a zero point is missing") ||
            !lt_require_rank(op, given, "a scale", 1, 2))
            return NULL;
        given = lt_insert_axis(graph, given->shape.rank == 1 ? lt_insert_axis(graph, given, 1) : given, 1);
        if (!given || !lt_require_broadcast(op, given, "a scale or a zero point", &codes->shape))
            return NULL;
        parameters[i] = lt_cast(graph, given, LT_F32);
    }
    return lt_move_axis(graph, lt_dequantise(graph, (lt_quantised){codes, parameters[0], parameters[1]}), 2, 1);
}

/* ONNX Runtime also rounds the state to 8 bits before each product. Here only the input is rounded. */
static void lower_dynamic_lstm(lt_operation *op) {
    lt_node *inputs[LSTM_INPUTS];
    memcpy(inputs, op->inputs, (size_t)op->input_count * sizeof(lt_node *));
    inputs[0] = lt_dequantise(op->graph, lt_quantise_dynamically(op->graph, lt_real_operand(op, 0)));
    lt_node *w = lstm_weights(op, 1, 8), *r = lstm_weights(op, 2, 10);
    if (!lt_require_inference(op))
        return;
    lt_operation inner = *op;
    inner.inputs = inputs;
    lt_lower_recurrent(&inner, LT_CELL_LSTM, w, r);
    op->deferred = inner.deferred;
}

/* ---- Blocks of narrow weights ---- */

/* A matrix of N rows, each of which has K weights in blocks that share a scale. */
typedef struct blocking {
    int64_t rows, depth, size, blocks;
    int bits;
} blocking;

static bool read_blocking(lt_operation *op, int64_t bits, blocking *self) {
    *self =
        (blocking){lt_attr_int(op, "N", 0), lt_attr_int(op, "K", 0), lt_attr_int(op, "block_size", 0), 0, (int)bits};
    const lt_node *x = op->inputs[0];
    bool valid =
        lt_require_inference(op) &&
        LT_REQUIRE(op, bits == 2 || bits == 4 || bits == 8, "bits is %" PRId64 ", but must be 2, 4 or 8", bits) &&
        LT_REQUIRE(op, self->size >= 8 && self->size <= INT32_MAX && self->size % 8 == 0,
                   "block_size is %" PRId64 ", but must be a multiple of 8", self->size) &&
        LT_REQUIRE(op,
                   self->rows > 0 && self->rows <= LT_MAX_ELEMENTS && self->depth > 0 && x->shape.rank > 0 &&
                       x->shape.dims[x->shape.rank - 1] == self->depth,
                   "cannot multiply %s by %" PRId64 " x %" PRId64, LT_SHAPE_OF(x), self->depth, self->rows);
    op->lowering->unpacks_weights |= bits < 8;
    self->blocks = valid ? lt_ceil_div(self->depth, self->size) : 0;
    return valid;
}

/* An input as a matrix, whatever shape the file gives it. `dtype` is uint8, or float32 for any real type. */
static lt_node *matrix_input(lt_operation *op, int input, lt_dtype dtype, int64_t rows, int64_t columns) {
    lt_node *x = op->inputs[input];
    bool typed = dtype == LT_U8 ? x->dtype == LT_U8 : lt_dtype_is_float(x->dtype);
    if (!typed || lt_shape_elements(&x->shape) != lt_capped_product(rows, columns))
        return lt_refuse(op, "input %d is %s %s, but the attributes call for %" PRId64 "x%" PRId64 " %s", input,
                         LT_SHAPE_OF(x), lt_dtype_text(x->dtype), rows, columns, lt_dtype_text(dtype));
    return lt_cast(op->graph, lt_reshape(op->graph, x, &(lt_shape){2, {rows, columns}}), dtype);
}

/* Zero points are packed as the weights are, each row to whole bytes, or are reals. NULL if there are none. */
static lt_node *zero_points(lt_operation *op, const blocking *self) {
    lt_node *given = lt_operand(op, 3);
    if (!given || given->dtype != LT_U8)
        return given ? matrix_input(op, 3, LT_F32, self->rows, self->blocks) : NULL;
    lt_node *bytes = matrix_input(op, 3, LT_U8, self->rows, lt_ceil_div(self->blocks * self->bits, 8));
    return lt_fit(op->graph, lt_unpack(op->graph, bytes, self->bits, false),
                  &(lt_shape){2, {self->rows, self->blocks}});
}

/* Spreads the scales or zero points over the weights. GPTQ's `g_idx` names the block of each column. */
static lt_node *for_each_weight(lt_operation *op, const blocking *self, lt_node *values) {
    lt_graph *graph = op->graph;
    lt_node *groups = lt_operand(op, 4);
    if (!groups)
        return lt_insert_axis(graph, values, 2);
    lt_node *indices = lt_laid_along(graph, lt_cast(graph, groups, LT_I64), 1, 2);
    if (!LT_REQUIRE(op, lt_shape_elements(&groups->shape) >= self->depth, "g_idx is shorter than K"))
        return NULL;
    indices = lt_fit(graph, indices, &(lt_shape){2, {1, self->blocks * self->size}});
    return lt_regroup(graph, lt_gather(graph, values, indices, 1), 1, 2, 2, (int64_t[]){self->blocks, self->size});
}

/* Multiplies the first input by the transpose of the weights. */
static lt_node *times_rows(lt_operation *op, lt_node *weights) {
    lt_graph *graph = op->graph;
    lt_node *x = lt_with_rank(graph, lt_cast(graph, lt_real_operand(op, 0), LT_F32), 2);
    return lt_drop_axes(graph, lt_matrix_product(graph, x, weights, true), op->inputs[0]->shape.rank == 1);
}

static void lower_mat_mul_n_bits(lt_operation *op) {
    lt_graph *graph = op->graph;
    blocking self;
    lt_attr_ignore(op, "accuracy_level"); /* it allows less precision than float32, and asks for none */
    if (!read_blocking(op, lt_attr_int(op, "bits", 4), &self) ||
        !LT_REQUIRE(op, !lt_attr_int(op, "weight_prepacked", 0), "its weights are prepacked for one device's kernels"))
        return;
    lt_node *bytes = matrix_input(op, 1, LT_U8, self.rows, self.blocks * self.size * self.bits / 8);
    lt_node *codes = lt_unpack(graph, bytes, self.bits, false), *zeros = zero_points(op, &self);
    codes = lt_regroup(graph, codes, 1, 2, 2, (int64_t[]){self.blocks, self.size});
    codes = zeros ? lt_binary(graph, LT_FN_SUB, codes, for_each_weight(op, &self, zeros))
                  : lt_affine(graph, codes, 1, -(1 << (self.bits - 1)));
    lt_node *scales = for_each_weight(op, &self, matrix_input(op, 2, LT_F32, self.rows, self.blocks));
    lt_node *weights = lt_merge_axes(graph, lt_binary(graph, LT_FN_MUL, codes, scales), 1, 3);
    give_with_bias(op, times_rows(op, lt_fit(graph, weights, &(lt_shape){2, {self.rows, self.depth}})), 5,
                   op->inputs[0]);
}

/* The codes of bitsandbytes index a table of 16 reals. The high half of a byte comes first, and blocks run on from one
 * row into the next. */
static void lower_mat_mul_bnb4(lt_operation *op) {
    static const float tables[2][16] = {{0, 1 / 192.F, 2 / 3.F, 1, 1 / 3.F, 0.5F, 1 / 6.F, 0.25F, 0, -1 / 192.F,
                                         -2 / 3.F, -1, -1 / 3.F, -0.5F, -1 / 6.F, -0.25F},
                                        {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F,
                                         -0.09105004F, 0, 0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F,
                                         0.562617F, 0.72295684F, 1}};
    lt_graph *graph = op->graph;
    blocking self;
    lt_attr_ignore(op, "training_mode");
    if (!read_blocking(op, 4, &self) || !LT_REQUIRE(op, lt_attr_flag(op, "transB", true), "transB must be 1"))
        return;
    int64_t count = lt_capped_product(self.rows, self.depth), blocks = lt_ceil_div(count, self.size);
    lt_node *pairs = lt_unpack(graph, matrix_input(op, 1, LT_U8, (count + 1) / 2, 1), 4, false);
    lt_node *codes = lt_laid_along(graph, lt_slice_along(graph, pairs, 1, (lt_slice_axis){2, 1, -1}), 0, 1);
    codes = lt_fit(graph, lt_cast(graph, codes, LT_I64), &(lt_shape){1, {blocks * self.size}});
    lt_node *table = lt_graph_literal(graph, LT_F32, &(lt_shape){1, {16}}, tables[lt_attr_flag(op, "quant_type", 0)]);
    lt_node *weights = lt_reshape(graph, lt_gather(graph, table, codes, 0), &(lt_shape){2, {blocks, self.size}});
    weights = lt_laid_along(graph, lt_binary(graph, LT_FN_MUL, weights, matrix_input(op, 2, LT_F32, blocks, 1)), 0, 1);
    weights =
        lt_reshape(graph, lt_fit(graph, weights, &(lt_shape){1, {count}}), &(lt_shape){2, {self.rows, self.depth}});
    lt_give(op, times_rows(op, weights));
}

/* Rows are gathered before they are dequantised. Bytes hold several codes along their last axis, which count from the
 * middle of their range unless there are zero points. */
static void lower_gather(lt_operation *op) {
    lt_graph *graph = op->graph;
    int rank = op->inputs[0]->shape.rank, gathered = lt_checked_axis(op, lt_attr_int(op, "gather_axis", 0), rank);
    int blocked = lt_checked_axis(op, lt_attr_int(op, "quantize_axis", 1), rank);
    int64_t bits = lt_attr_int(op, "bits", 4);
    bool packed = op->input_forms[0] == LT_PLAIN;
    if (lt_stopped(op) || !LT_REQUIRE(op, gathered != blocked, "it gathers along the axis of the blocks") ||
        !LT_REQUIRE(op, !packed || (op->inputs[0]->dtype == LT_U8 && blocked == rank - 1 && bits > 1 && 8 % bits == 0),
                    "its data must be 4-bit integers, or bytes with their blocks along the last axis"))
        return;
    op->lowering->unpacks_weights |= bits < 8;
    lt_node *parts[] = {op->inputs[0], op->inputs[2], lt_operand(op, 3)};
    lt_onnx_attribute along = LT_INT_ATTRIBUTE("axis", gathered);
    for (int i = 0; i < LT_COUNT(parts) && parts[i]; i++) {
        parts[i] = lt_lower_with(op, "Gather", (lt_node *[]){parts[i], op->inputs[1]}, 2, &along, 1);
        if (packed && i != 1 && parts[i] && lt_require_rank(op, parts[i], "what it gathers", 1, LT_MAX_RANK))
            parts[i] = lt_cast(graph, lt_unpack(graph, parts[i], (int)bits, false), LT_U8);
    }
    if (lt_stopped(op) || !parts[1])
        return;
    if (packed && (!parts[2] || parts[2]->shape.rank == parts[1]->shape.rank))
        parts[2] = parts[2] ? lt_fit(graph, parts[2], &parts[1]->shape) : lt_scalar(graph, LT_U8, 1 << (bits - 1));
    lt_onnx_attribute blocks[] = {
        LT_INT_ATTRIBUTE("axis", blocked + (blocked > gathered ? op->inputs[1]->shape.rank - 1 : 0)),
        LT_INT_ATTRIBUTE("block_size", lt_attr_int(op, "block_size", 128))};
    lt_lower_with(op, "DequantizeLinear", parts, LT_COUNT(parts), blocks, LT_COUNT(blocks));
}

static const lt_operator entries[] = {
    LT_CONTRIBUTED("DynamicQuantizeLSTM", 3, LSTM_INPUTS, lower_dynamic_lstm, 0, NULL),
    LT_CONTRIBUTED("DynamicQuantizeMatMul", 3, 5, lower_dynamic_mat_mul, 0, NULL),
    LT_CONTRIBUTED("GatherBlockQuantized", 3, 4, lower_gather, 0, NULL),
    LT_CONTRIBUTED("MatMulBnb4", 3, 3, lower_mat_mul_bnb4, 0, NULL),
    LT_CONTRIBUTED("MatMulIntegerToFloat", 4, 7, lower_integer_to_float, 0, NULL),
    LT_CONTRIBUTED("MatMulNBits", 3, 6, lower_mat_mul_n_bits, 0, "2, 4 or 8 bits."),
};

const lt_family lt_family_quantised_weights = {entries, LT_COUNT(entries)};
