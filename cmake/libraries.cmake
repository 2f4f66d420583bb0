# The static and the shared library. Both hold one object, the whole core with every name outside lowtide.h made local,
# so that neither can clash with a program's own names.
if(WIN32 OR APPLE) # whose objects cannot be sealed in this way: the static library shows its inner names
  set(contents $<TARGET_OBJECTS:lowtide_core> ${simd_objects})
  add_custom_target(lowtide_sealed)
  add_dependencies(lowtide_sealed lowtide_core)
else()
  set(contents ${PROJECT_BINARY_DIR}/lowtide.o)
  execute_process(COMMAND ${CMAKE_LINKER} --help OUTPUT_VARIABLE linker_help ERROR_QUIET)
  string(REGEX MATCH "--force-group-allocation" ungroup "${linker_help}") # gold and older versions of lld lack it
  add_custom_command(
    OUTPUT ${contents}
    COMMAND ${CMAKE_LINKER} -r ${ungroup} --whole-archive $<TARGET_FILE:lowtide_core> -o ${contents}
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${contents}
    DEPENDS lowtide_core
    VERBATIM)
  add_custom_target(lowtide_sealed DEPENDS ${contents})
endif()

include(GNUInstallDirs)
foreach(kind static shared)
  string(TOUPPER ${kind} upper)
  add_library(lowtide_${kind} ${upper} ${contents})
  add_library(lowtide::${kind} ALIAS lowtide_${kind})
  add_dependencies(lowtide_${kind} lowtide_sealed)
  set_target_properties(lowtide_${kind} PROPERTIES OUTPUT_NAME lowtide EXPORT_NAME ${kind} LINKER_LANGUAGE C)
  target_include_directories(lowtide_${kind} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                       $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(lowtide_${kind} PRIVATE Threads::Threads m)
endforeach()
if(NOT SKBUILD) # a wheel cannot hold the links that versioned names need
  set_target_properties(lowtide_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
endif()

# A DLL exports what a list names.
if(WIN32)
  set(header ${PROJECT_SOURCE_DIR}/include/lowtide.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} declarations)
  string(REGEX MATCHALL "\nLT_API [^(]+" exports "${declarations}")
  list(TRANSFORM exports REPLACE "^.*[ *]" "")
  list(JOIN exports "\n" exports)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/lowtide.def CONTENT "EXPORTS\n${exports}\n")
endif()
function(export_the_header library)
  if(WIN32)
    target_sources(${library} PRIVATE ${PROJECT_BINARY_DIR}/lowtide.def)
    target_link_options(${library} PRIVATE -static)
  endif()
endfunction()
export_the_header(lowtide_shared)
