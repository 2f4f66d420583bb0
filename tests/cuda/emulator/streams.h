/* Streams put work off for as long as CUDA allows: until the host waits for it, or for something that waits for it. */
#ifndef LT_TESTS_EMULATOR_STREAMS_H
#define LT_TESTS_EMULATOR_STREAMS_H

#include "card.h"

/* Adds work to a stream, which may be one of the default streams' handles. `run` is called later,
 * unless there has been a fault. `work` is freed afterwards, and also if this fails. `name` must last. */
CUresult enqueue(CUstream handle, const char *name, void (*run)(void *work), void *work);

/* These carry out a stream's or all work, and return the fault if there has been one. */
CUresult finish_stream(CUstream handle);
CUresult finish_all_streams(void);

#endif
