/* Gathers the image libraries in ranges; see cli/images/code.c. Nothing unwinds through them, so their tables for that
 * are dropped. */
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
  /DISCARD/ : {
    *libpng*.a:*(.eh_frame)
    *libjpeg*.a:*(.eh_frame)
    *libz.a:*(.eh_frame)
    *libwebp.a:*(.eh_frame)
    *libsharpyuv.a:*(.eh_frame)
    *libtiff.a:*(.eh_frame)
    *libdeflate.a:*(.eh_frame)
    *liblzma.a:*(.eh_frame)
    *libzstd.a:*(.eh_frame)
  }
} INSERT AFTER .text;
