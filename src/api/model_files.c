/* Lists the model's files, for a caller that writes outputs where the library cannot see. */
#include "api/session.h"

const lt_file *lt_session_model_file(const lt_session *session, int index) {
    return session && index >= 0 ? lt_onnx_file(session->model, index) : NULL;
}
