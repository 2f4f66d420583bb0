#include "compiler.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "card.h"

/* The shell splits these. Floating-point results must not depend on whether the host has fused multiply-adds. */
#define LANGUAGE "-x c++ -std=c++17 -nostdinc -w -include \"$1/prelude.hpp\" "
#define CODE                                                                                                           \
    "-O1 -pipe -fPIC -shared -nostdlib -fvisibility=hidden -fno-gnu-unique -fno-exceptions -fno-rtti "                 \
    "-fno-asynchronous-unwind-tables -fno-stack-protector -fno-threadsafe-statics -fno-math-errno -ffp-contract=off "  \
    "-fno-sanitize-recover=all -fsanitize=alignment" EXTRA_CHECKS " "
#define TRACKING "-fsanitize=thread --param=tsan-instrument-func-entry-exit=0 "
#define LIBRARIES " -x none " WRAP_HOOKS " \"$2\" -lgcc"

/* These make a kernel several times slower to compile, so only the sanitised build has them. */
#ifdef EMULATOR_IS_SANITIZED
#define EXTRA_CHECKS ",bounds,shift-exponent,integer-divide-by-zero,signed-integer-overflow"
#else
#define EXTRA_CHECKS ""
#endif

static uint64_t hash_text(uint64_t hash, const char *text) {
    do
        hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    while (*text++);
    return hash;
}

static uint64_t hash_source(const char *source) {
    return hash_text(hash_text(UINT64_C(0xcbf29ce484222325), PRELUDE_HASH), source);
}

static const char *cache_folder(void) {
    const char *chosen = getenv("EMULATED_GPU_CACHE");
    const char *folder = chosen && *chosen ? chosen : DEFAULT_CACHE;
    mkdir(folder, 0777);
    return folder;
}

static char *read_all(int descriptor) {
    char *text = NULL;
    size_t capacity = 0;
    FILE *file = fdopen(descriptor, "r");
    if (getdelim(&text, &capacity, 0, file) < 0) {
        free(text);
        text = allocate(1);
    }
    fclose(file);
    return text;
}

/* Runs a line of the shell with $1 the emulator's sources, $2 its library, and $3 and $4 as given. Returns NULL if it
 * succeeds, and otherwise what it printed. */
static char *run_shell(const char *line, const char *third, const char *fourth) {
    int ends[2], status = -1;
    pid_t child;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return strdup("no pipe to the compiler");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    const char *arguments[] = {"sh", "-c", line, "sh", EMULATOR_SOURCES, EMULATOR_LIBRARY, third, fourth, NULL};
    bool started = posix_spawnp(&child, "sh", &actions, NULL, (char **)arguments, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    char *messages = read_all(ends[0]);
    if (!started || waitpid(child, &status, 0) != child || status != 0)
        return messages;
    free(messages);
    return NULL;
}

/* A file gets its name only when it is complete, since processes share the cache. */
static char *store_source(const char *source, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s/%016llx.cu", cache_folder(), (unsigned long long)hash_source(source));
    if (access(path, R_OK) == 0)
        return NULL;
    char draft[PATH_MAX + 32];
    snprintf(draft, sizeof draft, "%s.%d", path, (int)gettid());
    FILE *file = fopen(draft, "w");
    bool written = file && fputs(source, file) >= 0;
    if (!file || fclose(file) != 0 || !written)
        return strdup("the emulator's cache cannot be written");
    return run_shell("g++ -fsyntax-only " LANGUAGE "\"$3\" && mv \"$3\" \"$4\" || ! rm \"$3\"", draft, path);
}

char *check_source(const char *source) {
    char path[PATH_MAX];
    return store_source(source, path);
}

/* Leaves a link to a source that has run, for the test that gives it to the real NVRTC. */
static void note_use(const char *source_path) {
    const char *folder = getenv("EMULATED_GPU_SOURCES");
    if (!folder)
        return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s", folder, strrchr(source_path, '/'));
    mkdir(folder, 0777);
    if (symlink(source_path, path) != 0 && errno != EEXIST)
        perror(path);
}

void *load_kernel(const char *source, const char *name, bool tracks_bytes) {
    char line[4096], source_path[PATH_MAX], path[PATH_MAX];
    snprintf(line, sizeof line,
             "echo 'EMULATED_KERNEL(%.200s)' | g++ " LANGUAGE CODE "%s -include \"$3\" - -o \"$4.$$\"" LIBRARIES
             " && mv \"$4.$$\" \"$4\"",
             name, tracks_bytes ? TRACKING : "");
    snprintf(path, sizeof path, "%s/%016llx.so", cache_folder(),
             (unsigned long long)hash_text(hash_source(source), line));
    char *messages = store_source(source, source_path);
    if (!messages && access(path, R_OK) != 0)
        messages = run_shell(line, source_path, path);
    void *library = messages ? NULL : dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (library)
        note_use(source_path);
    else
        refuse(0, "no kernel %s: %s", name, messages ? messages : dlerror());
    free(messages);
    return library;
}
