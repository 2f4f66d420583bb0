/* A binding says where one of the caller's tensors is: in memory, in a file, or behind a callback. */
#ifndef LT_SESSION_BINDING_H
#define LT_SESSION_BINDING_H

#include "graph/storage.h"

typedef enum lt_bound { LT_UNBOUND, LT_TO_SHAPE, LT_TO_MEMORY, LT_TO_ALLOCATOR, LT_TO_FILE, LT_TO_CALLBACK } lt_bound;

typedef struct lt_binding {
    lt_bound to;
    lt_tensor_info declared; /* The tensor as the model declares it. */

    /* An input as the caller bound it, or an output as the latest run made it. The name is NULL until then. */
    lt_tensor_info actual;

    lt_storage storage;
    size_t capacity; /* The size in bytes of the memory that an output is bound to. */
    lt_allocate_callback allocate;
    char *path;
    size_t path_capacity;
    lt_file *file; /* The file at `path`, which is open only during a plan or a run. */
    void *placed;  /* The memory that the present run writes this output to, or NULL. */

    /* True once the memory that this output is bound to has been found to be no shared mapping. Asking the system takes
     * as long as a tiny model's layers do. */
    bool known_private;

    lt_file_reader reader; /* If its `read` is set, that gives the input's file, and `path` is only a name. */

    /* Replaces `file` in a session that keeps its inputs open. It is closed when the tensor is bound again. */
    lt_file *kept_open;

    uint64_t fingerprint; /* A client's hash of the file's contents. Binding the tensor again resets it to 0. */

    const lt_file *source; /* The file that the caller decodes for this input, or NULL. */
    bool sequential;       /* True if `source` can only be decoded from its start. */

    bool has_region; /* True if runs give only `region` of this output. */
    lt_region region;

    lt_encoder encoder;     /* Writes this output's file. All zeros stands for the .npy format. */
    int32_t encoder_number; /* Counts the encoders set so far, so that a plan made for one is not used for the next. */
    int64_t encoded_count;  /* The number of elements that the present run has passed to the encoder. */
    lt_file *elements;      /* Holds the output until the run ends, for an encoder that transcodes. */
    bool labels;            /* True if lowering has found that the output holds labels. */
    lt_encoding encoding;   /* The encoder's state during a run. */
} lt_binding;

static inline size_t lt_tensor_bytes(const lt_tensor_info *tensor) {
    return (size_t)lt_shape_elements(&tensor->shape) * lt_dtype_size(tensor->dtype);
}

static inline bool lt_is_sequential(const lt_binding *input) {
    return input->source && input->sequential;
}

static inline bool lt_is_encoded(const lt_binding *output) {
    return output->to == LT_TO_FILE && output->encoder.measure;
}

static inline bool lt_is_plain_file(const lt_binding *binding) {
    return binding->to == LT_TO_FILE && !binding->reader.read && !lt_is_encoded(binding);
}

static inline bool lt_output_in_memory(const lt_binding *output) {
    return output->to == LT_TO_MEMORY || output->to == LT_TO_ALLOCATOR;
}

#endif
