# The tests of the primitives in tests/ops, built once more so that they check the card's kernels.
set(families attention backward_primitives copy detection double_product filter_gradient index integer_product map
             products reduce separable)
add_library(card_under_test OBJECT card_under_test.c)
target_link_libraries(card_under_test PUBLIC cuda_test_support)
foreach(family IN LISTS families)
  add_executable(card_${family} ${PROJECT_SOURCE_DIR}/tests/ops/test_${family}.c)
  target_link_libraries(card_${family} PRIVATE card_under_test lowtide_cuda_objects)
endforeach()
