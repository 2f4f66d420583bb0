#include "plan/kept.h"

#include <string.h>

#include "base/hash.h"

#define NOWHERE (-1)
#define LARGE_BYTES (512 * LT_KIB)

struct lt_kept {
    lt_task *task;
    uint64_t identity; /* A hash of where the values come from, and of all that is done to them. */
    int64_t found_at;  /* For lt_inherit_kept: the offset under the earlier plan, or NOWHERE. */
};

/* Equal hashes are taken for equal tensors. After two rounds no small change of one word can make up for another's. */
static uint64_t mix(uint64_t hash, uint64_t value) {
    return lt_hash_with(lt_hash_with(hash, value), 0);
}

static uint64_t mix_bytes(uint64_t hash, const char *bytes, size_t count) {
    for (size_t at = 0; at < count; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): only attributes of no bytes are NULL */
        memcpy(&word, bytes + at, count - at < sizeof word ? count - at : sizeof word);
        hash = mix(hash, word);
    }
    return hash;
}

static uint64_t identity_of(const lt_node *node, const uint64_t *identities) {
    uint64_t hash = mix(mix(node->op->kind + 1, node->dtype), (uint64_t)node->shape.rank);
    hash = mix_bytes(hash, (const char *)node->shape.dims, (size_t)node->shape.rank * sizeof(int64_t));
    for (int i = 0; i < node->input_count; i++)
        hash = mix(hash, identities[node->inputs[i]->id]);
    const lt_source *source = lt_node_source(node);
    if (!source)
        return mix_bytes(hash, node->attrs, node->op->attrs_bytes);
    const lt_storage *storage = &source->storage;
    if (source->literal)
        return mix_bytes(hash, storage->memory, (size_t)lt_node_bytes(node));
    const uint64_t place[] = {(uintptr_t)storage->memory, (uintptr_t)storage->file, (uintptr_t)storage->user,
                              (uint64_t)storage->offset, storage->swap_bytes};
    return mix_bytes(hash, (const char *)place, sizeof place);
}

/* When a tensor changes its size, all that lie behind it have to move. So the large and steady ones come first. A
 * kernel's first algorithm is the one that suits every shape, and a computed constant may have sizes that follow the
 * inputs'. */
typedef enum rank { LARGE_AND_STEADY, LARGE, SMALL, COMPUTED, RANKS } rank;

static rank rank_of(const lt_task *task) {
    if (task->action == LT_COMPUTE && !task->node->op->packs)
        return COMPUTED;
    return task->bytes < LARGE_BYTES ? SMALL : task->algorithm == 0 ? LARGE_AND_STEADY : LARGE;
}

/* Counts the kept tasks of each rank in `next`. If the plan has its list, each task also goes to that index. */
static void list_tasks(const lt_plan *plan, int *next) {
    for (const lt_stage *stage = plan->stages; stage < plan->stages + plan->stage_count; stage++)
        for (lt_task *task = stage->tasks; task < stage->tasks + stage->task_count; task++) {
            if (task->home != LT_HOME_KEPT || task->action == LT_USE)
                continue;
            int at = next[rank_of(task)]++;
            if (plan->kept)
                plan->kept[at].task = task;
        }
}

static void place(lt_plan *plan, uint64_t *identities) {
    for (int id = 0; id < plan->graph.node_count; id++)
        if (!plan->graph.nodes[id]->varies)
            identities[id] = identity_of(plan->graph.nodes[id], identities);
    for (struct lt_kept *kept = plan->kept; kept < plan->kept + plan->kept_count; kept++) {
        kept->identity = mix(identities[kept->task->node->id], (uint64_t)kept->task->algorithm);
        kept->task->offset = plan->kept_bytes;
        plan->kept_bytes += lt_round_up(kept->task->bytes, LT_ALIGNMENT);
    }
}

lt_status lt_place_kept(lt_plan *plan, lt_heap *heap, lt_error *error) {
    int counts[RANKS] = {0}, starts[RANKS];
    list_tasks(plan, counts);
    for (int r = 0; r < RANKS; r++) {
        starts[r] = plan->kept_count;
        plan->kept_count += counts[r];
    }
    if (plan->kept_count == 0)
        return LT_OK;
    lt_zone work = {.heap = heap};
    uint64_t *identities = LT_NEW(&work, uint64_t, plan->graph.node_count);
    plan->kept = identities ? LT_NEW(&plan->zone, struct lt_kept, plan->kept_count) : NULL;
    if (plan->kept) {
        list_tasks(plan, starts);
        place(plan, identities);
    }
    lt_zone_release(&work);
    return plan->kept ? LT_OK : lt_out_of_memory(error);
}

/* Tensors are matched in order, so that they can be moved without a second copy. */
static void find_kept(const lt_plan *plan, const lt_plan *earlier, int64_t intact_bytes) {
    int next = 0, count = earlier ? earlier->kept_count : 0;
    for (struct lt_kept *kept = plan->kept; kept < plan->kept + plan->kept_count; kept++) {
        int at = next;
        while (at < count && earlier->kept[at].identity != kept->identity)
            at++;
        const lt_task *old = at < count ? earlier->kept[at].task : NULL;
        kept->task->inherited = old && old->bytes == kept->task->bytes && old->offset + old->bytes <= intact_bytes;
        kept->found_at = kept->task->inherited ? old->offset : NOWHERE;
        next = old ? at + 1 : next;
    }
}

static void move_into_place(const struct lt_kept *kept, char *arena) {
    memmove(arena + kept->task->offset, arena + kept->found_at, (size_t)kept->task->bytes);
}

void lt_inherit_kept(lt_plan *plan, const lt_plan *earlier, char *arena, int64_t intact_bytes) {
    if (plan->kept_count == 0)
        return;
    find_kept(plan, earlier, intact_bytes);
    for (int k = 0; k < plan->kept_count; k++)
        if (plan->kept[k].found_at > plan->kept[k].task->offset)
            move_into_place(&plan->kept[k], arena);
    for (int k = plan->kept_count - 1; k >= 0; k--)
        if (plan->kept[k].found_at != NOWHERE && plan->kept[k].found_at < plan->kept[k].task->offset)
            move_into_place(&plan->kept[k], arena);
}
