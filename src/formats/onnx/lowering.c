#include "formats/onnx/driver.h"

void *lt_lowering_array(lt_lowering *lowering, lt_zone *zone, int64_t count, size_t size) {
    void *array = lt_zone_array(zone, count, size);
    if (!array && lt_lowering_ok(lowering))
        lt_out_of_memory(&lowering->whole.error);
    return array;
}

lt_status lt_lowering_open(const lt_model *model, const lt_given *inputs, lt_training *training, lt_heap *heap,
                           lt_lowering **lowering, lt_error *error) {
    *lowering = NULL;
    lt_zone zone = {.heap = heap};
    lt_lowering *started = LT_NEW(&zone, lt_lowering, 1);
    if (!started)
        return lt_out_of_memory(error);
    const lt_onnx_graph *graph = &model->graph;
    started->model = model;
    started->training = training;
    started->zone = zone;
    started->overflow.heap = heap;
    int ports = graph->input_count + graph->output_count;
    started->seed_port = training ? training->request->seed : (lt_port){.slot = ports, .in_memory = true};
    started->slot_count = ports + 1;
    lt_graph_init(&started->whole, heap);
    lt_graph_init(&started->phase, heap);

    started->produced = lt_lowering_array(started, &started->zone, graph->output_count, sizeof(bool));
    lt_layers_start(started);
    started->main = lt_frame_start(started, graph, NULL);
    if (started->main)
        lt_bind_inputs(started, inputs);

    lt_status status = lt_graph_status(&started->whole, error);
    if (status == LT_OK)
        *lowering = started;
    else
        lt_lowering_end(started);
    return status;
}

lt_status lt_lowering_start(const lt_model *model, const lt_given *inputs, bool eval, lt_heap *heap,
                            lt_lowering **lowering, lt_error *error) {
    lt_status status = lt_lowering_open(model, inputs, NULL, heap, lowering, error);
    if (*lowering)
        (*lowering)->eval = eval;
    return status;
}

void lt_lowering_end(lt_lowering *lowering) {
    if (!lowering)
        return;
    if (lowering->facts)
        lt_heap_free(lowering->zone.heap, lowering->facts, lowering->fact_capacity * (int64_t)sizeof(lt_fact));
    lt_graph_release(&lowering->phase);
    lt_graph_release(&lowering->whole);
    lt_zone_release(&lowering->overflow);
    lt_zone_release(&lowering->zone);
}

lt_status lt_lowering_next(lt_lowering *lowering, lt_phase *phase, lt_error *error) {
    *phase = (lt_phase){0};
    LT_TRY(lt_graph_status(&lowering->whole, error));
    if (lowering->finished)
        return lt_fail(error, LT_ERROR_USAGE, "the last phase has been made");
    lt_graph_release(&lowering->phase);
    lt_close_questions(lowering);

    lowering->finished = lt_frame_advance(lowering, lowering->main);
    lt_layers_find_peak(lowering);
    if (lt_lowering_ok(lowering))
        lt_make_phase(lowering, phase);
    lowering->phase_count++;
    phase->warning = lowering->warning;
    return lt_lowering_outcome(lowering, error);
}

lt_status lt_lowering_outcome(lt_lowering *lowering, lt_error *error) {
    lt_error *failure = &lowering->whole.error;
    if (failure->status == LT_ERROR_DATA && lowering->conflict)
        lt_error_context(failure, "%s", lowering->conflict);
    if (failure->status != LT_OK)
        lt_error_context(failure, "%s", lt_file_path(lowering->model->files[0]));
    return lt_graph_status(&lowering->whole, error);
}
