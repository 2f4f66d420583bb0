# Fails unless LIBRARY, stripped by STRIP, is small enough for a phone.
set(limit 2097152)
execute_process(COMMAND ${STRIP} -o stripped_library ${LIBRARY} COMMAND_ERROR_IS_FATAL ANY)
file(SIZE stripped_library bytes)
file(REMOVE stripped_library)
if(bytes GREATER_EQUAL limit)
  message(FATAL_ERROR "${LIBRARY} has ${bytes} bytes when stripped, and has to stay under ${limit}")
endif()
message(STATUS "${bytes} bytes when stripped")
