#include "tests/sim/cuda/dispatch.h"

#ifdef __x86_64__
#define JUMP_THROUGH(slot) "jmp *" slot "(%rip)\n"
#else
#define JUMP_THROUGH(slot) "adrp x16, " slot "\nldr x16, [x16, :lo12:" slot "]\nbr x16\n"
#endif

#define DEFINE_WRAPPER(name)                                                                       \
    __attribute__((used)) static __typeof__(name) *slot_##name = name;                             \
    __asm__(".pushsection .text\n"                                                                 \
            ".globl " #name "\n"                                                                   \
            ".type " #name ", %function\n"                                                         \
            ".p2align 4\n" #name ":\n" JUMP_THROUGH("slot_" #name) ".size " #name ", . - " #name   \
                                                                   "\n"                            \
                                                                   ".popsection");
SIM_DISPATCHED(DEFINE_WRAPPER)
