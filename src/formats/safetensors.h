/* safetensors files: the length of a header, the header in JSON, then the tensors' elements with no gaps. */
#ifndef LT_FORMATS_SAFETENSORS_H
#define LT_FORMATS_SAFETENSORS_H

#include "graph/stored.h"

#define LT_SAFETENSORS_MAX_HEADER (16 * LT_MIB)
#define LT_SAFETENSORS_MAX_ENTRIES 100000 /* the limit on tensors, and separately on metadata */

typedef struct lt_metadatum {
    const char *key, *value;
} lt_metadatum;

typedef struct lt_safetensors {
    const lt_stored *tensors;
    int tensor_count;
    const lt_metadatum *metadata;
    int metadata_count;
} lt_safetensors;

/* Reads and checks the header into `zone`, and leaves the elements in `file`. The tensors come sorted by name. If the
 * file is of another known kind, the message says which. */
lt_status lt_safetensors_read(const lt_file *file, lt_zone *zone, lt_safetensors *contents, lt_error *error);

/* These search the result of lt_safetensors_read, and return NULL if the name is absent. */
const lt_stored *lt_safetensors_tensor(const lt_safetensors *contents, const char *name);
const char *lt_safetensors_metadatum(const lt_safetensors *contents, const char *key);

/* Returns the size of the file that lt_safetensors_write would produce. */
int64_t lt_safetensors_bytes(const lt_safetensors *contents);

/* Fills a new file, which the caller commits. The tensors' names must be distinct. */
lt_status lt_safetensors_write(lt_file *file, const lt_safetensors *contents, lt_buffer buffer, lt_error *error);

#endif
