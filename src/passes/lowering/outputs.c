#include "passes/lowering/outputs.h"

#include "ops/elementwise/map.h"
#include "passes/processing/nodes.h"

lt_node *lt_finish_output(lt_processor *processor, lt_value value, int index) {
    lt_lowering *lowering = processor->lowering;
    if (!value.tensor)
        return lt_graph_fail(&lowering->graph, LT_ERROR_DATA, "output '%s' is not a tensor",
                             lowering->model->outputs[index].name);
    lowering->graph.layer = value.tensor->layer;
    lt_node *y = value.tensor->dtype == LT_BF16 ? lt_cast(&lowering->graph, value.tensor, LT_F32) : value.tensor;
    return lt_processed_output(processor, y, index);
}
