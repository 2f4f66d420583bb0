/* The lowtide command. It reaches the library through lowtide.h alone. */
#include <errno.h>
#include <string.h>

#include "arguments.h"
#include "model.h"
#include "process.h"
#include "text.h"

static lt_status obey(const arguments *parsed, lt_error *error) {
    if (parsed->command == COMMAND_HELP)
        fputs(usage_text, stdout);
    else if (parsed->command == COMMAND_VERSION)
        printf("lowtide %s\n", lt_version());
    else
        TRY(use_model(parsed, error));
    /* A reader that has left, as `head` does, sends a signal that ends the process without a word. */
    if ((fflush(stdout) != 0 || ferror(stdout)) && !process_interrupted())
        return fail(error, LT_ERROR_SYSTEM, "cannot write to standard output: %s", strerror(errno));
    return LT_OK;
}

int command_main(int count, char **words) {
    arguments parsed;
    lt_error error;
    lt_status status = parse_arguments(count, words, &parsed, &error);
    bool understood = status == LT_OK;
    if (understood)
        status = obey(&parsed, &error);
    free_arguments(&parsed);
    if (status != LT_OK)
        complain("", error.message);
    if (!understood)
        fputs("Try 'lowtide --help'.\n", stderr);
    process_obey_signal();
    return (int)status;
}
