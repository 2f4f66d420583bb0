/* NVIDIA's own NVRTC compiles each of the kernels' files, with the settings that the other tests have used. The
 * emulator leaves those sources in a folder. */
#define _POSIX_C_SOURCE 200809L
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/kernels/compiler/nvrtc.h"
#include "backends/cuda/kernels/compiler/source.h"
#include "base/integers.h"
#include "support/testing.h"

/* Beyond one source for each file. LOWTIDE_TEST_PERCENT=100000 compiles every source for every card. */
#define USUAL_EXTRAS 10
#define NEWEST_DRIVER 99000

static const int capabilities[] = {89, 75, 120, 90, 80};
static lt_nvrtc compilers[LT_COUNT(capabilities)];

static char *read_text(const char *path) {
    char *text = NULL;
    size_t room = 0;
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    assert_true(getdelim(&text, &room, 0, file) > 0);
    fclose(file);
    return text;
}

/* It frees the source. */
static void compile(const char *name, char *source, size_t card) {
    lt_heap heap = {0};
    lt_zone zone = {.heap = &heap};
    lt_cuda_image image;
    lt_error error;
    if (lt_nvrtc_compile(&compilers[card % LT_COUNT(compilers)], name, source, &zone, &image, &error) != LT_OK)
        fail_msg("%s", error.message);
    assert_true(image.bytes > 0);
    free(source);
    lt_zone_release(&zone);
}

static int append(void *stream, const char *text, size_t length) {
    return fwrite(text, 1, length, stream) != length;
}

/* This compiles only if the file asks for no settings. Any other has to be run by some test. */
static char *without_settings(const lt_cuda_text *file) {
    char *source = NULL;
    size_t bytes = 0;
    FILE *stream = open_memstream(&source, &bytes);
    lt_writer out = lt_callback_writer(append, stream, "", LT_STACK_BUFFER(1024), NULL);
    assert_true(lt_cuda_put_source(&out, file->path + strlen("backends/cuda/kernels/"), ""));
    assert_int_equal(lt_writer_flush(&out), LT_OK);
    fclose(stream);
    return source;
}

/* A source ends with the text of its file, from after the last include on. */
static bool comes_from(const char *path, const lt_cuda_text *file) {
    const char *own = file->text;
    for (const char *include; (include = strstr(own, "#include"));)
        own = strchr(include, '\n');
    char *source = read_text(path);
    bool found = strstr(source, own) != NULL;
    free(source);
    return found;
}

static void every_kernel_compiles(void **state) {
    (void)state;
    for (int i = 0; i < LT_COUNT(compilers); i++)
        if (lt_nvrtc_open(&compilers[i], NEWEST_DRIVER, capabilities[i], NULL) != LT_OK)
            skip();
    glob_t used;
    assert_int_equal(glob(USED_SOURCES "/*.cu", 0, NULL, &used), 0);
    size_t files = 0, cards = (size_t)lt_min(case_count(1), LT_COUNT(compilers));
    for (const lt_cuda_text *file = lt_cuda_texts; file->path; file++) {
        if (strcmp(strrchr(file->path, '.'), ".cu") != 0)
            continue;
        size_t i = 0;
        while (i < used.gl_pathc && !comes_from(used.gl_pathv[i], file))
            i++;
        for (size_t card = 0; card < cards; card++)
            compile(file->path, i < used.gl_pathc ? read_text(used.gl_pathv[i]) : without_settings(file), files + card);
        files++;
    }
    size_t pairs = used.gl_pathc * LT_COUNT(compilers),
           extras = (size_t)lt_min(case_count(USUAL_EXTRAS), (int64_t)pairs);
    for (size_t i = 0; i < extras; i++) {
        size_t pair = i * pairs / extras;
        const char *path = used.gl_pathv[pair % used.gl_pathc];
        compile(path, read_text(path), pair / used.gl_pathc);
    }
    print_message("%zu files for %zu cards, and %zu of the %zu pairs of a source and a card\n", files, cards, extras,
                  pairs);
    globfree(&used);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_kernel_compiles)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
