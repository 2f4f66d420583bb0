#include "passes/processing/processing.h"

const lt_declared *lt_processed_declaration(const lt_processing *processing, int slot) {
    return processing->ports ? &processing->seen[slot] : lt_declared_at(processing->model, slot);
}

const lt_port_processing *lt_processing_at(const lt_processing *processing, int slot) {
    static const lt_port_processing none;
    return processing->ports ? &processing->ports[slot] : &none;
}

/* `rank` differs from the one that the survey found only if the model declares no rank, or a wrong one. */
lt_axis_roles lt_model_roles(const lt_processing *processing, int slot, int rank) {
    const lt_model *model = processing->model;
    const lt_port_processing *found = lt_processing_at(processing, slot);
    if (processing->ports && found->rank == rank)
        return found->roles;
    lt_shape shape = lt_declared_with_rank(model, slot, rank);
    if (found->chosen)
        return lt_roles_around(&shape, found->choice.axis);
    bool is_first = found->roles.channels == 1, is_last = found->roles.channels == found->rank - 1;
    if (rank < 3 || !lt_is_image(found->roles) || !(is_first || is_last))
        return lt_roles_by_shape(model, slot, rank);
    lt_axis_roles roles = lt_roles_around(&shape, is_first ? 1 : -1);
    roles.certainty = found->roles.certainty;
    return roles;
}

lt_axis_roles lt_caller_roles(const lt_processing *processing, int slot, int rank) {
    return lt_roles_in_layout(lt_model_roles(processing, slot, rank), rank, lt_processing_at(processing, slot)->layout);
}
