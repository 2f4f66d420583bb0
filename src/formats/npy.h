/* NumPy's .npy files: a header, then the elements with no gaps. */
#ifndef LT_FORMATS_NPY_H
#define LT_FORMATS_NPY_H

#include "base/file.h"
#include "graph/shape.h"

typedef struct lt_npy {
    lt_dtype dtype;
    lt_shape shape;
    bool column_major;
    bool swap_bytes; /* true if the file's byte order is not this machine's */
    int64_t offset;  /* Where the first element lies in the file. */
} lt_npy;

/* Also checks that the file holds all the elements. A file of another kind is named for what it is. */
lt_status lt_npy_read_header(const lt_file *file, lt_npy *npy, lt_error *error);

#define LT_NPY_MAX_HEADER 320

/* Formats the header of a row-major array in this machine's byte order, and returns its length, a multiple of 64.
 * Returns 0 for a type that NumPy lacks. */
int lt_npy_format_header(lt_dtype dtype, const lt_shape *shape, char header[LT_NPY_MAX_HEADER]);

/* The same for an array of strings, each of which takes this many 32-bit code points. */
int lt_npy_format_text_header(int characters, const lt_shape *shape, char header[LT_NPY_MAX_HEADER]);

#endif
