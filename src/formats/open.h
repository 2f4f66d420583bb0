/* Opens a model. This is the only place where the rest of the library chooses a format. */
#ifndef LT_FORMATS_OPEN_H
#define LT_FORMATS_OPEN_H

#include "graph/model.h"

/* The source of a model in a file. */
#define LT_MODEL_AT(model_path) (&(lt_model_source){.size = sizeof(lt_model_source), .path = (model_path)})

/* Reads the model's structure, and leaves the weights in their files or in the caller's memory. `source` has this
 * library's size. Close the model with lt_model_close. */
lt_status lt_model_open(lt_heap *heap, const lt_model_source *source, lt_model **model, lt_error *error);

#endif
