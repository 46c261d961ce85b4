// Tallies per function, stack and thread, and the iterations of each loop.
#include "state.h"

enum { RESOLUTION = 256, ROWS_PER_HALVING = 1 << 16, LONG_LOOP = 1 << 11 };

// With very many loops, only the long ones keep the full resolution.
static uint64_t stride_at(const struct replay *replay, uint64_t iteration)
{
    const size_t halvings = replay->vectors[TABLE_ITERATIONS].count / ROWS_PER_HALVING;
    const uint64_t shared = RESOLUTION >> (halvings < 8 ? halvings : 8);
    const uint64_t earned = iteration / LONG_LOOP < RESOLUTION ? iteration / LONG_LOOP : RESOLUTION;
    return 1 + iteration / (shared > earned ? shared : earned);
}

static void count_iteration(struct replay *replay, const struct replay_step *step,
                            const struct effort *effort)
{
    const struct call *call = step->call;
    struct stack_tally *stack = STACK(step->stack);
    if (!stack->iterations) {
        stack->tid = call->tid;
        stack->function = call->function;
        stack->next_sampled = 1;
    } else if (stack->tid != call->tid || stack->function != call->function) {
        return;
    } else if (stack->iterations == stack->next_sampled && step->stack) {
        stack->next_sampled += stride_at(replay, stack->iterations);
        *PUSH(iteration, TABLE_ITERATIONS) = (struct iteration){
            .number = stack->iterations,
            .call = call->index,
            .start_ns = call->start_ns,
            .interval_ns = call->start_ns - stack->latest_ns,
            .duration_ns = step->end_ns - call->start_ns,
            .before = *effort,
            .stack = step->stack,
        };
    }
    stack->iterations++;
    stack->latest_ns = call->start_ns;
}

void tally_call(struct replay *replay, const struct replay_step *step, uint64_t bytes)
{
    const int64_t duration = step->end_ns - step->call->start_ns;
    const uint64_t moved = step->succeeded && step->traits & TRAIT_MOVES ? bytes : 0;
    const bool is_estimated = step->call->flags & CALL_ESTIMATED;
    if (step->call->function < FUNCTION_COUNT) {
        struct function_tally *function =
            &ROWS(function_tally, TABLE_FUNCTIONS)[step->call->function];
        function->calls++;
        function->estimated += is_estimated;
        function->failures += !step->succeeded;
        function->moved_bytes += moved;
        function->total_ns += duration;
        function->longest_ns = duration > function->longest_ns ? duration : function->longest_ns;
    }
    STACK(step->stack)->calls++;
    STACK(step->stack)->estimated += is_estimated;
    STACK(step->stack)->failures += !step->succeeded;
    STACK(step->stack)->total_ns += duration;

    const bool waits = step->traits & TRAIT_WAITS || value_of(step, ROLE_BLOCKING);
    replay->totals.waits += waits || value_of(step, ROLE_ENDED);
    replay->totals.launches += step->succeeded && step->traits & TRAIT_LAUNCHES;

    while (VECTOR(EFFORTS)->count <= step->call->thread)
        PUSH(effort, VECTOR_EFFORTS);
    struct effort *effort = &ROWS(effort, VECTOR_EFFORTS)[step->call->thread];
    count_iteration(replay, step, effort);
    effort->calls++;
    effort->work_items += plausible_size(value_of(step, ROLE_WORK_ITEMS));
    effort->moved_bytes += step->traits & (TRAIT_MOVES | TRAIT_MAPS) ? plausible_size(bytes) : 0;
    effort->allocated_bytes += step->traits & TRAIT_ALLOCATES ? plausible_size(bytes) : 0;
}
