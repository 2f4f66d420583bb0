# The tests of the primitives in tests/ops, built once more so that they check the card's kernels.
set(families attention backward_primitives copy detection double_product filter_gradient index integer_product map
             products recurrent reduce separable)
add_library(card_under_test OBJECT card_under_test.c sample.c)
target_link_libraries(card_under_test PUBLIC cuda_test_support)
foreach(family IN LISTS families)
  add_executable(card_${family} ${PROJECT_SOURCE_DIR}/tests/ops/test_${family}.c)
  target_link_libraries(card_${family} PRIVATE card_under_test lowtide_cuda_objects)
endforeach()

# ctest runs a few cases of the tests that match these patterns, and `make gpu-emulated` runs everything.
foreach(sample attention:any_region* backward_primitives:*pool* backward_primitives:unslices copy:* detection:*
               double_product:* filter_gradient:strided* index:* integer_product:convolutions map:selects*
               products:strided* products:grouped* recurrent:any_region* reduce:statistics* separable:*)
  string(REPLACE ":" ";" sample ${sample})
  list(GET sample 0 family)
  list(GET sample 1 pattern)
  string(REPLACE "*" "" words ${pattern})
  add_emulated_test(card_${family}_${words} card_${family} LOWTIDE_TEST_PERCENT=3 LOWTIDE_TEST_FILTER=${pattern})
endforeach()
