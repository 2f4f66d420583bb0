/* Jobs that the command does, in this process. Only one can run at a time. */
#ifndef LT_TESTS_COMMANDS_H
#define LT_TESTS_COMMANDS_H

#include "faults/jobs.h"

/* The list ends with a recipe that has no name. */
extern const recipe commands[];

/* Adds the files that the commands read to a folder that write_sources made. */
void write_command_sources(const path *folder);

/* Runs the image model on the named file of the job's sources, and writes "y.png". */
lt_status convert_image(job *self, const char *name, bool spills);

#endif
