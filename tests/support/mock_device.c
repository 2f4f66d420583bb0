#include "support/mock_device.h"

#include "backends/cpu/backend.h"
#include "base/pages.h"
#include "support/testing.h"

/* The device has one block. Its addresses are reserved but never committed, and its bytes lie in `contents`. */
static struct device {
    char *addresses;
    lt_resizable_block contents;
} device;

/* Translates an address on the device into the one at which the host finds those bytes. */
static char *reach(const void *address) {
    if (!address)
        return NULL;
    assert_in_range((const char *)address - device.addresses, 0, device.contents.bytes);
    return device.contents.memory + ((const char *)address - device.addresses);
}

lt_storage mock_device_readable(lt_storage storage) {
    uintptr_t offset = (uintptr_t)storage.memory - (uintptr_t)device.addresses;
    if (device.addresses && storage.memory && offset <= (uintptr_t)device.contents.bytes)
        storage.memory = reach(storage.memory);
    return storage;
}

static bool resize(const lt_space *space, lt_heap *heap, lt_resizable_block *block, int64_t bytes) {
    (void)space;
    if (block->memory)
        lt_pages_unmap(block->memory, block->bytes);
    bool resized = lt_block_resize(heap, &device.contents, bytes);
    device.addresses = device.contents.bytes ? lt_pages_map(device.contents.bytes, false) : NULL;
    *block = (lt_resizable_block){.memory = device.addresses, .bytes = device.contents.bytes};
    return resized;
}

static bool start_later(lt_copy *copy) {
    (void)copy;
    return true;
}

static void copy_now(lt_copy *copy) {
    copy->view.data = reach(copy->view.data);
    lt_copy_on_host(copy, NULL);
}

static void slide(const lt_space *space, char *data, int64_t rows, int64_t pitch, int64_t shift, int64_t bytes) {
    lt_host_space.slide(space, reach(data), rows, pitch, shift, bytes);
}

static const lt_space device_space = {.resize = resize, .start = start_later, .wait = copy_now, .slide = slide};

static lt_status run(const lt_call *call, lt_error *error) {
    lt_view inputs[LT_MAX_INPUTS];
    for (int i = 0; i < call->node->input_count; i++) {
        inputs[i] = call->inputs[i];
        inputs[i].data = reach(inputs[i].data);
    }
    lt_call reached = *call;
    reached.inputs = inputs;
    reached.output.data = reach(call->output.data);
    reached.scratch = reach(call->scratch);
    reached.carry = reach(call->carry);
    return lt_cpu_backend.find_kernel(call->node->op->kind)->run(&reached, error);
}

static const lt_kernel *find_kernel(lt_op_kind kind) {
    static lt_kernel kernels[LT_OP_KINDS];
    kernels[kind] = *lt_cpu_backend.find_kernel(kind);
    kernels[kind].run = run;
    return &kernels[kind];
}

const lt_backend mock_device_backend = {
    .name = "mock", .find_kernel = find_kernel, .arena_space = &device_space, .spill_space = &lt_file_space};
