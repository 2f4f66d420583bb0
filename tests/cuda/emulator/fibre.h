/* Fibres that switch without a system call, which swapcontext would make for the signal mask. */
#ifndef LT_TESTS_EMULATOR_FIBRE_H
#define LT_TESTS_EMULATOR_FIBRE_H

/* The stack pointer of a fibre that is not running. Its registers lie there. */
typedef void *fibre;

/* `top` is aligned to 16 bytes, and `body` never returns. */
fibre new_fibre(char *top, void (*body)(void));

void switch_fibre(fibre *from, fibre to);

#endif
