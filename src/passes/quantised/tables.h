/* Replaces a chain of maps from 8-bit codes to 8-bit codes by a lookup in a table of its 256 results:
 *
 *   quantise(x * dequantise(quantise(sigmoid(x)))), where x = dequantise(codes)    ->    gather(table, codes)
 *
 * The table comes from running the chain itself on every code, so it keeps each of the chain's roundings. */
#ifndef LT_PASSES_QUANTISED_TABLES_H
#define LT_PASSES_QUANTISED_TABLES_H

#include "passes/rewrite.h"

void lt_tabulate_maps(lt_rewrite *rewrite);

#endif
