/* The backends that a session can run on. */
#ifndef LT_BACKENDS_REGISTRY_H
#define LT_BACKENDS_REGISTRY_H

#include "graph/backend.h"

/* Opens the backend with this name, or the default one for NULL. The name of a kind of device may end in a colon and
 * its ordinal, which replaces that in `options`. An unknown name is LT_ERROR_USAGE. */
lt_status lt_open_backend(const char *name, lt_device_options options, lt_heap *heap, const lt_backend **backend,
                          lt_error *error);

#endif
