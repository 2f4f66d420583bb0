/* safetensors files: the length of a header, the header in JSON, then the tensors' elements with no gaps. */
#ifndef LT_FORMATS_SAFETENSORS_H
#define LT_FORMATS_SAFETENSORS_H

#include "formats/stored.h"

#define LT_SAFETENSORS_MAX_HEADER (16 * LT_MIB)
#define LT_SAFETENSORS_MAX_ENTRIES 100000 /* tensors, and likewise metadata */

typedef struct lt_metadatum {
    const char *key, *value;
} lt_metadatum;

typedef struct lt_safetensors {
    const lt_stored *tensors;
    int tensor_count;
    const lt_metadatum *metadata;
    int metadata_count;
} lt_safetensors;

/* Reads and checks the header into `zone`, and leaves the elements in `file`. The tensors come sorted by name. A file
 * of another kind is named for what it is. */
lt_status lt_safetensors_read(const lt_file *file, lt_zone *zone, lt_safetensors *contents, lt_error *error);

/* Look-ups in what lt_safetensors_read gave. NULL for none. */
const lt_stored *lt_safetensors_tensor(const lt_safetensors *contents, const char *name);
const char *lt_safetensors_metadatum(const lt_safetensors *contents, const char *key);

/* The size of the file. */
int64_t lt_safetensors_bytes(const lt_safetensors *contents);

/* Fills a new file, which the caller commits. The tensors' names are distinct. */
lt_status lt_safetensors_write(lt_file *file, const lt_safetensors *contents, lt_buffer buffer, lt_error *error);

#endif
