/* Turns bindings into the storage that a run reads and writes, and closes their files afterwards. */
#ifndef LT_SESSION_PORTS_H
#define LT_SESSION_PORTS_H

#include "session/session.h"

/* Finds the type and shape of a tensor that runs read, and opens its file if it has one. With `to_run`, the binding
 * must have data. Without it, a shape is enough. */
lt_status lt_open_input(lt_session *session, lt_binding *input, bool to_run, lt_given *given, lt_error *error);

/* Does that for each of the model's inputs, and fills in the session's `given`. */
lt_status lt_open_inputs(lt_session *session, bool to_run, lt_error *error);

/* Checks the paths of the output files, and creates the files without names. */
lt_status lt_create_outputs(lt_session *session, lt_error *error);

/* Finds the storage for an output whose shape has become known. */
lt_status lt_place_output(lt_session *session, const lt_phase_result *result, lt_storage *storage, lt_error *error);

/* Sets what lt_session_result gives, as a run of a model's only phase would. */
void lt_describe_results(lt_session *session, const lt_phase *phase);

/* A storage that drops whatever is written to it. */
lt_storage lt_discarding_storage(void);

/* Gives the output files their names. */
lt_status lt_commit_outputs(lt_session *session, lt_error *error);

/* Ends a plan or a run, whether or not it succeeded. Output files that were not committed vanish. */
void lt_close_files(lt_session *session);

#endif
