#include "plan/search/draft.h"

#include <math.h>

#include "plan/walk.h"

#define PROHIBITIVE_BYTES 1e18

/* Teams do not take over each other's steps, so a stage lasts as long as the team that is disturbed the most. */
#define SLOWEST_TEAM 1.02

/* The tasks that teams run never meet the others, so each sum is kept twice, by `by_teams`. */
struct lt_sweep_draft {
    double buffer_bytes[2], scratch_bytes[2];
};

lt_status lt_draft_make(lt_pacer *pacer, lt_zone *zone, lt_draft *draft, lt_error *error) {
    const lt_graph *graph = pacer->analysis->graph;
    *draft = (lt_draft){.analysis = pacer->analysis, .pacer = pacer};
    draft->demands = LT_NEW(zone, lt_demand, graph->node_count);
    draft->loads = LT_NEW(zone, lt_load, pacer->analysis->edge_count);
    draft->sweeps = LT_NEW(zone, struct lt_sweep_draft, graph->node_count + 1);
    return draft->demands && draft->loads && draft->sweeps ? LT_OK : lt_out_of_memory(error);
}

bool lt_draft_start(lt_draft *draft, int end, const lt_schedule *schedule) {
    draft->schedule = *schedule;
    draft->first = draft->end = end;
    draft->generation++;
    draft->load_count = draft->open_count = 0;
    draft->sweep_count = 1;
    draft->sweeps[0] = (struct lt_sweep_draft){0};
    draft->middle = 0;
    draft->seconds = draft->store_bytes = draft->lasting_bytes = draft->sweep_bytes = 0;
    draft->entangled = false;
    draft->overwritable_bytes = draft->overwriters.count = 0;
    if (schedule->team_size)
        draft->seconds = draft->analysis->machine->backend->teams_seconds;
    return lt_tiling_of(draft->analysis, draft->analysis->graph->nodes[end - 1], schedule, &draft->tiling);
}

static bool is_spilled(const lt_policy *policy, const lt_node *node) {
    lt_residence residence = policy->residences ? policy->residences[node->origin] : LT_UNPLACED;
    if (residence != LT_UNPLACED)
        return residence == LT_SPILLED;
    return !node->constant && lt_node_bytes(node) > policy->spill_above;
}

lt_home lt_home_of(const lt_analysis *analysis, const lt_policy *policy, const lt_node *node, int end) {
    const lt_facts *facts = &analysis->facts[node->id];
    bool has_slot = facts->port.slot != LT_NO_SLOT;
    if (lt_borrows(analysis->machine->backend, &facts->port))
        return LT_HOME_BORROWED;
    if (policy->keep_weights && facts->feeds_data && !has_slot)
        return LT_HOME_KEPT;
    if (lt_node_source(node))
        return LT_HOME_STORAGE;
    if (facts->last_reader < end && !facts->port.handed)
        return has_slot ? LT_HOME_STORAGE : LT_HOME_NONE;
    return policy->spill_above < INT64_MAX && is_spilled(policy, node) ? LT_HOME_SPILL : LT_HOME_ARENA;
}

static bool is_data(const lt_node *node) {
    return !node->constant && !lt_node_source(node);
}

static bool is_in_file(lt_home home) {
    return home == LT_HOME_STORAGE || home == LT_HOME_SPILL;
}

/* Memory */

static int teams_of(const lt_draft *draft, const lt_placement *placement) {
    return placement->by_teams ? draft->tiling.teams : 1;
}

static void note_sweep(lt_draft *draft, int sweep) {
    const struct lt_sweep_draft *sums = &draft->sweeps[sweep];
    for (int by_teams = 0; by_teams < 2; by_teams++) {
        double bytes = sums->buffer_bytes[by_teams] + sums->scratch_bytes[by_teams];
        if (bytes > draft->sweep_bytes)
            draft->sweep_bytes = bytes;
    }
}

/* Counts a buffer that is in use from a task's sweep to `latest_sweep`. Negative bytes take one back. */
static void count_buffer(lt_draft *draft, const lt_placement *placement, int latest_sweep, double bytes) {
    if (placement->home == LT_HOME_KEPT || placement->home == LT_HOME_BORROWED)
        return;
    if (placement->home == LT_HOME_ARENA) {
        draft->store_bytes += bytes;
    } else if (placement->hoisted || placement->gathers) {
        draft->lasting_bytes += bytes;
    } else {
        for (int sweep = latest_sweep; sweep <= placement->sweep; sweep++) {
            draft->sweeps[sweep].buffer_bytes[placement->by_teams] += bytes * teams_of(draft, placement);
            note_sweep(draft, sweep);
        }
    }
}

static void drop_loads(lt_draft *draft, lt_demand *demand) {
    if (demand->last_load < 0)
        return;
    for (int l = demand->last_load; l >= 0; l = draft->loads[l].previous) {
        lt_load *load = &draft->loads[l];
        load->dropped = true;
        draft->seconds -= load->placement.pace.seconds;
        count_buffer(draft, &load->placement, load->placement.sweep, -load->bytes);
    }
    demand->last_load = -1;
    draft->sweep_bytes = 0;
    for (int sweep = 0; sweep < draft->sweep_count; sweep++)
        note_sweep(draft, sweep);
}

/* Placing */

/* Hoists a task that is held whole and is the same in every tile. */
static void consider_hoisting(lt_site *s, const lt_shape *domain, bool held_whole) {
    lt_shape extent = lt_region_extent(&s->region);
    bool kept = s->placement->home == LT_HOME_KEPT;
    s->placement->hoisted = kept || (held_whole && s->tiles > 1 && lt_shape_equal(&extent, domain));
    if (!s->placement->hoisted)
        return;
    s->region = lt_region_whole(domain);
    s->tiles = 1;
}

/* Turns the time of all a task's tiles into that of the team which runs the most of them. */
static double busiest_share(const lt_draft *draft, const lt_site *s) {
    return s->placement->by_teams ? SLOWEST_TEAM * ceil(s->tiles / draft->tiling.teams) / s->tiles : 1;
}

/* Writes to one file take turns in the system, however many teams there are. */
static void share_among_teams(lt_draft *draft, const lt_site *s, bool saves) {
    double bytes = saves ? (double)lt_node_bytes(s->node) : 0;
    double writing = lt_copy_seconds(draft->analysis->machine, LT_FROM_ARENA, 0, bytes);
    s->placement->pace.seconds = (float)fmax(s->placement->pace.seconds * busiest_share(draft, s), writing);
    draft->lasting_bytes += (double)(draft->tiling.teams * sizeof(lt_cursor));
}

static void choose_pace(lt_draft *draft, lt_site *s, lt_action action, bool held_whole, int algorithm) {
    lt_placement *placement = s->placement;
    lt_pace_query query = {
        .node = s->node,
        .action = action,
        .extent = lt_region_extent(&s->region),
        .axis = placement->axis,
        .tiles = s->tiles,
        .algorithm = algorithm,
        .saves = action == LT_COMPUTE && is_in_file(placement->home),
        .stored = held_whole,
        .weights_kept = draft->policy.keep_weights,
        .teams = teams_of(draft, placement),
    };
    placement->pace = lt_pace_for(draft->pacer, &query, draft->schedule.price);
    if (placement->by_teams)
        share_among_teams(draft, s, query.saves);
    if (draft->policy.keep_weights && !s->node->varies)
        placement->pace.seconds = 0;
    draft->seconds += placement->pace.seconds;
}

/* A sequential input is decoded from its start once for each tile. It is decoded once for each step if the steps cut
 * across its rows, or alternate with those of another reader. */
static void count_decoding(lt_draft *draft, const lt_site *s, int previous_load) {
    lt_placement *placement = s->placement;
    bool restarts = placement->axis != lt_row_major_axis(&s->node->shape);
    for (int l = previous_load; l >= 0; l = draft->loads[l].previous)
        restarts |= draft->loads[l].placement.sweep == placement->sweep;
    double passes = s->tiles;
    if (restarts && placement->axis != LT_NO_AXIS)
        passes *= (double)lt_ceil_div(lt_length_of(&s->region, placement->axis), placement->pace.granule);
    double seconds = passes * (double)lt_node_bytes(s->node) * lt_node_source(s->node)->port.decode_byte_seconds;
    placement->pace.seconds += (float)seconds;
    draft->seconds += seconds;
}

/* Callbacks run only on the calling thread. */
static bool is_open_to_teams(const lt_draft *draft, const lt_node *node) {
    const lt_port *port = &draft->analysis->facts[node->id].port;
    if (port->slot == LT_NO_SLOT || port->handed)
        return !lt_node_source(node) || !lt_calls_back(&lt_node_source(node)->storage);
    return (port->in_memory || port->in_file) && !port->sequential;
}

static void add_load(lt_draft *draft, const lt_site *reader, int input, lt_home home, const lt_demand *ask) {
    const lt_node *node = reader->node->inputs[input];
    lt_demand *demand = &draft->demands[node->id];
    lt_load *load = &draft->loads[draft->load_count];
    *load = (lt_load){.reader = reader->node->id, .input = input, .previous = demand->last_load};
    demand->last_load = draft->load_count++;
    load->placement = (lt_placement){
        .home = home,
        .sweep = ask->latest_sweep,
        .axis = home == LT_HOME_KEPT ? LT_NO_AXIS : ask->axis,
        .tile_axes = {LT_NO_AXIS, LT_NO_AXIS, LT_NO_AXIS},
    };
    lt_site s = {.node = node, .placement = &load->placement, .region = ask->region, .tiles = ask->tiles};
    bool ring = load->placement.axis != LT_NO_AXIS;
    consider_hoisting(&s, &node->shape, !ring);
    load->placement.descends = ring && ask->descends;
    load->placement.root = load->placement.hoisted;
    load->placement.by_teams = ask->by_teams && !load->placement.hoisted;
    draft->entangled |= load->placement.by_teams && lt_node_source(node) && !is_open_to_teams(draft, node);
    choose_pace(draft, &s, LT_LOAD, !ring, LT_ANY_ALGORITHM);
    if (lt_node_source(node) && lt_node_source(node)->port.sequential)
        count_decoding(draft, &s, load->previous);
    if (ring)
        lt_set_heads_as_pulled(&s, ask);
    load->bytes = lt_site_bytes(&s, ring, ask);
    count_buffer(draft, &load->placement, load->placement.sweep, load->bytes);
}

static void stop_overwriting(lt_draft *draft, const lt_node *input) {
    lt_overwriter *overwriter = lt_overwriter_of(&draft->overwriters, input);
    if (!overwriter)
        return;
    overwriter->input = NULL;
    draft->store_bytes += (double)lt_node_bytes(input);
    drop_loads(draft, &draft->demands[input->id]);
}

/* A stored input finds an overwriter when its last reader joins the draft, and keeps it while the other readers allow.
 * Returns true if the input has one. */
static bool is_overwritten(lt_draft *draft, const lt_site *reader, const lt_node *input, const lt_demand *ask,
                           bool first) {
    lt_reading reading = {reader->node, input, &ask->region, ask->descends ? LT_NO_AXIS : ask->axis, ask->latest_sweep};
    const lt_facts *facts = &draft->analysis->facts[input->id];
    lt_overwriter *overwriter = lt_overwriter_of(&draft->overwriters, input);
    if (first && facts->last_reader == reader->node->id && !facts->port.handed &&
        (overwriter = lt_free_overwriter(&draft->overwriters, &reading))) {
        draft->overwritable_bytes = lt_max(draft->overwritable_bytes, lt_node_bytes(input));
        if (!draft->schedule.overwrites)
            return false;
        overwriter->input = input;
        draft->store_bytes -= (double)lt_node_bytes(input);
    }
    if (overwriter && lt_reads_ahead(overwriter, &reading))
        return true;
    stop_overwriting(draft, input);
    return false;
}

static void pass_on_demands(lt_draft *draft, const lt_site *reader) {
    for (int i = 0; i < reader->node->input_count; i++) {
        const lt_node *input = reader->node->inputs[i];
        lt_home home = lt_home_of(draft->analysis, &draft->policy, input, input->id + 1);
        if (lt_node_source(input) && home == LT_HOME_BORROWED)
            continue;
        lt_demand *demand = &draft->demands[input->id];
        lt_demand ask;
        bool first = demand->generation != draft->generation;
        lt_make_demand(draft->analysis, reader, i, first ? demand : &ask);
        if (first) {
            demand->generation = draft->generation;
            demand->last_load = -1;
            draft->open_count += is_data(input);
        } else {
            lt_merge_demand(demand, &ask);
        }
        if (home == LT_HOME_ARENA && is_data(input) &&
            is_overwritten(draft, reader, input, first ? demand : &ask, first))
            home = LT_HOME_OVERWRITTEN;
        if (lt_node_source(input) || home == LT_HOME_SPILL || home == LT_HOME_OVERWRITTEN)
            add_load(draft, reader, i, home, first ? demand : &ask);
    }
}

/* Tiles divide a tensor along the axes that they divide its readers along. A tensor with no reader in the stage is
 * divided along the same lanes as the stage's last node. */
static void choose_tile_axes(const lt_draft *draft, const lt_node *node, const lt_demand *readers, int *axes) {
    const lt_facts *last = &draft->analysis->facts[draft->end - 1];
    for (int k = 0; k < LT_TILE_AXES; k++) {
        int axis = draft->tiling.axes[k];
        if (axis != LT_NO_AXIS && node->id != draft->end - 1)
            axis = readers ? readers->tile_axes[k] : lt_tile_axis(draft->analysis, node, last->lanes[axis]);
        for (int earlier = 0; earlier < k; earlier++)
            if (axes[earlier] == axis)
                axis = LT_NO_AXIS;
        axes[k] = axis;
    }
}

/* Sets `share` to the largest share of a node that any tile gets, placed where the middle tile lies. Returns how
 * many shares of that size the node comes to. */
static double typical_share(const lt_draft *draft, const lt_node *node, const int *tile_axes, lt_region *share) {
    *share = lt_region_whole(&node->domain);
    double count = 1;
    for (int k = 0; k < LT_TILE_AXES; k++) {
        int axis = tile_axes[k];
        if (axis == LT_NO_AXIS)
            continue;
        int64_t size = node->domain.dims[axis], tiles = draft->tiling.tiles[k];
        int64_t quantum = lt_share_quantum(&node->domain, axis, tiles), units = lt_ceil_div(size, quantum);
        int64_t length = lt_min(lt_ceil_div(units, tiles) * quantum, size);
        share->lo[axis] = lt_min(tiles / 2 * units / tiles * quantum, size - length);
        share->hi[axis] = share->lo[axis] + length;
        count *= (double)size / (double)length;
    }
    return count;
}

static void find_region(const lt_draft *draft, lt_site *s, const lt_demand *readers) {
    choose_tile_axes(draft, s->node, readers, s->placement->tile_axes);
    if (readers) {
        s->region = lt_domain_region(s->node, &readers->region);
        s->tiles = readers->tiles;
    }
    if (readers && s->placement->home == LT_HOME_NONE)
        return;
    lt_region share;
    s->tiles = fmax(s->tiles, typical_share(draft, s->node, s->placement->tile_axes, &share));
    if (readers)
        lt_region_include(&s->region, &share);
    else
        s->region = share;
    if (s->node->op->scan)
        s->region = lt_domain_region(s->node, &s->region);
}

/* True if the tiles may each want another part of a scan's axis. */
static bool tiles_divide_scan(const lt_draft *draft, const lt_site *s, const lt_demand *readers) {
    int scanned = s->node->op->scan(s->node).axis;
    bool read_in_part = readers && lt_length_of(&readers->region, scanned) < s->node->shape.dims[scanned];
    for (int k = 0; k < LT_TILE_AXES; k++) {
        int axis = s->placement->tile_axes[k];
        if (draft->tiling.tiles[k] > 1 && (axis == scanned || (axis == LT_NO_AXIS && read_in_part)))
            return true;
    }
    return false;
}

/* Every tile starts a scan afresh. Tiles along the scan's axis would still give the right result, but in quadratic
 * time, so such a stage is made too large to be chosen. */
static void count_scan(lt_draft *draft, const lt_site *s, const lt_demand *readers) {
    const lt_placement *placement = s->placement;
    if (lt_node_scans(s->node, placement->axis) && placement->pace.granule < lt_length_of(&s->region, placement->axis))
        draft->lasting_bytes += (double)lt_scan_bytes(s->node, &s->region) * teams_of(draft, placement);
    if (tiles_divide_scan(draft, s, readers))
        draft->lasting_bytes += PROHIBITIVE_BYTES;
}

/* Of a scan that steps along its axis, only the part that is read has to be held, such as its last step. */
static bool holds_only_tail(const lt_site *s, const lt_demand *readers) {
    const lt_placement *placement = s->placement;
    return readers && placement->home == LT_HOME_NONE && !placement->hoisted &&
           lt_node_scans(s->node, placement->axis) &&
           lt_length_of(&readers->region, placement->axis) < lt_length_of(&s->region, placement->axis);
}

static int open_sweep(lt_draft *draft) {
    draft->sweeps[draft->sweep_count] = (struct lt_sweep_draft){0};
    return draft->sweep_count++;
}

static void count_task(lt_draft *draft, const lt_site *s, bool held_whole, const lt_demand *readers) {
    const lt_placement *placement = s->placement;
    const lt_node *node = s->node;
    double bytes = placement->home == LT_HOME_ARENA || placement->gathers
                       ? (double)lt_node_bytes(node) + LT_ALIGNMENT
                       : lt_site_bytes(s, !held_whole && placement->axis != LT_NO_AXIS, readers);
    if (held_whole && holds_only_tail(s, readers))
        bytes *= (double)lt_max(lt_length_of(&readers->region, placement->axis), placement->pace.granule) /
                 (double)lt_length_of(&s->region, placement->axis);
    count_buffer(draft, placement, readers ? readers->latest_sweep : placement->sweep, bytes);
    lt_machine machine = lt_team_machine(draft->analysis->machine, teams_of(draft, placement));
    if (held_whole && !node->constant)
        draft->seconds += placement->home == LT_HOME_ARENA
                              ? lt_traffic_seconds(draft->analysis->machine, 2 * bytes, bytes)
                              : lt_traffic_seconds(&machine, bytes * s->tiles, bytes) * busiest_share(draft, s);

    bool splits_sum = false, outlasts_tile = lt_tiles_divide_sum(node, placement->tile_axes);
    double carry_bytes = node->op->carry_bytes;
    for (int axis = 0; axis < node->domain.rank; axis++) {
        int64_t step = axis == placement->axis ? placement->pace.granule : lt_length_of(&s->region, axis);
        splits_sum |= lt_node_sums(node, axis) && step < node->domain.dims[axis];
        carry_bytes *=
            (double)lt_min(node->shape.dims[axis], outlasts_tile ? INT64_MAX : lt_length_of(&s->region, axis));
    }
    bool each_tile_carries = placement->by_teams && outlasts_tile;
    if (splits_sum)
        draft->lasting_bytes +=
            carry_bytes * (double)(each_tile_carries ? lt_tile_count(draft->tiling.tiles) : teams_of(draft, placement));
    if (node->op->scan)
        count_scan(draft, s, readers);

    double *scratch_bytes = &draft->sweeps[placement->sweep].scratch_bytes[placement->by_teams];
    *scratch_bytes = fmax(*scratch_bytes, (double)placement->pace.scratch_bytes * teams_of(draft, placement));
    note_sweep(draft, placement->sweep);
}

/* A tensor with no elements takes no steps, but its inputs may still have to be placed. */
static void place_empty(lt_placement *placement) {
    placement->axis = LT_NO_AXIS;
    for (int k = 0; k < LT_TILE_AXES; k++)
        placement->tile_axes[k] = LT_NO_AXIS;
}

/* A sum that the tiles divide is complete only after the last tile, when it can no longer be read or saved. */
static bool can_join(const lt_draft *draft, const lt_site *s, const lt_demand *readers) {
    const lt_port *port = &draft->analysis->facts[s->node->id].port;
    bool unsaved = s->placement->home == LT_HOME_BORROWED ||
                   (s->placement->home == LT_HOME_ARENA && (port->slot == LT_NO_SLOT || port->handed));
    return !readers && unsaved && lt_kernel_of(s->node, draft->analysis->machine)->join;
}

/* What only the prologue reads is part of the prologue. Of a stored tensor, each tile may compute only its share: two
 * teams would both write a halo. */
static void assign_to_teams(lt_draft *draft, const lt_site *s, const lt_demand *readers) {
    lt_placement *placement = s->placement;
    placement->by_teams = !placement->hoisted && (placement->home != LT_HOME_NONE || readers->by_teams);
    if (!placement->by_teams)
        return;
    lt_region share;
    typical_share(draft, s->node, placement->tile_axes, &share);
    bool stored = placement->home == LT_HOME_ARENA || placement->home == LT_HOME_BORROWED;
    draft->entangled |= (readers && readers->by_all) || (stored && !lt_region_contains(&share, &s->region)) ||
                        (lt_tiles_divide_sum(s->node, placement->tile_axes) && !can_join(draft, s, readers)) ||
                        !is_open_to_teams(draft, s->node) ||
                        lt_kernel_of(s->node, draft->analysis->machine)->calls_back;
}

static bool may_overwrite(const lt_draft *draft, const lt_site *s) {
    const lt_placement *placement = s->placement;
    if (placement->home != LT_HOME_ARENA || placement->hoisted || placement->axis == LT_NO_AXIS ||
        placement->descends || !is_data(s->node) || !lt_shape_equal(&s->node->domain, &s->node->shape))
        return false;
    lt_region share;
    typical_share(draft, s->node, placement->tile_axes, &share);
    return lt_region_contains(&share, &s->region);
}

static int given_algorithm(const lt_policy *policy, const lt_node *node) {
    bool is_given = policy->keep_weights && policy->algorithms && policy->algorithms[node->id];
    return is_given ? policy->algorithms[node->id] - 1 : LT_ANY_ALGORITHM;
}

static void place(lt_draft *draft, const lt_node *node) {
    lt_demand *demand = &draft->demands[node->id];
    const lt_demand *readers = demand->generation == draft->generation ? demand : NULL;
    lt_placement *placement = &demand->placement;
    *placement = (lt_placement){.home = lt_home_of(draft->analysis, &draft->policy, node, draft->end)};
    if (readers) {
        stop_overwriting(draft, node);
        drop_loads(draft, demand);
        draft->open_count -= is_data(node);
    }
    if (lt_shape_elements(&node->shape) == 0 || (!readers && placement->home == LT_HOME_NONE)) {
        place_empty(placement);
        return;
    }

    lt_site s = {.node = node, .placement = placement};
    find_region(draft, &s, readers);
    bool pulled = readers && readers->axis != LT_NO_AXIS && placement->home != LT_HOME_KEPT;
    bool read_later = readers && (!pulled || readers->latest_sweep < readers->earliest_sweep);
    bool held_whole = read_later || (placement->home != LT_HOME_NONE && !is_in_file(placement->home));
    placement->sweep = pulled ? readers->earliest_sweep : readers ? open_sweep(draft) : 0;
    placement->root = read_later || placement->home != LT_HOME_NONE;
    consider_hoisting(&s, &node->domain, held_whole && readers);
    placement->root |= placement->hoisted;
    placement->gathers = node->op->adds_in_place && lt_step_sums_in_part(node, &s.region);
    if (draft->tiling.teams > 1)
        assign_to_teams(draft, &s, readers);

    lt_shape extent = lt_region_extent(&s.region);
    placement->axis = pulled ? readers->axis : lt_stream_axis(draft->analysis, node, &extent, draft->schedule.lane);
    placement->descends =
        pulled ? readers->descends : lt_node_scans(node, placement->axis) && node->op->scan(node).descends;
    choose_pace(draft, &s, LT_COMPUTE, held_whole && !holds_only_tail(&s, readers),
                node->op->packs && readers ? readers->algorithm : given_algorithm(&draft->policy, node));
    if (pulled)
        lt_set_heads_as_pulled(&s, readers);
    else if (placement->axis != LT_NO_AXIS)
        lt_set_heads_as_root(&draft->middle, &s);
    count_task(draft, &s, held_whole, readers);
    if (may_overwrite(draft, &s))
        lt_add_overwriter(&draft->overwriters,
                          &(lt_overwriter){node, NULL, s.region, placement->axis, placement->sweep});
    /* Each producer runs ahead of its reader, so in a deep stage the moments drift towards the end of the axis,
     * where the rings would look too short. If everything else in the draft flows through this tensor, its middle
     * moment can start afresh. */
    if (pulled && draft->open_count == 0 && is_data(node))
        lt_restart_middle(&s);
    pass_on_demands(draft, &s);
}

void lt_draft_grow(lt_draft *draft, int first) {
    while (draft->first > first) {
        const lt_node *node = draft->analysis->graph->nodes[--draft->first];
        if (!lt_node_source(node))
            place(draft, node);
    }
}
