/* Times the first card through lowtide's own kernels and libraries, and prints its profile as JSON. With --small it
 * takes sizes that an emulated card can do, and that are too small to say anything of a real one. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/backend.h"
#include "backends/cuda/device/device.h"
#include "backends/cuda/kernels/copy/copy.h"
#include "backends/cuda/products/products.h"
#include "base/system.h"
#include "formats/json_writer.h"
#include "ops/conv/conv.h"

#define LEAST_SECONDS 0.2
#define FILLER 0x3c /* Every type reads a run of these bytes as a small number. Zeros would draw less power. */

static lt_heap heap;
static lt_error error;
static lt_cuda_device *card;
static lt_machine machine;

static void require(lt_status status) {
    if (status != LT_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(EXIT_FAILURE);
    }
}

#define DRIVE(call, ...) require(LT_CU(&card->driver, &error, call, __VA_ARGS__))

static char *filled_memory(int64_t bytes) {
    lt_cu_address address;
    DRIVE(cuMemAlloc_v2, &address, (size_t)bytes);
    DRIVE(cuMemsetD8Async, address, FILLER, (size_t)bytes, card->stream);
    return lt_cu_pointer_to(address);
}

/* The first round, of one call, compiles and plans. */
static double seconds_of(void (*queue)(const lt_call *call), const lt_call *call) {
    for (int calls = 1;; calls *= 2) {
        double start = lt_now();
        for (int i = 0; i < calls; i++)
            queue(call);
        DRIVE(cuStreamSynchronize, card->stream);
        double seconds = lt_now() - start;
        if (calls > 1 && seconds >= LEAST_SECONDS)
            return seconds / calls;
    }
}

/* ---- Products ---- */

static void queue_kernel(const lt_call *call) {
    require(lt_kernel_of(call->node, &machine)->run(call, &error));
}

static lt_view view_for(const lt_node *node) {
    lt_region whole = lt_region_whole(&node->shape);
    lt_cost cost = {.element_bytes = lt_dtype_bytes(node->dtype)};
    if (node->op->packs)
        lt_extent_cost(node, &machine, &node->shape, 0, &cost);
    return lt_view_dense(filled_memory(lt_shape_elements(&node->shape) * cost.element_bytes), &whole,
                         cost.element_bytes);
}

/* Times a 3x3 convolution, and gives its multiply-adds. */
static double convolution_seconds(int64_t side, int64_t channels, lt_dtype dtype, int algorithm,
                                  double *multiply_adds) {
    lt_graph graph;
    lt_graph_init(&graph, &heap);
    lt_conv_spec spec = {
        lt_graph_input(&graph, dtype, &(lt_shape){4, {2, side, side, channels}}, (lt_port){0}),
        lt_graph_input(&graph, LT_F32, &(lt_shape){4, {channels, channels, 3, 3}}, (lt_port){.slot = 1}),
        .attrs = {1, {1, 1}, {1, 1}, {1, 1}, {1, 1}}};
    lt_node *conv = lt_conv(&graph, &spec);
    require(lt_graph_status(&graph, &error));
    conv->dtype = conv->inputs[1]->dtype = dtype;
    lt_cost cost;
    lt_extent_cost(conv, &machine, &conv->shape, algorithm, &cost);
    lt_view inputs[] = {view_for(conv->inputs[0]), view_for(conv->inputs[1])};
    lt_call call = {conv,
                    &machine,
                    algorithm,
                    lt_region_whole(&conv->shape),
                    inputs,
                    view_for(conv),
                    .scratch = filled_memory(cost.scratch_bytes + 1),
                    .scratch_bytes = cost.scratch_bytes};
    double seconds = seconds_of(queue_kernel, &call);
    void *blocks[] = {inputs[0].data, inputs[1].data, call.output.data, call.scratch};
    for (int i = 0; i < LT_COUNT(blocks); i++)
        DRIVE(cuMemFree_v2, lt_cu_address_of(blocks[i]));
    lt_graph_release(&graph);
    *multiply_adds = cost.multiply_adds;
    return seconds;
}

static double multiply_adds_per_second(lt_cuda_math math, bool small) {
    card->tf32 = math == LT_CUDA_TF32;
    lt_dtype dtype = math != LT_CUDA_HALF ? LT_F32 : card->profile.capability >= 80 ? LT_BF16 : LT_F16;
    int algorithm = math == LT_CUDA_PLAIN ? LT_CUDA_BY_PLAIN_KERNEL : LT_CUDA_BY_LIBRARY;
    double multiply_adds,
        seconds = convolution_seconds(small ? 8 : 256, small ? 16 : 128, dtype, algorithm, &multiply_adds);
    return multiply_adds / seconds;
}

/* ---- Copies. Their calls have one axis of bytes, and the first input is the source. ---- */

static void queue_copy(const lt_call *call) {
    require(lt_cuda_copy_region(call, &call->region, &call->output, LT_U8, call->inputs, LT_U8, &error));
}

static void queue_upload(const lt_call *call) {
    DRIVE(cuMemcpyHtoDAsync_v2, lt_cu_address_of(call->output.data), call->inputs->data, (size_t)call->region.hi[0],
          card->stream);
}

static double copy_seconds(int64_t bytes, bool from_host) {
    const lt_space *space = from_host ? &card->pinned_space : &card->card_space;
    lt_resizable_block source = {0};
    if (!space->resize(space, &heap, &source, bytes))
        require(lt_out_of_memory(&error));
    lt_region region = {1, {0}, {bytes}};
    lt_view from = lt_view_dense(source.memory, &region, 1);
    lt_call call = {&(lt_node){0}, &machine, 0,
                    region,        &from,    .output = lt_view_dense(filled_memory(bytes), &region, 1)};
    double seconds = seconds_of(from_host ? queue_upload : queue_copy, &call);
    DRIVE(cuMemFree_v2, lt_cu_address_of(call.output.data));
    space->resize(space, &heap, &source, 0);
    return seconds;
}

/* ---- The profile ---- */

static int print(void *stream, const char *text, size_t length) {
    return fwrite(text, 1, length, stream) != length;
}

static void put_speeds(lt_json_writer *json, bool small) {
    static const char *const keys[LT_CUDA_MATHS] = {"plain_multiply_adds_per_second", "fp32_multiply_adds_per_second",
                                                    "tf32_multiply_adds_per_second", "half_multiply_adds_per_second"};
    int64_t bytes = small ? 64 * LT_KIB : 256 * LT_MIB;
    double unused, call_seconds = convolution_seconds(4, 16, LT_F16, LT_CUDA_BY_LIBRARY, &unused);
    lt_json_put_integer(json, "launch_nanoseconds", (int64_t)(1e9 * copy_seconds(LT_KIB, false)));
    lt_json_put_integer(json, "library_call_nanoseconds", (int64_t)(1e9 * call_seconds));
    lt_json_put_integer(json, "bytes_per_second", (int64_t)(2 * (double)bytes / copy_seconds(bytes, false)));
    lt_json_put_integer(json, "link_bytes_per_second", (int64_t)((double)bytes / copy_seconds(bytes, true)));
    for (lt_cuda_math math = 0; math < LT_CUDA_MATHS; math++)
        lt_json_put_integer(json, keys[math], (int64_t)multiply_adds_per_second(math, small));
}

int main(int argc, char **argv) {
    require(lt_cuda_open(&(lt_device_options){0}, &heap, &machine.backend, &error));
    card = lt_cuda_device_of(&machine);
    require(lt_cuda_enter(card, &error));
    lt_writer out = lt_callback_writer(print, stdout, "cannot print the profile", LT_STACK_BUFFER(1024), &error);
    lt_json_writer json = {&out, .spaced = true};
    lt_json_begin(&json, NULL, '{');
    lt_json_put_string(&json, "name", card->profile.name);
    lt_json_put_integer(&json, "capability", card->profile.capability);
    lt_json_put_integer(&json, "multiprocessors", card->profile.multiprocessors);
    lt_json_put_integer(&json, "memory_bytes", card->profile.memory_bytes);
    put_speeds(&json, argc > 1 && strcmp(argv[1], "--small") == 0);
    lt_json_end(&json, '}');
    lt_json_end_line(&json);
    require(lt_writer_flush(&out));
    lt_cuda_leave(card);
    machine.backend->close(machine.backend);
    return EXIT_SUCCESS;
}
