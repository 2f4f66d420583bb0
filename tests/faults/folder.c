#define _POSIX_C_SOURCE 200809L
#include "faults/folder.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/integers.h"
#include "support/testing.h"

path new_folder(void) {
    const char *parent = getenv("TMPDIR");
    path folder;
    (void)snprintf(folder.text, sizeof folder.text, "%s/lowtide-test-XXXXXX", parent ? parent : "/tmp");
    assert_non_null(mkdtemp(folder.text));
    return folder;
}

path path_in(const path *folder, const char *name) {
    path joined;
    (void)snprintf(joined.text, sizeof joined.text, "%.400s/%.100s", folder->text, name);
    return joined;
}

void write_file(const path *folder, const char *name, const void *bytes, size_t count) {
    FILE *file = fopen(path_in(folder, name).text, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, count, file), count);
    assert_int_equal(fclose(file), 0);
}

static const char *next_name(DIR *entries) {
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry->d_name;
    closedir(entries);
    return NULL;
}

void empty_folder(const path *folder) {
    DIR *entries = opendir(folder->text);
    for (const char *name; entries && (name = next_name(entries));)
        assert_int_equal(unlink(path_in(folder, name).text), 0);
}

void remove_folder(const path *folder) {
    empty_folder(folder);
    assert_int_equal(rmdir(folder->text), 0);
}

static uint64_t hash_file(const char *name) {
    FILE *file = fopen(name, "rb");
    assert_non_null(file);
    uint64_t hash = 0, words[512] = {0};
    for (size_t bytes; (bytes = fread(words, 1, sizeof words, file)) > 0; hash += bytes)
        for (size_t i = 0; 8 * i < bytes; i++)
            hash = ((hash << 27 | hash >> 37) ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
    fclose(file);
    return hash;
}

listing list_folder(const path *folder) {
    listing found = {0};
    DIR *entries = opendir(folder->text);
    for (const char *name; entries && (name = next_name(entries));) {
        assert_true(found.count < LT_COUNT(found.files));
        listed_file *file = &found.files[found.count++];
        (void)snprintf(file->name, sizeof file->name, "%.63s", name);
        file->hash = hash_file(path_in(folder, name).text);
    }
    return found;
}

bool listing_has(const listing *files, const listed_file *file) {
    for (int i = 0; i < files->count; i++)
        if (strcmp(files->files[i].name, file->name) == 0)
            return files->files[i].hash == file->hash;
    return false;
}

void assert_listings_equal(const listing *found, const listing *expected) {
    for (int i = 0; i < found->count; i++)
        if (!listing_has(expected, &found->files[i]))
            fail_msg("%s should not exist, or holds something else", found->files[i].name);
    assert_int_equal(found->count, expected->count);
}
