// Finds accesses that conflict with a pending one or an open mapping, with no order between them.
// Each storage has a list of the accesses that a later one could race with, newest first.
#include "accesses.h"

enum { LONGEST_LIST = 256, MOST_SUSPECTS = 256 };

#define SUSPECT(row) (&ROWS(suspect, VECTOR_SUSPECTS)[row])

// The worst that one command's accesses have met.
struct conflict {
    const struct access *later;
    struct access earlier;
    enum access_mode mode;
};

static void remember(struct replay *replay, const struct access *access)
{
    const uint32_t row = take_row(VECTOR(ACCESS), VECTOR(FREE_ACCESSES), sizeof *access);
    *ACCESS(row) = *access;
    ACCESS(row)->next = OBJECT(access->storage)->accesses;
    OBJECT(access->storage)->accesses = row;
}

static void unlink_access(struct replay *replay, uint32_t *link)
{
    push_row(VECTOR(FREE_ACCESSES), *link);
    *link = ACCESS(*link)->next;
}

void races_forget(struct replay *replay, uint32_t storage)
{
    while (OBJECT(storage)->accesses)
        unlink_access(replay, &OBJECT(storage)->accesses);
}

void races_open_mapping(struct replay *replay, const struct access *map, uint64_t pointer)
{
    struct access mapping = *map;
    mapping.pointer = pointer;
    mapping.command = 0;
    mapping.id = 0;
    if (pointer)
        remember(replay, &mapping);
}

bool races_close_mapping(struct replay *replay, struct access *unmap, uint64_t pointer)
{
    for (uint32_t *link = &OBJECT(unmap->storage)->accesses; pointer && *link;
         link = &ACCESS(*link)->next) {
        const struct access *mapping = ACCESS(*link);
        if (mapping->pointer == pointer && mapping->facts.object == unmap->facts.object) {
            unmap->region = mapping->region;
            unmap->facts.mode = mapping->facts.mode;
            unlink_access(replay, link);
            return true;
        }
    }
    return false;
}

// Returns whether the later access stands for the earlier from now on: whatever would race with
// that races with this too.
static bool compare(struct replay *replay, const struct access *later, struct access *earlier,
                    struct conflict *worst)
{
    const enum access_mode mode =
        later->facts.mode > earlier->facts.mode ? later->facts.mode : earlier->facts.mode;
    const struct command *command = COMMAND(later->command);
    const bool replaces = !earlier->pointer && later->facts.mode == mode &&
                          (earlier->is_mapping || !later->is_mapping) &&
                          region_covers(&later->region, &earlier->region);
    if (command->follows_all && command->queue == COMMAND(earlier->command)->queue)
        return replaces;
    if (mode == ACCESS_READ || earlier->id == later->id ||
        (earlier->is_mapping && later->is_mapping) ||
        !regions_overlap(&earlier->region, &later->region))
        return false;
    if (!earlier->pointer && command_follows(replay, later->command, earlier))
        return replaces;
    if (mode > worst->mode)
        *worst = (struct conflict){later, *earlier, mode};
    return false;
}

static void compare_with_list(struct replay *replay, const struct access *later,
                              struct conflict *worst)
{
    uint32_t *link = &OBJECT(later->storage)->accesses;
    for (unsigned kept = 0; *link;) {
        struct access *earlier = ACCESS(*link);
        const bool is_over =
            !earlier->pointer && !command_if_pending(replay, earlier->command, earlier->id);
        if (is_over || kept == LONGEST_LIST || compare(replay, later, earlier, worst)) {
            unlink_access(replay, link);
        } else {
            link = &earlier->next;
            kept++;
        }
    }
}

static struct incident describe(const struct replay *replay, const struct replay_step *step,
                                const struct conflict *conflict)
{
    const struct access *earlier = &conflict->earlier, *later = conflict->later;
    struct incident incident = access_incident(
        replay, step, later, earlier->pointer ? INCIDENT_USED_WHILE_MAPPED : INCIDENT_RACE);
    incident.earlier = earlier->facts;
    incident.earlier_stack = earlier->facts.stack;
    incident.earlier_name = earlier->facts.kernel_name;
    incident.is_certain = conflict->mode == ACCESS_WRITE;
    return incident;
}

// A program can order two commands by setting the user event of one when the other has finished.
// A barrier that holds up a whole queue, or a read that gets in ahead of the write, is not that.
static void report(struct replay *replay, const struct replay_step *step,
                   const struct conflict *conflict)
{
    const struct access *earlier = &conflict->earlier, *later = conflict->later;
    const struct suspect suspect = {
        .incident = describe(replay, step, conflict),
        .earlier_id = earlier->id,
        .later_id = later->id,
        .earlier = earlier->command,
        .later = later->command,
        .may_go_first = later->facts.mode != ACCESS_READ &&
                        command_awaits_user_event(replay, earlier->command, false),
    };
    if (!suspect.may_go_first && !command_awaits_user_event(replay, later->command, true))
        incident_count(replay, &suspect.incident, later->facts.object);
    else if (!earlier->pointer && VECTOR(SUSPECTS)->count < MOST_SUSPECTS)
        *PUSH(suspect, VECTOR_SUSPECTS) = suspect;
}

void races_check(struct replay *replay, const struct replay_step *step,
                 const struct access *accesses, size_t count)
{
    if (!step->command || step->command_id != (uint64_t)replay->totals.commands)
        return; // it has no row of its own, so its order is unknown
    struct conflict worst = {.mode = ACCESS_READ};
    for (size_t i = 0; i < count; i++) {
        if (OBJECT(accesses[i].storage)->memory_flags & CL_MEM_SVM_ATOMICS)
            continue;
        compare_with_list(replay, &accesses[i], &worst);
        remember(replay, &accesses[i]);
    }
    if (worst.later && !(step->call->flags & CALL_AFTER_GAP))
        report(replay, step, &worst);
}

void races_before_user_event(struct replay *replay)
{
    size_t kept = 0;
    for (size_t row = 0; row < VECTOR(SUSPECTS)->count; row++) {
        const struct suspect *suspect = SUSPECT(row);
        if (command_if_pending(replay, suspect->earlier, suspect->earlier_id) &&
            (!suspect->may_go_first ||
             command_if_pending(replay, suspect->later, suspect->later_id)))
            *SUSPECT(kept++) = *suspect;
    }
    VECTOR(SUSPECTS)->count = kept;
}

void races_after_user_event(struct replay *replay)
{
    size_t kept = 0;
    for (size_t row = 0; row < VECTOR(SUSPECTS)->count; row++) {
        const struct suspect *suspect = SUSPECT(row);
        const uint32_t later = command_if_unfinished(replay, suspect->later, suspect->later_id);
        if (command_awaits_user_event(replay, later, true) ||
            (suspect->may_go_first && command_awaits_user_event(replay, suspect->earlier, false)))
            *SUSPECT(kept++) = *suspect;
        else
            incident_count(replay, &suspect->incident, suspect->incident.later.object);
    }
    VECTOR(SUSPECTS)->count = kept;
}
