/* Compares a file from PyTorch's dynamo exporter with what its metadata says of the exported program. */
#ifndef LT_FORMATS_ONNX_TRAINING_DYNAMO_H
#define LT_FORMATS_ONNX_TRAINING_DYNAMO_H

#include "formats/onnx/training/candidates.h"

/* PyTorch's dynamo exporter lists the module's tensors in the graph's metadata. This fills in `stated` from that list,
 * and notes a `flaw` where the file does not train as the module would. It returns false if there is no list. */
bool lt_read_signature(lt_parameter_search *search);

/* For a file from that exporter whose metadata has been stripped. Notes a `flaw` if weights may have been merged, or
 * may have had a BatchNorm folded into them. */
void lt_suspect_flaws(lt_parameter_search *search);

#endif
