# Sets CMOCKA to the system's library, or to one that is built from the source in LOWTIDE_CMOCKA_SOURCE.
set(LOWTIDE_CMOCKA_SOURCE "" CACHE PATH "cmocka's source, for a target that has no package of it")
if(NOT LOWTIDE_CMOCKA_SOURCE)
  find_library(CMOCKA cmocka REQUIRED)
  return()
endif()

# Its own CMake files would take longer to configure than its one file takes to compile.
set(CMOCKA cmocka_built)
add_library(cmocka_built STATIC ${LOWTIDE_CMOCKA_SOURCE}/src/cmocka.c)
target_include_directories(cmocka_built SYSTEM PUBLIC ${LOWTIDE_CMOCKA_SOURCE}/include)
target_compile_definitions(cmocka_built PRIVATE _GNU_SOURCE HAVE_INTTYPES_H HAVE_SIGNAL_H HAVE_STRINGS_H
                                                $<$<NOT:$<BOOL:${WIN32}>>:HAVE_SIGLONGJMP>)
target_compile_options(cmocka_built PRIVATE -w)
