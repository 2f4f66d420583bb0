/* The CPU's kernel for a gather whose indices are bytes. */
#ifndef LT_BACKENDS_CPU_INDEX_LOOKUP_H
#define LT_BACKENDS_CPU_INDEX_LOOKUP_H

#include "graph/backend.h"

double lt_lookup_seconds(const lt_node *node, const lt_machine *machine, const lt_shape *extent);
void lt_run_lookup(const lt_call *call);

#endif
