/* Fourier transforms, as vocoders use them. Their frames are short, so a transform is a product with a matrix of
 * cosines, and streams like any other. A complex tensor has its two parts along a last axis. */
#include <math.h>
#include <string.h>

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"
#include "ops/conv/conv.h"
#include "ops/elementwise/iota.h"

#define TURN 6.283185307179586
#define MAX_LENGTH 65536

enum { BIN, OUTPUT_PART, TERM, INPUT_PART };

/* The float64 factors by which each part of each term adds to each part of each bin. `direction` is the exponent's
 * sign. An imaginary part is a quarter turn ahead of a real one, so cosines serve for all four pairs. */
static lt_node *factors(lt_graph *graph, const lt_shape *shape, int64_t length, double direction) {
    lt_node *bins = lt_indices_along(graph, shape, BIN), *parts = lt_indices_along(graph, shape, INPUT_PART);
    lt_node *steps = lt_binary(graph, LT_FN_MUL, bins, lt_indices_along(graph, shape, TERM));
    lt_node *quarters = lt_binary(graph, LT_FN_SUB, parts, lt_indices_along(graph, shape, OUTPUT_PART));
    lt_node *angles = lt_affine(graph, lt_cast(graph, steps, LT_F64), direction * TURN / (double)length, 0);
    angles = lt_binary(graph, LT_FN_ADD, angles, lt_affine(graph, lt_cast(graph, quarters, LT_F64), TURN / 4, 0));
    return lt_unary(graph, LT_FN_COS, angles);
}

/* In a one-sided spectrum each bin also stands for its mirror image, unless it is its own. */
static lt_node *mirror_weights(lt_graph *graph, const lt_shape *shape, int64_t length) {
    lt_node *doubled = lt_affine(graph, lt_indices_along(graph, shape, TERM), 2, 0);
    lt_node *single = lt_by_number(graph, LT_FN_EQUAL, lt_by_number(graph, LT_FN_MOD, doubled, (double)length), 0);
    return lt_masked(graph, single, lt_scalar(graph, LT_F64, 1), 2);
}

static bool require_signal(lt_operation *op, const lt_node *x, int64_t length) {
    int64_t parts = x->shape.dims[x->shape.rank - 1];
    return !lt_stopped(op) &&
           LT_REQUIRE(op, parts == 1 || parts == 2, "the last axis of the input %s must have size 1 or 2",
                      LT_SHAPE_OF(x)) &&
           LT_REQUIRE(op, length > 0 && length <= MAX_LENGTH, "the length is %" PRId64 ", but must be from 1 to %d",
                      length, MAX_LENGTH);
}

static lt_node *dft_matrix(lt_graph *graph, const lt_shape *shape, int64_t length, bool inverse) {
    lt_node *matrix = factors(graph, shape, length, inverse ? 1 : -1);
    if (shape->dims[OUTPUT_PART] == 1)
        matrix = lt_binary(graph, LT_FN_MUL, matrix, mirror_weights(graph, shape, length));
    matrix = lt_affine(graph, matrix, inverse ? 1 / (double)length : 1, 0);
    return lt_merge_axes(graph, lt_merge_axes(graph, matrix, TERM, INPUT_PART + 1), BIN, OUTPUT_PART + 1);
}

static void lower_dft(lt_operation *op) {
    lt_graph *graph = op->graph;
    const lt_shape *input = &op->inputs[0]->shape;
    int last = input->rank - 1;
    int axis = lt_checked_axis(op, lt_int_input(op, "the axis", 2, op->opset < 20 ? lt_attr_int(op, "axis", 1) : -2),
                               input->rank);
    if (axis < 0 || !LT_REQUIRE(op, axis < last, "the last axis holds the real and imaginary parts"))
        return;
    bool inverse = lt_attr_flag(op, "inverse", false), one_sided = lt_attr_flag(op, "onesided", false);
    bool to_real = inverse && one_sided;
    int64_t size = input->dims[axis], length = lt_int_input(op, "dft_length", 1, to_real ? 2 * (size - 1) : size);
    if (!require_signal(op, op->inputs[0], length))
        return;
    int64_t half = length / 2 + 1, terms = lt_min(size, to_real ? half : length);
    lt_shape shape = {4, {one_sided && !inverse ? half : length, to_real ? 1 : 2, terms, input->dims[last]}};
    lt_node *x = lt_slice_along(graph, lt_real_operand(op, 0), axis, (lt_slice_axis){terms, 0, 1});
    x = lt_merge_axes(graph, lt_move_axis(graph, x, axis, last - 1), last - 1, last + 1);
    lt_node *y = lt_matrix_product(graph, x, lt_cast_like(graph, dft_matrix(graph, &shape, length, inverse), x), true);
    if (y) /* a lone signal has gained an axis of rows */
        y = lt_regroup(graph, y, last - 1, y->shape.rank, 2, shape.dims);
    lt_give(op, lt_move_axis(graph, y, last - 1, axis));
}

/* A convolution, whose output channels are the parts of the bins. */
static void lower_stft(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = lt_real_operand(op, 0), *window = lt_operand(op, 2);
    if (x && x->shape.rank == 2) /* PyTorch leaves out a real signal's last axis */
        x = lt_insert_axis(graph, x, 2);
    if (!x || !lt_require_rank(op, x, "the signal", 3, 3))
        return;
    int64_t samples = x->shape.dims[1], step = lt_int_input(op, "frame_step", 1, 1);
    int64_t length = lt_int_input(op, "frame_length", 3, window ? lt_shape_elements(&window->shape) : samples);
    if (!require_signal(op, x, length) ||
        (window && !lt_require_vector(op, window, "the window", length, "samples in a frame")) ||
        !LT_REQUIRE(op, step > 0 && length <= samples,
                    "cannot cut %" PRId64 " samples into frames of %" PRId64 ", %" PRId64 " apart", samples, length,
                    step))
        return;
    lt_shape shape = {4, {lt_attr_flag(op, "onesided", true) ? length / 2 + 1 : length, 2, length, x->shape.dims[2]}};
    lt_node *weights = lt_cast_like(graph, factors(graph, &shape, length, -1), x);
    if (window)
        weights = lt_binary(graph, LT_FN_MUL, weights,
                            lt_laid_along(graph, lt_cast_like(graph, lt_real_operand(op, 2), x), TERM, 4));
    lt_conv_spec spec = {.attrs = {.groups = 1, .stride = {lt_min(step, samples)}, .dilation = {1}}};
    spec.weights = lt_merge_axes(graph, lt_move_axis(graph, weights, INPUT_PART, TERM), BIN, OUTPUT_PART + 1);
    spec.input = x;
    lt_give(op, lt_regroup(graph, lt_conv(graph, &spec), 2, 3, 2, shape.dims));
}

enum { HANN, HAMMING, BLACKMAN };

static void lower_window(lt_operation *op) {
    static const double harmonics[][3] = {
        [HANN] = {0.5, -0.5, 0}, [HAMMING] = {25.0 / 46, -21.0 / 46, 0}, [BLACKMAN] = {0.42, -0.5, 0.08}};
    lt_graph *graph = op->graph;
    int64_t size = lt_int_input(op, "size", 0, 0);
    lt_dtype dtype;
    if (lt_stopped(op) || !LT_REQUIRE(op, size >= 0, "size is %" PRId64, size) ||
        !lt_dtype_from_onnx(op, lt_attr_int(op, "output_datatype", 1), &dtype))
        return;
    double weights[3];
    memcpy(weights, harmonics[op->entry->variant], sizeof weights);
    if (op->entry->variant == HAMMING && op->opset >= 29) { /* that opset also rounds the defaults to two digits */
        weights[0] = lt_attr_float(op, "alpha", 0.54F);
        weights[1] = -lt_attr_float(op, "beta", 0.46F);
    }
    double period = (double)lt_max(size - !lt_attr_flag(op, "periodic", true), 1);
    lt_node *index = lt_cast(graph, lt_iota(graph, size), LT_F64), *y = lt_scalar(graph, LT_F64, weights[0]);
    for (int k = 1; k < 3 && weights[k] != 0; k++) {
        lt_node *wave = lt_unary(graph, LT_FN_COS, lt_affine(graph, index, k * TURN / period, 0));
        y = lt_binary(graph, LT_FN_ADD, y, lt_affine(graph, wave, weights[k], 0));
    }
    op->outputs[0] = lt_cast(graph, y, dtype);
}

static double mels(double hertz) {
    return 2595 * log10(1 + hertz / 700);
}

/* Triangles between bins of the spectrum that are evenly spaced in mels. */
static void lower_mel_weight_matrix(lt_operation *op) {
    lt_graph *graph = op->graph;
    int64_t bands = lt_int_input(op, "num_mel_bins", 0, 1), length = lt_int_input(op, "dft_length", 1, 1);
    double rate = lt_real_input(op, "sample_rate", 2, 1), low = lt_real_input(op, "lower_edge_hertz", 3, 0);
    double high = lt_real_input(op, "upper_edge_hertz", 4, 0);
    lt_dtype dtype;
    if (lt_stopped(op) || !lt_dtype_from_onnx(op, lt_attr_int(op, "output_datatype", 1), &dtype) ||
        !LT_REQUIRE(op, bands >= 0 && bands <= MAX_LENGTH && length > 0 && rate > 0 && low >= 0 && low <= high,
                    "cannot fit %" PRId64 " bands from %g to %g Hz into %" PRId64 " points at %g Hz", bands, low, high,
                    length, rate))
        return;
    double *edges = lt_operation_array(op, bands + 2, sizeof *edges),
           step = (mels(high) - mels(low)) / (double)(bands + 2);
    if (!edges)
        return;
    for (int i = 0; i < bands + 2; i++)
        edges[i] = floor(((double)length + 1) * 700 * (pow(10, (mels(low) + i * step) / 2595) - 1) / rate);
    lt_shape row = {1, {bands}};
    lt_node *centres = lt_graph_literal(graph, LT_F64, &row, edges + 1), *slopes[2];
    lt_node *bins = lt_cast(graph, lt_laid_along(graph, lt_iota(graph, length / 2 + 1), 0, 2), LT_F64);
    for (int64_t side = 0; side < 2; side++) {
        lt_node *width = lt_binary(graph, LT_FN_SUB, lt_graph_literal(graph, LT_F64, &row, edges + 2 * side), centres);
        width = lt_by_number(graph, side ? LT_FN_MAX : LT_FN_MIN, width, side ? 1 : -1);
        slopes[side] = lt_binary(graph, LT_FN_DIV, lt_binary(graph, LT_FN_SUB, bins, centres), width);
    }
    lt_node *triangles = lt_affine(graph, lt_binary(graph, LT_FN_MAX, slopes[0], slopes[1]), -1, 1);
    op->outputs[0] = lt_cast(graph, lt_by_number(graph, LT_FN_MAX, triangles, 0), dtype);
}

static const lt_operator entries[] = {
    LT_OPERATOR("BlackmanWindow", 17, 1, 1, lower_window, BLACKMAN, NULL),
    LT_OPERATOR("DFT", 17, 1, 3, lower_dft, 0, "A matrix product, so quadratic in the length; up to 65,536 points."),
    LT_OPERATOR("HammingWindow", 17, 1, 1, lower_window, HAMMING, NULL),
    LT_OPERATOR("HannWindow", 17, 1, 1, lower_window, HANN, NULL),
    LT_OPERATOR("MelWeightMatrix", 17, 5, 5, lower_mel_weight_matrix, 0, NULL),
    LT_OPERATOR("STFT", 17, 2, 4, lower_stft, 0, "A convolution, so quadratic in the frame; up to 65,536 points."),
};

const lt_family lt_family_fourier = {entries, LT_COUNT(entries)};
