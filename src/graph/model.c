#include "graph/model.h"

#include <string.h>

const lt_file *lt_model_file(const lt_model *model, int index) {
    return model->ops->file ? model->ops->file(model, index) : NULL;
}

lt_status lt_model_parameters(const lt_model *model, lt_zone *zone, lt_parameters *parameters, lt_error *error) {
    *parameters = (lt_parameters){0};
    return model->ops->parameters ? model->ops->parameters(model, zone, parameters, error) : LT_OK;
}

bool lt_model_saves_to(const lt_model *model, const char *path) {
    const char *extension = model->ops->extension;
    return extension && strlen(path) >= strlen(extension) &&
           strcmp(path + strlen(path) - strlen(extension), extension) == 0;
}

void lt_model_close(lt_model *model) {
    if (model)
        model->ops->close(model);
}
