/* The backends that a session can run on. */
#ifndef LT_BACKENDS_REGISTRY_H
#define LT_BACKENDS_REGISTRY_H

#include "graph/backend.h"

/* Finds the backend with this name, or the default one for NULL. An unknown name is LT_ERROR_USAGE. */
lt_status lt_find_backend(const char *name, const lt_backend **backend, lt_error *error);

#endif
