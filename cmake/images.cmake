# The command reads and writes images if libpng and libjpeg link with it. Linking is the test, because a search for the
# files would find the host's in a cross build, and shared ones for a static command.
option(LOWTIDE_IMAGES "Give the command PNG and JPEG, where libpng and libjpeg are installed" ON)
set(image_libraries png jpeg z m)

if(LOWTIDE_IMAGES AND NOT LOWTIDE_IMAGES_LINK)
  include(CheckCSourceCompiles)
  unset(LOWTIDE_IMAGES_LINK CACHE) # they may have been installed since
  get_property(CMAKE_REQUIRED_LINK_OPTIONS TARGET lowtide PROPERTY LINK_OPTIONS)
  set(CMAKE_REQUIRED_LIBRARIES ${image_libraries})
  check_c_source_compiles(
    "#include <stdio.h>
     #include <jpeglib.h>
     #include <png.h>
     #include <zlib.h>
     int main(void) {
       jpeg_start_decompress(NULL);
       png_read_row(NULL, NULL, NULL);
       png_write_row(NULL, NULL);
     }"
    LOWTIDE_IMAGES_LINK)
  unset(CMAKE_REQUIRED_LINK_OPTIONS)
  unset(CMAKE_REQUIRED_LIBRARIES)
endif()

if(LOWTIDE_IMAGES AND LOWTIDE_IMAGES_LINK)
  file(GLOB codec_sources CONFIGURE_DEPENDS cli/images/libraries/*.c)
  target_sources(lowtide PRIVATE ${codec_sources})
  set_property(SOURCE cli/images/absent.c PROPERTY COMPILE_DEFINITIONS HAS_IMAGE_LIBRARIES)
  target_link_libraries(lowtide PRIVATE ${image_libraries})
  if(LOWTIDE_LINK_STATICALLY AND NOT LOWTIDE_SANITIZE AND CMAKE_SYSTEM_NAME STREQUAL Linux)
    set(gathering -T${PROJECT_SOURCE_DIR}/cmake/images.ld)
    check_linker_flag(C "-static-pie;${gathering}" LOWTIDE_GATHERS_IMAGE_CODE)
    if(LOWTIDE_GATHERS_IMAGE_CODE)
      target_link_options(lowtide PRIVATE ${gathering})
      set_property(SOURCE cli/images/code.c PROPERTY COMPILE_DEFINITIONS IMAGE_CODE_IS_GATHERED)
    endif()
  endif()
else()
  message(STATUS "The command is built without libpng and libjpeg, and will refuse images")
endif()
