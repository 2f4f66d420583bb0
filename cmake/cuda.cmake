# The CUDA backend loads NVIDIA's libraries at run time, which a static program cannot, and phones have no room for it.
# So it is in a second library, liblowtide_cuda, which holds all of lowtide, and in a second command, lowtide-cuda.

# Its registry takes the place of the core's.
add_library(lowtide_cuda_objects OBJECT ${cuda_sources} src/backends/registry.c)
target_compile_definitions(lowtide_cuda_objects PRIVATE LT_WITH_CUDA)
target_include_directories(lowtide_cuda_objects PRIVATE ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(lowtide_cuda_objects PUBLIC lowtide_core ${CMAKE_DL_LIBS})

set(core_objects $<FILTER:$<TARGET_OBJECTS:lowtide_core>,EXCLUDE,/backends/registry> ${simd_objects})
add_library(lowtide_cuda SHARED ${core_objects} $<TARGET_OBJECTS:lowtide_cuda_objects>)
add_library(lowtide::cuda ALIAS lowtide_cuda)
export_the_header(lowtide_cuda)
add_dependencies(lowtide_cuda lowtide_shared) # the Python package takes the newer of the two
set_target_properties(lowtide_cuda PROPERTIES EXPORT_NAME cuda LINKER_LANGUAGE C)
target_include_directories(lowtide_cuda INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(lowtide_cuda PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
if(NOT SKBUILD)
  set_target_properties(lowtide_cuda PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
endif()
include(${CMAKE_CURRENT_LIST_DIR}/cuda_sources.cmake)

add_executable(lowtide-cuda $<TARGET_OBJECTS:lowtide>)
add_dependencies(lowtide-cuda lowtide)
target_link_libraries(lowtide-cuda PRIVATE lowtide_cuda_objects)
if(WIN32)
  target_link_options(lowtide-cuda PRIVATE -static -municode)
endif()
if(LOWTIDE_IMAGES AND LOWTIDE_IMAGES_LINK)
  target_link_directories(lowtide-cuda PRIVATE ${image_library_folder})
  # It has the same copies of the image libraries as the static command, so that it needs none installed.
  if(LOWTIDE_LINK_STATICALLY AND NOT LOWTIDE_SANITIZE)
    target_link_libraries(lowtide-cuda PRIVATE -Wl,-Bstatic ${image_libraries} -Wl,-Bdynamic m)
  else()
    target_link_libraries(lowtide-cuda PRIVATE ${image_libraries} m)
  endif()
  if(LOWTIDE_GATHERS_IMAGE_CODE)
    target_link_options(lowtide-cuda PRIVATE ${gathering})
  endif()
endif()

# Built only on request: it measures a card for `make gpu-check`.
add_executable(gpu_profile EXCLUDE_FROM_ALL bench/gpu/profile.c)
target_link_libraries(gpu_profile PRIVATE lowtide_cuda_objects)
