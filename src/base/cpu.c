#include "base/cpu.h"

#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>
#endif

#include "base/environment.h"

const char *lt_isa_name(lt_isa isa) {
    static const char *const names[LT_ISA_COUNT] = {"scalar", "avx2", "avx512", "neon"};
    return names[isa];
}

bool lt_isa_available(lt_isa isa) {
    switch (isa) {
#if defined(__x86_64__)
    case LT_ISA_AVX2: /* every processor with these two also has F16C */
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    case LT_ISA_AVX512:
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#elif defined(__aarch64__)
    case LT_ISA_NEON:
#endif
    case LT_ISA_SCALAR:
        return true;
    default:
        return false;
    }
}

bool lt_isa_multiplies_pairs(lt_isa isa) {
#if defined(__x86_64__)
    /* AMD's processors issue these as often as multiply-adds. Intel's are fast in bfloat16 only through AMX. */
    return isa == LT_ISA_AVX512 && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
#elif LT_USES_ARM_BF16
    const unsigned long bfloat16 = 1UL << 14; /* HWCAP2_BF16 */
    return isa == LT_ISA_NEON && (getauxval(AT_HWCAP2) & bfloat16);
#else
    (void)isa;
    return false;
#endif
}

#if defined(__x86_64__)
/* Not every compiler's run-time library knows this feature, and asking the processor takes microseconds in a VM. */
static bool has_avx_vnni(void) {
#if defined(__clang__) || !LT_ASSEMBLES_AVX_VNNI
    enum { UNKNOWN, ABSENT, PRESENT };
    static _Atomic int answer;
    unsigned a = 0, b = 0, c = 0, d = 0;
    if (answer == UNKNOWN)
        answer = LT_ASSEMBLES_AVX_VNNI && __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a & 1U << 4) ? PRESENT : ABSENT;
    return answer == PRESENT;
#else
    return __builtin_cpu_supports("avxvnni");
#endif
}
#endif

bool lt_isa_multiplies_bytes(lt_isa isa) {
#if defined(__x86_64__)
    return isa == LT_ISA_AVX512 ? __builtin_cpu_supports("avx512vnni") : isa == LT_ISA_AVX2 && has_avx_vnni();
#elif defined(__ARM_FEATURE_DOTPROD)
    return isa == LT_ISA_NEON;
#elif defined(__aarch64__) && defined(__linux__)
    const unsigned long dot_products = 1UL << 20; /* HWCAP_ASIMDDP */
    return isa == LT_ISA_NEON && (getauxval(AT_HWCAP) & dot_products);
#elif defined(__aarch64__) && defined(__APPLE__)
    static _Atomic int answer = -1;
    int has = 0;
    if (answer < 0)
        answer = sysctlbyname("hw.optional.arm.FEAT_DotProd", &has, &(size_t){sizeof has}, NULL, 0) == 0 && has;
    return isa == LT_ISA_NEON && answer;
#else
    (void)isa;
    return false;
#endif
}

lt_isa lt_isa_best(void) {
    int isa = LT_ISA_COUNT - 1;
    while (!lt_isa_available((lt_isa)isa))
        isa--;
    return (lt_isa)isa;
}

lt_status lt_isa_choose(lt_isa *isa, lt_error *error) {
    lt_path room;
    const char *wanted = lt_environment("LOWTIDE_ISA", &room);
    bool any = !wanted || !*wanted;
    for (int i = LT_ISA_COUNT - 1; i >= 0; i--) {
        *isa = (lt_isa)i;
        if (lt_isa_available(*isa) && (any || strcmp(wanted, lt_isa_name(*isa)) == 0))
            return LT_OK;
    }
    return lt_fail(
        error, LT_ERROR_USAGE,
        "LOWTIDE_ISA is '%s', which this processor does not have; the names are scalar, avx2, avx512 and neon", wanted);
}
