/* What the command line needs to know of its own process: its size, the time, and signals. */
#ifndef CLI_PROCESS_H
#define CLI_PROCESS_H

#include <stdbool.h>
#include <stdint.h>

/* The command itself, which each system's entry point calls. The words are UTF-8 on Windows too. */
int command_main(int count, char **words);

/* The most that the program can have resident apart from its session. The same in every run of one build. */
int64_t process_reserved_bytes(void);

/* The peak resident size so far, as the system measured it. */
int64_t process_peak_bytes(void);

double process_seconds(void);

/* Whether someone watches the standard error stream. */
bool process_has_terminal(void);

/* A model may keep each weight in a file of its own, and all of them stay open. */
void process_allow_many_files(void);

/* From now on a request to stop is only noted, so that the run can clean up and a checkpoint can be written. Another
 * Ctrl-C ends the process at once, if it comes this long after the first. */
#define INSISTING_SECONDS 1.0
void process_catch_signals(void);
bool process_interrupted(void);

/* Ends the process by the signal that was noted, so that a shell's loop stops too. */
void process_obey_signal(void);

#endif
