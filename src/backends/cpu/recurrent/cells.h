/* One step of each recurrent cell and of its gradient, for some samples and some units. A step has up to three phases.
 * A phase writes only its own units, but may read all units of the phases before it, so threads that share a step meet
 * after each phase. */
#ifndef LT_BACKENDS_CPU_RECURRENT_CELLS_H
#define LT_BACKENDS_CPU_RECURRENT_CELLS_H

#include "backends/cpu/kernels/recurrent.h"
#include "graph/backend.h"

/* Each sample has a row of scratch, which is made of planes with an element for each padded unit. The first planes are
 * the gates'. Then come two states of two planes each. */
enum { LT_FIRST_STATE = LT_MOST_GATES, LT_SECOND_STATE = LT_FIRST_STATE + 2, LT_CELL_PLANES = LT_SECOND_STATE + 2 };

typedef struct lt_cell_step {
    const lt_call *call;
    const lt_cell_kernels *kernels;
    int64_t element_bytes, units;
    lt_cell_rows scratch;
    int64_t first_row, rows; /* The samples. No view wraps between them. */
    int64_t first, end;      /* The units. `first` is at the start of a panel. */
    int64_t time;
    int state, spare; /* The planes of the state, and of the other one. A step of the layer writes its result there. */
} lt_cell_step;

typedef void (*lt_cell_phase)(const lt_cell_step *step);

/* The phases for a node of the layer or of its gradient, and then NULL. */
const lt_cell_phase *lt_cell_phases(const lt_node *node);

#endif
