/* Reads what a file says of where its tensors came from. Only training needs that, so the model does not keep it. */
#ifndef LT_FORMATS_ONNX_TRAINING_PROVENANCE_H
#define LT_FORMATS_ONNX_TRAINING_PROVENANCE_H

#include "formats/onnx/training/candidates.h"

/* A string of the file, copied to `zone`. It is empty after a failure. */
char *lt_read_string(lt_parameter_search *search, lt_zone *zone, lt_span span);

/* The value for `key` among a message's metadata entries, which are its fields with this `number`. It is empty if there
 * is none. */
char *lt_read_metadatum(lt_parameter_search *search, lt_span message, int number, const char *key);

/* Gives each candidate its name, allocated in `zone`, and enters it in `search->names`. */
void lt_name_candidates(lt_parameter_search *search, lt_zone *zone);

/* The value that has this name, or LT_NO_VALUE. */
int lt_value_named(lt_parameter_search *search, const char *name);

#endif
