#include "freezing.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "glob.h"
#include "text.h"

typedef struct freezer {
    lt_trainer *trainer;
    int *narrowest; /* for each weight, the number of matches of the pattern that decided it, or INT_MAX */
} freezer;

static bool matches(const char *pattern, const lt_weight_info *weight) {
    return strcmp(pattern, weight->name) == 0 || glob_matches(pattern, weight->name);
}

static lt_status apply_pattern(const freezer *self, const char *pattern, bool frozen, lt_error *error) {
    int count = 0;
    const lt_weight_info *weight;
    for (int i = 0; (weight = lt_trainer_weight(self->trainer, i)); i++)
        count += matches(pattern, weight);
    if (count == 0) {
        weight = lt_trainer_weight(self->trainer, 0);
        return fail(error, LT_ERROR_USAGE, "%s '%.300s' matches no weight; the first is named '%.300s'",
                    frozen ? "--freeze" : "--unfreeze", pattern, weight ? weight->name : "");
    }
    for (int i = 0; (weight = lt_trainer_weight(self->trainer, i)); i++) {
        bool stated = weight->frozen && self->narrowest[i] == INT_MAX; /* the file says that it never changes */
        if (stated || count > self->narrowest[i] || !matches(pattern, weight))
            continue;
        self->narrowest[i] = count;
        TRY(lt_trainer_freeze(self->trainer, i, frozen, error));
    }
    return LT_OK;
}

static lt_status apply_patterns(const freezer *self, const word_list *patterns, bool frozen, lt_error *error) {
    for (int i = 0; i < patterns->count; i++)
        TRY(apply_pattern(self, patterns->words[i], frozen, error));
    return LT_OK;
}

lt_status apply_freezing(lt_trainer *trainer, const training_arguments *given, lt_error *error) {
    int count = lt_trainer_weight_count(trainer);
    freezer self = {trainer, calloc((size_t)count + 1, sizeof(int))};
    if (!self.narrowest)
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    for (int i = 0; i < count; i++)
        self.narrowest[i] = INT_MAX;
    lt_status status = apply_patterns(&self, &given->unfrozen, false, error);
    if (status == LT_OK)
        status = apply_patterns(&self, &given->frozen, true, error);
    free(self.narrowest);
    return status;
}
