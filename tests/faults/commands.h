/* Jobs that the command does, in this process. Only one can run at a time. */
#ifndef LT_TESTS_COMMANDS_H
#define LT_TESTS_COMMANDS_H

#include "faults/jobs.h"

/* They end with one that has no name. */
extern const recipe commands[];

/* Adds their files to the folder of write_sources. */
void write_command_sources(const path *folder);

/* Runs that folder's model for images on one of its files, and writes "y.png". */
lt_status convert_image(job *self, const char *name, bool spills);

#endif
