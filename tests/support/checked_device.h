/* Lets the tests of the primitives run on a device with a memory of its own. A program that is linked with such a
 * device has check_regions, assert_elements and assert_run_fails use it in place of the CPU. */
#ifndef LT_TESTS_CHECKED_DEVICE_H
#define LT_TESTS_CHECKED_DEVICE_H

#include "graph/backend.h"

typedef struct host_block {
    void *memory;
    int64_t bytes;
} host_block;

/* The blocks in which the addresses of a call lie. */
typedef struct call_memory {
    host_block inputs[LT_MAX_INPUTS], output, scratch, carry;
} call_memory;

typedef struct test_device {
    const lt_backend *backend;
    bool finds_races; /* If true, it need not compute anything twice to show that the bits are the same. */

    /* Copies the blocks to the device, makes the call there, and copies them back. */
    lt_status (*run)(const lt_call *call, const call_memory *memory, lt_error *error);

    /* Does what lt_evaluate does. */
    lt_status (*evaluate)(const lt_node *node, lt_zone *zone, void **elements, lt_error *error);
} test_device;

/* NULL for the CPU. */
extern const test_device *device_under_test;

#endif
