/* The vector kernel of a max pool's gradient. */
#include "backends/cpu/kernels/max_unpool.h"

#include "backends/cpu/kernels/simd/vec_typed.h"

#define WIDE 2 /* The search for a maximum is one dependency chain, so this many vectors are interleaved. */

VEC_INLINE void find_winners(const lt_window_run *run, int64_t tap_count, int64_t channel, int vectors, int64_t lanes,
                             vec *winners) {
    vec best[WIDE], number = vec_zero();
    VEC_UNROLL
    for (int64_t v = 0; v < vectors; v++) {
        best[v] = vec_load_as(run->value_type, run->values + run->taps[0], channel + v * VEC_LANES, lanes);
        winners[v] = number;
    }
    for (int64_t tap = 1; tap < tap_count; tap++) {
        number = vec_add(number, vec_set(1));
        VEC_UNROLL
        for (int64_t v = 0; v < vectors; v++) {
            vec x = vec_load_as(run->value_type, run->values + run->taps[tap], channel + v * VEC_LANES, lanes);
            vec_mask wins = vec_mask_or(vec_lt(best[v], x), vec_is_nan(x));
            best[v] = vec_select(wins, x, best[v]);
            winners[v] = vec_select(wins, number, winners[v]);
        }
    }
}

/* Routes `vectors` vectors of channels from `channel` on, each with `lanes` lanes. */
VEC_INLINE void route_channels(const lt_window_run *run, bool adds, int64_t channel, int vectors, int64_t lanes) {
    vec winners[WIDE], gradients[WIDE];
    find_winners(run, run->tap_count, channel, vectors, lanes, winners);
    VEC_UNROLL
    for (int64_t v = 0; v < vectors; v++)
        gradients[v] = vec_load_as(run->gradient_type, run->gradients, channel + v * VEC_LANES, lanes);
    for (const lt_unpool_target *target = run->targets; target < run->targets + run->target_count; target++) {
        char *out = run->out + target->offset;
        vec number = vec_set(target->tap);
        VEC_UNROLL
        for (int64_t v = 0; v < vectors; v++) {
            vec share = vec_select(vec_eq(winners[v], number), gradients[v], vec_zero());
            if (adds)
                share = vec_add(vec_load_as(run->out_type.dtype, out, channel + v * VEC_LANES, lanes), share);
            vec_store_as(run->out_type, out, channel + v * VEC_LANES, share, lanes);
        }
    }
}

VEC_INLINE void route_as(lt_window_run run, bool adds) {
    const int64_t lanes = VEC_LANES;
    for (int64_t window = 0; window < run.count; window++) {
        int64_t channel = 0;
        for (; channel + WIDE * lanes <= run.channels; channel += WIDE * lanes)
            route_channels(&run, adds, channel, WIDE, lanes);
        for (; channel < run.channels; channel += lanes)
            route_channels(&run, adds, channel, 1, run.channels - channel);
        run.values += run.value_step;
        run.gradients += run.gradient_step;
        run.out += run.out_step;
    }
}

static void route(const lt_window_run *run) {
    lt_window_run floats = *run; /* In this copy the types are compile-time constants. */
    floats.value_type = floats.gradient_type = floats.out_type.dtype = LT_F32;
    if (run->value_type != LT_F32 || run->gradient_type != LT_F32 || run->out_type.dtype != LT_F32)
        route_as(*run, run->adds);
    else if (run->adds)
        route_as(floats, true);
    else
        route_as(floats, false);
}

const lt_max_unpool_kernels LT_THIS_ISA(lt_max_unpool_kernels) = {.route = route};
