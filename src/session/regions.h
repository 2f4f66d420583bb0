/* Runs that compute only a box of each output. Such a run reads only a box of each input, which is called its field. */
#ifndef LT_SESSION_REGIONS_H
#define LT_SESSION_REGIONS_H

#include "session/key.h"

bool lt_has_regions(const lt_session *session);

/* Whether a run with regions or windows computes an output. It skips those that nobody has asked for. */
bool lt_output_is_wanted(const lt_session *session, int slot);

/* The box of an output with this shape that a run computes. Fails if the region that is set lies outside it. */
lt_status lt_output_box(const lt_session *session, int slot, const lt_shape *shape, lt_region *box, lt_error *error);

/* Appends the regions, and which outputs are wanted. */
void lt_key_append_regions(lt_key_builder *key, const lt_session *session);

/* Replaces a model's only phase by the one for the regions, whose graph is `cropped` and whose lists lie in `zone`.
 * `cropped` is initialised and empty. Sets `barrier` as lt_cropping does. */
lt_status lt_crop_phase(const lt_session *session, lt_phase *phase, lt_graph *cropped, lt_zone *zone, int *barrier,
                        lt_error *error);

/* Presents the field of an input as a tensor of its own. */
typedef struct lt_field_reader {
    const lt_storage *storage;
    lt_shape shape;
    int element_bytes;
    lt_region field;
    lt_error *failure; /* A callback can only say that it has failed, so the reason is left here. */
} lt_field_reader;

lt_storage lt_field_storage(lt_field_reader *reader);

#endif
