# Builds the image libraries in the folder SOURCES as static archives, and installs them in CMAKE_INSTALL_PREFIX.
cmake_minimum_required(VERSION 3.22)
project(codecs LANGUAGES C)
include(ExternalProject)
set(prefix ${CMAKE_INSTALL_PREFIX})

# Debian's source of zlib lacks a file that its own CMakeLists.txt names.
file(GLOB zlib_sources ${SOURCES}/zlib/*.c)
add_library(z STATIC ${zlib_sources})
target_compile_options(z PRIVATE -O2 -w -DHAVE_UNISTD_H)
set_target_properties(z PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${prefix}/lib)
file(COPY ${SOURCES}/zlib/zlib.h ${SOURCES}/zlib/zconf.h DESTINATION ${prefix}/include)

# Each library may find the others, and nothing of this machine's.
set(common
    --toolchain=${CMAKE_TOOLCHAIN_FILE} -DCMAKE_BUILD_TYPE=Release "-DCMAKE_C_FLAGS_RELEASE=-O2 -DNDEBUG -w"
    -DBUILD_SHARED_LIBS=OFF -DBUILD_TESTING=OFF -DCMAKE_INSTALL_PREFIX=${prefix} -DCMAKE_INSTALL_LIBDIR=${prefix}/lib
    -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_FIND_ROOT_PATH=${prefix} -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY
    -DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY -DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY)

function(codec name)
  ExternalProject_Add(${name} SOURCE_DIR ${SOURCES}/${name} CMAKE_ARGS ${common} ${ARGN}
                      LOG_CONFIGURE ON LOG_BUILD ON LOG_INSTALL ON LOG_OUTPUT_ON_FAILURE ON)
endfunction()

set(webp_programs ANIM_UTILS CWEBP DWEBP GIF2WEBP IMG2WEBP VWEBP WEBPINFO LIBWEBPMUX WEBPMUX EXTRAS)
list(TRANSFORM webp_programs REPLACE "(.+)" "-DWEBP_BUILD_\\1=OFF")
set(tiff_codecs ZLIB JPEG LibLZMA ZSTD WebP)
list(TRANSFORM tiff_codecs REPLACE "(.+)" "-DCMAKE_REQUIRE_FIND_PACKAGE_\\1=ON")

codec(libpng1.6 -DPNG_SHARED=OFF -DPNG_EXECUTABLES=OFF -DPNG_TESTS=OFF -DAWK=OFF DEPENDS z)
codec(libjpeg-turbo -DENABLE_SHARED=OFF -DWITH_TURBOJPEG=OFF -DREQUIRE_SIMD=ON)
codec(libwebp ${webp_programs} -DWEBP_USE_THREAD=OFF)
# Only its decompressor is used, so it is built for size.
codec(libzstd -DZSTD_BUILD_SHARED=OFF -DZSTD_BUILD_PROGRAMS=OFF -DZSTD_LEGACY_SUPPORT=OFF -DZSTD_MULTITHREAD_SUPPORT=OFF
      "-DCMAKE_C_FLAGS_RELEASE=-Os -DNDEBUG -DZSTD_NO_INLINE -w" SOURCE_SUBDIR build/cmake)
codec(xz-utils -DCREATE_XZ_SYMLINKS=OFF -DCREATE_LZMA_SYMLINKS=OFF
      BUILD_COMMAND ${CMAKE_COMMAND} --build . --target liblzma
      INSTALL_COMMAND ${CMAKE_COMMAND} --install . --component liblzma_Development)
codec(tiff ${tiff_codecs} -Dtiff-tools=OFF -Dtiff-tests=OFF -Dtiff-contrib=OFF -Dtiff-docs=OFF -Dcxx=OFF
      DEPENDS z libjpeg-turbo libwebp libzstd xz-utils)
