# What pip installs. The command is the binary itself, so that its budget covers no interpreter.
install(TARGETS lowtide RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
if(LOWTIDE_CUDA)
  install(TARGETS lowtide-cuda RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
  install(TARGETS lowtide_cuda LIBRARY DESTINATION lowtide)
else()
  install(TARGETS lowtide_shared LIBRARY DESTINATION lowtide)
endif()
