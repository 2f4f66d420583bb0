/* The driver's entry points that load and launch kernels. */
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compiler.h"
#include "ordering.h"
#include "streams.h"
#include "threads.h"

#define MAX_PARAMETER_BYTES 4096

struct CUfunc_st {
    struct CUfunc_st *next;
    char *name;
    void *library;
    bool tracks_bytes;
    const emulated_kernel *kernel;
    kernel_image image;
};

struct CUmod_st {
    char *source;
    CUfunction functions;
};

typedef struct launch {
    CUfunction function;
    emulated_index grid, block;
    size_t bytes;
    _Alignas(EMULATED_PARAMETER_ALIGNMENT) char arguments[];
} launch;

ENTRY_POINT CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    IN_CONTEXT;
    char kind[16];
    int target;
    if (strncmp(image, IMAGE_HEADER, 8) != 0 || sscanf(image, IMAGE_HEADER, kind, &target) != 2)
        return CUDA_ERROR_INVALID_IMAGE;
    /* A cubin runs only on its own generation, and PTX on any later one too. */
    if (target > card.capability || (strcmp(kind, "sm") == 0 && target / 10 != card.capability / 10))
        return CUDA_ERROR_NO_BINARY_FOR_GPU;
    *module = allocate(sizeof **module);
    (*module)->source = strdup(strchr(image, '\n') + 1);
    return CUDA_SUCCESS;
}

static void free_function(CUfunction function) {
    dlclose(function->library);
    free(function->name);
    free(function);
}

ENTRY_POINT CUresult cuModuleUnload(CUmodule module) {
    LOCKED;
    if (context_status() != fault_status())
        return refuse(context_status(), "a module is unloaded without a context");
    finish_all_streams();
    for (CUfunction function = module->functions, next; function; function = next) {
        next = function->next;
        free_function(function);
    }
    free(module->source);
    free(module);
    return fault_status();
}

/* A kernel's only variables that start as zeros are its shared ones, so its library's .bss is its shared memory. */
static int find_image(struct dl_phdr_info *library, size_t size, void *data) {
    (void)size;
    CUfunction function = data;
    for (const ElfW(Phdr) *segment = library->dlpi_phdr; segment < library->dlpi_phdr + library->dlpi_phnum;
         segment++) {
        char *base = (char *)library->dlpi_addr, *start = base + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (uintptr_t)function->kernel - (uintptr_t)start < segment->p_filesz) {
            function->image = (kernel_image){base, start + segment->p_filesz, start + segment->p_memsz};
            return 1;
        }
    }
    return 0;
}

static bool is_within_limits(CUfunction function) {
    size_t parameter_bytes = 0;
    for (int i = 0; i < function->kernel->parameters; i++)
        parameter_bytes += function->kernel->parameter_bytes[i];
    return parameter_bytes <= MAX_PARAMETER_BYTES && function->image.end - function->image.shared <= SHARED_SPAN;
}

ENTRY_POINT CUresult cuModuleGetFunction(CUfunction *found, CUmodule module, const char *name) {
    IN_CONTEXT;
    for (*found = module->functions; *found; *found = (*found)->next)
        if (strcmp((*found)->name, name) == 0)
            return CUDA_SUCCESS;
    bool is_identifier = !name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")];
    void *library = is_identifier ? load_kernel(module->source, name, card.tracks_bytes) : NULL;
    if (!library)
        return CUDA_ERROR_NOT_FOUND;
    CUfunction function = allocate(sizeof *function);
    *function = (struct CUfunc_st){
        module->functions, strdup(name), library, card.tracks_bytes, dlsym(library, "emulated_entry"), {0}};
    dl_iterate_phdr(find_image, function);
    if (!is_within_limits(function)) {
        free_function(function);
        return refuse(CUDA_ERROR_INVALID_IMAGE, "%s has too much shared memory, or too large arguments", name);
    }
    *found = module->functions = function;
    return CUDA_SUCCESS;
}

static void run_launch(void *work) {
    const launch *l = work;
    counts.launches++;
    for (allocation *block = allocations; block && !l->function->tracks_bytes; block = block->next)
        expose(block);
    run_grid(l->function->kernel, &l->function->image, l->grid, l->block, l->arguments, l->bytes);
}

static size_t padded(size_t bytes) {
    return (bytes + EMULATED_PARAMETER_ALIGNMENT - 1) / EMULATED_PARAMETER_ALIGNMENT * EMULATED_PARAMETER_ALIGNMENT;
}

static bool fits(emulated_index size, unsigned x, unsigned y, unsigned z) {
    return size.x - 1 < x && size.y - 1 < y && size.z - 1 < z;
}

ENTRY_POINT CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                    unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                    CUstream stream, void **parameters, void **extra) {
    IN_CONTEXT;
    emulated_index grid = {grid_x, grid_y, grid_z}, block = {block_x, block_y, block_z};
    if (!function)
        return CUDA_ERROR_INVALID_HANDLE;
    if (!fits(grid, INT32_MAX, 65535, 65535) || !fits(block, 1024, 1024, 64) ||
        block_x * block_y * block_z > function->kernel->max_threads)
        return refuse(CUDA_ERROR_INVALID_VALUE, "%s cannot have %u x %u x %u blocks of %u x %u x %u threads",
                      function->name, grid_x, grid_y, grid_z, block_x, block_y, block_z);
    if (shared_bytes || extra)
        return refuse(CUDA_ERROR_INVALID_VALUE, "dynamic shared memory and `extra` are not emulated");
    const emulated_kernel *kernel = function->kernel;
    size_t bytes = 0;
    for (int i = 0; i < kernel->parameters; i++)
        bytes += padded(kernel->parameter_bytes[i]);
    launch *l = allocate(sizeof *l + bytes);
    grid.x -= card.loses_blocks && grid.x > 1;
    *l = (launch){function, grid, block, bytes};
    char *to = l->arguments;
    for (int i = 0; i < kernel->parameters; to += padded(kernel->parameter_bytes[i++]))
        memcpy(to, parameters[i], kernel->parameter_bytes[i]);
    return enqueue(stream, function->name, run_launch, l);
}
