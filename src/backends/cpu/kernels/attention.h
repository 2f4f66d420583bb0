/* The inner loops of attention. They work on strips, which have one lane for each of up to LT_STRIP queries. A strip of
 * scores has a row for each key, so a softmax runs down the lanes and never across them. A strip of queries or of
 * results has a row for each feature. Keys and values then only supply single numbers, and need no transpose. */
#ifndef LT_BACKENDS_CPU_KERNELS_ATTENTION_H
#define LT_BACKENDS_CPU_KERNELS_ATTENTION_H

#include "backends/cpu/kernels/gemm.h"
#include "ops/attention/attention.h"

#define LT_STRIP INT64_C(64)

/* Rows that lie LT_STRIP floats apart. Kernels round `lanes` up to whole vectors. A line is a strip with one row. */
typedef struct lt_strip {
    float *data;
    int64_t rows, lanes;
} lt_strip;

/* Some features of some tokens, where a tensor has them. */
typedef struct lt_token_rows {
    void *const *rows;
    int64_t count, columns;
    lt_dtype dtype; /* Loads take float32, 16-bit floats and bool. Only a store of a strip takes 16-bit floats. */
    atomic_bool *overflowed; /* As in lt_narrowing. */
} lt_token_rows;

/* Rows that will soon be loaded or stored. A product fetches some of their lines with each of its tiles, so that the
 * wait for memory overlaps its arithmetic. */
#define LT_MOST_UPCOMING (4 * LT_STRIP)
typedef struct lt_upcoming {
    const char *starts[LT_MOST_UPCOMING];
    int64_t bytes[LT_MOST_UPCOMING];
    int64_t count, row, offset; /* The next line to fetch lies at this offset in this row. */
} lt_upcoming;

/* sums = left x right. Strides count floats. The rows of `right` and of `sums` have room for whole vectors. */
typedef struct lt_block_product {
    int64_t rows, depth, columns;
    const float *left;
    int64_t left_row, left_step; /* The strides of `left` along the rows and along the depth. */
    const float *right;
    int64_t right_row;
    float *sums;
    int64_t sums_row;
    bool adds;            /* True if the product is added to the sums. Otherwise it overwrites them. */
    const float *factors; /* NULL, or a factor for each column by which the old sums are first multiplied. */
    lt_upcoming *upcoming;
} lt_block_product;

/* An edit's operand for one strip. The number for a row and a lane is at data[row * row_step + lane * has_lanes]. */
typedef struct lt_edit_operand {
    const float *data;
    int64_t row_step;
    bool has_lanes;
} lt_edit_operand;

/* The state of a strip's running softmax. */
typedef struct lt_softmax_lines {
    float largest[LT_STRIP], sum[LT_STRIP];
} lt_softmax_lines;

typedef struct lt_attention_kernels {
    void (*multiply)(const lt_block_product *product);

    /* Copies rows times `scale`, with zeros up to the end of the last vector. Returns true if all are finite. */
    bool (*load_rows)(const lt_token_rows *from, float scale, float *to, int64_t to_row);
    void (*store_rows)(const float *from, int64_t from_row, bool adds, const lt_token_rows *to);

    /* These transpose, so that each token has a lane. `factors` is NULL, or a line with a further scale. */
    void (*load_strip)(const lt_token_rows *from, float scale, float *to);
    void (*store_strip)(const float *from, const float *factors, float scale, bool adds, const lt_token_rows *to);

    /* A bool operand is 0 or 1, and dropout's is a random number. */
    void (*edit)(const lt_strip *strip, const lt_edit *edit, const lt_edit_operand *operand);

    /* Replaces each x by cap * tanh(x). Unless `slopes` is NULL, that strip gets the derivatives. */
    void (*cap)(const lt_strip *scores, float cap, float *slopes);

    /* Takes more scores into a softmax, and replaces them by exp(score - largest). `decay` gets the factor by which
     * that shrinks the earlier powers of each lane. */
    void (*take_scores)(const lt_strip *scores, lt_softmax_lines *softmax, float *decay);

    /* Replaces each x by exp(x - largest) * factor, with a line for each of the two. */
    void (*weigh)(const lt_strip *scores, const float *largest, const float *factors);

    /* Multiplies a strip by another if `row_step` is LT_STRIP, and by a line if it is 0. */
    void (*scale)(const lt_strip *strip, const float *factors, int64_t row_step);

    /* Sets a line to the sum over the rows of a * b. */
    void (*sum_products)(const lt_strip *a, const float *b, float *sums);

    /* Turns the gradients of the weights into those of the scores: weight * (gradient - the lane's mean). */
    void (*through_softmax)(const lt_strip *gradients, const float *weights, const float *means);
} lt_attention_kernels;

LT_DECLARE_TABLES(lt_attention_kernels, lt_attention_kernels);

#endif
