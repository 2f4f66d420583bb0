#include "backends/script/recurrent.h"

#include "ops/recurrent/gradient.h"

/* The replayer holds at most this many tensors with an element for each unit of each sample. */
#define STEP_TENSORS 24

static void describe_recurrence(const lt_node *node, lt_describer *to) {
    static const char *const cells[] = {[LT_CELL_RNN] = "rnn",
                                        [LT_CELL_GRU] = "gru",
                                        [LT_CELL_GRU_RESET_FIRST] = "gru_reset_first",
                                        [LT_CELL_LSTM] = "lstm",
                                        [LT_CELL_LSTM_COUPLED] = "lstm_coupled"};
    const lt_recurrence_attrs *r = lt_recurrence_of(node);
    to->word(to, "cell", cells[r->cell]);
    lt_describe_integer(to, "units", r->units);
    lt_describe_integer(to, "gates", lt_gate_count(r->cell));
    lt_describe_integer(to, "panel", LT_UNIT_PANEL);
    lt_describe_integer(to, "reverse", r->reverse);
}

static void describe_layer(const lt_node *node, lt_describer *to) {
    const lt_recurrent_attrs *attrs = node->attrs;
    describe_recurrence(node, to);
    for (int i = 0; i < LT_COUNT(attrs->activations); i++) {
        to->word(to, "functions", lt_gate_function_name(attrs->activations[i].function));
        lt_describe_real(to, "alphas", attrs->activations[i].alpha);
        lt_describe_real(to, "betas", attrs->activations[i].beta);
    }
    lt_describe_real(to, "clip", attrs->clip);
    lt_describe_integer(to, "mask", attrs->mask);
    lt_describe_integer(to, "vector", attrs->vector);
}

static void describe_gradient(const lt_node *node, lt_describer *to) {
    const lt_recurrent_gradient_attrs *attrs = node->attrs;
    describe_recurrence(node, to);
    lt_describe_integer(to, "keep", attrs->keep);
    lt_describe_integer(to, "reset", attrs->reset);
    lt_describe_integer(to, "through", attrs->through);
    lt_describe_integer(to, "forget", attrs->forget);
}

/* The replayer also unpacks the weights. */
static int64_t temporaries(const lt_node *node, const lt_region *region) {
    int64_t samples = region->hi[LT_BATCH_AXIS] - region->lo[LT_BATCH_AXIS];
    return 2 * lt_node_bytes(node->inputs[LT_RECURRENT_WEIGHTS]) +
           STEP_TENSORS * samples * lt_recurrence_of(node)->units * lt_dtype_bytes(node->dtype);
}

const lt_replay lt_replay_recurrent = {describe_layer, temporaries};
const lt_replay lt_replay_recurrent_gradient = {describe_gradient, temporaries};
