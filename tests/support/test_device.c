#include "support/test_device.h"

const test_device *device_under_test;
