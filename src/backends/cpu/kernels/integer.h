/* Products of 8-bit rows with 8-bit weights, summed exactly in 32 bits.
 *
 * One instruction multiplies a few neighbouring terms along the depth. That is called a step. A panel holds LT_PANEL
 * columns of signed weights as [steps][LT_PANEL][terms of a step]. The int32 sums of its columns follow, in a cache
 * line of their own. Zero points stay out of the inner loops, since they only add multiples of the columns' and the
 * rows' sums. */
#ifndef LT_BACKENDS_CPU_KERNELS_INTEGER_H
#define LT_BACKENDS_CPU_KERNELS_INTEGER_H

#include "backends/cpu/kernels/gemm.h"
#include "ops/conv/requantising.h"

/* In Winograd's algorithm a row stands for several outputs along one line or two, and has a product of its own for each
 * point. A panel is then [points][steps][LT_PANEL][terms]. */
#define LT_WINOGRAD_TAPS 3
#define LT_WINOGRAD_OUTPUTS 4
#define LT_WINOGRAD_POINTS 6    /* The points along a line. */
#define LT_WINOGRAD_CHANNELS 16 /* The fewest input channels that the kernel takes. */

/* With at most this many terms, eight times a sum fits in an int32. A row of two lines may have half as many. */
#define LT_MOST_WINOGRAD_TERMS ((1 << 28) / (255 * 128))

/* The number of input lines, and of lines of points, for a row with one or two lines of outputs. */
static inline int64_t lt_winograd_lines(int64_t output_lines) {
    return output_lines * output_lines;
}

/* The rows in a register tile of a depthwise product. */
#define LT_DEPTHWISE_ROWS 7

/* A depthwise product multiplies floats, and each of its terms has a value for each column. Those of tap t in row r lie
 * `r * stride * pixel_bytes + offsets[t]` bytes into the window. They are read in whole vectors, and for whole tiles of
 * rows. The taps of a segment are neighbouring pixels. */
typedef struct lt_depthwise_operands {
    const float *weights; /* As widen_weights has written them. */
    const uint8_t *window;
    int64_t stride, pixel_bytes;
    const int64_t *offsets;
} lt_depthwise_operands;

/* One call of an integer kernel. Zero points refer to the sources and weights after any change of signedness. */
typedef struct lt_integer_gemm {
    /* Either the columns start at a panel's first column, or they end in the panel where they start. */
    int64_t rows, columns;

    /* There are pointers for lt_tiled_rows(rows) rows. A row has `segments` of `length` terms, and each segment may be
     * read up to a whole step. */
    const uint8_t *const *sources;
    int64_t segments, length;
    int64_t segment_stride, point_stride; /* The bytes between segments, and between Winograd's points. */
    lt_depthwise_operands depthwise;      /* These take the place of `sources` and the strides. */

    int64_t terms; /* The number of products in each sum. */
    int32_t source_zero;
    const int32_t *row_sums; /* One for each output. NULL without zero points of weights, and for depthwise products. */

    const int8_t *weights;
    const int32_t *column_sums;
    int64_t panel_bytes;
    const float *weight_zeros; /* NULL, or one for each column, to which `weight_shift` is added. */
    float weight_shift;

    const float *scales, *biases; /* NULL, or one for each column. */
    lt_requantising requantising;

    /* An int32 output gets the plain sums, and a float32 output the scaled sums. */
    lt_dtype output_type, residual_type;

    /* One pointer for each output of each row, to be used from element `output_offset` on; NULL for an output that is
     * not wanted. `residuals` may be NULL. */
    void *const *outputs;
    const void *const *residuals;
    int64_t output_offset;

    /* A Winograd row has `lines` lines of outputs. In the two tables, its second line lies `line_entries` after its
     * first. */
    int64_t lines, line_entries;
} lt_integer_gemm;

/* A request to copy pixels into the form that a kernel multiplies. */
typedef struct lt_source_copy {
    const uint8_t *from;
    uint8_t *to;
    int64_t pixels, channels;
    int64_t from_stride, to_stride; /* The distances between pixels, in bytes. */

    /* 0, or 0x80 to turn signed bytes into unsigned ones that are 128 larger, and back. */
    uint8_t flip;
} lt_source_copy;

/* A request to transform lines of copied pixels into [rows][points][point_bytes]. It writes `pixel_bytes` at each
 * point. */
typedef struct lt_source_transform {
    const uint8_t *from;
    uint8_t *to;
    int64_t rows, pixel_bytes, point_bytes;
    int64_t lines, line_bytes; /* The lines of outputs in a row, and the bytes between the input lines. */
} lt_source_transform;

typedef struct lt_integer_kernels {
    int terms;                      /* The number of terms in a step. */
    int source_bytes, weight_bytes; /* The size of one term, which is more than 1 where bytes are widened. */
    bool signed_sources;
    double step_cost; /* The time of a step, relative to a multiply-add of floats. */

    void (*copy_sources)(const lt_source_copy *copy);
    void (*sum_rows)(const lt_integer_gemm *gemm, int32_t *sums);
    void (*multiply)(const lt_integer_gemm *gemm);

    /* NULL except in a depthwise product. It writes a float for each tap of each column, up to a whole vector. */
    void (*widen_weights)(const lt_integer_gemm *gemm, float *to);

    /* These are NULL except in Winograd's algorithm. Each tap has `count` weights, which is a multiple of LT_PANEL. */
    void (*transform_sources)(const lt_source_transform *transform);
    void (*transform_weights)(const int8_t *taps, int64_t count, int64_t lines, int16_t *points, int64_t point_stride);
} lt_integer_kernels;

/* The kernels for quads multiply four terms in a step, and need lt_hardware.multiplies_bytes. A table is all zeros if
 * the instruction set has no such kernel. */
LT_DECLARE_TABLES(lt_integer_kernels, lt_integer_pairs);
LT_DECLARE_TABLES(lt_integer_kernels, lt_integer_quads);
LT_DECLARE_TABLES(lt_integer_kernels, lt_integer_winograd);
LT_DECLARE_TABLES(lt_integer_kernels, lt_integer_depthwise);

/* The sums of some rows, in a strip of columns that is as wide as a register tile. */
#define LT_FINISHED_ROWS (4 * LT_TILE_ROWS)
typedef struct lt_integer_sums {
    const void *sums;
    int64_t row, rows, column;
} lt_integer_sums;

/* Applies zero points, scales and requantising, and stores the results. All kernels share it. */
typedef void (*lt_integer_finisher)(const lt_integer_gemm *gemm, const lt_integer_sums *part);
LT_DECLARE_TABLES(lt_integer_finisher, lt_finish_integers);

#endif
