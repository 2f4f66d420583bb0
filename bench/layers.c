/* Times one step of typical convolutions with every algorithm, beside the cost model's estimate.
 *
 *     bench_layers [THREADS [TEXT]]     only the rows whose "layer/algorithm" contains TEXT
 *
 * A row whose name ends in "/gradient" times the gradient of the weights instead.
 *
 * The column "limit" is the rate of multiply-adds, as a share of the processor's peak. The column "direct" is the same
 * share, but counts the multiply-adds that direct sums would need. Unless the weights are small, each repeat reads
 * another copy of them, so that the caches do not already hold them, just as in a network. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/limit.h"
#include "ops/conv/conv.h"

#define SECONDS_PER_ROW 0.03
#define LIMIT_REPEATS 200000
#define LEAST_REPEATS 3
#define SMALL_WEIGHT_BYTES (2 * LT_MIB)
#define ROTATED_BYTES (64 * LT_MIB)

/* One step of a convolution. `size` has the samples, frames, rows and columns of its output. A two-dimensional layer
 * has 0 frames, and a one-dimensional one has 0 rows too. */
typedef struct layer {
    const char *name;
    int64_t size[4], inputs, outputs, taps, stride, dilation, groups;
} layer;

static const layer layers[] = {
    {"video3d.1", {1, 1, 128, 128}, 3, 16, 5, 1, 1, 1},
    {"video3d.2", {1, 1, 64, 64}, 16, 32, 3, 1, 1, 1},
    {"video3d.3", {1, 1, 64, 64}, 32, 64, 3, 1, 1, 1},
    {"towers3d.5", {1, 4, 32, 32}, 5, 16, 3, 1, 1, 1},
    {"towers3d.16", {1, 4, 32, 32}, 16, 16, 3, 1, 1, 1},
    {"towers3d.32", {1, 16, 16, 16}, 32, 32, 3, 1, 1, 1},
    {"towers3d.256", {1, 8, 16, 16}, 256, 128, 3, 1, 1, 1},
    {"towers3d.512", {16, 4, 4, 4}, 512, 64, 3, 1, 1, 1},
    {"volume.32", {1, 2, 96, 96}, 32, 32, 3, 1, 1, 1},
    {"volume.64", {1, 4, 48, 48}, 64, 64, 3, 1, 1, 1},
    {"encdec.64", {1, 0, 8, 320}, 64, 64, 5, 1, 1, 1},
    {"encdec.strip", {1, 0, 240, 4}, 64, 64, 5, 1, 1, 1},
    {"encdec.128", {1, 0, 8, 160}, 128, 128, 5, 1, 1, 1},
    {"encdec.256", {1, 0, 30, 40}, 256, 128, 5, 1, 1, 1},
    {"encdec.last", {1, 0, 8, 320}, 64, 3, 5, 1, 1, 1},
    {"tracker.wide", {1, 0, 31, 31}, 1024, 128, 3, 1, 2, 1},
    {"tracker.reduce", {1, 0, 31, 31}, 1024, 256, 1, 1, 1, 1},
    {"tracker.expand", {1, 0, 31, 31}, 256, 1024, 1, 1, 1, 1},
    {"tracker.slide", {1, 0, 25, 25}, 1024, 1024, 5, 1, 1, 1024},
    {"separator.512", {3, 0, 28, 28}, 512, 256, 3, 1, 4, 1},
    {"separator.down", {1, 0, 32, 32}, 128, 256, 4, 2, 1, 1},
    {"separator.up", {1, 0, 33, 33}, 512, 128, 2, 1, 1, 1},
    {"detector.256", {1, 0, 8, 304}, 256, 256, 3, 1, 1, 1},
    {"detector.128", {1, 0, 8, 152}, 128, 128, 3, 1, 1, 1},
    {"detector.tall", {1, 0, 24, 304}, 256, 256, 3, 1, 1, 1},
    {"detector.down", {1, 0, 20, 76}, 256, 256, 3, 2, 1, 1},
    {"separator.256", {3, 0, 28, 28}, 256, 256, 3, 1, 2, 1},
    {"detector.expand", {1, 0, 8, 304}, 64, 256, 1, 1, 1, 1},
    {"resnet.first", {1, 0, 112, 112}, 3, 64, 7, 2, 1, 1},
    {"resnet.56", {1, 0, 56, 56}, 64, 64, 3, 1, 1, 1},
    {"resnet.28", {1, 0, 28, 28}, 128, 128, 3, 1, 1, 1},
    {"resnet.14", {1, 0, 14, 14}, 256, 256, 3, 1, 1, 1},
    {"resnet.7", {1, 0, 7, 7}, 512, 512, 3, 1, 1, 1},
    {"resnet.expand", {1, 0, 7, 7}, 512, 2048, 1, 1, 1, 1},
    {"resnet.classes", {1, 0, 1, 1}, 2048, 1000, 1, 1, 1, 1},
    {"resnext.4", {1, 0, 56, 56}, 128, 128, 3, 1, 1, 32},
    {"resnext.8", {1, 0, 28, 28}, 256, 256, 3, 1, 1, 32},
    {"mobilenet.first", {1, 0, 112, 112}, 3, 16, 3, 2, 1, 1},
    {"mobilenet.depth16", {1, 0, 112, 112}, 16, 16, 3, 1, 1, 16},
    {"mobilenet.depth72", {1, 0, 56, 56}, 72, 72, 3, 1, 1, 72},
    {"mobilenet.depth672", {1, 0, 7, 7}, 672, 672, 5, 2, 1, 672},
    {"mobilenet.expand", {1, 0, 112, 112}, 16, 64, 1, 1, 1, 1},
    {"mobilenet.reduce", {1, 0, 56, 56}, 72, 24, 1, 1, 1, 1},
    {"convnext.depth", {1, 0, 56, 56}, 96, 96, 7, 1, 1, 96},
    {"convnext.expand", {1, 0, 14, 14}, 384, 1536, 1, 1, 1, 1},
    {"mask.1", {1, 0, 64, 64}, 64, 1, 1, 1, 1, 1},
    {"multiplier.2", {1, 0, 56, 56}, 32, 64, 3, 1, 1, 32},
    {"restorer.depth", {1, 0, 4, 1280}, 64, 64, 3, 1, 1, 64},
    {"cached.depth", {1, 0, 14, 14}, 128, 128, 3, 1, 1, 128},
    {"cached.expand", {1, 0, 24, 48}, 16, 64, 1, 1, 1, 1},
    {"cached.square", {1, 0, 24, 48}, 32, 32, 1, 1, 1, 1},
    {"video.depth54", {1, 2, 56, 56}, 54, 54, 3, 1, 1, 54},
    {"video.depth216", {1, 8, 14, 14}, 216, 216, 3, 1, 1, 216},
    {"video.depth_down", {1, 1, 56, 56}, 54, 54, 3, 2, 1, 54},
    {"video.expand", {1, 0, 112, 112}, 24, 54, 1, 1, 1, 1},
    {"video.reduce", {1, 0, 56, 56}, 54, 24, 1, 1, 1, 1},
    {"sound.depth", {1, 0, 0, 1024}, 512, 512, 3, 1, 8, 512},
    {"sound.3", {1, 0, 0, 2048}, 64, 64, 3, 1, 3, 1},
    {"sound.7", {1, 0, 0, 2048}, 64, 64, 7, 1, 1, 1},
    {"sound.11", {1, 0, 0, 2048}, 64, 64, 11, 1, 5, 1},
    {"sound.thin", {1, 0, 0, 4096}, 16, 16, 7, 1, 1, 1},
};

typedef struct bench {
    lt_heap heap;
    lt_graph graph; /* The graph of one row of the table. Its zone also holds the buffers. */
    lt_machine machine;
    lt_threads *threads;
    double limit; /* The peak rate of multiply-adds, on all threads together. */
} bench;

/* With one thread, this is the processor time, which other programs disturb less than the wall clock. */
static double now(const bench *b) {
    return b->machine.hardware.threads == 1 ? (double)clock() / CLOCKS_PER_SEC : lt_now();
}

static float *filled(bench *b, int64_t bytes) {
    int64_t count = lt_max(bytes, LT_KIB) / (int64_t)sizeof(float);
    float *values = LT_NEW(&b->graph.zone, float, count);
    if (!values) {
        (void)fputs("out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(i & 63) / 64 - 0.5F;
    return values;
}

static lt_view view_of(bench *b, const lt_node *node, int64_t element_bytes, int64_t copies) {
    lt_region whole = lt_region_whole(&node->shape);
    return lt_view_dense(filled(b, copies * lt_shape_elements(&node->shape) * element_bytes), &whole, element_bytes);
}

static double measure_limit(const bench *b) {
    const lt_limit_kernels *kernels = LT_TABLE_FOR(lt_limit, b->machine.hardware.isa);
    double best = INFINITY;
    for (int round = 0; round < 20; round++) {
        double start = lt_now();
        kernels->spin(LIMIT_REPEATS, 0.5F);
        best = fmin(best, lt_now() - start);
    }
    return b->machine.hardware.threads * (double)LIMIT_REPEATS * kernels->multiply_adds / best;
}

/* Builds the layer's convolution. It pads the rows and columns but not the frames, so a three-dimensional filter reads
 * three real frames. */
static lt_node *build(lt_graph *graph, const layer *l) {
    lt_shape input = {1, {l->size[0]}}, weights = {2, {l->outputs, l->inputs / l->groups}};
    lt_conv_spec spec = {.attrs.groups = l->groups, .epilogue = {.clamped = true, .high = INFINITY}};
    for (int i = l->size[1] ? 1 : l->size[2] ? 2 : 3; i < 4; i++) {
        int axis = input.rank - 1;
        int64_t taps = i == 1 ? 3 : l->taps, reach = (taps - 1) * l->dilation, pad = i == 1 ? 0 : reach / 2;
        spec.attrs.stride[axis] = l->stride;
        spec.attrs.dilation[axis] = l->dilation;
        spec.attrs.pad_before[axis] = spec.attrs.pad_after[axis] = pad;
        input.dims[input.rank++] = (l->size[i] - 1) * l->stride + reach + 1 - 2 * pad;
        weights.dims[weights.rank++] = taps;
    }
    input.dims[input.rank++] = l->inputs;
    spec.input = lt_graph_input(graph, LT_F32, &input, (lt_port){.slot = 0});
    spec.weights = lt_graph_input(graph, LT_F32, &weights, (lt_port){.slot = 1});
    spec.epilogue.bias = lt_graph_input(graph, LT_F32, &(lt_shape){1, {l->outputs}}, (lt_port){.slot = 2});
    return lt_conv(graph, &spec);
}

static lt_call call_for(bench *b, const lt_node *node, int algorithm, const lt_cost *cost) {
    return (lt_call){.node = node,
                     .machine = &b->machine,
                     .algorithm = algorithm,
                     .region = lt_region_whole(&node->domain),
                     .scratch = filled(b, cost->scratch_bytes),
                     .scratch_bytes = cost->scratch_bytes,
                     .threads = b->threads};
}

/* Returns the best time of a call. Each repeat points the view `rotating` at the next of `copies` buffers, which have
 * `bytes` each. */
static double best_seconds(const bench *b, const lt_call *call, lt_view *rotating, int64_t copies, int64_t bytes) {
    char *first = rotating->data;
    double best = INFINITY, begin = now(b);
    for (int64_t repeat = 0; repeat < LEAST_REPEATS || now(b) - begin < SECONDS_PER_ROW; repeat++) {
        rotating->data = first + repeat % copies * bytes;
        double start = now(b);
        lt_kernel_of(call->node, call->machine)->run(call, NULL);
        best = fmin(best, now(b) - start);
    }
    rotating->data = first;
    return best;
}

static void print_times(const bench *b, const char *name, const lt_call *call, const lt_cost *cost, double seconds) {
    lt_cost direct = {0};
    lt_extent_cost(call->node, &b->machine, &call->node->domain, 0, &direct);
    printf("%-36s %9.1f %8.2f %5.0f%% %5.0f%% %8lld", name, seconds * 1e6, cost->seconds / seconds,
           100 * cost->multiply_adds / seconds / b->limit, 100 * direct.multiply_adds / seconds / b->limit,
           (long long)(cost->scratch_bytes / LT_KIB));
}

static int64_t copies_of(int64_t weight_bytes) {
    return weight_bytes <= SMALL_WEIGHT_BYTES ? 1 : lt_ceil_div(ROTATED_BYTES, weight_bytes);
}

static void time_conv(bench *b, const char *name, lt_node *conv, int algorithm) {
    const lt_node *pack = conv->inputs[1];
    lt_cost cost = {0}, pack_cost = {0};
    if (!lt_extent_cost(conv, &b->machine, &conv->shape, algorithm, &cost))
        return;
    lt_extent_cost(pack, &b->machine, &pack->shape, algorithm, &pack_cost);
    int64_t bytes = pack->shape.dims[0] * pack_cost.element_bytes;
    int64_t copies = copies_of(bytes);
    lt_view weights = view_of(b, pack->inputs[0], sizeof(float), 1);
    lt_view inputs[] = {view_of(b, conv->inputs[0], sizeof(float), 1),
                        view_of(b, pack, pack_cost.element_bytes, copies),
                        view_of(b, conv->inputs[2], sizeof(float), 1)};

    lt_call call = call_for(b, conv, algorithm, &cost);
    call.inputs = inputs;
    call.output = view_of(b, conv, sizeof(float), 1);
    double seconds = best_seconds(b, &call, &inputs[1], copies, bytes);
    print_times(b, name, &call, &cost, seconds);
    call = call_for(b, pack, algorithm, &pack_cost);
    call.inputs = &weights;
    call.output = inputs[1];
    double packing = best_seconds(b, &call, &call.output, 1, bytes);
    printf(" %9.1f %8.2f\n", packing * 1e6, pack_cost.seconds / packing);
}

static void time_gradient(bench *b, const char *name, lt_node *conv, int algorithm) {
    const lt_node *sums = conv->op->grad(&b->graph, conv, conv, 1)->inputs[0]; /* Skip the reshape. */
    lt_cost cost = {0};
    if (!lt_extent_cost(sums, &b->machine, &sums->domain, algorithm, &cost))
        return;
    lt_view inputs[] = {view_of(b, sums->inputs[0], sizeof(float), 1), view_of(b, conv, sizeof(float), 1)};
    int64_t bytes = lt_node_bytes(sums), copies = copies_of(bytes);
    lt_call call = call_for(b, sums, algorithm, &cost);
    call.inputs = inputs;
    call.output = view_of(b, sums, sizeof(float), copies);
    print_times(b, name, &call, &cost, best_seconds(b, &call, &call.output, copies, bytes));
    printf("\n");
}

static void time_rows(bench *b, const char *filter) {
    printf("%-36s %9s %8s %6s %6s %8s %9s %8s\n", "layer/algorithm", "us", "est/real", "limit", "direct", "KiB",
           "pack us", "est/real");
    for (int row = 0; row < 2 * LT_COUNT(layers); row++) {
        const layer *l = &layers[row % LT_COUNT(layers)];
        bool gradient = row >= LT_COUNT(layers);
        for (int algorithm = 0; lt_cpu_backend.find_kernel(LT_OP_CONV)->algorithms[algorithm]; algorithm++) {
            char name[64];
            (void)snprintf(name, sizeof name, "%s/%s%s", l->name,
                           lt_cpu_backend.find_kernel(LT_OP_CONV)->algorithms[algorithm], gradient ? "/gradient" : "");
            if (strstr(name, filter))
                (gradient ? time_gradient : time_conv)(b, name, build(&b->graph, l), algorithm);
            lt_graph_release(&b->graph);
        }
    }
}

int main(int argc, char **argv) {
    int threads = argc > 1 ? (int)lt_clamp(strtol(argv[1], NULL, 10), 1, 1024) : 1;
    bench b = {.machine.backend = &lt_cpu_backend};
    lt_zone zone = {.heap = &b.heap};
    lt_error error = {0};
    if (lt_detect_hardware(threads, &b.machine.hardware, &error) ||
        lt_threads_start(&zone, b.machine.hardware.threads, &b.threads, &error)) {
        (void)fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }
    lt_graph_init(&b.graph, &b.heap);
    b.limit = measure_limit(&b);
    printf("%s, %d threads, limit %.1f G multiply-adds a second\n", lt_isa_name(b.machine.hardware.isa),
           b.machine.hardware.threads, b.limit / 1e9);
    time_rows(&b, argc > 2 ? argv[2] : "");
    lt_threads_stop(b.threads);
    lt_zone_release(&zone);
    return EXIT_SUCCESS;
}
