#include "train/state.h"

#include "base/new_file.h"

/* Not every file system can reserve space, so a byte past the end is written too. That gives the file its size. */
static lt_status make_room_on_disk(const lt_state *state, lt_error *error) {
    LT_TRY(lt_file_reserve(state->file, state->bytes + 1, error));
    return lt_file_write(state->file, state->bytes, "", 1, error);
}

lt_status lt_state_allocate(lt_state *state, lt_error *error) {
    int64_t wanted = lt_heap_rounded(state->resident);
    if (state->exists && state->held == state->resident)
        return LT_OK;
    if (state->resident < state->bytes)
        LT_TRY(make_room_on_disk(state, error));
    if (state->exists)
        LT_TRY(lt_file_write(state->file, state->resident, state->memory.memory + state->resident,
                             state->held - state->resident, error));
    if (!lt_block_resize(&state->heap, &state->memory, wanted))
        return lt_out_of_memory(error);
    state->held = state->resident;
    state->exists = true;
    return LT_OK;
}

void lt_state_release(lt_state *state) {
    lt_block_resize(&state->heap, &state->memory, 0);
    state->held = 0;
    state->exists = false;
}

lt_storage lt_state_at(const lt_state *state, int64_t offset) {
    return offset < state->held ? (lt_storage){.memory = state->memory.memory + offset}
                                : (lt_storage){.file = state->file, .offset = offset};
}
