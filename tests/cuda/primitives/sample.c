/* What comes before and after the tests of a program that has card_under_test.c. */
#include <stdlib.h>

#include "support/checked_device.h"
#include "support/testing.h"

/* Only the tests whose names match LOWTIDE_TEST_FILTER run, if that is set. */
__attribute__((constructor)) static void choose_tests(void) {
    cmocka_set_test_filter(getenv("LOWTIDE_TEST_FILTER"));
}

/* LeakSanitizer does not look into lowtide's heap, and would take what the open card holds for lost. */
__attribute__((destructor)) static void close_card(void) {
    if (device_under_test)
        device_under_test->backend->close(device_under_test->backend);
}
