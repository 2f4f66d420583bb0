#include "plan/teams.h"

static bool keeps_to_share(const lt_walk *walk, int t) {
    const lt_task *task = &walk->stage->tasks[t];
    if (!lt_teams_run(walk->stage, task) || !lt_task_is_whole(task) || !walk->cursors[t].active)
        return true;
    lt_region share;
    return lt_tile_share(&task->node->domain, task->tile_axes, walk->stage->tiles, walk->tile, &share) &&
           lt_region_contains(&share, &walk->cursors[t].tile);
}

bool lt_tiles_keep_to_shares(const lt_stage *stage, lt_cursor *cursors) {
    lt_walk walk = {.stage = stage, .cursors = cursors};
    do {
        lt_walk_begin_tile(&walk);
        for (int t = 0; t < stage->task_count; t++)
            if (!keeps_to_share(&walk, t))
                return false;
    } while (lt_walk_next_tile(&walk));
    return true;
}
