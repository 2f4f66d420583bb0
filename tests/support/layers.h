/* Layers as the importer lowers them: on [samples, channels, spatial...], with seeded weights that keep values near 1.
 */
#ifndef LT_TESTS_LAYERS_H
#define LT_TESTS_LAYERS_H

#include "ops/conv/conv.h"
#include "ops/copy/copy.h"
#include "ops/elementwise/map.h"
#include "ops/matmul/matmul.h"
#include "ops/reduce/reduce.h"
#include "ops/window/pool.h"
#include "ops/window/resample.h"
#include "support/literals.h"

#define ORDER(...) ((const int[]){__VA_ARGS__})

typedef struct network {
    lt_graph *graph;
    rng *random;
    lt_zone *weights; /* Holds the weights in place of a model file. NULL makes them literals. */
    bool in_memory;   /* The value of lt_port.in_memory for inputs and outputs. */
    int slots;        /* The number of slots given out so far. Make the inputs first. */
} network;

lt_node *layer_input(network *net, const lt_shape *shape);
void layer_output(network *net, lt_node *x);
lt_node *layer_weight(network *net, const lt_shape *shape, double lo, double hi);

/* A weight of the shape [channels, 1, ...] that broadcasts against `x`. */
lt_node *layer_channel_weight(network *net, const lt_node *x, double lo, double hi);

lt_node *layer_with_scalar(network *net, lt_function function, lt_node *x, double value);
lt_node *layer_relu(network *net, lt_node *x);
lt_node *layer_silu(network *net, lt_node *x);
lt_node *layer_gelu(network *net, lt_node *x);

typedef struct conv_options {
    int64_t channels;
    int64_t taps[LT_CONV_MAX_AXES];
    lt_conv_attrs attrs;
    bool bias;
} conv_options;

/* Options for a convolution with a bias, padded to keep the size at stride 1. */
conv_options same_conv(int64_t channels, int64_t taps, int64_t stride);
lt_node *layer_conv_with(network *net, lt_node *x, const conv_options *options);
lt_node *layer_conv(network *net, lt_node *x, int64_t channels, int64_t taps);

/* Doubles each spatial size, less `crop`. */
lt_node *layer_transposed_conv(network *net, lt_node *x, int64_t channels, int64_t crop);

/* A linear layer along the last axis, with the weights stored as PyTorch stores them. */
lt_node *layer_linear(network *net, lt_node *x, int64_t features);

/* These act on all the spatial axes. */
lt_node *layer_pad(network *net, lt_node *x, lt_border border, int64_t before, int64_t after);
lt_node *layer_pool(network *net, lt_node *x, lt_pooling pooling, int64_t taps, int64_t stride, int64_t pad);
lt_node *layer_resize(network *net, lt_node *x, lt_filter filter, const lt_shape *like);
lt_node *layer_global_mean(network *net, lt_node *x);

lt_node *layer_batch_norm(network *net, lt_node *x);
lt_node *layer_normalise(network *net, lt_node *x, unsigned axes);
lt_node *layer_instance_norm(network *net, lt_node *x);
lt_node *layer_group_norm(network *net, lt_node *x, int64_t groups);
lt_node *layer_softmax(network *net, lt_node *x, int axis);
lt_node *layer_squeeze_excite(network *net, lt_node *x);

lt_node *layer_channels_last(network *net, lt_node *x);
lt_node *layer_channels_first(network *net, lt_node *x);
lt_node *layer_channel_shuffle(network *net, lt_node *x, int64_t groups);

/* Moves a factor 2 from the channels to each spatial axis. */
lt_node *layer_pixel_shuffle(network *net, lt_node *x);

/* A depthwise convolution, then a layer norm and two linear layers with the channels last, added to `x`. */
lt_node *layer_convnext(network *net, lt_node *x);

/* Self-attention among the pixels, added to `x`. */
lt_node *layer_attention(network *net, lt_node *x);

#endif
