#include "history.h"

#include <errno.h>
#include <string.h>

#include "files.h"
#include "text.h"

lt_status history_add(history *steps, step_record step, lt_error *error) {
    if (steps->count == HISTORY_BLOCK) {
        if (!steps->earlier)
            steps->earlier = file_temporary();
        if (!steps->earlier || fwrite(steps->latest, sizeof steps->latest, 1, steps->earlier) != 1 ||
            fflush(steps->earlier) != 0)
            return fail(error, LT_ERROR_SYSTEM, "cannot keep the losses in a temporary file: %s", strerror(errno));
        steps->count = 0;
    }
    steps->latest[steps->count++] = step;
    return LT_OK;
}

static void print_step(step_record step, bool loss, bool last) {
    printf("%.*g%s", loss ? 9 : 6, loss ? step.loss : step.seconds, last ? "" : ", ");
}

void history_print(const history *steps, bool losses) {
    if (steps->earlier && fseek(steps->earlier, 0, SEEK_SET) == 0)
        for (step_record step; fread(&step, sizeof step, 1, steps->earlier) == 1;)
            print_step(step, losses, false);
    for (int i = 0; i < steps->count; i++)
        print_step(steps->latest[i], losses, i == steps->count - 1);
}

void history_release(history *steps) {
    if (steps->earlier)
        fclose(steps->earlier);
}
