#include "session/disk_room.h"

#include <string.h>

#include "base/disk_space.h"
#include "formats/npy.h"

/* Returns the size that the inputs give to the dynamic axes of this name, or -1. */
static int64_t size_named(const lt_session *session, const char *name) {
    for (int i = 0; name && i < session->input_count; i++) {
        const lt_tensor_info *input = &session->bindings[i].declared;
        const lt_shape *given = &session->given[i].shape;
        for (int axis = 0; input->axis_names && input->shape.rank == given->rank && axis < given->rank; axis++)
            if (input->axis_names[axis] && strcmp(input->axis_names[axis], name) == 0)
                return given->dims[axis];
    }
    return -1;
}

/* An output of a later phase has only the shape that the model declares, where a size may still be -1. */
static lt_tensor_info expected_output(const lt_session *session, const lt_phase *phase, int slot) {
    lt_tensor_info tensor = session->bindings[slot].declared;
    for (const lt_phase_result *result = phase->results; result < phase->results + phase->result_count; result++)
        if (result->slot == slot)
            return (lt_tensor_info){.dtype = result->dtype, .shape = result->shape};
    for (int axis = 0; tensor.axis_names && axis < tensor.shape.rank; axis++)
        if (tensor.shape.dims[axis] < 0)
            tensor.shape.dims[axis] = size_named(session, tensor.axis_names[axis]);
    return tensor;
}

/* Returns 0 for a file whose space is reserved already, and for one whose size depends on the data or on an encoder. */
static int64_t bytes_to_come(const lt_session *session, const lt_phase *phase, int slot) {
    const lt_binding *output = &session->bindings[slot];
    if (!output->file || output->actual.name || lt_is_encoded(output))
        return 0;
    lt_tensor_info tensor = expected_output(session, phase, slot);
    if (tensor.shape.rank < 0 || !lt_shape_valid(&tensor.shape))
        return 0;
    char header[LT_NPY_MAX_HEADER];
    return lt_npy_format_header(tensor.dtype, &tensor.shape, header) + (int64_t)lt_tensor_bytes(&tensor);
}

lt_status lt_check_disk_room(lt_session *session, const lt_phase *phase, int64_t spill_bytes, lt_error *error) {
    const char *directory = session->options.spill_directory;
    lt_planned_file *files = session->planned_files, *end = files;
    *end++ = (lt_planned_file){directory, spill_bytes, session->spill_granted};
    *end++ = (lt_planned_file){directory, session->lent_spill_bytes, session->lent_spill_granted};
    for (int slot = session->input_count; slot < lt_binding_count(session); slot++)
        *end++ = (lt_planned_file){session->bindings[slot].path, bytes_to_come(session, phase, slot), 0};
    LT_TRY(lt_check_disk_space(files, (int)(end - files), error));
    session->spill_granted = lt_max(session->spill_granted, spill_bytes);
    session->lent_spill_granted = session->lent_spill_bytes;
    return LT_OK;
}
