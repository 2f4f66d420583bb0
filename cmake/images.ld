/* Gathers the image libraries in one range; see cli/images/code.c. */
SECTIONS {
  .image_code : {
    image_code_start = .;
    *libpng*.a:*(.text .text.* .rodata .rodata.*)
    *libjpeg*.a:*(.text .text.* .rodata .rodata.*)
    *libz.a:*(.text .text.* .rodata .rodata.*)
    image_code_end = .;
  }
} INSERT AFTER .text;
