/* Keeps the code of the image libraries out of memory, and out of the budget, in a run that does not use it. */
#ifndef CLI_IMAGES_CODE_H
#define CLI_IMAGES_CODE_H

#include <stdint.h>

/* The first is libpng, libjpeg and zlib. libtiff uses the other two, and has more compressions of its own. */
typedef enum code_range { BASIC_CODE, WEBP_CODE, TIFF_CODE, CODE_RANGES } code_range;

/* Returns the bytes of the program that now stay out of memory until those libraries are used. */
int64_t set_aside_code(code_range range);

/* Does the same for the tables that unwind the stack, the libraries' among them. Only a debugger reads those. */
int64_t set_aside_unwinding(void);

/* Gives the system back what the libraries have freed. */
void return_freed_memory(void);

#endif
