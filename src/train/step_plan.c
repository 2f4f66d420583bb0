#include "train/step_plan.h"

#include "report/report.h"
#include "session/promise.h"

static lt_status make_key(const lt_step_spec *spec, lt_zone *zone, lt_key *key, lt_error *error) {
    lt_key_builder builder = lt_start_key(spec->session, zone);
    lt_key_append_step(&builder, spec);
    *key = builder.key;
    return lt_key_status(&builder, error);
}

static lt_status build_and_plan(lt_step_spec *spec, const lt_key *key, lt_prepare_options options, lt_graph *graph,
                                lt_prepared **prepared, lt_error *error) {
    options.pauses = spec->kind == LT_STEP_SPLIT;
    lt_preparation preparation = lt_start_preparation(spec->session, &options, true, 0);
    lt_phase phase;
    lt_model_sizes sizes;
    LT_TRY(lt_build_step(spec, graph, &phase, &sizes, error));
    if (options.report)
        lt_report_take_sizes(options.report, sizes.layers, sizes.layerwise_bytes);
    /* A profiled run builds the graph for its layers' sizes alone, and may still have the plan. */
    if (!options.dry && (*prepared = lt_cache_find(&spec->session->cache, key)))
        return LT_OK;
    LT_TRY(lt_optimise_phase(&preparation, key, &phase, NULL, error));
    return lt_plan_phase(&preparation, prepared, error);
}

static lt_status prepare(lt_step_spec *spec, const lt_key *key, const lt_prepare_options *options,
                         lt_prepared **prepared, lt_error *error) {
    if (!options->dry && !options->report && (*prepared = lt_cache_find(&spec->session->cache, key)))
        return LT_OK;
    lt_graph graph;
    lt_graph_init(&graph, &spec->session->work);
    lt_status status = build_and_plan(spec, key, *options, &graph, prepared, error);
    lt_graph_release(&graph);
    return status;
}

static lt_status run_dry(lt_step_spec *spec, const lt_key *key, lt_report *report, lt_memory_estimate *estimate,
                         lt_error *error) {
    lt_session *session = spec->session;
    /* Training promises one peak for all its steps. Planning beside an earlier step's arena would pass that peak. */
    lt_cache_drop_arena(&session->cache);
    lt_prepare_options options = lt_make_room_for_dry_run(session, report);
    lt_start_dry_run(&options, estimate);
    lt_prepared *prepared;
    LT_TRY(prepare(spec, key, &options, &prepared, error));
    lt_status status = lt_count_phase(&options, prepared, 0, estimate, error);
    lt_end_dry_phase(session, prepared, true);
    return status;
}

static lt_status promise(lt_step_spec *spec, const lt_key *key, lt_report *report, lt_memory_estimate *estimate,
                         lt_error *error) {
    lt_cache *cache = &spec->session->cache;
    if (report || !lt_recall_estimate(lt_cache_find(cache, key), estimate))
        LT_TRY(run_dry(spec, key, report, estimate, error));
    return lt_make_promise(spec->session, lt_cache_find(cache, key), report != NULL, estimate, error);
}

lt_status lt_promise_step(lt_step_spec *spec, lt_report *report, lt_memory_estimate *estimate, lt_error *error) {
    lt_zone zone = {.heap = &spec->session->work};
    lt_key key;
    lt_status status = make_key(spec, &zone, &key, error);
    if (status == LT_OK)
        status = promise(spec, &key, report, estimate, error);
    lt_zone_release(&zone);
    return status;
}

lt_status lt_prepare_step(lt_step_spec *spec, const lt_prepare_options *options, lt_prepared **prepared,
                          lt_error *error) {
    lt_zone zone = {.heap = &spec->session->work};
    lt_key key;
    lt_status status = make_key(spec, &zone, &key, error);
    if (status == LT_OK)
        status = prepare(spec, &key, options, prepared, error);
    lt_zone_release(&zone);
    return status;
}
