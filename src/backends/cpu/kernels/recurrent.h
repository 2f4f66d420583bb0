/* The three operations on rows that the steps of recurrent layers are made of. */
#ifndef LT_BACKENDS_CPU_KERNELS_RECURRENT_H
#define LT_BACKENDS_CPU_KERNELS_RECURRENT_H

#include "backends/cpu/kernels/dispatch.h"
#include "ops/recurrent/recurrent.h"

/* A matrix with dense rows. With a stride of 0, all rows are the same. */
typedef struct lt_cell_rows {
    char *data;
    int64_t stride; /* In bytes. */
} lt_cell_rows;

/* An elementwise operation. `b` and `c` may have no data, and are then left out. `out` may be any of the operands. */
typedef struct lt_cell_operation {
    int64_t rows, columns;
    lt_cell_rows out, a, b, c;
} lt_cell_operation;

#define LT_MOST_CELL_ROWS 64

/* out = sources x weights, or out += that. */
typedef struct lt_cell_product {
    int64_t rows; /* At most LT_MOST_CELL_ROWS. */
    int64_t depth;
    int64_t columns;     /* A multiple of LT_UNIT_PANEL. */
    const void *weights; /* [panel][depth][LT_UNIT_PANEL] */
    lt_cell_rows out, sources;
    bool adds;
    bool backwards; /* A hint to start with the last panels, which the previous step has left in the cache. */
} lt_cell_product;

typedef struct lt_cell_kernels {
    /* out = a * b + c */
    void (*combine)(const lt_cell_operation *operation);

    /* out = activation(a + c), where the sum is clamped to [-clip, clip] unless `clip` is 0. */
    void (*activate)(const lt_cell_operation *operation, const lt_gate_activation *activation, float clip);

    void (*multiply)(const lt_cell_product *product);
} lt_cell_kernels;

/* These are for float32, and the last is for float64. */
LT_DECLARE_TABLES(lt_cell_kernels, lt_cell_kernels);
extern const lt_cell_kernels lt_double_cell_kernels;

#endif
