# What pip installs. The command is the binary itself, so that its budget covers no interpreter.
set(commands lowtide)
set(library lowtide_shared)
if(LOWTIDE_CUDA)
  list(APPEND commands lowtide-cuda)
  set(library lowtide_cuda)
endif()
install(TARGETS ${commands} RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
install(TARGETS ${library} LIBRARY DESTINATION lowtide RUNTIME DESTINATION lowtide ARCHIVE EXCLUDE_FROM_ALL)
install(FILES examples/video3d.onnx DESTINATION lowtide)

# tools/wheels/build sets the rest, for a wheel that is to run on other machines.
if(LOWTIDE_IMAGES_PREFIX)
  if(NOT (LOWTIDE_IMAGES_LINK AND LOWTIDE_WEBP_LINKS AND LOWTIDE_TIFF_LINKS))
    message(FATAL_ERROR "The command does not link with all of the libraries in ${LOWTIDE_IMAGES_PREFIX}")
  endif()
  install(DIRECTORY ${LOWTIDE_IMAGES_PREFIX}/licenses DESTINATION ${SKBUILD_METADATA_DIR} OPTIONAL)
endif()

set(LOWTIDE_GLIBC "" CACHE PATH "The root folder of the oldest glibc that the wheel is for")
if(LOWTIDE_GLIBC)
  # The static command needs no glibc to run. For the others, a function that the old one lacks fails the link.
  foreach(target lowtide_cuda lowtide-cuda)
    target_link_options(${target} PRIVATE --sysroot=${LOWTIDE_GLIBC} -B${LOWTIDE_GLIBC}/usr/lib64
                                          -L${LOWTIDE_GLIBC}/usr/lib64 -pthread -Wl,-z,defs)
  endforeach()
endif()
