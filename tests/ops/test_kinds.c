/* Every kind of primitive has exactly one descriptor, and the backends' tables agree with the list of kinds. */
#include "backends/cpu/backend.h"
#include "backends/script/backend.h"
#include "ops/attention/gradient.h"
#include "ops/conv/conv.h"
#include "ops/conv/double_conv.h"
#include "ops/conv/filter_gradient.h"
#include "ops/conv/integer_product.h"
#include "ops/copy/copy.h"
#include "ops/detection/detection.h"
#include "ops/elementwise/check.h"
#include "ops/elementwise/iota.h"
#include "ops/elementwise/map.h"
#include "ops/elementwise/random.h"
#include "ops/foreign/custom_gradient.h"
#include "ops/foreign/foreign.h"
#include "ops/index/index.h"
#include "ops/matmul/double_matmul.h"
#include "ops/matmul/matmul.h"
#include "ops/recurrent/gradient.h"
#include "ops/reduce/reduce.h"
#include "ops/window/spread.h"
#include "support/testing.h"

static const lt_op *const descriptors[LT_OP_COMMON_KINDS] = {
    [LT_OP_SOURCE] = &lt_op_source,
    [LT_OP_CONV] = &lt_op_conv,
    [LT_OP_PACK_FILTERS] = &lt_op_pack_filters,
    [LT_OP_FILTER_GRADIENT] = &lt_op_filter_gradient,
    [LT_OP_INTEGER_PRODUCT] = &lt_op_integer_product,
    [LT_OP_PACK_INTEGERS] = &lt_op_pack_integers,
    [LT_OP_DOUBLE_CONV] = &lt_op_double_conv,
    [LT_OP_MATMUL] = &lt_op_matmul,
    [LT_OP_PACK_MATRIX] = &lt_op_pack_matrix,
    [LT_OP_DOUBLE_MATMUL] = &lt_op_double_matmul,
    [LT_OP_ATTENTION] = &lt_op_attention,
    [LT_OP_ATTENTION_GRADIENT] = &lt_op_attention_gradient,
    [LT_OP_MAP] = &lt_op_map,
    [LT_OP_RANDOM] = &lt_op_random,
    [LT_OP_IOTA] = &lt_op_iota,
    [LT_OP_TYPE_CHECK] = &lt_op_type_check,
    [LT_OP_RANGE_CHECK] = &lt_op_range_check,
    [LT_OP_REDUCE] = &lt_op_reduce,
    [LT_OP_CUMULATIVE_SUM] = &lt_op_cumulative_sum,
    [LT_OP_RECURRENT] = &lt_op_recurrent,
    [LT_OP_RECURRENT_GRADIENT] = &lt_op_recurrent_gradient,
    [LT_OP_POOL] = &lt_op_pool,
    [LT_OP_MAX_POOL_GRADIENT] = &lt_op_max_pool_gradient,
    [LT_OP_RESAMPLE] = &lt_op_resample,
    [LT_OP_SPREAD] = &lt_op_spread,
    [LT_OP_RESHAPE] = &lt_op_reshape,
    [LT_OP_DETACH] = &lt_op_detach,
    [LT_OP_TRANSPOSE] = &lt_op_transpose,
    [LT_OP_SLICE] = &lt_op_slice,
    [LT_OP_UNSLICE] = &lt_op_unslice,
    [LT_OP_CONCAT] = &lt_op_concat,
    [LT_OP_GATHER] = &lt_op_gather,
    [LT_OP_SCATTER] = &lt_op_scatter,
    [LT_OP_TOP_INDICES] = &lt_op_top_indices,
    [LT_OP_TRUE_POSITIONS] = &lt_op_true_positions,
    [LT_OP_ROI_ALIGN] = &lt_op_roi_align,
    [LT_OP_ROI_ALIGN_GRADIENT] = &lt_op_roi_align_gradient,
    [LT_OP_SUPPRESS] = &lt_op_suppress,
    [LT_OP_FOREIGN] = &lt_op_foreign,
    [LT_OP_CUSTOM_GRADIENT] = &lt_op_custom_gradient,
};

static void every_kind_has_its_descriptor(void **state) {
    (void)state;
    for (int kind = 0; kind < LT_OP_COMMON_KINDS; kind++) {
        if (!descriptors[kind])
            fail_msg("kind %d is missing from this test's list of descriptors", kind);
        assert_int_equal(descriptors[kind]->kind, kind);
        assert_non_null(descriptors[kind]->infer);

        /* Reports, scripts and the naive evaluator tell primitives apart by name. */
        for (int other = 0; other < kind; other++)
            assert_string_not_equal(descriptors[kind]->name, descriptors[other]->name);
    }
}

static void the_cpu_computes_every_kind(void **state) {
    (void)state;
    assert_null(lt_cpu_backend.find_kernel(LT_OP_SOURCE));
    for (int kind = LT_OP_SOURCE + 1; kind < LT_OP_COMMON_KINDS; kind++) {
        const lt_kernel *kernel = lt_cpu_backend.find_kernel((lt_op_kind)kind);
        if (!kernel || !kernel->cost || !kernel->run)
            fail_msg("the CPU has no complete kernel for kind %d", kind);
    }
}

static void a_script_takes_the_kinds_that_can_be_replayed(void **state) {
    (void)state;
    static const bool refused[LT_OP_COMMON_KINDS] = {
        [LT_OP_SOURCE] = true,     [LT_OP_INTEGER_PRODUCT] = true, [LT_OP_PACK_INTEGERS] = true,
        [LT_OP_TYPE_CHECK] = true, [LT_OP_DETACH] = true,          [LT_OP_TRUE_POSITIONS] = true,
        [LT_OP_SUPPRESS] = true,   [LT_OP_CUSTOM_GRADIENT] = true,
    };
    for (int kind = 0; kind < LT_OP_COMMON_KINDS; kind++)
        if (refused[kind] != (lt_script_backend.find_kernel((lt_op_kind)kind) == NULL))
            fail_msg("the script backend %s kind %d", refused[kind] ? "takes" : "refuses", kind);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_has_its_descriptor),
        cmocka_unit_test(the_cpu_computes_every_kind),
        cmocka_unit_test(a_script_takes_the_kinds_that_can_be_replayed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
