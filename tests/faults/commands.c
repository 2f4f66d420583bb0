#define _POSIX_C_SOURCE 200809L
#include "faults/commands.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../cli/process.h"
#include "../../cli/run.h"
#include "faults/pictures.h"
#include "support/onnx_writer.h"

/* ---- In place of cli/posix/process.c ---- */

static job *running;

bool process_interrupted(void) {
    return running->progress && !running->progress(running, 0);
}

double process_seconds(void) {
    return 0;
}

bool process_is_terminal(FILE *stream) {
    (void)stream;
    return false;
}

void process_allow_many_files(void) {}

void process_catch_signals(void) {}

void process_exit_if_interrupted(void) {}

/* ---- Commands ---- */

/* Keeps what the command prints out of the test's output. glibc allows assigning to stdout. */
static lt_status run_quietly(job *self, const arguments *parsed) {
    char report[4096] = "";
    FILE *console = stdout;
    stdout = fmemopen(report, sizeof report - 1, "w");
    running = self;
    lt_status status = run_command(parsed, &self->error);
    fclose(stdout);
    stdout = console;
    const char *spilled = strstr(report, "\"spill_bytes\"");
    self->spill_bytes = spilled ? strtoll(strchr(spilled, ':') + 1, NULL, 10) : 0;
    return status;
}

/* `options` end with NULL. */
static lt_status run_on(job *self, const char *name, bool spills, char *const *options) {
    path model = path_in(&self->sources, "image.onnx"), input = path_in(&self->sources, name);
    char threads[] = {(char)('0' + self->threads), 0};
    char *words[32] = {"lowtide", "run",     model.text, "--json",       "--budget=256M",   "--threads",
                       threads,   "--input", input.text, "--output-dir", self->results.text};
    int count = 0;
    while (words[count])
        count++;
    while (*options)
        words[count++] = *options++;
    if (spills) {
        words[count++] = "--spill-dir";
        words[count++] = self->results.text;
    }
    optind = 0; /* This makes getopt start anew. */
    arguments parsed;
    lt_status status = parse_arguments(count, words, &parsed, &self->error);
    if (status == LT_OK)
        status = run_quietly(self, &parsed);
    free_arguments(&parsed);
    return status;
}

static lt_status label_array(job *self) {
    return run_on(self, "pixels.npy", false,
                  (char *[]){"--layout=channels-last", "--scale=1/255", "--mean=0,0.1,0.2", "--std=2", "--pad-to=4",
                             "--argmax", NULL});
}

lt_status convert_image(job *self, const char *name, bool spills) {
    return run_on(self, name, spills, (char *[]){"--output-format=png", NULL});
}

#ifdef HAS_IMAGE_LIBRARIES
/* The recipe is named after the image file that it converts. */
static lt_status convert(job *self) {
    return convert_image(self, self->recipe->name, self->recipe->spills);
}
#endif

#ifdef HAS_TIFF
static lt_status write_tiff(job *self) {
    return run_on(self, "strips.tif", false, (char *[]){"--output-format=tiff", "--resize=7", "--argmax", NULL});
}
#endif

const recipe commands[] = {
    {"labelling an array", (const job_step[]){label_array, NULL}, false, LT_PRECISION_OF_MODEL},
#ifdef HAS_IMAGE_LIBRARIES
    {"palette.png", (const job_step[]){convert, NULL}, false, LT_PRECISION_OF_MODEL},
    {"interlaced and turned.png", (const job_step[]){convert, NULL}, true, LT_PRECISION_OF_MODEL},
    {"inks.jpg", (const job_step[]){convert, NULL}, false, LT_PRECISION_OF_MODEL},
    {"progressive and turned.jpg", (const job_step[]){convert, NULL}, false, LT_PRECISION_OF_MODEL},
    {"progressive and upside down.jpg", (const job_step[]){convert, NULL}, true, LT_PRECISION_OF_MODEL},
    {"array.npz", (const job_step[]){convert, NULL}, true, LT_PRECISION_OF_MODEL},
#endif
#ifdef HAS_TIFF
    {"pyramid.tif", (const job_step[]){convert, NULL}, false, LT_PRECISION_OF_MODEL},
    {"strips.tif", (const job_step[]){convert, NULL}, false, LT_PRECISION_OF_MODEL},
    {"writing a TIFF", (const job_step[]){write_tiff, NULL}, false, LT_PRECISION_OF_MODEL},
#endif
#ifdef HAS_WEBP
    {"lossless.webp", (const job_step[]){convert, NULL}, false, LT_PRECISION_OF_MODEL},
    {"lossy.webp", (const job_step[]){convert, NULL}, false, LT_PRECISION_OF_MODEL},
#endif
    {0},
};

void write_command_sources(const path *folder) {
    onnx_writer w = start_model();
    put_input(&w, "x", ONNX_FLOAT, DIMS(1, 3, -1, -1));
    put_node(&w, "Relu", "x", "y");
    put_output(&w, "y");
    write_model(folder, "image.onnx", &w);
    write_array(folder, "pixels.npy", DIMS(5, 7, 3), &(rng){1});
#ifdef HAS_IMAGE_LIBRARIES
    write_pictures(folder);
#endif
}
