/* A table of interned strings: it numbers distinct strings of bytes, and keeps one copy of each. */
#ifndef LT_FORMATS_ONNX_SYMBOLS_H
#define LT_FORMATS_ONNX_SYMBOLS_H

#include "base/memory.h"

typedef struct lt_symbol {
    const char *text; /* ended by a zero, and aligned for any number */
    int length;
    int meaning; /* for the caller to set; -1 at first */
} lt_symbol;

/* Start one as `(lt_symbols){.zone = zone}`. The copies lie in that zone, and outlive the table. */
typedef struct lt_symbols {
    lt_zone *zone;
    lt_symbol *items;
    int count, capacity;
    int *buckets; /* a hash table of twice the capacity; each entry is a symbol's number plus 1, or 0 */
} lt_symbols;

/* The symbol's number, or -1 without memory. */
int lt_symbols_intern(lt_symbols *symbols, const void *bytes, int length);

void lt_symbols_release(lt_symbols *symbols);

#endif
