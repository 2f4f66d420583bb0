/* Winograd's transforms along one axis. F(m, r) gets m outputs of a filter with r taps from m + r - 1 products, one
 * for each point: output = A^T [(G filter) * (B^T input)]. A tile of two axes takes a pass along each. Only the
 * last output uses the last point. */
#ifndef LT_BACKENDS_CPU_KERNELS_WINOGRAD_H
#define LT_BACKENDS_CPU_KERNELS_WINOGRAD_H

#include "backends/cpu/kernels/gemm.h"

#define LT_MAX_POINTS 8
#define LT_MAX_TILE_OUTPUTS 6

/* X(outputs, taps). The number of points must be 1, 4, 6 or 8. F(1, 1) leaves an axis as it is. */
#define LT_WINOGRAD_FORMS(X) X(1, 1) X(4, 3) X(4, 5) X(2, 3) X(2, 5) X(3, 2) X(3, 4) X(6, 3) X(5, 2) X(5, 4)

/* Applies a transform to `count` neighbouring floats of each source, `repeats` times. It stores whole vectors, so
 * it may spoil what follows the last repeat. Strides and steps count floats. */
typedef struct lt_pass {
    const float *from[LT_MAX_POINTS];
    float *to;
    int64_t to_stride;          /* between results */
    int64_t from_step, to_step; /* between repeats */
    int64_t count, repeats;
    lt_dtype from_type; /* what the sources of an input transform really are; `from_step` counts those */

    /* NULL, or LT_PANEL floats. An input transform raises one of them to the largest magnitude that it reads. */
    float *peaks;
} lt_pass;

/* Sources that are each made of several short pieces, which lie `stride` floats apart. */
typedef struct lt_pieces {
    int64_t floats, stride;
} lt_pieces;

/* The last pass over one row of some tiles, which ends in the epilogue. */
typedef struct lt_last_pass {
    float *from;                       /* is spoiled */
    int64_t point_stride, tile_stride; /* floats */
    int64_t pixels, channels;          /* to write; the last tile may hang over */
    char *output;
    const char *residual;                             /* may be NULL */
    const int64_t *output_offsets, *residual_offsets; /* bytes, for each pixel */
    int64_t output_ahead, residual_ahead;             /* bytes from a pixel to one of the next pass, to prefetch */
    const float *scales;                              /* of the channels, before the bias; NULL, or in whole vectors */
    const float *bias;                                /* may be NULL */
    lt_activation activation;
    lt_narrowing output_type;
    lt_dtype residual_type;
} lt_last_pass;

typedef struct lt_winograd_form {
    void (*filter)(const lt_pass *pass);                         /* from taps to points */
    void (*input)(const lt_pass *pass);                          /* from pixels to points */
    void (*output)(const lt_pass *pass);                         /* from points to pixels; may work in place */
    void (*joined_input)(const lt_pass *pass, lt_pieces pieces); /* reads up to a vector past each piece */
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

/* For the gradient of the filter, which is F(r, m) with the output's gradient as its filter. There `input` goes from m
 * pixels of that gradient to points, `output` goes from points to r taps, and the others are NULL. */
LT_DECLARE_TABLES(lt_winograd_kernels, lt_winograd_gradient_kernels);

#endif
