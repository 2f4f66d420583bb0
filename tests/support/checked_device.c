#include "support/checked_device.h"

const test_device *device_under_test;
