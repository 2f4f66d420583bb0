/* Creates files, and replaces earlier ones atomically. A new file has no name while it is written. Committing gives it
 * a hidden name, and then renames it into place. */
#ifndef LT_BASE_NEW_FILE_H
#define LT_BASE_NEW_FILE_H

#include "base/file.h"

/* Creates a file that appears at `path` only on lt_file_commit. If it is closed without that, it leaves nothing. If
 * `path` is a symbolic link, the link's target is replaced. The new file gets the earlier one's permissions. */
lt_status lt_file_create(lt_zone *zone, const char *path, lt_file **file, lt_error *error);

/* Creates a file without a name in `directory`, which only this user can read. */
lt_status lt_file_temporary(lt_zone *zone, const char *directory, lt_file **file, lt_error *error);

/* Preallocates the disk space for a new file, where the file system can. */
lt_status lt_file_reserve(lt_file *file, int64_t bytes, lt_error *error);

/* Syncs the file, gives it its name, and syncs its folder. Any failure before that last sync leaves the earlier file as
 * it was. */
lt_status lt_file_commit(lt_file *file, lt_error *error);

/* Commits files that belong together: all replace the earlier ones, or none does. At no moment do the names hold a
 * mixture of new and earlier files, even if this process is killed or another commits at the same time. */
lt_status lt_files_commit(lt_file *const *files, int count, lt_error *error);

/* Whether two new files would get the same name. */
bool lt_files_collide(const lt_file *a, const lt_file *b);

#endif
