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
        steps->earlier_count += HISTORY_BLOCK;
        steps->count = 0;
    }
    steps->latest[steps->count++] = step;
    return LT_OK;
}

bool history_read(const history *steps, int64_t index, step_record *step) {
    if (index < steps->earlier_count)
        return (index > 0 || fseek(steps->earlier, 0, SEEK_SET) == 0) &&
               fread(step, sizeof *step, 1, steps->earlier) == 1;
    if (index - steps->earlier_count >= steps->count)
        return false;
    *step = steps->latest[index - steps->earlier_count];
    return true;
}

void history_release(history *steps) {
    if (steps->earlier)
        fclose(steps->earlier);
}
