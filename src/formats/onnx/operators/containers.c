/* The operators on sequences and optional values. They only edit lists, so a position has to be known, or be read back,
 * before the model is lowered further. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/lowering/sequence.h"
#include "formats/onnx/lowering/sweep.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"

/* NULL if the node is refused. */
static const lt_sequence *sequence_input(lt_operation *op) {
    const lt_sequence *sequence = lt_sequence_of(op->lowering, op->inputs[0]);
    return LT_REQUIRE(op, sequence && !sequence->absent, "input 0 must be a sequence") ? sequence : NULL;
}

static lt_node *as_item(lt_operation *op, lt_node *x) {
    return x && !lt_sequence_of(op->lowering, x) ? x : lt_refuse(op, "an item of a sequence must be a tensor");
}

/* One of `places` positions in a sequence, by default the last. Returns -1 if the lowering stops. */
static int position_input(lt_operation *op, int input, int count, int places) {
    int64_t position = lt_int_input(op, "the position", input, places - 1);
    if (lt_stopped(op) || !LT_REQUIRE(op, position >= -count && position < places,
                                      "position %" PRId64 " is out of range for %d tensors", position, count))
        return -1;
    return (int)(position < 0 ? position + count : position);
}

static void lower_construct(lt_operation *op) {
    lt_sequence *sequence;
    if (op->input_count == 0)
        lt_attr_ignore(op, "dtype");
    op->outputs[0] = lt_new_sequence(op->lowering, op->input_count, &sequence);
    for (int i = 0; op->outputs[0] && i < op->input_count; i++)
        sequence->items[i] = as_item(op, op->inputs[i]);
}

static void lower_length(lt_operation *op) {
    const lt_sequence *sequence = sequence_input(op);
    if (sequence)
        op->outputs[0] = lt_scalar(op->graph, LT_I64, sequence->count);
}

enum { AT, ERASE, INSERT };

static void lower_at_position(lt_operation *op) {
    const lt_sequence *sequence = sequence_input(op);
    bool inserts = op->entry->variant == INSERT;
    lt_node *item = inserts ? as_item(op, op->inputs[1]) : NULL;
    int position = sequence ? position_input(op, 1 + inserts, sequence->count, sequence->count + inserts) : -1;
    if (position >= 0)
        op->outputs[0] = op->entry->variant == AT ? lt_sequence_item(op->lowering, sequence, position)
                                                  : lt_edited_sequence(op->lowering, sequence, position, item);
}

static void lower_concat(lt_operation *op) {
    const lt_sequence *sequence = sequence_input(op);
    if (!sequence || !LT_REQUIRE(op, sequence->count > 0, "the sequence is empty") ||
        !LT_REQUIRE(op, lt_attr_present(op, "axis"), "axis is missing"))
        return;
    bool stacks = lt_attr_flag(op, "new_axis", false);
    int axis = lt_checked_axis(op, lt_attr_int(op, "axis", 0), sequence->items[0]->shape.rank + stacks);
    if (axis >= 0)
        op->outputs[0] = lt_joined_sequence(op->lowering, sequence, axis, stacks);
}

/* A scalar `split` is the size of every part but the last, and a vector lists the sizes. */
static void lower_split(lt_operation *op) {
    lt_node *x = op->inputs[0], *split = lt_operand(op, 1);
    lt_list sizes = lt_list_argument(op, "split", 1);
    int axis = lt_checked_axis(op, lt_attr_int(op, "axis", 0), x->shape.rank);
    bool keeps_axis = lt_attr_flag(op, "keepdims", true) || split, listed = split && split->shape.rank > 0;
    int64_t each = sizes.count && !listed ? sizes.values[0] : 1, start = 0;
    if (axis < 0 || !LT_REQUIRE(op, each > 0, "split is %" PRId64 ", but must be positive", each))
        return;
    int64_t total = x->shape.dims[axis], count = listed ? sizes.count : total / each + (total % each != 0);
    lt_sequence *sequence;
    op->outputs[0] = lt_new_sequence(op->lowering, count, &sequence);
    int done = 0;
    for (; op->outputs[0] && done < count; done++) {
        int64_t size = listed ? sizes.values[done] : lt_min(each, total - start);
        if (size < 0 || size > total - start)
            break;
        lt_node *part = lt_slice_along(op->graph, x, axis, (lt_slice_axis){size, start, 1});
        sequence->items[done] = keeps_axis ? part : lt_drop_axes(op->graph, part, 1U << axis);
        start += size;
    }
    if (done < count || start < total)
        lt_refuse(op, "the parts do not add up to the %" PRId64 " elements along axis %d", total, axis);
}

/* Each call of the body gets one item of every input that is a sequence, and the other inputs whole. */
static void start_calls(lt_operation *op, const lt_onnx_graph *body, int count) {
    lt_frame **link = &op->progress->frames;
    for (int item = 0; item < count && (*link = lt_frame_start(op->lowering, body, op->frame)); item++) {
        for (int i = 0; i < op->input_count; i++) {
            const lt_sequence *sequence = lt_sequence_of(op->lowering, op->inputs[i]);
            if (!LT_REQUIRE(op, !sequence || sequence->count == count, "its sequences differ in length"))
                return;
            (*link)->values[i] =
                (lt_value){sequence ? lt_sequence_item(op->lowering, sequence, item) : op->inputs[i], true};
        }
        link = &(*link)->next;
    }
}

static void lower_map(lt_operation *op) {
    const lt_sequence *first = sequence_input(op);
    const lt_onnx_graph *body = lt_attr_graph(op, "body");
    if (!first || !body ||
        !LT_REQUIRE(op, body->input_count == op->input_count && body->output_count >= op->output_count,
                    "its body's inputs and outputs do not match its own"))
        return;
    if (!op->progress->frames)
        start_calls(op, body, first->count);
    if (!lt_advance_frames(op))
        return;
    for (int i = 0; i < op->output_count; i++) {
        lt_sequence *results;
        op->outputs[i] = lt_new_sequence(op->lowering, first->count, &results);
        lt_frame *call = op->progress->frames;
        for (int item = 0; op->outputs[i] && call; call = call->next)
            results->items[item++] = as_item(op, lt_frame_output(op->lowering, call, i).tensor);
    }
}

enum { MAKE, TEST, TAKE };

static void lower_optional(lt_operation *op) {
    lt_node *x = lt_operand(op, 0);
    const lt_sequence *sequence = lt_sequence_of(op->lowering, x);
    bool present = x && !(sequence && sequence->absent);
    if (op->entry->variant == TEST)
        x = lt_scalar(op->graph, LT_BOOL, present);
    else if (op->entry->variant == TAKE && !present)
        x = lt_refuse(op, "the optional value is absent");
    else if (!x)
        x = lt_absent_value(op->lowering);
    lt_attr_ignore(op, "type");
    op->outputs[0] = x;
}

static const lt_operator entries[] = {
    LT_OPERATOR("ConcatFromSequence", 11, 1, 1, lower_concat, 0, NULL),
    LT_OPERATOR("Optional", 15, 0, 1, lower_optional, MAKE, NULL),
    LT_OPERATOR("OptionalGetElement", 15, 1, 1, lower_optional, TAKE, NULL),
    LT_OPERATOR("OptionalHasElement", 15, 0, 1, lower_optional, TEST, NULL),
    LT_OPERATOR("SequenceAt", 11, 2, 2, lower_at_position, AT, NULL),
    LT_OPERATOR("SequenceConstruct", 11, 1, LT_ANY_COUNT, lower_construct, 0, NULL),
    LT_OPERATOR("SequenceEmpty", 11, 0, 0, lower_construct, 0, NULL),
    LT_OPERATOR("SequenceErase", 11, 1, 2, lower_at_position, ERASE, NULL),
    LT_OPERATOR("SequenceInsert", 11, 2, 3, lower_at_position, INSERT, NULL),
    LT_OPERATOR("SequenceLength", 11, 1, 1, lower_length, 0, NULL),
    LT_OPERATOR("SequenceMap", 17, 1, LT_ANY_COUNT, lower_map, 0, NULL),
    LT_OPERATOR("SplitToSequence", 11, 1, 2, lower_split, 0, NULL),
};

const lt_family lt_family_containers = {entries, LT_COUNT(entries)};
