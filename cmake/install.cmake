# The binary, the libraries, the header, and package files for CMake and pkg-config. All of it can be moved.
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/lowtide)

install(TARGETS lowtide BUNDLE DESTINATION ${CMAKE_INSTALL_BINDIR})
install(TARGETS lowtide_static lowtide_shared EXPORT lowtide)
if(LOWTIDE_CUDA)
  install(TARGETS lowtide-cuda)
  install(TARGETS lowtide_cuda EXPORT lowtide)
endif()
install(FILES include/lowtide.h TYPE INCLUDE)
install(EXPORT lowtide NAMESPACE lowtide:: FILE lowtide-targets.cmake DESTINATION ${package_dir})

write_basic_package_version_file(lowtide-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/lowtide-config.cmake ${PROJECT_BINARY_DIR}/lowtide-config-version.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/lowtide.pc.in lowtide.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/lowtide.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
