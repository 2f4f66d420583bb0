# liblowtide_jni, the native half of the Java binding. It holds the whole core, so an app ships one library.
file(GLOB jni_sources CONFIGURE_DEPENDS java/jni/*.c)
add_library(lowtide_jni SHARED ${jni_sources})
target_link_libraries(lowtide_jni PRIVATE lowtide::static)
target_compile_options(lowtide_jni PRIVATE -Wno-unused-parameter) # JNI fixes the parameters of a native method.

if(NOT ANDROID) # whose NDK has jni.h among the system's headers
  # CMake's FindJNI asks for AWT, which a headless JDK lacks.
  find_program(LOWTIDE_JAVAC javac HINTS ENV JAVA_HOME PATH_SUFFIXES bin REQUIRED)
  file(REAL_PATH ${LOWTIDE_JAVAC} javac)
  cmake_path(SET headers NORMALIZE ${javac}/../../include)
  file(GLOB system_header ${headers}/*/jni_md.h)
  cmake_path(GET system_header PARENT_PATH system_headers)
  target_include_directories(lowtide_jni SYSTEM PRIVATE ${headers} ${system_headers})
endif()

# Android 15 has devices with pages of 16 KB, which load no library that is aligned for smaller ones.
if(NOT WIN32 AND NOT APPLE)
  target_link_options(lowtide_jni PRIVATE LINKER:-z,max-page-size=16384 LINKER:-z,common-page-size=16384
                      LINKER:--exclude-libs,ALL LINKER:--no-undefined)
endif()
