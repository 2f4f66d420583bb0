# Zig has a C compiler, a linker and the headers for macOS, so this needs neither a Mac nor Apple's SDK.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(CMAKE_C_COMPILER ${CMAKE_CURRENT_LIST_DIR}/zig-cc)
set(CMAKE_CXX_COMPILER ${CMAKE_C_COMPILER}) # only libtiff and libzstd ask for one
set(CMAKE_C_ARCHIVE_CREATE "python-zig ar --format=darwin qcs <TARGET> <OBJECTS>")
set(CMAKE_C_ARCHIVE_FINISH "")
# Nothing is edited after it is linked, which would also break its signature.
set(CMAKE_INSTALL_NAME_TOOL false)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_EXE_LINKER_FLAGS_INIT -s)
set(CMAKE_SHARED_LINKER_FLAGS_INIT -s)
