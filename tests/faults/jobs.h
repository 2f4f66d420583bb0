/* Whole uses of the library, from opening a model to the files that result, as lists of steps. Steps assert nothing, so
 * any thread may take them, and one that fails may be taken again. */
#ifndef LT_TESTS_JOBS_H
#define LT_TESTS_JOBS_H

#include "faults/folder.h"
#include "lowtide.h"
#include "support/onnx_writer.h"
#include "support/testing.h"

#define MAX_JOB_STEPS 12

typedef struct job job;
typedef lt_status (*job_step)(job *self);

typedef struct recipe {
    const char *name;
    const job_step *steps; /* The list ends with NULL. */
    bool spills;
    lt_precision precision;
} recipe;

/* The list ends with a recipe that has no name. */
extern const recipe recipes[];

struct job {
    const recipe *recipe;
    path sources, results; /* Two folders. The job also spills into `results`. */
    int threads;
    bool (*progress)(void *user, double done);

    lt_session *session;
    lt_trainer *trainer;
    lt_report *report;
    int64_t spill_bytes; /* The most that any run has spilled. */
    lt_error error;
};

/* Writes a .npy file of random floats. */
void write_array(const path *folder, const char *name, const lt_shape *shape, rng *random);

/* Ends the model, writes it to a file, and frees the writer. */
void write_model(const path *folder, const char *name, onnx_writer *w);

/* Returns a new folder with the models and their data. */
path write_sources(void);

/* Empties the job's folder of results, and puts in it the files of a pretended earlier job. */
void prepare_results(const job *self);

/* Takes all the steps, up to the first that fails, and ends the job. */
lt_status do_job(job *self);

/* Resumes from the latest checkpoint, if a failure has damaged the trainer. */
lt_status mend_job(job *self);
void end_job(job *self);

#endif
