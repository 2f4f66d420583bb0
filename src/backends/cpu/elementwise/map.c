/* Interprets a map's expression one term at a time, over chunks of elements that stay in the L1 cache. An operand that
 * is contiguous over a chunk is read in place. Any other operand is gathered into a buffer first, and a broadcast
 * operand is gathered only once for all the chunks that repeat it. */
#include "backends/cpu/elementwise/map.h"

#include <string.h>

#include "backends/cpu/blocks.h"
#include "backends/cpu/elementwise/steps.h"
#include "backends/cpu/parallel.h"
#include "base/elements.h"
#include "ops/elementwise/expression.h"

#define CHUNK_BYTES 2048
#define LONG_ROW 64 /* For rows of this many elements, a shorter chunk costs less than gathering across their gaps. */
#define WHOLE_VECTORS 16

typedef struct job {
    const lt_call *call;
    const lt_function_kernels *kernels;
    lt_block_operand operands[LT_MAX_OPERANDS]; /* The inputs come first, and then the output. */
    int64_t element_bytes[LT_MAX_OPERANDS];
    lt_map_step steps[LT_MAX_TERMS]; /* Each is at the index of its first term. */
    int64_t chunk_elements, buffer_bytes;
} job;

typedef struct worker {
    const job *job;
    char *buffers; /* There is one buffer for each input, and then one for each register of the expression. */
} worker;

/* A chunk spans up to `steps` indices along `axis` of a block, and all of the later axes, which hold `inner` elements.
 */
typedef struct chunking {
    int axis;
    int64_t steps, inner;
    bool dense[LT_MAX_OPERANDS];
    const char *gathered[LT_MAX_INPUTS]; /* The address from which each input's buffer was last filled. */
} chunking;

static lt_function_kernel kernel_for(const lt_function_kernels *kernels, const lt_node *node, const lt_term *term) {
    lt_dtype from = lt_operand_dtype(node, term);
    if (term->function == LT_FN_CAST)
        return term->dtype == LT_F32 ? kernels->to_floats[from]
               : from == LT_F32      ? kernels->from_floats[term->dtype]
                                     : NULL;
    const lt_function_kernel *table = from == LT_F32    ? kernels->on_floats
                                      : from == LT_I32  ? kernels->on_int32
                                      : from == LT_I64  ? kernels->on_int64
                                      : from == LT_BOOL ? kernels->on_bools
                                                        : NULL;
    return table ? table[term->function] : NULL;
}

static lt_map_step step_from(const lt_node *node, int first, lt_isa isa) {
    const lt_term *term = &((const lt_expression *)node->attrs)->terms[first];
    lt_map_step step;
    if (lt_join_terms(node, first, isa, &step))
        return step;
    return (lt_map_step){kernel_for(LT_TABLE_FOR(lt_function_kernels, isa), node, term),
                         (uint8_t)first,
                         {term->operands[0], term->operands[1], term->operands[2]}};
}

/* True if the term casts between float32 and a 16-bit float. */
static bool converts(const lt_node *node, const lt_term *term) {
    lt_dtype from = lt_operand_dtype(node, term);
    return term->function == LT_FN_CAST &&
           (from == LT_F32 ? lt_dtype_is_half(term->dtype) : lt_dtype_is_half(from) && term->dtype == LT_F32);
}

static void convert(const lt_call *call, const lt_term *term, const void *const *operands, void *result,
                    int64_t count) {
    const lt_convert_kernels *kernels = LT_TABLE_FOR(lt_convert_kernels, call->machine->hardware.isa);
    const lt_expression *expression = call->node->attrs;
    /* A cast in the middle of a forward expression comes from the model, which expects infinity from an overflow. */
    bool reports = call->node->backward || term == &expression->terms[expression->term_count - 1];
    if (term->dtype == LT_F32)
        kernels->widen_rows(lt_operand_dtype(call->node, term), operands, 1, 0, count, result, 0);
    else
        kernels->narrow(&(lt_narrowing){term->dtype, reports ? call->overflowed : NULL}, operands[0], result, count);
}

static void copy_grid(const job *work, int64_t bytes, lt_grid to, lt_grid from, int64_t rows, int64_t columns) {
    if (bytes == 4) {
        work->kernels->copy_words(to, from, rows, columns);
        return;
    }
    bool dense = to.column_stride == bytes && from.column_stride == bytes;
    for (int64_t row = 0; row < rows; row++, to.data += to.row_stride, from.data += from.row_stride) {
        if (to.column_stride == 1 && from.column_stride == 0) { /* a mask with one value for each row */
            memset(to.data, *from.data, (size_t)columns);
            continue;
        }
        for (int64_t i = 0; i < (dense ? 1 : columns); i++)
            memcpy(to.data + i * to.column_stride, from.data + i * from.column_stride,
                   (size_t)(dense ? columns * bytes : bytes));
    }
}

static void repeat_bytes(char *data, int64_t filled, int64_t total) {
    for (; filled < total; filled *= 2)
        memcpy(data + filled, data, (size_t)lt_min(filled, total - filled));
}

/* Copies `steps` indices along `axis` from an input at `data` into its buffer, or from the output's buffer to `data`.
 * Each index takes `step_bytes` in the buffer. */
static void copy_chunk(const job *work, const lt_block *block, int operand, int axis, int64_t steps, int64_t step_bytes,
                       char *data, char *buffer) {
    const int64_t *stride = block->stride[operand];
    int64_t bytes = work->element_bytes[operand];
    int last = block->rank - 1;
    int64_t distinct = stride[axis] == 0 && (axis < last || bytes != 4) ? 1 : steps;
    if (axis >= last - 1) {
        lt_grid packed = {buffer, step_bytes, bytes}, strided = {data, stride[axis], stride[last]};
        bool writes = operand == block->operand_count - 1;
        copy_grid(work, bytes, writes ? strided : packed, writes ? packed : strided, axis < last ? distinct : 1,
                  axis < last ? block->size[last] : distinct);
    } else {
        int64_t size = block->size[axis + 1];
        for (int64_t i = 0; i < distinct; i++)
            copy_chunk(work, block, operand, axis + 1, size, step_bytes / size, data + i * stride[axis],
                       buffer + i * step_bytes);
    }
    repeat_bytes(buffer, distinct * step_bytes, steps * step_bytes);
}

static bool has_gaps(const job *work, const lt_block *block, int axis, int64_t inner) {
    for (int i = 0; i < block->operand_count; i++)
        if (block->stride[i][axis] > inner * work->element_bytes[i])
            return true;
    return false;
}

static void choose_chunks(const job *work, const lt_block *block, chunking *chunks) {
    int axis = block->rank - 1;
    int64_t inner = 1;
    for (int i = 0; i < block->operand_count; i++)
        chunks->dense[i] = block->size[axis] == 1 || block->stride[i][axis] == work->element_bytes[i];
    while (axis > 0 && block->size[axis - 1] > 1) {
        int64_t larger = inner * block->size[axis];
        if (2 * larger > work->chunk_elements || (larger >= LONG_ROW && has_gaps(work, block, axis - 1, larger)))
            break;
        inner = larger;
        axis--;
        for (int i = 0; i < block->operand_count; i++)
            chunks->dense[i] &= block->stride[i][axis] == inner * work->element_bytes[i];
    }
    int64_t steps = work->chunk_elements / inner;
    if (steps < block->size[axis] && steps > WHOLE_VECTORS)
        steps -= steps % WHOLE_VECTORS;
    chunks->axis = axis;
    chunks->inner = inner;
    chunks->steps = steps;
}

static void evaluate(const worker *self, const void **values, char *output, int64_t count) {
    const lt_node *node = self->job->call->node;
    const lt_expression *expression = node->attrs;
    for (int i = 0; i < expression->term_count; i++) {
        const lt_map_step *step = &self->job->steps[i];
        const void *operands[LT_STEP_OPERANDS];
        for (int k = 0; k < LT_STEP_OPERANDS; k++)
            operands[k] = values[step->operands[k]];
        i = step->last;
        const lt_term *term = &expression->terms[i];
        char *result = self->buffers + (node->input_count + term->buffer) * self->job->buffer_bytes;
        if (i == expression->term_count - 1)
            result = output;
        if (step->kernel)
            step->kernel(operands, result, count);
        else if (converts(node, term))
            convert(self->job->call, term, operands, result, count);
        else
            lt_apply(term->function, lt_operand_dtype(node, term), term->dtype, operands, result, count);
        values[LT_FIRST_TERM + i] = result;
    }
}

/* No chunk is longer than an earlier one that starts at the same address, so an equal address means that the buffer
 * already holds the operand. */
static void run_chunk(const worker *self, const lt_block *block, chunking *chunks, int64_t start) {
    const job *work = self->job;
    const lt_expression *expression = work->call->node->attrs;
    int axis = chunks->axis, output = block->operand_count - 1;
    int64_t steps = lt_min(chunks->steps, block->size[axis] - start);
    const void *values[LT_NO_OPERAND + 1];
    values[LT_NO_OPERAND] = NULL;
    for (int i = 0; i < output; i++) {
        char *data = block->data[i] + start * block->stride[i][axis], *buffer = self->buffers + i * work->buffer_bytes;
        values[i] = chunks->dense[i] ? data : buffer;
        if (!chunks->dense[i] && chunks->gathered[i] != data) {
            copy_chunk(work, block, i, axis, steps, chunks->inner * work->element_bytes[i], data, buffer);
            chunks->gathered[i] = data;
        }
    }
    char *data = block->data[output] + start * block->stride[output][axis];
    char *buffer = self->buffers + (output + expression->terms[expression->term_count - 1].buffer) * work->buffer_bytes;
    evaluate(self, values, chunks->dense[output] ? data : buffer, steps * chunks->inner);
    if (!chunks->dense[output])
        copy_chunk(work, block, output, axis, steps, chunks->inner * work->element_bytes[output], data, buffer);
}

static void run_block(void *context, lt_block *block) {
    const worker *self = context;
    chunking chunks = {0};
    choose_chunks(self->job, block, &chunks);
    int64_t index[LT_MAX_RANK] = {0};
    do {
        for (int64_t start = 0; start < block->size[chunks.axis]; start += chunks.steps)
            run_chunk(self, block, &chunks, start);
    } while (lt_block_next(block, chunks.axis, index));
}

static int64_t buffer_count(const lt_node *node) {
    return node->input_count + ((const lt_expression *)node->attrs)->buffer_count;
}

static void run_part(void *context, const lt_region *part, int thread) {
    const job *work = context;
    const lt_node *node = work->call->node;
    worker self = {work, (char *)work->call->scratch + thread * buffer_count(node) * work->buffer_bytes};
    lt_for_blocks(part, work->operands, node->input_count + 1, run_block, &self);
}

static int64_t widest_bytes(const lt_node *node) {
    const lt_expression *expression = node->attrs;
    int64_t widest = 1;
    for (int i = 0; i < node->input_count; i++)
        widest = lt_max(widest, lt_dtype_bytes(node->inputs[i]->dtype));
    for (int i = 0; i < expression->term_count; i++)
        widest = lt_max(widest, lt_dtype_bytes(expression->terms[i].dtype));
    return widest;
}

static int64_t buffer_bytes(int64_t elements, int64_t widest) {
    return lt_min(CHUNK_BYTES, lt_round_up(elements * widest, LT_ALIGNMENT));
}

double lt_function_seconds(lt_function function, const lt_machine *machine) {
    static const double nanoseconds_per_vector[LT_FN_COUNT] = {
        [LT_FN_CAST] = 1,         [LT_FN_SQRT] = 1.5, [LT_FN_EXP] = 2.2,    [LT_FN_LOG] = 6,      [LT_FN_SIGMOID] = 3,
        [LT_FN_TANH] = 3.7,       [LT_FN_ERF] = 5.6,  [LT_FN_SOFTPLUS] = 6, [LT_FN_SWISH] = 2.4,  [LT_FN_GELU] = 3.2,
        [LT_FN_HARD_SWISH] = 0.6, [LT_FN_DIV] = 0.8,  [LT_FN_POW] = 16,     [LT_FN_SELECT] = 0.8, [LT_FN_EXPM1] = 2.2,
        [LT_FN_SIN] = 4.5,        [LT_FN_COS] = 4.5};
    double listed = nanoseconds_per_vector[function];
    return 1e-9 * (listed > 0 ? listed : 0.45) * lt_vector_share(machine);
}

static double term_nanoseconds(const lt_node *node, const lt_term *term, const lt_machine *machine) {
    lt_function function = term->function;
    if (converts(node, term))
        return 1e9 * lt_function_seconds(LT_FN_ADD, machine);
    if (!kernel_for(&lt_function_kernels_scalar, node, term))
        return (function >= LT_FN_EXP && function <= LT_FN_GELU) || function == LT_FN_POW ? 13 : 3;
    return 1e9 * lt_function_seconds(function, machine);
}

/* True if an input has one value for each row of the output, and so has to be broadcast along the row. */
static bool is_per_row(const lt_node *node, int input) {
    const lt_shape *shape = &node->inputs[input]->shape;
    int last = shape->rank - 1;
    return last > 0 && shape->dims[last] == 1 && node->shape.dims[last] > 1 && shape->dims[last - 1] > 1;
}

static double work_seconds(const lt_node *node, const lt_machine *machine, const lt_shape *extent) {
    const lt_expression *expression = node->attrs;
    double per_element = 0.17, per_row = 0, rows = 1;
    for (int i = 0; i < expression->term_count; i++) {
        per_element += term_nanoseconds(node, &expression->terms[i], machine);
        lt_map_step step;
        if (lt_join_terms(node, i, machine->hardware.isa, &step))
            i = step.last; /* Its first term hides the others. */
    }
    for (int i = 0; i < node->input_count; i++)
        per_row += is_per_row(node, i) ? 0.8 : 0;
    for (int axis = 0; axis < extent->rank - 1; axis++)
        rows *= (double)extent->dims[axis];
    double columns = extent->rank ? (double)extent->dims[extent->rank - 1] : 1;
    return 1e-9 * (rows * (per_row + columns * per_element) + 30 * node->input_count);
}

static bool map_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                     lt_cost *cost) {
    (void)algorithm;
    int64_t elements = lt_shape_elements(extent);
    double seconds = work_seconds(node, machine, extent);
    cost->seconds = lt_call_seconds(machine, seconds) + lt_cut_rows_seconds(machine, &node->domain, extent);
    cost->scratch_bytes =
        lt_call_threads(machine, seconds) * buffer_count(node) * buffer_bytes(elements, widest_bytes(node));
    return true;
}

static lt_status map_run(const lt_call *call, lt_error *error) {
    (void)error;
    const lt_node *node = call->node;
    const lt_expression *expression = node->attrs;
    lt_shape extent = lt_region_extent(&call->region);
    int64_t elements = lt_shape_elements(&extent), widest = widest_bytes(node);
    job work;
    work.call = call;
    work.kernels = LT_TABLE_FOR(lt_function_kernels, call->machine->hardware.isa);
    work.buffer_bytes = buffer_bytes(elements, widest);
    work.chunk_elements = work.buffer_bytes / widest;
    for (int i = 0; i < node->input_count; i++) {
        work.operands[i] = (lt_block_operand){&call->inputs[i], lt_unit_axes(&node->inputs[i]->shape)};
        work.element_bytes[i] = lt_dtype_bytes(node->inputs[i]->dtype);
    }
    work.operands[node->input_count] = (lt_block_operand){&call->output, 0};
    work.element_bytes[node->input_count] = lt_dtype_bytes(node->dtype);
    for (int i = 0; i < expression->term_count; i = work.steps[i].last + 1)
        work.steps[i] = step_from(node, i, call->machine->hardware.isa);
    int64_t parts = lt_part_count(call, work_seconds(node, call->machine, &extent));
    lt_for_parts(call->threads, &call->region, LT_ALL_AXES, parts, run_part, &work);
    return LT_OK;
}

const lt_kernel lt_cpu_map = {.cost = map_cost, .run = map_run};
