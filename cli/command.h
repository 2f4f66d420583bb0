/* The lowtide command. It reaches the library through lowtide.h alone. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

/* Each system's entry point calls this. The words are UTF-8 on Windows too. Returns the exit status. */
int command_main(int count, char **words);

#endif
