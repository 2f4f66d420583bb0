/* Runs each file of a folder, and reports on them as it goes. */
#ifndef CLI_FOLDER_FOLDER_RUN_H
#define CLI_FOLDER_FOLDER_RUN_H

#include "folder.h"

/* A file that fails is reported, and the others go on. The status is then that of the first failure. */
lt_status run_folder(folder *self, lt_error *error);

#endif
