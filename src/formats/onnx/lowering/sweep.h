/* Sweeps over a frame's nodes, and lowers those whose inputs are known. A node that waits for a readback is deferred to
 * the next sweep, and so is all that reads it. Every node is thus lowered once, in the first sweep that can. */
#ifndef LT_FORMATS_ONNX_LOWERING_SWEEP_H
#define LT_FORMATS_ONNX_LOWERING_SWEEP_H

#include "formats/onnx/lowering/operation.h"

/* Lowers all that can be lowered, and returns whether the frame's outputs are known. */
bool lt_frame_advance(lt_lowering *lowering, lt_frame *frame);

/* Advances the frames of a node that has subgraphs. Returns whether all are done, and defers the node if not. */
bool lt_advance_frames(lt_operation *op);

/* Makes the frame's outputs those of the node. */
void lt_return_outputs(lt_operation *op, lt_frame *frame);

#endif
