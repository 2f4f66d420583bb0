#include "ops/reduce_block.h"

#include "backends/cpu/blocks.h"

#define BAND_ROWS 256 /* that a pass down some columns takes, so that the next pass finds them in cache */
#define ROW_PIECE (INT64_C(1) << 20)
#define LINE_FLOATS 16
#define FEW_ROWS 8
#define SHORT_GROUP 64

enum { TERMS, TALLIES };

static bool is_summed(const lt_block *block, int axis) {
    return block->stride[TALLIES][axis] == 0;
}

static int64_t tally_step(const lt_block *block, int axis) {
    return block->stride[TALLIES][axis] / (int64_t)sizeof(lt_tally);
}

static int64_t term_step(const lt_tallier *tallier, const lt_block *block, int axis) {
    return block->stride[TERMS][axis] / lt_dtype_bytes(tallier->kept);
}

static void merge(const lt_tallier *tallier, lt_tally *into, int64_t step, const lt_tally *from, int64_t count) {
    lt_merge_tallies(tallier->reducer, into, step, from, count, into->count);
}

static void tally_one_by_one(const lt_tallier *tallier, lt_block *block) {
    int last = block->rank - 1;
    int64_t stride = block->stride[TERMS][last], step = tally_step(block, last), index[LT_MAX_RANK] = {0};
    bool numbered = step == 0 && lt_reduction_finds_index(tallier->reducer.reduction);
    do {
        for (int64_t done = 0; done < block->size[last]; done += LT_TALLY_BATCH) {
            int64_t count = lt_min(block->size[last] - done, LT_TALLY_BATCH);
            lt_tally batch[LT_TALLY_BATCH];
            lt_tally_each((lt_reducer){tallier->reducer.reduction, tallier->kept}, block->data[TERMS] + done * stride,
                          stride, count, batch);
            for (int64_t i = 0; numbered && i < count; i++)
                batch[i].detail.integer = i;
            merge(tallier, (lt_tally *)block->data[TALLIES] + done * step, step, batch, count);
        }
    } while (lt_block_next(block, last, index));
}

static void tally_rows(const lt_tallier *tallier, lt_block *block) {
    int last = block->rank - 1, across = last - 1;
    int64_t step = tally_step(block, across), index[LT_MAX_RANK] = {0};
    int64_t piece = tallier->kept == LT_F32 ? ROW_PIECE : LT_LONGEST_HALF_ROW;
    lt_terms all = {NULL, tallier->kept, block->size[across], block->size[last], term_step(tallier, block, across)};
    do {
        all.data = block->data[TERMS];
        for (int64_t row = 0; row < block->size[across]; row += LT_TALLY_BATCH) {
            for (int64_t column = 0; column < block->size[last]; column += piece) {
                lt_terms terms = lt_terms_part(all, row, LT_TALLY_BATCH, column, piece);
                lt_tally batch[LT_TALLY_BATCH], *into = (lt_tally *)block->data[TALLIES] + row * step;
                bool fresh = step == 1 && into->count == 0;
                tallier->kernels->of_rows(tallier->reducer.reduction, terms, fresh ? into : batch);
                if (!fresh)
                    merge(tallier, into, step, batch, terms.rows);
            }
        }
    } while (lt_block_next(block, across, index));
}

/* Column c belongs to tallies[c / group % outputs * step]. */
typedef struct column_owners {
    lt_tally *tallies;
    int64_t group, outputs, step;
} column_owners;

static void merge_columns(const lt_tallier *tallier, const column_owners *owners, int64_t column, const lt_tally *batch,
                          int64_t count) {
    bool grouped = owners->group > 1;
    int64_t output = column / owners->group % owners->outputs;
    int64_t run = grouped ? owners->group - column % owners->group : owners->outputs - output;
    for (int64_t done = 0; done < count; done += run, run = grouped ? owners->group : owners->outputs) {
        merge(tallier, owners->tallies + output * owners->step, grouped ? 0 : owners->step, batch + done,
              lt_min(run, count - done));
        output = grouped && output + 1 < owners->outputs ? output + 1 : 0;
    }
}

static void tally_bands(const lt_tallier *tallier, lt_terms terms, const column_owners *owners) {
    bool one_to_one = terms.columns == owners->outputs && owners->step == 1;
    for (int64_t row = 0; row < terms.rows; row += BAND_ROWS) {
        for (int64_t column = 0; column < terms.columns; column += LT_TALLY_BATCH) {
            lt_terms band = lt_terms_part(terms, row, BAND_ROWS, column, LT_TALLY_BATCH);
            lt_tally batch[LT_TALLY_BATCH];
            bool fresh = one_to_one && owners->tallies[column].count == 0;
            tallier->kernels->of_columns(tallier->reducer.reduction, band, fresh ? owners->tallies + column : batch);
            if (!fresh)
                merge_columns(tallier, owners, column, batch, band.columns);
        }
    }
}

/* How many adjoining rows to take as one, so that its columns fill whole vectors. */
static int64_t rows_to_join(const lt_tallier *tallier, lt_terms terms) {
    int64_t joined = 1;
    if (terms.row_stride == terms.columns && !lt_reduction_finds_index(tallier->reducer.reduction))
        while (joined * terms.columns % LINE_FLOATS != 0 && terms.rows >= 8 * joined * FEW_ROWS)
            joined *= 2;
    return joined;
}

/* The columns are the block's axes from `first` on: a kept axis, and perhaps a short summed one after it. The rows are
 * its axis `down`, which is summed; or -1 for just one row. */
static void tally_columns(const lt_tallier *tallier, lt_block *block, int first, int down) {
    column_owners owners = {NULL, first + 1 < block->rank ? block->size[first + 1] : 1, block->size[first],
                            tally_step(block, first)};
    lt_terms terms = {NULL, tallier->kept, 1, owners.group * owners.outputs, 0};
    if (down >= 0) {
        terms.rows = block->size[down];
        terms.row_stride = term_step(tallier, block, down);
        block->size[down] = 1;
    }
    int64_t joined = rows_to_join(tallier, terms), long_rows = terms.rows / joined, rest = terms.rows % joined;
    int64_t index[LT_MAX_RANK] = {0};
    do {
        terms.data = block->data[TERMS];
        owners.tallies = (lt_tally *)block->data[TALLIES];
        tally_bands(tallier,
                    (lt_terms){terms.data, terms.dtype, long_rows, joined * terms.columns, joined * terms.row_stride},
                    &owners);
        if (rest)
            tally_bands(tallier, lt_terms_part(terms, terms.rows - rest, rest, 0, terms.columns), &owners);
    } while (lt_block_next(block, first, index));
}

static int longest_summed_axis(const lt_block *block, int before) {
    int longest = -1;
    for (int axis = 0; axis < before; axis++)
        if (is_summed(block, axis) && (longest < 0 || block->size[axis] >= block->size[longest]))
            longest = axis;
    return longest;
}

/* The kernels take dense rows. Terms that lie apart, as one channel of many does, can be rows of one column. */
static void add_unit_axis(const lt_tallier *tallier, lt_block *block) {
    int down = longest_summed_axis(block, block->rank);
    if (block->rank == LT_MAX_RANK || down < 0 || block->size[down] < FEW_ROWS)
        return;
    block->size[block->rank] = 1;
    block->stride[TERMS][block->rank] = lt_dtype_bytes(tallier->kept);
    block->stride[TALLIES][block->rank] = sizeof(lt_tally);
    block->rank++;
}

void lt_tally_block(void *context, lt_block *block) {
    const lt_tallier *tallier = context;
    if (lt_has_tally_kernels(tallier->reducer) && term_step(tallier, block, block->rank - 1) != 1)
        add_unit_axis(tallier, block);
    int last = block->rank - 1;
    if (!lt_has_tally_kernels(tallier->reducer) || term_step(tallier, block, last) != 1) {
        tally_one_by_one(tallier, block);
        return;
    }
    int first = is_summed(block, last) ? last - 1 : last, down = longest_summed_axis(block, first);
    bool in_groups = first < last && block->size[last] <= SHORT_GROUP && !is_summed(block, first) &&
                     term_step(tallier, block, first) == block->size[last] && down >= 0 &&
                     block->size[down] >= FEW_ROWS;
    if (first == last || in_groups)
        tally_columns(tallier, block, first, down);
    else
        tally_rows(tallier, block);
}
