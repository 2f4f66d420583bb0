#include "backends/cuda/kernels/formula/code.h"

#include "backends/cuda/kernels/common/calls.h"
#include "base/writer.h"
#include "ops/reduce/reduce.h"

/* It runs at every step, so it does without printf. All its numbers are below 100. */
static void put_number(lt_writer *out, int number) {
    const char digits[] = {(char)('0' + number / 10), (char)('0' + number % 10)};
    lt_put_bytes(out, digits + (number < 10), 2 - (number < 10));
}

static void put_texts(lt_writer *out, const char *const *texts) {
    for (; *texts; texts++)
        lt_put_text(out, *texts);
}

#define PUT(out, ...) put_texts(out, (const char *const[]){__VA_ARGS__, NULL})

static void put_value(lt_writer *out, int value) {
    lt_put_text(out, value < LT_FIRST_TERM ? "x" : "t");
    put_number(out, value < LT_FIRST_TERM ? value : value - LT_FIRST_TERM);
}

/* As on the CPU, only float32 is computed in its own type. */
static lt_dtype computed_type(lt_function function, lt_dtype operands) {
    if (lt_dtype_is_float(operands) || (function >= LT_FN_SQRT && function <= LT_FN_GELU))
        return operands == LT_F32 ? LT_F32 : LT_F64;
    return operands == LT_U64 ? LT_U64 : LT_I64;
}

static void put_call(lt_writer *out, const lt_cuda_term *term, lt_dtype operands) {
    lt_dtype computed = computed_type(term->function, operands);
    if (term->function == LT_FN_NOT && operands == LT_BOOL)
        lt_put_text(out, "!(");
    else
        PUT(out, lt_dtype_is_float(computed) ? "reals::" : "integers::", lt_function_name(term->function), "(");
    for (int i = 0; i < lt_function_arity(term->function); i++) {
        PUT(out, i ? ", cast<" : "cast<", lt_cuda_type_name(computed), ">(");
        put_value(out, term->operands[i]);
        lt_put_text(out, ")");
    }
    lt_put_text(out, ")");
}

static void put_select(lt_writer *out, const lt_cuda_term *term) {
    const char *const after[] = {".bits ? ", " : ", ""};
    for (int i = 0; i < LT_COUNT(after); i++) {
        put_value(out, term->operands[i]);
        lt_put_text(out, after[i]);
    }
}

static void put_term(lt_writer *out, const lt_node *node, const lt_cuda_formula *formula, int number) {
    const lt_cuda_term *term = &formula->terms[number];
    lt_put_text(out, " const auto ");
    put_value(out, LT_FIRST_TERM + number);
    PUT(out, term->reports ? " = narrow<" : " = cast<", lt_cuda_type_name(term->dtype), ">(");
    if (term->function == LT_FN_CAST)
        put_value(out, term->operands[0]);
    else if (term->function == LT_FN_SELECT)
        put_select(out, term);
    else
        put_call(out, term, lt_formula_dtype(formula, node->inputs, term->operands[0]));
    lt_put_text(out, term->reports ? ", a.reporter);" : ");");
}

static void put_input(lt_writer *out, const lt_node *node, const lt_cuda_formula *formula, int input) {
    lt_shape shape = lt_cropped_shape(&node->inputs[input]->shape, &formula->crops[input]);
    bool steady = formula->reduces && node->input_count > 1;
    for (int axis = 0; axis < shape.rank; axis++)
        steady &= !(formula->axes >> axis & 1) || shape.dims[axis] == 1;
    lt_put_text(out, " X(");
    put_number(out, input);
    PUT(out, ", ", lt_cuda_type_name(node->inputs[input]->dtype), steady ? ", true)" : ", false)");
}

static void put_result(lt_writer *out, const lt_node *node, const lt_cuda_formula *formula, int number) {
    lt_reduction reduction = formula->reductions[number];
    lt_dtype dtype = lt_formula_dtype(formula, node->inputs, formula->results[number]);
    lt_put_text(out, " X(");
    put_number(out, number);
    PUT(out, ", ", lt_cuda_type_name(formula->reduces && lt_dtype_widens(dtype) ? LT_F32 : dtype), ", ");
    put_value(out, formula->results[number]);
    lt_put_text(out, reduction <= LT_REDUCE_MEAN       ? ", sum)"
                     : reduction == LT_REDUCE_VARIANCE ? ", variance)"
                     : reduction == LT_REDUCE_PRODUCT  ? ", product)"
                                                       : ", extreme)");
}

/* The text stays in the writer's buffer, which is never full. */
static int refuse_text(void *user, const char *text, size_t length) {
    (void)user, (void)text, (void)length;
    return 1;
}

const char *lt_cuda_write_code(const lt_node *node, const lt_cuda_formula *formula, const char *more,
                               lt_cuda_code *code) {
    lt_writer out = lt_callback_writer(refuse_text, NULL, "", (lt_buffer){code->text, sizeof code->text}, NULL);
    lt_put_text(&out, "#define INPUTS ");
    put_number(&out, node->input_count);
    lt_put_text(&out, "\n#define EACH_INPUT(X)");
    for (int i = 0; i < node->input_count; i++)
        put_input(&out, node, formula, i);
    lt_put_text(&out, "\n#define TERMS");
    for (int i = 0; i < formula->term_count; i++)
        put_term(&out, node, formula, i);
    lt_put_text(&out, "\n#define EACH_RESULT(X)");
    for (int i = 0; i < formula->result_count; i++)
        put_result(&out, node, formula, i);
    PUT(&out, "\n", more);
    lt_put_repeated(&out, 0, 1);
    return out.status == LT_OK ? (const char *)code->text : "#error The formula is too long.";
}

lt_cuda_view lt_cuda_at_index(const lt_cuda_view *view, int rank, int axis, int64_t index) {
    lt_cuda_view fixed = *view;
    lt_cuda_shift(&fixed, axis, index);
    lt_cuda_broadcast(&fixed, axis);
    int order[LT_MAX_RANK];
    for (int i = 0; i < rank - 1; i++)
        order[i] = i + (i >= axis);
    return lt_cuda_permuted(&fixed, rank - 1, order);
}

lt_cuda_view lt_cuda_operand(const lt_call *call, const lt_cuda_formula *formula, int input, const lt_region *region) {
    const lt_crop *crop = &formula->crops[input];
    lt_cuda_view view = lt_cuda_input(call, input);
    if (crop->drops) {
        view = lt_cuda_at_index(&view, region->rank + 1, crop->axis, crop->start);
    } else if (crop->size > 0) {
        lt_cuda_shift(&view, crop->axis, crop->start);
        if (crop->size == 1)
            lt_cuda_broadcast(&view, crop->axis);
    }
    lt_cuda_shift_to(&view, region);
    return view;
}
