#include "plan/search/overwriting.h"

bool lt_reads_ahead(const lt_overwriter *overwriter, const lt_reading *reading) {
    bool with_it = reading->sweep == overwriter->sweep && reading->axis == overwriter->axis &&
                   reading->reader->id <= overwriter->node->id;
    bool before_it = reading->sweep > overwriter->sweep && reading->axis != LT_NO_AXIS;
    return (with_it || before_it) && lt_region_contains(&overwriter->region, reading->region);
}

lt_overwriter *lt_free_overwriter(lt_overwriters *list, const lt_reading *reading) {
    for (lt_overwriter *other = list->items; other < list->items + list->count; other++)
        if (!other->input && other->node->dtype == reading->input->dtype &&
            lt_shape_equal(&other->node->shape, &reading->input->shape) && lt_reads_ahead(other, reading))
            return other;
    return NULL;
}

lt_overwriter *lt_overwriter_of(lt_overwriters *list, const lt_node *input) {
    for (lt_overwriter *other = list->items; other < list->items + list->count; other++)
        if (other->input == input)
            return other;
    return NULL;
}

const lt_node *lt_overwritten_by(const lt_overwriters *list, const lt_node *node) {
    for (const lt_overwriter *other = list->items; other < list->items + list->count; other++)
        if (other->node == node)
            return other->input;
    return NULL;
}
