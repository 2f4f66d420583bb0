/* One NVIDIA card as a session uses it, or only the profile of one.
 *
 * A kernel's `cost` and `run` reach the device through their machine. `cost` may use only `profile` and `tf32`, since
 * plans are also made without a card. `run` is called with the device's context current. It queues its work on
 * `stream` and does not wait for it, and all its addresses are the card's. It allocates nothing on the card. */
#ifndef LT_BACKENDS_CUDA_DEVICE_DEVICE_H
#define LT_BACKENDS_CUDA_DEVICE_DEVICE_H

#include "backends/cuda/device/driver.h"
#include "backends/cuda/device/fault.h"
#include "backends/cuda/device/profile.h"
#include "graph/backend.h"

/* The driver hands out the card's memory in multiples of this. A device holds one such block of its own, which has the
 * record of a fault and a workspace for the work between stages. */
#define LT_CUDA_BLOCK_BYTES (2 * LT_MIB)
#define LT_CUDA_WORKSPACE_BYTES (LT_CUDA_BLOCK_BYTES - 256)

typedef struct lt_cuda_device {
    lt_backend backend; /* It comes first, so that a machine's backend is also its device. */
    lt_device interface;
    lt_space card_space, pinned_space;
    char name[16];
    lt_cuda_profile profile;
    bool tf32; /* True if products may round float32 operands to TF32. */

    lt_zone zone; /* The host's memory for whatever lasts as long as the device. */

    /* The rest is set only if there is a card. */
    lt_cuda_driver driver;
    int card; /* CUdevice */
    lt_cu_context context;
    lt_device_options caller; /* It has the caller's allocator, and tells whether the stream is the caller's. */
    lt_cu_stream stream;      /* NULL stands for the default stream. The caller's may change between two runs. */
    lt_cu_address fault;      /* an lt_cuda_fault */
    lt_cu_address workspace;

    /* The state of the other parts of the backend. Each is NULL until its part first needs it. */
    struct lt_cuda_compiler *compiler;
    struct lt_cuda_products *products;
    struct lt_cuda_link *link;
} lt_cuda_device;

/* The device that has this member at this address. */
#define LT_CUDA_DEVICE_AROUND(address, member) ((lt_cuda_device *)((char *)(address)-offsetof(lt_cuda_device, member)))

static inline lt_cuda_device *lt_cuda_device_of(const lt_machine *machine) {
    return (lt_cuda_device *)machine->backend;
}

/* Connects a zeroed device to a card, and sets its profile from the card's facts. After a failure too, the device must
 * be disconnected. */
lt_status lt_cuda_connect(lt_cuda_device *device, const lt_device_options *options, lt_error *error);
void lt_cuda_disconnect(lt_cuda_device *device);

/* Makes the device's context the calling thread's current one, and puts the earlier one back. Such pairs may nest. */
lt_status lt_cuda_enter(const lt_cuda_device *device, lt_error *error);
void lt_cuda_leave(const lt_cuda_device *device);

/* Makes one of the caller's streams, as lt_session_options has it, the device's. */
void lt_cuda_take_stream(lt_cuda_device *device, void *stream);

/* These use the caller's allocator if there is one, and need the context. No work is under way on new memory, and none
 * may be on memory that is freed. */
lt_status lt_cuda_allocate(const lt_cuda_device *device, int64_t bytes, lt_cu_address *address, lt_error *error);
lt_status lt_cuda_blame_allocator(int64_t bytes, lt_error *error);
void lt_cuda_free(const lt_cuda_device *device, lt_cu_address address);

/* Waits for the stream, and takes the record of a fault off the card. Its `kind` is 0 if there was none. */
lt_status lt_cuda_take_fault(lt_cuda_device *device, lt_cuda_fault *fault, lt_error *error);

/* Sets the time in `cost` from its counts. `library_calls` of its launches are calls of cuDNN or cuBLAS. */
void lt_cuda_price(const lt_machine *machine, lt_cuda_math math, int library_calls, lt_cost *cost);

#endif
