/* Conv, ConvTranspose and Col2Im. They transpose to channels last and back; a pass cancels those transposes between
 * layers. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/window.h"
#include "ops/compose.h"
#include "ops/conv/transposed.h"
#include "ops/window/fold.h"

enum { FORWARD, TRANSPOSED };

typedef struct layer {
    lt_sliding sliding;
    int64_t groups;
    lt_shape output; /* channels first */
    lt_conv_spec spec;
} layer;

static bool read_channels(lt_operation *op, layer *self) {
    const lt_node *x = op->inputs[0], *weights = op->inputs[1], *bias = lt_operand(op, 2);
    const int64_t *dims = weights->shape.dims;
    int64_t groups = self->groups = lt_attr_int(op, "group", 1);
    if (!LT_REQUIRE(op, groups > 0 && groups <= LT_MAX_ELEMENTS && dims[0] % groups == 0,
                    "the weights %s do not divide into %" PRId64 " groups", LT_SHAPE_OF(weights), groups))
        return false;
    bool transposed = op->entry->variant == TRANSPOSED;
    int64_t in_all_groups = lt_capped_product(dims[1], groups), takes = transposed ? dims[0] : in_all_groups;
    self->output = x->shape;
    self->output.dims[1] = transposed ? in_all_groups : dims[0];
    return LT_REQUIRE(op, x->shape.dims[1] == takes,
                      "the input %s has %" PRId64 " channels, but the weights %s take %" PRId64, LT_SHAPE_OF(x),
                      x->shape.dims[1], LT_SHAPE_OF(weights), takes) &&
           (!bias || lt_require_vector(op, bias, "the bias", self->output.dims[1], "output channels"));
}

static bool read_layer(lt_operation *op, layer *self) {
    const lt_node *x = op->inputs[0], *weights = op->inputs[1];
    int rank = x->shape.rank;
    *self = (layer){0};
    if (!lt_require_rank(op, weights, "the weight tensor", 3, 2 + LT_CONV_MAX_AXES) ||
        !lt_require_rank(op, x, "the input", weights->shape.rank, weights->shape.rank) || !read_channels(op, self) ||
        !lt_sliding_read(op, rank - 2, weights->shape.dims + 2, &self->sliding))
        return false;
    lt_node *input = self->spec.input = lt_move_axis(op->graph, lt_real_operand(op, 0), 1, rank - 1);
    self->spec.weights = lt_cast_like(op->graph, lt_real_operand(op, 1), input);
    self->spec.epilogue.bias = lt_operand(op, 2) ? lt_cast_like(op->graph, lt_real_operand(op, 2), input) : NULL;
    self->spec.attrs.groups = self->groups;
    return !lt_stopped(op);
}

/* An empty input leaves nothing to sum, so every element of the output is the bias. */
static lt_node *bias_alone(lt_graph *graph, layer *self) {
    lt_node *bias = self->spec.epilogue.bias;
    for (int i = 0; i < self->sliding.count; i++)
        self->output.dims[2 + i] = self->sliding.axes[i].size;
    if (!bias)
        return lt_filled(graph, LT_F32, &self->output, 0);
    return lt_broadcast(graph, lt_laid_along(graph, bias, 1, self->output.rank), &self->output);
}

static bool sums_nothing(const layer *self) {
    return lt_shape_elements(&self->spec.input->shape) == 0 || self->output.dims[1] == 0;
}

static lt_node *convolve(lt_graph *graph, layer *self) {
    if (sums_nothing(self))
        return bias_alone(graph, self);
    lt_sliding_as_conv(&self->sliding, &self->spec.attrs);
    return lt_move_axis(graph, lt_conv(graph, &self->spec), self->sliding.count + 1, 1);
}

static void lower_conv(lt_operation *op) {
    layer self;
    if (read_layer(op, &self) && lt_sliding_place(op, op->inputs[0]->shape.dims + 2, false, &self.sliding))
        lt_give(op, convolve(op->graph, &self));
}

/* Sets each window's size, and its pad_before to the first position that the output keeps. */
static bool place_transposed(lt_operation *op, lt_sliding *sliding) {
    lt_list wanted = lt_list_argument(op, "output_shape", LT_NO_INPUT);
    int64_t extra[LT_MAX_RANK];
    int count = sliding->count;
    /* Some converters put the samples and channels in output_shape too. */
    if (!lt_sliding_list(op, "output_padding", count, 0, extra) ||
        !LT_REQUIRE(op, wanted.count == 0 || wanted.count == count || wanted.count == count + 2,
                    "output_shape has %d values, but the input has %d spatial axes", wanted.count, count))
        return false;
    for (int i = 0; i < count; i++) {
        lt_window *window = &sliding->axes[i];
        int64_t size = op->inputs[0]->shape.dims[2 + i], spread = lt_capped_product(size, window->stride);
        int64_t full = spread - window->stride + lt_window_span(window) + extra[i];
        bool automatic = wanted.count || sliding->auto_pad >= LT_PAD_SAME_UPPER;
        window->size = wanted.count ? wanted.values[wanted.count - count + i]
                       : automatic  ? spread
                                    : full - window->pad_before - window->pad_after;
        if (size == 0)
            window->size = lt_max(window->size, 0);
        if (!LT_REQUIRE(op, window->size >= (size > 0) && window->size <= LT_MAX_ELEMENTS,
                        "the output would have the size %" PRId64 " along spatial axis %d", window->size, i))
            return false;
        /* An output_shape that is larger than the full output adds positions at the end, as output_padding does. */
        if (automatic)
            lt_sliding_split_padding(sliding->auto_pad, lt_max(full - window->size, 0), window);
    }
    return true;
}

static lt_node *convolve_transposed(lt_graph *graph, layer *self) {
    if (sums_nothing(self))
        return bias_alone(graph, self);
    int64_t sizes[LT_CONV_MAX_AXES];
    lt_sliding_as_conv(&self->sliding, &self->spec.attrs);
    for (int i = 0; i < self->sliding.count; i++)
        sizes[i] = self->sliding.axes[i].size;
    return lt_move_axis(graph, lt_conv_transposed(graph, &self->spec, sizes), self->sliding.count + 1, 1);
}

static void lower_conv_transpose(lt_operation *op) {
    layer self;
    if (read_layer(op, &self) && place_transposed(op, &self.sliding))
        lt_give(op, convolve_transposed(op->graph, &self));
}

/* Gives the shapes of the image, of a block, and of the grid of blocks. */
static bool read_blocks(lt_operation *op, lt_sliding *sliding, lt_shape *image, lt_shape *block, lt_shape *grid) {
    const lt_node *x = op->inputs[0];
    if (!lt_require_rank(op, x, "the input", 3, 3) || !lt_shape_input(op, 1, image) || !lt_shape_input(op, 2, block) ||
        !LT_REQUIRE(op, image->rank == block->rank && image->rank > 0 && image->rank <= LT_CONV_MAX_AXES,
                    "image_shape and block_shape must both have 1 to %d values", LT_CONV_MAX_AXES) ||
        !lt_sliding_read(op, image->rank, block->dims, sliding) || !lt_sliding_place(op, image->dims, false, sliding))
        return false;
    grid->rank = image->rank;
    for (int i = 0; i < grid->rank; i++)
        grid->dims[i] = sliding->axes[i].size;
    bool fits = lt_shape_valid(grid) && x->shape.dims[2] == lt_shape_elements(grid);
    return LT_REQUIRE(op, fits && x->shape.dims[1] % lt_shape_elements(block) == 0,
                      "the input %s does not hold %s blocks of %s", LT_SHAPE_OF(x), lt_shape_text(grid).text,
                      lt_shape_text(block).text);
}

/* The blocks are added up along one axis after another. */
static void lower_col2im(lt_operation *op) {
    lt_graph *graph = op->graph;
    const lt_shape *input = &op->inputs[0]->shape;
    lt_sliding sliding;
    lt_shape image, block, grid;
    if (!read_blocks(op, &sliding, &image, &block, &grid))
        return;
    lt_shape output = {2 + image.rank, {input->dims[0], input->dims[1] / lt_shape_elements(&block)}};
    for (int i = 0; i < image.rank; i++)
        output.dims[2 + i] = sliding.axes[i].size = image.dims[i];
    if (lt_shape_elements(input) == 0) {
        lt_give(op, lt_filled(graph, op->inputs[0]->dtype, &output, 0));
        return;
    }
    lt_node *x = lt_regroup(graph, lt_widened(graph, op->inputs[0]), 2, 3, grid.rank, grid.dims);
    x = lt_regroup(graph, x, 0, 2, 2, (int64_t[]){output.dims[0] * output.dims[1], lt_shape_elements(&block)});
    x = lt_regroup(graph, x, 1, 2, block.rank, block.dims);
    for (int i = 0; i < image.rank; i++)
        x = lt_fold(graph, x, 1, 1 + image.rank, &sliding.axes[i]);
    lt_give(op, lt_reshape(graph, x, &output));
}

static const lt_operator entries[] = {
    LT_OPERATOR("Col2Im", 18, 3, 3, lower_col2im, 0, "One to three spatial axes; floating-point types."),
    LT_OPERATOR("Conv", 1, 2, 3, lower_conv, FORWARD, "One to three spatial axes."),
    LT_OPERATOR("ConvTranspose", 1, 2, 3, lower_conv_transpose, TRANSPOSED, "One to three spatial axes."),
};

const lt_family lt_family_convolution = {entries, LT_COUNT(entries)};
