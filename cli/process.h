/* What the command line needs to know of its own process: its size, the time, and signals. */
#ifndef CLI_PROCESS_H
#define CLI_PROCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Returns the most that the program can have resident apart from its session. Every run of a build gets the same. */
int64_t process_reserved_bytes(void);

/* The peak resident size so far, as the system measured it. */
int64_t process_peak_bytes(void);

double process_seconds(void);

bool process_is_terminal(FILE *stream);

/* Waits for standard input, and reads as much of `size` as has come. Returns 0 at the end, or -1 with errno set. */
int64_t process_read_input(void *data, size_t size);

/* Returns false if process_read_input would still have to wait after so long. */
bool process_input_comes_within(int milliseconds);

/* Raises the limit on open files: a model may keep each weight in a file of its own, and all of them stay open. */
void process_allow_many_files(void);

/* From now on a signal to stop only sets process_interrupted, so that a run can clean up and a checkpoint can be
 * written. A second Ctrl-C, at least FORCED_EXIT_SECONDS after the first, ends the process at once. */
#define FORCED_EXIT_SECONDS 1.0
void process_catch_signals(void);
bool process_interrupted(void);

/* If a signal was caught, ends the process by that signal, so that a shell's loop stops too. */
void process_exit_if_interrupted(void);

#endif
