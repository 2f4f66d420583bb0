#include "session/open.h"

#include "backends/registry.h"
#include "base/native_thread.h"
#include "base/new_file.h"
#include "base/options.h"
#include "base/system.h"
#include "session/lent_files.h"

#define MAX_THREADS 1024

/* These three matter where the process has a limit on its address space. */
#define WORKER_ADDRESSES (LT_STACK_BYTES + 64 * LT_KIB) /* A worker's stack with its guard pages. */
#define SPARE_ADDRESSES (512 * LT_KIB) /* Left free for the caller's stack and the C library to grow into. */
#define STACKS_SHARE 8                 /* By default, the workers' stacks take at most one part in this many. */

static int32_t default_threads(void) {
    int64_t affordable = 1 + lt_available_addresses("") / STACKS_SHARE / WORKER_ADDRESSES;
    return (int32_t)lt_min(lt_min(lt_available_cores(""), affordable), MAX_THREADS);
}

/* A budget counts only the resident part of each stack, whereas a limit on the address space counts the whole. */
static int64_t default_budget(int threads) {
    int64_t uncounted = SPARE_ADDRESSES + (threads - 1) * lt_max(WORKER_ADDRESSES - lt_thread_resident_bytes(), 0);
    return lt_max(lt_min(lt_available_memory(""), lt_available_addresses("") - uncounted), 1);
}

static lt_status settle_options(lt_session *session, const lt_session_options *given, lt_error *error) {
    lt_session_options *options = &session->options;
    LT_TRY(lt_copy_options(options, sizeof *options, given, error));
    if (options->budget_bytes < LT_BUDGET_SMALLEST)
        return lt_fail(error, LT_ERROR_USAGE, "the budget is negative");
    if (options->reserved_bytes < 0 || options->reserved_bytes > LT_MAX_RESERVED_BYTES)
        return lt_fail(error, LT_ERROR_USAGE, "the reserved bytes are out of range");
    if (options->threads < 0 || options->threads > MAX_THREADS)
        return lt_fail(error, LT_ERROR_USAGE, "the number of threads must be from 1 to %d", MAX_THREADS);
    if ((unsigned)options->precision > LT_PRECISION_TF32)
        return lt_fail(error, LT_ERROR_USAGE, "%d is no precision", (int)options->precision);
    if (options->host_budget_bytes < 0)
        return lt_fail(error, LT_ERROR_USAGE, "the host's budget must be a size");
    if (!options->device_allocate != !options->device_free)
        return lt_fail(error, LT_ERROR_USAGE, "device_allocate and device_free need each other");
    if (options->device_callbacks && !options->cuda_stream)
        return lt_fail(error, LT_ERROR_USAGE, "device_callbacks need a CUDA stream to queue their work on");
    if (options->threads == 0)
        options->threads = default_threads();
    return LT_OK;
}

/* Names an option that is set and that only a GPU has, or returns NULL. */
static const char *option_for_gpu(const lt_session_options *options) {
    return options->gpu_profile         ? "a GPU profile"
           : options->device_memory     ? "device_memory"
           : options->host_budget_bytes ? "a budget for the host"
           : options->cuda_stream       ? "a CUDA stream"
           : options->device_allocate   ? "device_allocate"
                                        : NULL;
}

static lt_status open_backend(lt_session *session, lt_error *error) {
    lt_session_options *options = &session->options;
    lt_device_options wanted = {.profile = options->gpu_profile,
                                .tf32 = options->precision == LT_PRECISION_TF32,
                                .stream = options->cuda_stream,
                                .allocate = options->device_allocate,
                                .free = options->device_free,
                                .user = options->user};
    LT_TRY(lt_open_backend(options->device, wanted, &session->files, &session->machine.backend, error));
    const lt_backend *backend = session->machine.backend;
    if (!backend->device && option_for_gpu(options))
        return lt_fail(error, LT_ERROR_USAGE, "%s is for a GPU, and the device is '%s'", option_for_gpu(options),
                       backend->name);
    if (!backend->device && options->spill_directory && backend->spill_space != &lt_file_space)
        return lt_fail(error, LT_ERROR_USAGE, "the device '%s' cannot spill: leave the spill directory out",
                       backend->name);
    /* The caller's strings need not outlive the call. */
    options->device = backend->name;
    options->gpu_profile = NULL;
    if (wanted.tf32)
        options->precision = LT_PRECISION_FP32;
    return LT_OK;
}

static lt_status choose_machine(lt_session *session, lt_error *error) {
    lt_session_options *options = &session->options;
    session->machine = (lt_machine){.direct_sums = options->no_winograd};
    LT_TRY(open_backend(session, error));
    session->cache.backend = session->machine.backend;
    const lt_device *device = lt_session_device(session);
    session->asked_budget = options->budget_bytes;
    if (options->budget_bytes == 0)
        options->budget_bytes = device ? device->default_budget : default_budget(options->threads);
    if (device && options->host_budget_bytes == 0)
        options->host_budget_bytes = default_budget(options->threads);
    return lt_detect_hardware(options->threads, &session->machine.hardware, error);
}

static lt_status open_spill_files(lt_session *session, lt_error *error) {
    const char *directory = session->options.spill_directory;
    if (!directory)
        return LT_OK;
    lt_disk disk;
    LT_TRY(lt_file_temporary(&session->paths, directory, &session->spill, error));
    LT_TRY(lt_file_temporary(&session->paths, directory, &session->carried_spill, error));
    session->options.spill_directory = lt_file_path(session->spill);
    LT_TRY(lt_disk_of(directory, &disk, error));
    if (disk.in_memory)
        lt_session_warn(session,
                        "%.300s is on tmpfs, which is memory: what is spilled there takes memory beyond the budget",
                        directory);
    return LT_OK;
}

static lt_status declare_bindings(lt_session *session, lt_error *error) {
    session->processing = (lt_processing){.model = session->model, .zone = &session->zone};
    session->input_count = session->model->input_count;
    session->output_count = session->model->output_count;
    session->bindings = LT_NEW(&session->zone, lt_binding, lt_binding_count(session));
    session->given = LT_NEW(&session->zone, lt_given, session->input_count);
    session->new_files = LT_NEW(&session->zone, lt_file *, session->output_count);
    session->planned_files = LT_NEW(&session->zone, lt_planned_file, LT_SPILL_KINDS + session->output_count);
    if (!session->bindings || !session->given || !session->new_files || !session->planned_files)
        return lt_out_of_memory(error);
    lt_describe_bindings(session);
    return LT_OK;
}

static lt_status start(lt_session *session, const lt_model_source *source, const lt_session_options *options,
                       lt_error *error) {
    lt_model_source whole;
    LT_TRY(lt_copy_options(&whole, sizeof whole, source, error));
    LT_TRY(settle_options(session, options, error));
    LT_TRY(choose_machine(session, error));
    if (whole.foreign && lt_session_device(session) && !session->options.device_callbacks)
        return lt_fail(error, LT_ERROR_USAGE,
                       "on a GPU, a foreign callback gets the card's memory: set device_callbacks");
    LT_TRY(lt_model_open(&session->work, &whole, &session->model, error));
    if (session->model->warning)
        lt_session_warn(session, "%s", session->model->warning);
    LT_TRY(declare_bindings(session, error));
    LT_TRY(open_spill_files(session, error));
    LT_TRY(lt_threads_start(&session->zone, session->machine.hardware.threads, &session->threads, error));
    session->loading_bytes = session->work.peak;
    lt_allow_for_profiles(session, false);
    lt_reset_summary(session);
    return LT_OK;
}

/* The session contains the heaps that count its own memory, so it is allocated through temporary copies of them. */
static lt_session *new_session(lt_heap *parent) {
    lt_heap heap = {.parent = parent}, work = {.parent = &heap};
    lt_session *session = lt_heap_alloc(&work, sizeof *session);
    if (!session)
        return NULL;
    session->heap = heap;
    session->work = work;
    session->work.parent = &session->heap;
    session->files.parent = parent;
    session->zone.heap = &session->work;
    session->paths.heap = session->open_files.heap = session->lent.heap = &session->files;
    lt_cache_init(&session->cache, &session->heap);
    return session;
}

lt_status lt_session_open_on(lt_heap *parent, const lt_model_source *source, const lt_session_options *options,
                             lt_session **session, lt_error *error) {
    if (session)
        *session = NULL;
    if (!source || !session)
        return lt_fail(error, LT_ERROR_USAGE, "lt_session_open needs a model and a place for the session");
    lt_session *opened = new_session(parent);
    if (!opened)
        return lt_out_of_memory(error);
    lt_error ignored;
    lt_status status = start(opened, source, options, error ? error : &ignored);
    if (status == LT_OK)
        *session = opened;
    else
        lt_session_close(opened);
    return status;
}

lt_status lt_session_open(const char *model_path, const lt_session_options *options, lt_session **session,
                          lt_error *error) {
    return lt_session_open_on(NULL, LT_MODEL_AT(model_path), options, session, error);
}

lt_status lt_session_open_from(const lt_model_source *source, const lt_session_options *options, lt_session **session,
                               lt_error *error) {
    return lt_session_open_on(NULL, source, options, session, error);
}

void lt_session_close(lt_session *session) {
    if (!session)
        return;
    lt_threads_stop(session->threads);
    lt_cache_release(&session->cache);
    if (session->machine.backend && session->machine.backend->close)
        session->machine.backend->close(session->machine.backend);
    lt_file_close(session->spill);
    lt_file_close(session->carried_spill);
    lt_close_lent_files(session);
    lt_model_close(session->model);
    lt_zone_release(&session->paths);
    lt_zone_release(&session->zone);
    lt_heap_free(&session->work, session, sizeof *session);
}
