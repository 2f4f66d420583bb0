/* The layouts of matrix products. A model flattens its pixels, or its samples and windows, into one axis before it
 * multiplies. A ring or a tile is a box, so it can only follow the image's rows while that axis stays in its factors:
 *
 *   [samples * windows, heads, 49, 32]    runs as    [samples, window rows, window columns, heads, 49, 32]
 *   [32, pixels] times [pixels, 32]       runs as    the sum over the rows of [rows, 32, columns] times [rows, columns,
 * 32]
 */
#ifndef LT_PASSES_LAYOUT_PRODUCTS_H
#define LT_PASSES_LAYOUT_PRODUCTS_H

#include "passes/layout/holders.h"

void lt_lay_out_matmul(lt_holders *h, const lt_node *node);

/* For a node for which lt_is_over_all_rows holds, such as the weight gradient of a linear layer. */
void lt_lay_out_over_all_rows(lt_holders *h, const lt_node *node);

#endif
