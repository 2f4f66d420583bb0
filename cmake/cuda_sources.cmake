# Embeds the CUDA C of the kernels, and the headers that it shares with the host, as the rows of a table of texts.
file(GLOB_RECURSE embedded CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src src/backends/cuda/*.cu
     src/backends/cuda/*.cuh src/backends/cuda/*arguments.h src/backends/cuda/fault.h)
set(rows "")
foreach(path IN LISTS embedded)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${path})
  file(READ ${PROJECT_SOURCE_DIR}/src/${path} text HEX)
  string(REGEX REPLACE "(..)" "0x\\1," text "${text}")
  string(APPEND rows "{\"${path}\", (const char[]){${text}0}},\n")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/cuda_sources.inc CONTENT "${rows}")
