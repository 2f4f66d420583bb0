#include "command.h"

#include <errno.h>
#include <string.h>

#include "arguments.h"
#include "info.h"
#include "partner.h"
#include "plan.h"
#include "process.h"
#include "run.h"
#include "stream.h"
#include "text.h"
#include "train.h"

static lt_status dispatch(const arguments *parsed, lt_error *error) {
    if (parsed->command == COMMAND_HELP)
        fputs(usage_text, stdout);
    else if (parsed->command == COMMAND_VERSION)
        printf("lowtide %s\n", lt_version());
    else if (parsed->command == COMMAND_RUN)
        TRY(run_command(parsed, error));
    else if (parsed->command == COMMAND_INFO)
        TRY(info_command(parsed, error));
    else if (parsed->command == COMMAND_PLAN)
        TRY(plan_command(parsed, error));
    else if (parsed->command == COMMAND_STREAM)
        TRY(stream_command(parsed, error));
    else
        TRY(train_command(parsed, error));
    /* If the reader has closed the pipe, as `head` does, SIGPIPE ends the process, and no message is due. */
    if ((fflush(stdout) != 0 || ferror(stdout)) && !process_interrupted())
        return fail(error, LT_ERROR_SYSTEM, "cannot write to standard output: %s", strerror(errno));
    return LT_OK;
}

int command_main(int count, char **words) {
    arguments parsed;
    lt_error error;
    lt_status status = parse_arguments(count, words, &parsed, &error);
    bool understood = status == LT_OK;
    if (understood && parsed.device && strncmp(parsed.device, "cuda", 4) == 0)
        hand_over_to_partner(words);
    if (understood)
        status = dispatch(&parsed, &error);
    free_arguments(&parsed);
    if (status != LT_OK)
        complain("", error.message);
    if (!understood)
        fputs("Try 'lowtide --help'.\n", stderr);
    process_exit_if_interrupted();
    return (int)status;
}
