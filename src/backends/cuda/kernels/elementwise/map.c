/* Writes a map's expression as CUDA C, and launches it. The text depends on no size and on no value. */
#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/elementwise/arguments.h"
#include "backends/cuda/kernels/elementwise/elementwise.h"
#include "base/writer.h"
#include "ops/elementwise/expression.h"

#define SETTINGS_BYTES 4096 /* A term takes under 120 bytes, and an input under 20. */
#define MOST_WIDE_INPUTS 6  /* More inputs than this, of eight lanes each, would take too many registers. */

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

static void put_call(lt_writer *out, const lt_node *node, const lt_term *term) {
    lt_dtype operands = lt_operand_dtype(node, term), computed = computed_type(term->function, operands);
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

static void put_select(lt_writer *out, const lt_term *term) {
    const char *const after[] = {".bits ? ", " : ", ""};
    for (int i = 0; i < LT_COUNT(after); i++) {
        put_value(out, term->operands[i]);
        lt_put_text(out, after[i]);
    }
}

static void put_term(lt_writer *out, const lt_node *node, int number) {
    const lt_expression *expression = node->attrs;
    const lt_term *term = &expression->terms[number];
    /* A cast in the middle of a forward expression comes from the model, which expects infinity from an overflow. */
    bool reports = term->function == LT_FN_CAST && term->dtype == LT_F16 &&
                   (node->backward || number == expression->term_count - 1);
    lt_put_text(out, " const auto ");
    put_value(out, LT_FIRST_TERM + number);
    PUT(out, reports ? " = narrow<" : " = cast<", lt_cuda_type_name(term->dtype), ">(");
    if (term->function == LT_FN_CAST)
        put_value(out, term->operands[0]);
    else if (term->function == LT_FN_SELECT)
        put_select(out, term);
    else
        put_call(out, node, term);
    lt_put_text(out, reports ? ", a.reporter);" : ");");
}

/* A thread takes enough elements to make a whole word of a 16-bit operand. */
static int most_lanes(const lt_node *node) {
    bool is_narrow = lt_dtype_bytes(node->dtype) <= 2, is_wide = lt_dtype_bytes(node->dtype) == 8;
    for (int i = 0; i < node->input_count; i++) {
        is_narrow |= lt_dtype_bytes(node->inputs[i]->dtype) <= 2;
        is_wide |= lt_dtype_bytes(node->inputs[i]->dtype) == 8;
    }
    return is_narrow && !is_wide && node->input_count <= MOST_WIDE_INPUTS ? 2 * LT_CUDA_QUAD : LT_CUDA_QUAD;
}

static void put_settings(lt_writer *out, const lt_node *node) {
    const lt_expression *expression = node->attrs;
    PUT(out, "#define RESULT ", lt_cuda_type_name(node->dtype), "\n#define INPUTS ");
    put_number(out, node->input_count);
    lt_put_text(out, "\n#define LANES ");
    put_number(out, most_lanes(node));
    lt_put_text(out, "\n#define EACH_INPUT(X)");
    for (int i = 0; i < node->input_count; i++) {
        lt_put_text(out, " X(");
        put_number(out, i);
        PUT(out, ", ", lt_cuda_type_name(node->inputs[i]->dtype), ")");
    }
    lt_put_text(out, "\n#define TERMS");
    for (int i = 0; i < expression->term_count; i++)
        put_term(out, node, i);
    lt_put_text(out, " const auto result = ");
    put_value(out, LT_FIRST_TERM + expression->term_count - 1);
    lt_put_bytes(out, ";", sizeof ";");
}

/* The settings stay in the writer's buffer, which is never full. */
static int refuse_bytes(void *user, const char *text, size_t length) {
    (void)user, (void)text, (void)length;
    return 1;
}

static lt_status map_run(const lt_call *call, lt_error *error) {
    const lt_node *node = call->node;
    lt_buffer settings = LT_STACK_BUFFER(SETTINGS_BYTES);
    lt_writer out = lt_callback_writer(refuse_bytes, NULL, "a map's expression is too long", settings, error);
    put_settings(&out, node);
    LT_TRY(out.status);

    lt_cuda_map_arguments a = {.reporter = lt_cuda_reporter_of(call), .views = {lt_cuda_output_in_region(call)}};
    int count = 1 + node->input_count;
    for (int i = 1; i < count; i++)
        a.views[i] = lt_cuda_input_in_region(call, i - 1);
    lt_shape extent = lt_region_extent(&call->region), folded = lt_cuda_fold(&extent, a.views, count);
    a.box = lt_cuda_box_of(&folded, lt_cuda_unbroken_lanes(&folded, a.views, count, most_lanes(node)));
    return lt_cuda_launch_threads(call, &(lt_cuda_entry){"elementwise/map.cu", "map", settings.memory}, a.box.count, &a,
                                  error);
}

LT_CUDA_KERNEL(lt_cuda_map, lt_cuda_one_pass, map_run);
