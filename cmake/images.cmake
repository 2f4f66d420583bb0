# The command reads and writes a format if its library links with it. Linking is the test, because a search for the
# files would find the host's in a cross build, and shared ones for a static command.
option(LOWTIDE_IMAGES "Give the command PNG, JPEG, TIFF, WebP and .npz, where their libraries are installed" ON)
set(LOWTIDE_IMAGES_PREFIX "" CACHE PATH "A folder whose include and lib hold those libraries, in place of the system's")
include(CheckCSourceCompiles)

if(LOWTIDE_IMAGES_PREFIX)
  set(image_header_folder ${LOWTIDE_IMAGES_PREFIX}/include)
  set(image_library_folder ${LOWTIDE_IMAGES_PREFIX}/lib)
  target_link_directories(lowtide PRIVATE ${image_library_folder})
endif()

function(check_image_libraries result headers calls)
  if(NOT LOWTIDE_IMAGES OR ${result})
    return()
  endif()
  unset(${result} CACHE) # they may have been installed since
  get_property(CMAKE_REQUIRED_LINK_OPTIONS TARGET lowtide PROPERTY LINK_OPTIONS)
  list(REMOVE_ITEM CMAKE_REQUIRED_LINK_OPTIONS -municode) # the trial has a plain main
  list(TRANSFORM image_library_folder PREPEND -L)
  set(CMAKE_REQUIRED_INCLUDES ${image_header_folder})
  set(CMAKE_REQUIRED_LIBRARIES ${image_library_folder} ${ARGN} m Threads::Threads)
  list(TRANSFORM headers REPLACE "(.+)" "#include <\\1>\n")
  list(JOIN headers "" headers)
  check_c_source_compiles("#include <stdio.h>\n${headers}${calls}" ${result})
endfunction()

# `sources` is a pattern for the files in cli/images/libraries, and the other arguments are the libraries.
macro(use_image_libraries definition sources)
  file(GLOB codec_sources CONFIGURE_DEPENDS cli/images/libraries/*.c)
  list(FILTER codec_sources INCLUDE REGEX "/(${sources})[^/]*$")
  target_sources(lowtide PRIVATE ${codec_sources})
  set_property(SOURCE ${codec_sources} PROPERTY INCLUDE_DIRECTORIES ${image_header_folder})
  list(APPEND image_definitions ${definition})
  set(added ${ARGN})
  list(REMOVE_ITEM added ${image_libraries}) # A library comes once, after all that need it.
  list(PREPEND image_libraries ${added})
endmacro()

check_image_libraries(
  LOWTIDE_IMAGES_LINK "jpeglib.h;png.h;zlib.h"
  "int main(void) { jpeg_start_decompress(NULL); png_read_row(NULL, NULL, NULL); png_write_row(NULL, NULL); }"
  png jpeg z)
if(NOT LOWTIDE_IMAGES OR NOT LOWTIDE_IMAGES_LINK)
  message(STATUS "The command is built without libpng, libjpeg and zlib, and will refuse images and .npz files")
  return()
endif()
use_image_libraries(HAS_IMAGE_LIBRARIES "png|jpeg|reading|unpacker" png jpeg z)

check_image_libraries(LOWTIDE_WEBP_LINKS webp/decode.h "int main(void) { WebPDecode(NULL, 0, NULL); }" webp)
if(LOWTIDE_WEBP_LINKS)
  use_image_libraries(HAS_WEBP webp webp)
else()
  message(STATUS "The command is built without libwebp, and will refuse WebP images")
endif()

# A static libtiff needs the libraries of whichever codecs it was built with. cli/images/libraries/tiff_file.c leaves
# two of those out.
set(tiff_libraries tiff)
find_package(PkgConfig QUIET)
if(LOWTIDE_IMAGES_PREFIX)
  foreach(library webp sharpyuv zstd lzma jpeg deflate z)
    if(EXISTS ${image_library_folder}/lib${library}.a)
      list(APPEND tiff_libraries ${library})
    endif()
  endforeach()
elseif(PKG_CONFIG_FOUND AND NOT APPLE)
  pkg_check_modules(LOWTIDE_TIFF QUIET libtiff-4)
  list(APPEND tiff_libraries ${LOWTIDE_TIFF_STATIC_LIBRARIES})
  list(FILTER tiff_libraries EXCLUDE REGEX "^(jbig|Lerc|stdc\\+\\+|m|pthread)$")
  list(REMOVE_DUPLICATES tiff_libraries)
endif()
check_image_libraries(
  LOWTIDE_TIFF_LINKS tiffio.h
  "int TIFFInitJBIG(void); int TIFFInitJBIG(void) { return 1; }
   int TIFFInitLERC(void); int TIFFInitLERC(void) { return 1; }
   int main(void) { return (int)TIFFGetStrileOffset(TIFFOpen(NULL, NULL), 0); }"
  ${tiff_libraries})
if(LOWTIDE_TIFF_LINKS)
  use_image_libraries(HAS_TIFF tiff ${tiff_libraries})
else()
  message(STATUS "The command is built without libtiff, and will refuse TIFF images")
endif()

set_property(SOURCE cli/images/absent.c PROPERTY COMPILE_DEFINITIONS ${image_definitions})
target_link_libraries(lowtide PRIVATE ${image_libraries} m)
if(LOWTIDE_LINK_STATICALLY AND NOT LOWTIDE_SANITIZE AND CMAKE_SYSTEM_NAME STREQUAL Linux)
  set(gathering -T${PROJECT_SOURCE_DIR}/cmake/images.ld)
  check_linker_flag(C "-static-pie;${gathering}" LOWTIDE_GATHERS_IMAGE_CODE)
  if(LOWTIDE_GATHERS_IMAGE_CODE)
    target_link_options(lowtide PRIVATE ${gathering})
    set_property(TARGET lowtide APPEND PROPERTY LINK_DEPENDS ${PROJECT_SOURCE_DIR}/cmake/images.ld)
    set_property(SOURCE cli/images/code.c PROPERTY COMPILE_DEFINITIONS IMAGE_CODE_IS_GATHERED)
  endif()
endif()
