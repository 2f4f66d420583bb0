# Folders named after a system hold what only that system builds, behind the headers of the folder above.
if(WIN32)
  set(systems windows)
  add_compile_definitions(_WIN32_WINNT=0x0A00) # Windows 10
elseif(APPLE)
  set(systems posix darwin)
else()
  set(systems posix linux)
endif()

# Drops from a list of files those that are for other systems.
function(keep_this_system files)
  set(others posix linux darwin windows)
  list(REMOVE_ITEM others ${systems})
  list(JOIN others "|" others)
  foreach(file IN LISTS ${files})
    file(RELATIVE_PATH inside ${PROJECT_SOURCE_DIR} ${file})
    if(NOT inside MATCHES "/(${others})/")
      list(APPEND kept ${file})
    endif()
  endforeach()
  set(${files} ${kept} PARENT_SCOPE)
endfunction()
