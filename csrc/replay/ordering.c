// Searches the graph backwards from a command, nearest first, for what it has to wait for.
#include "accesses.h"

enum { LONGEST_SEARCH = 1 << 12 };

#define FOLLOWER(access, queue) (access)->followers[(queue) % 4]

struct search {
    size_t next;
    bool is_too_long;
};

static struct search begin_search(struct replay *replay, uint32_t row)
{
    replay->searches++;
    push_row(VECTOR(TO_VISIT), row);
    return (struct search){0};
}

// The next command that it has not seen, or 0. The caller pushes that one's predecessors.
static uint32_t next_in(struct replay *replay, struct search *search)
{
    while (search->next < VECTOR(TO_VISIT)->count && !search->is_too_long) {
        const uint32_t row = ((uint32_t *)VECTOR(TO_VISIT)->rows)[search->next++];
        search->is_too_long = search->next > LONGEST_SEARCH;
        if (COMMAND(row)->visit != replay->searches) {
            COMMAND(row)->visit = replay->searches;
            return row;
        }
    }
    return 0;
}

static bool end_search(struct replay *replay, const struct search *search, bool has_found)
{
    VECTOR(TO_VISIT)->count = 0;
    return has_found || search->is_too_long;
}

bool command_follows(struct replay *replay, uint32_t row, struct access *earlier)
{
    const uint32_t queue = COMMAND(earlier->command)->queue;
    struct search search = begin_search(replay, row);
    uint32_t found;
    while ((found = next_in(replay, &search))) {
        const struct command *command = COMMAND(found);
        if (!command->queue || command->id < earlier->id)
            continue;
        if (command->id == earlier->id || (command->queue == queue && command->follows_all) ||
            command->id == FOLLOWER(earlier, command->queue))
            break;
        command_push_predecessors(replay, found);
    }
    if (!end_search(replay, &search, found))
        return false;
    FOLLOWER(earlier, COMMAND(row)->queue) = COMMAND(row)->id;
    return true;
}

static bool names_user_event(const struct replay *replay, const struct command *command)
{
    for (uint32_t next = command->dependencies; next; next = DEPENDENCY(next)->next) {
        const uint32_t row =
            command_if_unfinished(replay, DEPENDENCY(next)->command, DEPENDENCY(next)->id);
        if (row && !COMMAND(row)->queue)
            return true;
    }
    return false;
}

bool command_awaits_user_event(struct replay *replay, uint32_t row, bool counts_barriers)
{
    if (!row || !replay->unset_user_events)
        return false;
    struct search search = begin_search(replay, row);
    uint32_t found;
    while ((found = next_in(replay, &search))) {
        if ((counts_barriers || !is_marker_or_barrier(COMMAND(found)->function)) &&
            names_user_event(replay, COMMAND(found)))
            break;
        command_push_predecessors(replay, found);
    }
    return end_search(replay, &search, found);
}
