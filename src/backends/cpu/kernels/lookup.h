/* The inner loop of a gather that looks bytes up in a table of 256. */
#ifndef LT_BACKENDS_CPU_KERNELS_LOOKUP_H
#define LT_BACKENDS_CPU_KERNELS_LOOKUP_H

#include "backends/cpu/kernels/dispatch.h"
#include "ops/index/index.h"

typedef struct lt_byte_table {
    uint8_t values[LT_TABLE_SIZE];
    uint8_t prepared[LT_TABLE_SIZE]; /* The same, in the form that the instruction set needs. */
} lt_byte_table;

typedef struct lt_lookup_kernels {
    void (*prepare)(lt_byte_table *table);
    void (*look_up)(const lt_byte_table *table, const uint8_t *codes, uint8_t *results, int64_t count);
} lt_lookup_kernels;

LT_DECLARE_TABLES(lt_lookup_kernels, lt_lookup_kernels);

#endif
