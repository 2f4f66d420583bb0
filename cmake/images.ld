/* Gathers the image libraries in ranges, and marks the tables for unwinding; see cli/images/code.c. */
SECTIONS {
  .image_code : {
    basic_code_start = .;
    *libpng*.a:*(.text .text.* .rodata .rodata.*)
    *libjpeg*.a:*(.text .text.* .rodata .rodata.*)
    *libz.a:*(.text .text.* .rodata .rodata.*)
    */libraries/png_*.o(.text .text.* .rodata .rodata.*)
    */libraries/jpeg_*.o(.text .text.* .rodata .rodata.*)
    */libraries/unpacker*.o(.text .text.* .rodata .rodata.*)
    webp_code_start = .;
    *libwebp.a:*(.text .text.* .rodata .rodata.*)
    *libsharpyuv.a:*(.text .text.* .rodata .rodata.*)
    */libraries/webp_*.o(.text .text.* .rodata .rodata.*)
    tiff_code_start = .;
    *libtiff.a:*(.text .text.* .rodata .rodata.*)
    *libdeflate.a:*(.text .text.* .rodata .rodata.*)
    *liblzma.a:*(.text .text.* .rodata .rodata.*)
    *libzstd.a:*(.text .text.* .rodata .rodata.*)
    */libraries/tiff_*.o(.text .text.* .rodata .rodata.*)
    image_code_end = .;
  }
  unwinding_start = ADDR(.eh_frame_hdr);
  unwinding_end = ADDR(.eh_frame) + SIZEOF(.eh_frame);
} INSERT AFTER .text;
