#include "passes/lowering/phases.h"

#include "passes/lowering/inputs.h"
#include "passes/lowering/outputs.h"
#include "passes/lowering/readback.h"

/* It lies in its lowering's zone. */
struct lt_phases {
    lt_processing processing;
    lt_processor processor;
    lt_graph graph; /* The graph of the latest phase, unless the model has only one phase. */
    bool *produced; /* for each of the model's outputs, whether a phase has put it out */
    int count;
    bool finished;
    int64_t layerwise_peak;
};

static lt_status start(lt_lowering *lowering, const lt_processing *processing, const lt_given *inputs,
                       lt_phases **phases, lt_error *error) {
    lt_phases *started = LT_NEW(&lowering->zone, lt_phases, 1);
    if (!started || !(started->produced = LT_NEW(&lowering->zone, bool, lowering->model->output_count)))
        return lt_out_of_memory(error);
    started->processing = *processing;
    started->processor = (lt_processor){.lowering = lowering, .processing = &started->processing};
    lt_graph_init(&started->graph, lowering->zone.heap);
    LT_TRY(lt_fit_inputs(&started->processor, inputs, error));
    *phases = started;
    return LT_OK;
}

lt_status lt_phases_start(const lt_processing *processing, const lt_given *inputs, bool eval, lt_heap *heap,
                          lt_phases **phases, lt_error *error) {
    *phases = NULL;
    lt_lowering *lowering = lt_lowering_new(processing->model, heap);
    if (!lowering)
        return lt_out_of_memory(error);
    lowering->eval = eval;
    for (int i = 0; i < processing->model->input_count; i++)
        lowering->graph.keeps_slices |= inputs[i].streamed != 0;
    lt_status status = start(lowering, processing, inputs, phases, error);
    if (status != LT_OK)
        lt_lowering_free(lowering);
    return status;
}

void lt_phases_end(lt_phases *phases) {
    if (!phases)
        return;
    lt_graph_release(&phases->graph);
    lt_lowering_free(phases->processor.lowering);
}

/* Lists the outputs that have become known, and then the readbacks. Returns how many there are. */
static int list_roots(lt_phases *phases, lt_output *roots) {
    lt_lowering *lowering = phases->processor.lowering;
    const lt_model *model = lowering->model;
    int count = 0;
    for (int i = 0; i < model->output_count; i++) {
        lt_value value = model->ops->output(lowering, i);
        if (!value.known || phases->produced[i])
            continue;
        phases->produced[i] = true;
        roots[count++] = (lt_output){lt_finish_output(&phases->processor, value, i), {.slot = model->input_count + i}};
    }
    for (int i = 0; i < lowering->readback_count; i++)
        roots[count++] = (lt_output){lowering->readbacks[i].node, {.slot = lowering->readbacks[i].slot}};
    return count;
}

static void make_phase(lt_phases *phases, lt_phase *phase) {
    lt_lowering *lowering = phases->processor.lowering;
    phase->last = phases->finished;
    phase->unpacks_weights = lowering->unpacks_weights;
    phase->graph = phase->last && phases->count == 0 ? &lowering->graph : &phases->graph;
    lt_output *roots = lt_lowering_array(lowering, &lowering->scratch,
                                         lowering->model->output_count + lowering->readback_count, sizeof *roots);
    if (roots)
        lt_cut_phase(lowering, roots, list_roots(phases, roots), &phases->graph.zone, phase);
    lt_zone_release(&lowering->scratch);
}

lt_status lt_phases_next(lt_phases *phases, lt_phase *phase, lt_error *error) {
    lt_lowering *lowering = phases->processor.lowering;
    *phase = (lt_phase){0};
    LT_TRY(lt_graph_status(&lowering->graph, error));
    if (phases->finished)
        return lt_fail(error, LT_ERROR_USAGE, "the last phase has been made");
    lt_graph_release(&phases->graph);
    lt_close_readbacks(lowering);

    phases->finished = lowering->model->ops->lower(lowering);
    phases->layerwise_peak = lt_layerwise_peak(lowering);
    if (lt_lowering_ok(lowering))
        make_phase(phases, phase);
    phases->count++;
    return lt_lowering_outcome(lowering, error);
}

lt_status lt_phases_supply(lt_phases *phases, int slot, const void *values, lt_error *error) {
    return lt_supply_readback(phases->processor.lowering, slot, values, error);
}

lt_status lt_phases_supply_all(lt_phases *phases, const char *values, size_t *offset, lt_error *error) {
    const lt_lowering *lowering = phases->processor.lowering;
    for (int i = 0; i < lowering->readback_count; i++) {
        LT_TRY(lt_phases_supply(phases, lowering->readbacks[i].slot, values + *offset, error));
        *offset += (size_t)lt_node_bytes(lowering->readbacks[i].node);
    }
    return LT_OK;
}

const lt_layer_size *lt_phases_layer_sizes(const lt_phases *phases) {
    return phases->processor.lowering->layer_sizes;
}

int64_t lt_phases_layerwise_peak(const lt_phases *phases) {
    return phases->layerwise_peak;
}
