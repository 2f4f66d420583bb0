/* NVIDIA's own cuDNN, which plans without a card if it is told about one, accepts lowtide's descriptions of the
 * convolutions in convolutions.txt. It finds engines for them within the workspace that lowtide allows. */
#include <stdio.h>
#include <string.h>

#include "backends/cuda/products/engines.h"
#include "ops/conv/geometry.h"
#include "support/testing.h"

enum {
    CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR = 38,
    CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION = 2702,
    CUDNN_TYPE_CHAR = 24
};

#define MOST_LAYERS 512
/* LOWTIDE_TEST_PERCENT=2000 asks about every layer, in every form and type, for every card. */
#define USUAL_QUESTIONS 1500

typedef struct layer {
    int line;
    lt_product product;
    lt_region input, output;
} layer;

static const struct card {
    int capability, multiprocessors, shared_bytes, threads;
} cards[] = {{89, 24, 101376, 1536},
             {90, 132, 232448, 2048},
             {75, 40, 65536, 1024},
             {80, 108, 166912, 2048},
             {120, 36, 101376, 1536}};

/* A whole tensor is plain or has a bias and a residual. A strip has its padding on one side only. */
enum form { PLAIN, FUSED, STRIP, FILTER_GRADIENT, FORMS };
static const char *const form_names[] = {"plain", "fused", "strip", "filter gradient"};

static const struct arithmetic {
    const char *name;
    lt_dtype dtype;
    bool tf32;
} arithmetics[] = {{"bf16", LT_BF16, false}, {"fp16", LT_F16, false}, {"TF32", LT_F32, true}, {"fp32", LT_F32, false}};

static lt_cudnn cudnn;
static layer layers[MOST_LAYERS];
static int layer_count;

static void read_layer(const char *text, layer *l) {
    long long samples, groups, inputs, outputs, numbers[5][3];
    int used = 0;
    assert_int_equal(sscanf(text, "%lld %lld %lld %lld%n", &samples, &groups, &inputs, &outputs, &used), 4);
    for (int i = 0; i < 5; i++)
        assert_int_equal(
            sscanf(text += used, "%lldx%lldx%lld%n", &numbers[i][0], &numbers[i][1], &numbers[i][2], &used), 3);
    lt_conv_attrs attrs = {.groups = groups};
    lt_shape input = {5, {samples, [4] = groups * inputs}}, weights = {5, {groups * outputs, inputs}}, output;
    for (int axis = 0; axis < 3; axis++) {
        input.dims[axis + 1] = numbers[0][axis];
        weights.dims[axis + 2] = numbers[1][axis];
        attrs.stride[axis] = numbers[2][axis];
        attrs.dilation[axis] = numbers[3][axis];
        attrs.pad_before[axis] = attrs.pad_after[axis] = numbers[4][axis];
    }
    assert_int_equal(lt_conv_output_shape(&attrs, &input, &weights, &output, NULL), LT_OK);
    lt_conv_geometry(&attrs, &weights, &l->product);
    l->input = lt_region_whole(&input);
    l->output = lt_region_whole(&output);
}

static void read_layers(void) {
    FILE *file = fopen(SOURCE_ROOT "/tests/cuda/convolutions.txt", "r");
    assert_non_null(file);
    char text[256];
    for (int line = 1; fgets(text, sizeof text, file) && layer_count < MOST_LAYERS; line++)
        if (text[0] != '#') {
            layers[layer_count].line = line;
            read_layer(text, &layers[layer_count++]);
        }
    fclose(file);
}

/* Returns false if this release of cuDNN cannot be told about a card. */
static bool describe_card(const struct card *card) {
    char json[1024];
    snprintf(json, sizeof json,
             "{\"deviceVer\":%d,\"multiProcessorCount\":%d,\"maxSharedMemoryPerBlockOptin\":%d,\"maxThreadsPerSM\":%d,"
             "\"warpSize\":32,\"maxSharedMemoryPerBlock\":49152,\"reservedSharedMemoryPerBlock\":1024,"
             "\"oversizedSharedMemoryPerBlock\":0,\"maxRegistersPerSM\":65536,\"regsPerBlock\":65536,"
             "\"maxCtasPerSM\":16,\"maxThreadsPerBlock\":1024,\"maxGridSize\":[2147483647,65535,65535],"
             "\"maxBlockSize\":[1024,1024,64],\"smClockRateKHz\":2000000,\"memClockRateKHz\":8000000,"
             "\"l2CacheSize\":25165824,\"totalGlobalMem\":8589934592,\"pciDeviceId\":0,\"cudaDeviceId\":0,"
             "\"isTccDriver\":0,\"supportCoopLaunch\":1,\"driverVer\":13000,\"deviceName\":\"described\"}",
             10 * card->capability, card->multiprocessors, card->shared_bytes, card->threads);
    const lt_cudnn_calls *calls = &cudnn.calls;
    if (cudnn.card)
        calls->cudnnBackendDestroyDescriptor(cudnn.card);
    return calls->cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &cudnn.card) == 0 &&
           calls->cudnnBackendSetAttribute(cudnn.card, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                           (int64_t)strlen(json), json) == 0 &&
           calls->cudnnBackendFinalize(cudnn.card) == 0;
}

static lt_conv_problem problem_for(const lt_cuda_device *device, const layer *l, enum form form, lt_dtype dtype) {
    lt_region input = l->input, output = l->output;
    int axis = output.hi[1] > 1 ? 1 : output.hi[2] > 1 ? 2 : 3;
    if (form == STRIP) {
        input.hi[0] = output.hi[0] = 1;
        output.hi[axis] = lt_ceil_div(output.hi[axis], 4);
    }
    for (axis = 1; axis < 4; axis++) {
        const lt_product_axis *window = &l->product.axis[axis];
        input.hi[axis] = lt_min(input.hi[axis], lt_product_source(window, output.hi[axis] - 1, window->taps - 1) + 1);
    }
    lt_conv_tensor result = form == FILTER_GRADIENT ? LT_CONV_W : LT_CONV_Y;
    lt_conv_problem problem = lt_conv_problem_of(device, &l->product, &input, &output, result, dtype);
    problem.tensors = form == FUSED ? LT_CONV_BIAS + 1 + l->line % 2 : problem.tensors;
    return problem;
}

typedef struct tally {
    int questions, unplanned;
    double work, work_on_tensor_cores; /* The multiply-adds of the problems that should use those. */
} tally;

static void ask(const struct card *card, const layer *l, enum form form, const struct arithmetic *arithmetic,
                tally *t) {
    if (arithmetic->dtype == LT_BF16 && card->capability < 80)
        return;
    lt_cuda_device device = {.profile.capability = card->capability, .tf32 = arithmetic->tf32};
    lt_conv_problem problem = problem_for(&device, l, form, arithmetic->dtype);
    lt_cudnn_plan plan = {0};
    lt_error error;
    if (lt_cudnn_next_plan(&cudnn, &problem, &plan, &error) != LT_OK)
        fail_msg("line %d, %s: %s", l->line, form_names[form], error.message);
    bool fast = plan.descriptor && plan.uses_tensor_cores;
    assert_true(problem.tensor_cores || !fast);
    /* For a few channels, cuDNN's heuristics rightly prefer other engines. */
    bool should_be_fast = problem.tensor_cores && problem.inputs >= 8 && problem.outputs >= 8;
    if (!plan.descriptor)
        print_message("sm_%d, line %d, %s, %s: no engine\n", card->capability, l->line, form_names[form],
                      arithmetic->name);
    t->questions++;
    t->unplanned += !plan.descriptor;
    t->work += should_be_fast * lt_conv_multiply_adds(&problem);
    t->work_on_tensor_cores += (should_be_fast && fast) * lt_conv_multiply_adds(&problem);
    lt_cudnn_release_plan(&cudnn, &plan);
}

static void every_layer_has_an_engine(void **state) {
    (void)state;
    if (lt_cudnn_load(&cudnn, NULL) != LT_OK || !describe_card(cards))
        skip();
    read_layers();
    int all = layer_count * FORMS * LT_COUNT(arithmetics);
    double share = (double)case_count(USUAL_QUESTIONS) / (all * LT_COUNT(cards));
    rng random = {1};
    for (const struct card *card = cards; card < cards + LT_COUNT(cards); card++) {
        assert_true(describe_card(card));
        tally t = {0};
        for (int i = 0; i < all; i++)
            if (random_chance(&random, share))
                ask(card, &layers[i % layer_count], i / layer_count % FORMS, &arithmetics[i / layer_count / FORMS], &t);
        print_message("sm_%d: %d of %d have an engine, and %.1f%% of the wide layers' work is on tensor cores\n",
                      card->capability, t.questions - t.unplanned, t.questions, 100 * t.work_on_tensor_cores / t.work);
        assert_true(t.unplanned <= t.questions / 100);
        assert_true(t.work_on_tensor_cores >= 0.9 * t.work);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_layer_has_an_engine)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
