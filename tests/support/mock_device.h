/* A backend with the CPU's kernels and a device's memory: the host cannot read the addresses that it gives out, its
 * kernels take no others, and a copy happens only when it is waited for. A plan that gives the right result here
 * reaches its arena only through the backend and its space. It has one arena at a time. */
#ifndef LT_TESTS_MOCK_DEVICE_H
#define LT_TESTS_MOCK_DEVICE_H

#include "graph/backend.h"

extern const lt_backend mock_device_backend;

/* The same storage with an address that the host can read, if it lies on the device. */
lt_storage mock_device_readable(lt_storage storage);

#endif
