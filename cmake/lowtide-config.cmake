# find_package(lowtide) gives the targets lowtide::shared and lowtide::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/lowtide-targets.cmake)
