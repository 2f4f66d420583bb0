#include "base/path.h"

#include <stdio.h>

lt_path lt_folder_of(const char *path) {
    lt_path folder;
    int length = (int)(lt_path_name(path) - path);
    snprintf(folder.text, sizeof folder.text, "%.*s", length ? length : 2, length ? path : "./");
    return folder;
}

lt_path lt_as_folder(const char *path) {
    lt_path folder;
    snprintf(folder.text, sizeof folder.text, "%s%s", path, *lt_path_name(path) ? LT_SEPARATOR : "");
    return folder;
}
