#define _POSIX_C_SOURCE 200809L
#include "base/linux/lines.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool lt_find_line(const char *folder, const char *name, bool (*accept)(char *line, void *context), void *context) {
    char line[LT_LINE_BYTES], block[LT_LINE_BYTES];
    if (snprintf(line, sizeof line, "%s/%s", folder, name) >= (int)sizeof line)
        return false;
    int descriptor = open(line, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool found = false;
    size_t length = 0;
    for (ssize_t count; !found && (count = read(descriptor, block, sizeof block)) > 0;) {
        for (ssize_t i = 0; i < count && !found; i++) {
            bool ends = block[i] == '\n', fits = length < sizeof line;
            if (fits)
                line[length] = ends ? '\0' : block[i];
            length = ends ? 0 : length + 1;
            found = ends && fits && accept(line, context);
        }
    }
    close(descriptor);
    return found;
}

typedef struct number_query {
    const char *key;
    int column;
    int64_t number;
} number_query;

static bool take_number(char *line, void *context) {
    number_query *query = context;
    if (strncmp(line, query->key, strlen(query->key)) != 0)
        return false;
    char *end = line + strlen(query->key);
    for (int column = 0; column <= query->column; column++) {
        const char *start = end;
        int64_t number = strtoll(start, &end, 10);
        query->number = end == start ? -1 : number;
    }
    return true;
}

int64_t lt_read_number(const char *folder, const char *name, const char *key, int column) {
    number_query query = {key, column, -1};
    lt_find_line(folder, name, take_number, &query);
    return query.number;
}
