/* What every backend may rely on about a packing node: which columns its blocks hold, and which attributes it has. */
#include "ops/conv/integer_product.h"
#include "support/pass_check.h"
#include "support/product_cases.h"

/* `starts` has the first column of each block, and then the number of columns. */
static void check_blocks(fixture *f, int64_t groups, int64_t channels, const int64_t *starts, int64_t blocks) {
    conv_layer layer = same_layer(2, 4, 3, channels, channels);
    layer.groups = groups;
    lt_conv_spec spec = spec_for(f, &layer);
    const lt_node *conv = lt_conv(&f->graph, &spec), *pack = conv->inputs[1];
    assert_true(lt_shape_equal(&pack->shape, SHAPE(blocks)));
    for (int64_t block = 0; block < blocks; block++) {
        lt_region need, region = lt_region_whole(&conv->shape);
        pack->op->needs(pack, &(lt_region){1, {block}, {block + 1}}, 0, &need);
        assert_int_equal(need.lo[0], starts[block]);
        assert_int_equal(need.hi[0], starts[block + 1]);
        for (region.lo[3] = starts[block]; region.lo[3] < starts[block + 1]; region.lo[3]++) {
            region.hi[3] = region.lo[3] + 1;
            conv->op->needs(conv, &region, 1, &need);
            assert_int_equal(need.lo[0], block);
            assert_int_equal(need.hi[0], block + 1);
        }
    }
}

static void each_wide_group_starts_a_block(void **state) {
    check_blocks(*state, 1, 33, (int64_t[]){0, 16, 32, 33}, 3);
    check_blocks(*state, 2, 20, (int64_t[]){0, 16, 20, 36, 40}, 4);
    check_blocks(*state, 3, 7, (int64_t[]){0, 7, 14, 21}, 3);
}

static void narrow_groups_share_blocks(void **state) {
    check_blocks(*state, 20, 1, (int64_t[]){0, 16, 20}, 2);
    check_blocks(*state, 3, 6, (int64_t[]){0, 16, 18}, 2);
}

/* The packing nodes have no padding, so the products themselves must check it. */
static void negative_padding_is_refused(void **state) {
    fixture *f = *state;
    conv_layer layer = same_layer(1, 8, 1, 2, 2);
    lt_conv_spec spec = spec_for(f, &layer);
    spec.attrs.pad_after[0] = -1;
    assert_not_built(&f->graph, lt_conv(&f->graph, &spec), "no negative padding");

    const int8_t zeros[16] = {0};
    lt_integer_spec codes = {.input = lt_graph_literal(&f->graph, LT_I8, &spec.input->shape, zeros),
                             .weights = lt_graph_literal(&f->graph, LT_I8, &spec.weights->shape, zeros),
                             .conv = spec.attrs,
                             .dtype = LT_I32};
    assert_not_built(&f->graph, lt_integer_product(&f->graph, &codes), "no negative padding");
}

/* Two convolutions that differ only in padding have equal packing nodes. Even so they must not be merged, and each must
 * end up with a packing node of its own. */
static void convolutions_that_differ_only_in_padding_are_not_merged(void **state) {
    bench *b = *state;
    const float taps[] = {1, 2, 3};
    lt_conv_spec spec = {.input = layer_input(&b->net, SHAPE(1, 8, 1)),
                         .weights = lt_graph_literal(&b->graph, LT_F32, SHAPE(1, 1, 3), taps),
                         .attrs = {.groups = 1, .stride = {1}, .dilation = {1}, .pad_before = {2}}};
    layer_output(&b->net, lt_conv(&b->graph, &spec));
    spec.attrs.pad_before[0] = 0;
    spec.attrs.pad_after[0] = 2;
    optimise_checked(b, lt_conv(&b->graph, &spec));
    assert_int_equal(count_ops(&b->result, &lt_op_conv), 2);
    assert_ptr_not_equal(nth_op(&b->result, &lt_op_conv, 0)->inputs[1], nth_op(&b->result, &lt_op_conv, 1)->inputs[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        graph_test(each_wide_group_starts_a_block),
        graph_test(narrow_groups_share_blocks),
        graph_test(negative_padding_is_refused),
        pass_test(convolutions_that_differ_only_in_padding_are_not_merged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
