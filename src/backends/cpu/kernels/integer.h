/* Products of 8-bit rows with 8-bit weights, summed exactly in 32 bits.
 *
 * An instruction multiplies a few neighbours along the depth at once: a step. A panel holds LT_PANEL columns of signed
 * weights as [steps][LT_PANEL][terms of a step], and then, in a cache line of their own, the int32 sums of its columns.
 * Zero points stay out of the inner loops, since they only add multiples of those sums and of the rows'. */
#ifndef LT_BACKENDS_CPU_KERNELS_INTEGER_H
#define LT_BACKENDS_CPU_KERNELS_INTEGER_H

#include "backends/cpu/kernels/gemm.h"
#include "ops/conv/requantising.h"

/* In Winograd's algorithm a row stands for several outputs along one line or two, and has a product of its own for each
 * point. A panel is then [points][steps][LT_PANEL][terms]. */
#define LT_WINOGRAD_TAPS 3
#define LT_WINOGRAD_OUTPUTS 4
#define LT_WINOGRAD_POINTS 6                             /* along a line */
#define LT_WINOGRAD_CHANNELS 16                          /* the fewest */
#define LT_MOST_WINOGRAD_TERMS ((1 << 28) / (255 * 128)) /* that keep eight times a sum within int32 */

/* How many lines of the input, and of points, go with a row's lines of outputs. Two lines halve the most terms. */
static inline int64_t lt_winograd_lines(int64_t output_lines) {
    return output_lines * output_lines;
}

/* Zero points are those of the sources and weights as the kernel sees them. */
typedef struct lt_integer_gemm {
    int64_t rows, columns; /* columns start at a panel's first, or else end in the panel where they start */

    /* For as many rows as lt_tiled_rows says. A row has `segments` of `length` terms, which may be read up to a whole
     * step. In a depthwise product each term has a value for each column, and whole vectors of them are read. */
    const uint8_t *const *sources;
    int64_t segments, length;
    int64_t segment_stride, term_stride; /* bytes; the latter between depthwise terms, or Winograd's points */
    int32_t source_zero;
    const int32_t *row_sums; /* NULL without weight zeros, and for depthwise products */

    const int8_t *weights;
    const int32_t *column_sums;
    int64_t panel_bytes;
    const float *weight_zeros; /* NULL, or one for each column, to which `weight_shift` is added */
    float weight_shift;

    const float *scales, *biases; /* NULL, or one for each column */
    lt_requantising requantising;
    lt_dtype output_type, residual_type; /* int32 takes the sums as they are, and float32 the scaled ones */

    /* One pointer for each output of each row, to be used from element `output_offset` on; NULL for an output that is
     * not wanted. `residuals` may be NULL. */
    void *const *outputs;
    const void *const *residuals;
    int64_t output_offset;
    int64_t lines, line_entries; /* for Winograd's rows: their second lines lie so much later in those tables */
} lt_integer_gemm;

/* Pixels on their way to the form that a kernel multiplies. */
typedef struct lt_source_copy {
    const uint8_t *from;
    uint8_t *to;
    int64_t pixels, channels;
    int64_t from_stride, to_stride; /* bytes */
    uint8_t flip;                   /* 0x80 turns signed bytes into unsigned ones 128 larger, and back */
} lt_source_copy;

/* From lines of copied pixels to [rows][points][point_bytes], of which it writes one pixel's worth. */
typedef struct lt_source_transform {
    const uint8_t *from;
    uint8_t *to;
    int64_t rows, pixel_bytes, point_bytes;
    int64_t lines, line_bytes; /* of outputs; and between those that it reads */
} lt_source_transform;

typedef struct lt_integer_kernels {
    int terms;                      /* of a step */
    int source_bytes, weight_bytes; /* 2 where they are widened */
    bool signed_sources;
    double step_cost; /* relative to a multiply-add of floats */

    void (*copy_sources)(const lt_source_copy *copy);
    void (*sum_rows)(const lt_integer_gemm *gemm, int32_t *sums);
    void (*multiply)(const lt_integer_gemm *gemm);

    /* NULL but for Winograd's algorithm. The taps are `count` weights each, a multiple of LT_PANEL. */
    void (*transform_sources)(const lt_source_transform *transform);
    void (*transform_weights)(const int8_t *taps, int64_t count, int64_t lines, int16_t *points, int64_t point_stride);
} lt_integer_kernels;

/* Quads need lt_isa_multiplies_bytes to hold. Winograd's table is all zeros where there is none. */
LT_DECLARE_TABLES(lt_integer_kernels, lt_integer_pairs);
LT_DECLARE_TABLES(lt_integer_kernels, lt_integer_quads);
LT_DECLARE_TABLES(lt_integer_kernels, lt_integer_winograd);
LT_DECLARE_TABLES(lt_integer_kernels, lt_integer_depthwise);

/* The sums of at most LT_FINISHED_ROWS rows of a strip of columns, which is as wide as a tile. */
#define LT_FINISHED_ROWS (4 * LT_TILE_ROWS)
typedef struct lt_integer_sums {
    const void *sums;
    int64_t row, rows, column;
} lt_integer_sums;

/* Applies zero points, scales and requantising, and stores the results. All kernels share it. */
typedef void (*lt_integer_finisher)(const lt_integer_gemm *gemm, const lt_integer_sums *part);
LT_DECLARE_TABLES(lt_integer_finisher, lt_finish_integers);

#endif
