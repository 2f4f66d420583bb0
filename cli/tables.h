/* Prints what a run or a training measured, for people, within 100 columns. */
#ifndef CLI_TABLES_H
#define CLI_TABLES_H

#include "record.h"

void print_run_tables(const lt_session *session, const run_record *record);
void print_run_costs(const run_record *record); /* the memory and the time alone */
void print_training_tables(const training_record *record);

#endif
