/* Applies what the caller states about a model's tensors (lt_model_source.tensors) while the model is read. */
#ifndef LT_FORMATS_ONNX_READING_STATEMENTS_H
#define LT_FORMATS_ONNX_READING_STATEMENTS_H

#include "formats/onnx/reading/reader.h"

/* Indexes the statements by name, before any tensor is read. */
void lt_index_statements(lt_reader *reader);

/* Applies the statement about the initializer with this name, if there is one. The tensor's type and shape have been
 * read, and its elements take `bytes`. Returns true if that settles where the elements lie. */
bool lt_apply_statement(lt_reader *reader, int name, bool external, int64_t bytes, lt_onnx_tensor *tensor);

/* Fails if a statement names a tensor that the main graph has turned out not to have. */
void lt_refuse_unused_statements(lt_reader *reader);

#endif
