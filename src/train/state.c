#include "train/state.h"

#include "base/new_file.h"

/* Not every file system can reserve space, so a byte past the end is written too. That gives the file its size. */
static lt_status make_room_on_disk(const lt_state *state, lt_error *error) {
    LT_TRY(lt_file_reserve(state->file, state->bytes + 1, error));
    return lt_file_write(state->file, state->bytes, "", 1, error);
}

int64_t lt_state_device_bytes(const lt_state *state) {
    const lt_device *device = state->backend->device;
    return device ? lt_round_up(state->device_to - state->device_from, device->block_bytes) : 0;
}

/* Beside a device, the host's part lies in the space that the device copies from fastest. */
static bool resize_on_host(lt_state *state, int64_t bytes) {
    const lt_space *space = state->backend->device ? state->backend->spill_space : &lt_host_space;
    return space->resize(space, &state->heap, &state->memory, bytes);
}

static bool resize_on_device(lt_state *state, int64_t bytes) {
    const lt_space *space = state->backend->arena_space;
    return bytes == state->on_device.bytes || space->resize(space, &state->device_heap, &state->on_device, bytes);
}

static char *on_host(const lt_state *state, int64_t offset) {
    return state->memory.memory + offset - (offset < state->device_to ? 0 : state->device_to - state->device_from);
}

lt_status lt_state_allocate(lt_state *state, lt_error *error) {
    if (state->exists && state->held == state->resident)
        return LT_OK;
    if (state->resident < state->bytes)
        LT_TRY(make_room_on_disk(state, error));
    if (state->exists)
        LT_TRY(lt_file_write(state->file, state->resident, on_host(state, state->resident),
                             state->held - state->resident, error));
    const lt_device *device = state->backend->device;
    if (!resize_on_device(state, lt_state_device_bytes(state)))
        return device->explain_shortage(device, lt_state_device_bytes(state), error);
    if (!resize_on_host(state, lt_heap_rounded(lt_state_host_bytes(state))))
        return device ? device->explain_shortage(device, 0, error) : lt_out_of_memory(error);
    state->held = state->resident;
    state->exists = true;
    return LT_OK;
}

void lt_state_release(lt_state *state) {
    if (state->memory.memory)
        resize_on_host(state, 0);
    if (state->on_device.memory)
        resize_on_device(state, 0);
    state->held = 0;
    state->exists = false;
}

lt_storage lt_state_at(const lt_state *state, int64_t offset) {
    if (lt_state_is_on_device(state, offset))
        return (lt_storage){.memory = state->on_device.memory + offset - state->device_from,
                            .device = state->backend->device};
    return offset < state->held ? (lt_storage){.memory = on_host(state, offset)}
                                : (lt_storage){.file = state->file, .offset = offset};
}
