/* Winograd's transforms along one axis. F(m, r) gets m outputs of a filter with r taps from m + r - 1 products, one for
 * each point: output = A^T [(G filter) * (B^T input)]. A two-dimensional tile takes one pass along each axis. Only the
 * last output uses the last point. */
#ifndef LT_BACKENDS_CPU_KERNELS_WINOGRAD_H
#define LT_BACKENDS_CPU_KERNELS_WINOGRAD_H

#include "backends/cpu/kernels/gemm.h"

#define LT_MAX_POINTS 10
#define LT_MAX_PLANAR_POINTS 8 /* The most points along each axis of a tile with several rows. */
#define LT_MAX_TILE_OUTPUTS 6

/* X(outputs, taps). The number of points must be 1 or even. F(1, 1) leaves an axis as it is. The forms with 10 points
 * round about as much as a 4x6 tile does, so they serve only tiles of one row. */
#define LT_PLANAR_FORMS(X) X(1, 1) X(4, 3) X(4, 5) X(2, 3) X(2, 5) X(3, 2) X(3, 4) X(6, 3) X(5, 2) X(5, 4)
#define LT_WINOGRAD_FORMS(X) LT_PLANAR_FORMS(X) X(4, 7) X(5, 6)

/* One pass of a transform. It transforms `count` consecutive floats of each source, and does so `repeats` times. It
 * stores whole vectors, so it may overwrite what follows the last repeat. Strides and steps count floats. */
typedef struct lt_pass {
    const float *from[LT_MAX_POINTS];
    float *to;
    int64_t to_stride;          /* The distance between the results of one transform. */
    int64_t from_step, to_step; /* The distances from one repeat to the next. */
    int64_t count, repeats;

    /* The sources of an input transform may have 16 bits. `from_step` counts elements of this type. */
    lt_dtype from_type;

    /* NULL, or LT_PANEL floats. After an input transform, the largest of them is at least the largest magnitude that
     * the transform has read. */
    float *peaks;
} lt_pass;

/* Sources that are each made of several short pieces, which lie `stride` floats apart. */
typedef struct lt_pieces {
    int64_t floats, stride;
} lt_pieces;

/* The last pass over one row of some tiles, which ends in the epilogue. */
typedef struct lt_last_pass {
    float *from;                       /* The pass overwrites these sums. */
    int64_t point_stride, tile_stride; /* Both count floats. */
    int64_t pixels, channels;          /* The outputs to write. The last tile may have more pixels. */
    char *output;
    const char *residual;                             /* May be NULL. */
    const int64_t *output_offsets, *residual_offsets; /* An offset in bytes for each pixel. */

    /* The bytes from a pixel to its counterpart in the next pass, for prefetching. */
    int64_t output_ahead, residual_ahead;

    /* NULL, or a factor for each channel, padded to whole vectors. It applies before the bias. */
    const float *scales;

    const float *bias; /* May be NULL. */
    lt_activation activation;
    lt_narrowing output_type;
    lt_dtype residual_type;
} lt_last_pass;

/* The passes of one F(m, r). */
typedef struct lt_winograd_form {
    void (*filter)(const lt_pass *pass); /* Transforms taps to points, in whole panels. */
    void (*input)(const lt_pass *pass);  /* Transforms pixels to points. */
    void (*output)(const lt_pass *pass); /* Transforms points to pixels, in place if need be. */

    /* The input transform for sources in pieces. It reads up to a vector past each piece. */
    void (*joined_input)(const lt_pass *pass, lt_pieces pieces);

    void (*finish)(const lt_last_pass *pass);
} lt_winograd_form;

#define LT_NAME_FORM(outputs, taps) LT_FORM_##outputs##_##taps,
enum { LT_WINOGRAD_FORMS(LT_NAME_FORM) LT_FORM_COUNT };
#undef LT_NAME_FORM

typedef struct lt_winograd_kernels {
    lt_winograd_form forms[LT_FORM_COUNT];

    /* Adds `factor` times some rows of a panel to as many others. */
    void (*add_rows)(float *to, const float *from, float factor, int64_t rows);
} lt_winograd_kernels;

LT_DECLARE_TABLES(lt_winograd_kernels, lt_winograd_kernels);

/* The kernels for the gradient of the filter, which is F(r, m) with the output's gradient as its filter. Here `input`
 * transforms m pixels of that gradient to points, and `output` transforms points to r taps. The other members are
 * NULL, and only the planar forms are listed. */
LT_DECLARE_TABLES(lt_winograd_kernels, lt_winograd_gradient_kernels);

#endif
