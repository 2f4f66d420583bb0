#include "card.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

emulated_card card;
emulated_counts counts;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUresult first_fault;
static char fault_text[512];

static int64_t setting(const char *name, int64_t otherwise) {
    const char *text = getenv(name);
    return text && *text ? strtoll(text, NULL, 10) : otherwise;
}

static void write_counts(void) {
    const char *path = getenv("EMULATED_GPU_COUNTS");
    FILE *file = path && counts.peak_bytes ? fopen(path, "w") : NULL;
    if (!file)
        return;
#define MEMBER(name) fprintf(file, "\"" #name "\": %lld, ", (long long)counts.name)
    fputc('{', file);
    MEMBER(launches), MEMBER(library_calls), MEMBER(device_copies), MEMBER(moved_bytes);
    MEMBER(bytes_to_card), MEMBER(bytes_to_host), MEMBER(peak_bytes), MEMBER(peak_pinned_bytes);
    fprintf(file, "\"fault\": %d}\n", (int)first_fault);
    fclose(file);
}

__attribute__((constructor)) static void plug_in(void) {
    card = (emulated_card){
        .memory_bytes = setting("EMULATED_GPU_BYTES", INT64_C(8) << 30),
        .capability = (int)setting("EMULATED_GPU_CAPABILITY", 89),
        .driver_version = (int)setting("EMULATED_GPU_DRIVER", 13000),
        .tracks_bytes = setting("EMULATED_GPU_TRACKS", 1),
        .has_engines = setting("EMULATED_GPU_ENGINES", 1),
        .loses_blocks = setting("EMULATED_GPU_LOSES_BLOCKS", 0),
    };
    atexit(write_counts);
}

int lock_card(void) {
    return pthread_mutex_lock(&lock);
}

void unlock_card(const int *unused) {
    (void)unused;
    pthread_mutex_unlock(&lock);
}

void fault(CUresult result, const char *format, ...) {
    if (first_fault != CUDA_SUCCESS)
        return;
    first_fault = result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault_text, sizeof fault_text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "emulated GPU: %s\n", fault_text);
}

CUresult fault_status(void) {
    return first_fault;
}

int refuse(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("emulated GPU: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return status;
}

void *allocate(size_t bytes) {
    void *memory = calloc(1, bytes + !bytes);
    if (!memory) {
        perror("emulated GPU");
        abort();
    }
    return memory;
}

ENTRY_POINT emulated_card *emulated_gpu_card(void) {
    return &card;
}

ENTRY_POINT emulated_counts emulated_gpu_counts(void) {
    LOCKED;
    return counts;
}

ENTRY_POINT void emulated_gpu_restart_counts(void) {
    LOCKED;
    counts = (emulated_counts){.held_bytes = counts.held_bytes,
                               .peak_bytes = counts.held_bytes,
                               .pinned_bytes = counts.pinned_bytes,
                               .peak_pinned_bytes = counts.pinned_bytes};
}

ENTRY_POINT const char *emulated_gpu_fault(void) {
    LOCKED;
    return first_fault == CUDA_SUCCESS ? NULL : fault_text;
}

ENTRY_POINT void emulated_gpu_recover(void) {
    LOCKED;
    first_fault = CUDA_SUCCESS;
}
