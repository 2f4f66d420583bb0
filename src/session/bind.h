/* Binds inputs and outputs. Binding only records where a tensor is. Files are opened when a plan or a run needs them.
 */
#ifndef LT_SESSION_BIND_H
#define LT_SESSION_BIND_H

#include "session/session.h"

/* Fails if the tensor does not exist, or if `complete` is false. A caller passes false when one of its own pointer
 * arguments is NULL. */
lt_status lt_find_binding(lt_session *session, bool output, int index, bool complete, lt_binding **binding,
                          lt_error *error);

/* Binds a tensor that runs read to memory, to a callback, or to a mere shape. Messages call the tensor `kind`. */
lt_status lt_bind_data(lt_binding *input, const char *kind, lt_bound to, lt_storage storage, lt_dtype dtype,
                       const lt_shape *shape, lt_error *error);

/* Binds a tensor to a file that runs read or write. The path is copied. */
lt_status lt_bind_path(lt_session *session, lt_binding *binding, const char *path, lt_error *error);

#endif
