#include "fibre.h"

/* The words that switch_fibre takes from a stack, and which of them is the address that it returns to. */
#if defined(__x86_64__)
enum { FRAME_WORDS = 8, RETURN_WORD = 6 };
__asm__(".text\n.globl switch_fibre\n.hidden switch_fibre\n.type switch_fibre, @function\nswitch_fibre:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "ret\n");
#elif defined(__aarch64__)
enum { FRAME_WORDS = 20, RETURN_WORD = 11 };
#define EACH_PAIR(move)                                                                                                \
    move " x19, x20, [sp]\n" move " x21, x22, [sp, 16]\n" move " x23, x24, [sp, 32]\n" move                            \
         " x25, x26, [sp, 48]\n" move " x27, x28, [sp, 64]\n" move " x29, x30, [sp, 80]\n" move                        \
         " d8, d9, [sp, 96]\n" move " d10, d11, [sp, 112]\n" move " d12, d13, [sp, 128]\n" move                        \
         " d14, d15, [sp, 144]\n"
#define SAVE "sub sp, sp, 160\n" EACH_PAIR("stp") "mov x2, sp\nstr x2, [x0]\n"
#define RESTORE "mov sp, x1\n" EACH_PAIR("ldp") "add sp, sp, 160\nret\n"
__asm__(
    ".text\n.globl switch_fibre\n.hidden switch_fibre\n.type switch_fibre, %function\nswitch_fibre:\n" SAVE RESTORE);
#endif

fibre new_fibre(char *top, void (*body)(void)) {
    void (**frame)(void) = (void (**)(void))top - FRAME_WORDS;
    for (int word = 0; word < FRAME_WORDS; word++)
        frame[word] = word == RETURN_WORD ? body : 0;
    return frame;
}
