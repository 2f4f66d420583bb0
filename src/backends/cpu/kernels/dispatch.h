/* Each file in kernels/simd is compiled once for each instruction set, with LT_ISA_SUFFIX set to its name, and
 * exports one table of functions. These macros name the tables and choose among them. */
#ifndef LT_BACKENDS_CPU_KERNELS_DISPATCH_H
#define LT_BACKENDS_CPU_KERNELS_DISPATCH_H

#include "base/cpu.h"

#define LT_PASTE_(name, suffix) name##_##suffix
#define LT_PASTE(name, suffix) LT_PASTE_(name, suffix)

/* The name of a table inside a file of kernels/simd. */
#define LT_THIS_ISA(table) LT_PASTE(table, LT_ISA_SUFFIX)

#if defined(__x86_64__)
#define LT_DECLARE_TABLES(type, table) extern const type table##_scalar, table##_avx2, table##_avx512
#define LT_TABLE_FOR(table, isa)                                                                                       \
    ((isa) == LT_ISA_AVX512 ? &table##_avx512 : (isa) == LT_ISA_AVX2 ? &table##_avx2 : &table##_scalar)
#elif defined(__aarch64__)
#define LT_DECLARE_TABLES(type, table) extern const type table##_scalar, table##_neon
#define LT_TABLE_FOR(table, isa) ((isa) == LT_ISA_NEON ? &table##_neon : &table##_scalar)
#else
#define LT_DECLARE_TABLES(type, table) extern const type table##_scalar
#define LT_TABLE_FOR(table, isa) ((void)(isa), &table##_scalar)
#endif

#endif
