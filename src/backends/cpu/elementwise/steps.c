#include "backends/cpu/elementwise/steps.h"

#include "backends/cpu/kernels/coding.h"

/* If the term after `*last` applies `function` to the result of `*last`, and nothing else reads that result, advances
 * `*last` and returns the term. Otherwise returns NULL. */
static const lt_term *follow(const lt_expression *expression, int *last, lt_function function) {
    const lt_term *next = &expression->terms[*last + 1];
    int value = LT_FIRST_TERM + *last, reads = 0;
    if (*last + 1 == expression->term_count || next->function != function)
        return NULL;
    bool commutes = function == LT_FN_ADD || function == LT_FN_MUL;
    if (next->operands[0] != value && !(commutes && next->operands[1] == value))
        return NULL;
    for (const lt_term *term = next; term < expression->terms + expression->term_count; term++)
        reads += (term->operands[0] == value) + (term->operands[1] == value) + (term->operands[2] == value);
    if (reads > 1)
        return NULL;
    ++*last;
    return next;
}

/* The operand of a term that is not the result of the term before it. */
static uint8_t other_operand(const lt_expression *expression, const lt_term *term) {
    return term->operands[term->operands[0] == LT_FIRST_TERM + (term - expression->terms) - 1];
}

static bool join_affine(const lt_node *map, int first, lt_isa isa, lt_map_step *step) {
    static const lt_function stages[LT_AFFINE_STAGES] = {LT_FN_SUB, LT_FN_MUL, LT_FN_MUL, LT_FN_ADD};
    const lt_expression *expression = map->attrs;
    const lt_term *term = &expression->terms[first];
    if (term->dtype != LT_F32 || (term->function != LT_FN_SUB && term->function != LT_FN_MUL))
        return false;
    int last = first, stage = term->function == LT_FN_MUL, present = 1 << stage;
    *step = (lt_map_step){.operands = {term->operands[0]}};
    step->operands[1 + stage] = term->operands[1];
    while (++stage < LT_AFFINE_STAGES) {
        if ((term = follow(expression, &last, stages[stage]))) {
            step->operands[1 + stage] = other_operand(expression, term);
            present |= 1 << stage;
        }
    }
    step->last = (uint8_t)last;
    step->kernel = LT_TABLE_FOR(lt_function_kernels, isa)->affine[present];
    return step->kernel != NULL;
}

static bool join_coding(const lt_node *map, int first, lt_isa isa, lt_map_step *step) {
    const lt_coding_kernels *kernels = LT_TABLE_FOR(lt_coding_kernels, isa);
    const lt_expression *expression = map->attrs;
    const lt_term *term = &expression->terms[first], *zero, *scale, *cast;
    lt_dtype from = lt_operand_dtype(map, term);
    int last = first;
    if (term->dtype != LT_F32)
        return false;
    /* Codes that an earlier term has computed might lie in the register that the wider result overwrites. */
    if (term->function == LT_FN_CAST && lt_dtype_is_byte(from) && term->operands[0] < LT_FIRST_TERM) {
        zero = follow(expression, &last, LT_FN_SUB);
        if (!(scale = follow(expression, &last, LT_FN_MUL)))
            return false;
        step->kernel = kernels->dequantise[from == LT_I8];
    } else if (term->function == LT_FN_DIV && follow(expression, &last, LT_FN_ROUND)) {
        scale = term;
        zero = follow(expression, &last, LT_FN_ADD);
        if (!(cast = follow(expression, &last, LT_FN_CAST)) || !lt_dtype_is_byte(cast->dtype))
            return false;
        step->kernel = kernels->quantise[cast->dtype == LT_I8];
    } else {
        return false;
    }
    *step = (lt_map_step){step->kernel,
                          (uint8_t)last,
                          {term->operands[0], scale == term ? term->operands[1] : other_operand(expression, scale),
                           zero ? other_operand(expression, zero) : LT_NO_OPERAND}};
    return true;
}

bool lt_join_terms(const lt_node *map, int first, lt_isa isa, lt_map_step *step) {
    return join_coding(map, first, isa, step) || join_affine(map, first, isa, step);
}
