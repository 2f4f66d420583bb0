#include "backends/cpu/reduce/reduce_block.h"

#define BAND_ROWS 256 /* A pass down some columns takes this many rows, so that the next pass finds them in cache. */
#define ROW_PIECE (INT64_C(1) << 20)
#define LINE_FLOATS 16
#define FEW_ROWS 8
#define ENOUGH_ROWS 16
#define SHORT_GROUP 64

enum { TERMS, ACCUMULATORS };

static bool is_reduced(const lt_block *block, int axis) {
    return block->stride[ACCUMULATORS][axis] == 0;
}

static int64_t accumulator_step(const lt_block *block, int axis) {
    return block->stride[ACCUMULATORS][axis] / (int64_t)sizeof(lt_accumulator);
}

static int64_t term_step(const lt_block_reducer *reducing, const lt_block *block, int axis) {
    return block->stride[TERMS][axis] / lt_dtype_bytes(reducing->stored_type);
}

static void merge(const lt_block_reducer *reducing, lt_accumulator *into, int64_t step, const lt_accumulator *from,
                  int64_t count) {
    lt_merge_accumulators(reducing->reducer, into, step, from, count, into->count);
}

static void reduce_one_by_one(const lt_block_reducer *reducing, lt_block *block) {
    int last = block->rank - 1;
    int64_t stride = block->stride[TERMS][last], step = accumulator_step(block, last), index[LT_MAX_RANK] = {0};
    bool numbered = step == 0 && lt_reduction_finds_index(reducing->reducer.reduction);
    do {
        for (int64_t done = 0; done < block->size[last]; done += LT_ACCUMULATOR_BATCH) {
            int64_t count = lt_min(block->size[last] - done, LT_ACCUMULATOR_BATCH);
            lt_accumulator batch[LT_ACCUMULATOR_BATCH];
            lt_accumulate_each((lt_reducer){reducing->reducer.reduction, reducing->stored_type},
                               block->data[TERMS] + done * stride, stride, count, batch);
            for (int64_t i = 0; numbered && i < count; i++)
                batch[i].detail.integer = i;
            merge(reducing, (lt_accumulator *)block->data[ACCUMULATORS] + done * step, step, batch, count);
        }
    } while (lt_block_next(block, last, index));
}

static void reduce_rows(const lt_block_reducer *reducing, lt_block *block) {
    int last = block->rank - 1, across = last - 1;
    int64_t step = accumulator_step(block, across), index[LT_MAX_RANK] = {0};
    int64_t piece = reducing->stored_type == LT_F32 ? ROW_PIECE : LT_LONGEST_HALF_ROW;
    lt_term_matrix all = {NULL, reducing->stored_type, block->size[across], block->size[last],
                          term_step(reducing, block, across)};
    do {
        all.data = block->data[TERMS];
        for (int64_t row = 0; row < block->size[across]; row += LT_ACCUMULATOR_BATCH) {
            for (int64_t column = 0; column < block->size[last]; column += piece) {
                lt_term_matrix terms = lt_term_submatrix(all, row, LT_ACCUMULATOR_BATCH, column, piece);
                lt_accumulator batch[LT_ACCUMULATOR_BATCH],
                    *into = (lt_accumulator *)block->data[ACCUMULATORS] + row * step;
                bool fresh = step == 1 && into->count == 0;
                reducing->kernels->of_rows(reducing->reducer.reduction, terms, fresh ? into : batch);
                if (!fresh)
                    merge(reducing, into, step, batch, terms.rows);
            }
        }
    } while (lt_block_next(block, across, index));
}

/* Column c belongs to accumulators[c / group % outputs * step]. */
typedef struct column_owners {
    lt_accumulator *accumulators;
    int64_t group, outputs, step;
} column_owners;

static void merge_columns(const lt_block_reducer *reducing, const column_owners *owners, int64_t column,
                          const lt_accumulator *batch, int64_t count) {
    bool grouped = owners->group > 1;
    int64_t output = column / owners->group % owners->outputs;
    int64_t run = grouped ? owners->group - column % owners->group : owners->outputs - output;
    for (int64_t done = 0; done < count; done += run, run = grouped ? owners->group : owners->outputs) {
        merge(reducing, owners->accumulators + output * owners->step, grouped ? 0 : owners->step, batch + done,
              lt_min(run, count - done));
        output = grouped && output + 1 < owners->outputs ? output + 1 : 0;
    }
}

static void reduce_bands(const lt_block_reducer *reducing, lt_term_matrix terms, const column_owners *owners) {
    bool one_to_one = terms.columns == owners->outputs && owners->step == 1;
    for (int64_t row = 0; row < terms.rows; row += BAND_ROWS) {
        for (int64_t column = 0; column < terms.columns; column += LT_ACCUMULATOR_BATCH) {
            lt_term_matrix band = lt_term_submatrix(terms, row, BAND_ROWS, column, LT_ACCUMULATOR_BATCH);
            lt_accumulator batch[LT_ACCUMULATOR_BATCH];
            bool fresh = one_to_one && owners->accumulators[column].count == 0;
            reducing->kernels->of_columns(reducing->reducer.reduction, band,
                                          fresh ? owners->accumulators + column : batch);
            if (!fresh)
                merge_columns(reducing, owners, column, batch, band.columns);
        }
    }
}

/* Returns how many contiguous rows to treat as a single row, so that its columns fill whole vectors. */
static int64_t rows_to_join(const lt_block_reducer *reducing, lt_term_matrix terms) {
    int64_t joined = 1;
    if (terms.row_stride == terms.columns && !lt_reduction_finds_index(reducing->reducer.reduction))
        while (joined * terms.columns % LINE_FLOATS != 0 && terms.rows >= 8 * joined * FEW_ROWS)
            joined *= 2;
    return joined;
}

/* The columns are the block's axes from `first` on: one axis that is not reduced, and perhaps a short reduced axis
 * after it. The rows lie along the reduced axis `down`. If `down` is -1, there is only one row. */
static void reduce_columns(const lt_block_reducer *reducing, lt_block *block, int first, int down) {
    column_owners owners = {NULL, first + 1 < block->rank ? block->size[first + 1] : 1, block->size[first],
                            accumulator_step(block, first)};
    lt_term_matrix terms = {NULL, reducing->stored_type, 1, owners.group * owners.outputs, 0};
    if (down >= 0) {
        terms.rows = block->size[down];
        terms.row_stride = term_step(reducing, block, down);
        block->size[down] = 1;
    }
    int64_t joined = rows_to_join(reducing, terms), long_rows = terms.rows / joined, rest = terms.rows % joined;
    int64_t index[LT_MAX_RANK] = {0};
    do {
        terms.data = block->data[TERMS];
        owners.accumulators = (lt_accumulator *)block->data[ACCUMULATORS];
        reduce_bands(
            reducing,
            (lt_term_matrix){terms.data, terms.dtype, long_rows, joined * terms.columns, joined * terms.row_stride},
            &owners);
        if (rest)
            reduce_bands(reducing, lt_term_submatrix(terms, terms.rows - rest, rest, 0, terms.columns), &owners);
    } while (lt_block_next(block, first, index));
}

/* Of the axes that are long enough, this takes the innermost, whose rows lie close together. */
static int longest_reduced_axis(const lt_block *block, int before) {
    int longest = -1;
    for (int axis = 0; axis < before; axis++)
        if (is_reduced(block, axis) && (longest < 0 || block->size[axis] >= lt_min(block->size[longest], ENOUGH_ROWS)))
            longest = axis;
    return longest;
}

/* The kernels take contiguous rows. Terms that lie apart, as one channel among many does, can still be given to them as
 * a matrix with a single column. */
static void add_unit_axis(const lt_block_reducer *reducing, lt_block *block) {
    int down = longest_reduced_axis(block, block->rank);
    if (block->rank == LT_MAX_RANK || down < 0 || block->size[down] < FEW_ROWS)
        return;
    block->size[block->rank] = 1;
    block->stride[TERMS][block->rank] = lt_dtype_bytes(reducing->stored_type);
    block->stride[ACCUMULATORS][block->rank] = sizeof(lt_accumulator);
    block->rank++;
}

void lt_reduce_block(void *context, lt_block *block) {
    const lt_block_reducer *reducing = context;
    if (lt_has_reduce_kernels(reducing->reducer) && term_step(reducing, block, block->rank - 1) != 1)
        add_unit_axis(reducing, block);
    int last = block->rank - 1;
    if (!lt_has_reduce_kernels(reducing->reducer) || term_step(reducing, block, last) != 1) {
        reduce_one_by_one(reducing, block);
        return;
    }
    int first = is_reduced(block, last) ? last - 1 : last, down = longest_reduced_axis(block, first);
    bool in_groups = first < last && block->size[last] <= SHORT_GROUP && !is_reduced(block, first) &&
                     term_step(reducing, block, first) == block->size[last] && down >= 0 &&
                     block->size[down] >= FEW_ROWS;
    if (first == last || in_groups)
        reduce_columns(reducing, block, first, down);
    else
        reduce_rows(reducing, block);
}
