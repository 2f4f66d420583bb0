#include "backends/cuda/fusion/draft.h"

#include <string.h>

#include "backends/cuda/fusion/ops.h"
#include "backends/cuda/fusion/readers.h"
#include "ops/copy/slice.h"
#include "ops/reduce/reduce.h"

static bool find_crop(const lt_node *slice, lt_crop *crop) {
    const lt_slice_attrs *attrs = slice->attrs;
    for (int axis = 0; axis < slice->shape.rank; axis++) {
        const lt_slice_axis *along = &attrs->axes[axis];
        int64_t size = slice->inputs[0]->shape.dims[axis];
        if (lt_slice_is_identity(along, size))
            continue;
        if (crop->size > 0 || along->step != 1 || along->start < 0 || along->start + along->size > size)
            return false;
        *crop = (lt_crop){along->start, along->size, .axis = axis};
    }
    return crop->size > 0 && !lt_stays_apart(slice);
}

/* Only a forward map whose precision is float16 has its overflows looked for. In a draft, each term says so itself. */
static void take_formula(const lt_node *node, lt_cuda_formula *formula) {
    lt_cuda_formula room;
    *formula = *lt_cuda_formula_of(node, &room);
    for (int i = 0; i < formula->term_count; i++)
        formula->terms[i].reports &= node->backward || node->precision == LT_F16;
}

bool lt_draft_of(const lt_node *node, lt_cuda_draft *draft) {
    bool sums = node->op == &lt_op_reduce && node->dtype == LT_F32 &&
                ((const lt_reduce_attrs *)node->attrs)->reduction <= LT_REDUCE_VARIANCE;
    bool computes = sums || node->op == &lt_op_map || node->op == &lt_op_fused_map || node->op == &lt_op_fused_sums;
    if ((!computes && node->op != &lt_op_slice) || lt_shape_elements(&node->domain) == 0)
        return false;
    *draft = (lt_cuda_draft){.formula.result_count = 1, .input_count = node->input_count};
    memcpy(draft->inputs, node->inputs, (size_t)node->input_count * sizeof(lt_node *));
    if (computes)
        take_formula(node, &draft->formula);
    return computes || find_crop(node, &draft->formula.crops[0]);
}

/* Returns the number of the operand, or the count of operands if the draft lacks it. */
static int find_operand(const lt_cuda_draft *draft, const lt_node *input, const lt_crop *crop) {
    int i = 0;
    while (i < draft->input_count &&
           (draft->inputs[i] != input || memcmp(&draft->formula.crops[i], crop, sizeof *crop) != 0))
        i++;
    return i;
}

bool lt_draft_shares(const lt_cuda_draft *draft, int input, const lt_cuda_draft *other) {
    return find_operand(other, draft->inputs[input], &draft->formula.crops[input]) < other->input_count;
}

/* These two return a value, or -1 if the draft is full. */
static int add_operand(lt_cuda_draft *draft, lt_node *input, const lt_crop *crop) {
    int i = find_operand(draft, input, crop);
    if (i == LT_MAX_INPUTS)
        return -1;
    draft->inputs[i] = input;
    draft->formula.crops[i] = *crop;
    draft->input_count += i == draft->input_count;
    return i;
}

static int add_term(lt_cuda_formula *formula, const lt_cuda_term *term) {
    int i = 0;
    while (i < formula->term_count && memcmp(&formula->terms[i], term, sizeof *term) != 0)
        i++;
    if (i == LT_FORMULA_TERMS)
        return -1;
    formula->terms[i] = *term;
    formula->term_count += i == formula->term_count;
    return LT_FIRST_TERM + i;
}

bool lt_draft_add(lt_cuda_draft *to, const lt_cuda_draft *from, const lt_node *known, int known_value,
                  uint8_t *results) {
    const lt_cuda_formula *formula = &from->formula;
    int values[LT_FIRST_TERM + LT_FORMULA_TERMS] = {0}, value = 0;
    for (int i = 0; i < from->input_count && value >= 0; i++) {
        bool is_known = from->inputs[i] == known && formula->crops[i].size == 0;
        value = values[i] = is_known ? known_value : add_operand(to, from->inputs[i], &formula->crops[i]);
    }
    for (int i = 0; i < formula->term_count && value >= 0; i++) {
        lt_cuda_term term = formula->terms[i];
        for (int k = 0; k < lt_function_arity(term.function); k++)
            term.operands[k] = (uint8_t)values[term.operands[k]];
        value = values[LT_FIRST_TERM + i] = add_term(&to->formula, &term);
    }
    for (int i = 0; i < formula->result_count; i++)
        results[i] = (uint8_t)values[formula->results[i]];
    return value >= 0;
}

int64_t lt_operand_elements(const lt_cuda_draft *draft, int input) {
    lt_shape shape = lt_cropped_shape(&draft->inputs[input]->shape, &draft->formula.crops[input]);
    return lt_shape_elements(&shape);
}

lt_node *lt_draft_emit(lt_rewrite *rewrite, const lt_cuda_draft *draft) {
    const lt_cuda_formula *formula = &draft->formula;
    lt_node *inputs[LT_MAX_INPUTS];
    for (int i = 0; i < draft->input_count; i++)
        inputs[i] = rewrite->replacement[draft->inputs[i]->id];
    lt_node *node = lt_graph_add(rewrite->to, formula->reduces ? &lt_op_fused_sums : &lt_op_fused_map, formula, inputs,
                                 draft->input_count);
    for (int i = 0; i < formula->term_count && node; i++)
        node->precision = formula->terms[i].reports ? LT_F16 : node->precision;
    return node;
}
