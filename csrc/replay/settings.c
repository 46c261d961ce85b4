// Finds a thread that launches a kernel after another has replaced an argument that it had set.
#include "accesses.h"

enum { MOST_THREADS = 64 }; // whose settings of one argument are kept

#define SETTING(row) (&ROWS(setting, VECTOR_SETTINGS)[row])

const struct setting *setting_of(const struct replay *replay, uint32_t kernel, uint64_t index)
{
    for (uint32_t next = map_get(MAP(SETTINGS), kernel, 0); next; next = SETTING(next)->next)
        if (SETTING(next)->index == index && SETTING(next)->is_current)
            return SETTING(next);
    return NULL;
}

void settings_note(struct replay *replay, const struct replay_step *step)
{
    const uint32_t kernel = step->rows[TYPE_KERNEL], index = (uint32_t)value_of(step, ROLE_INDEX);
    if (OBJECT(kernel)->state != STATE_ALIVE)
        return;
    const uint32_t first = map_get(MAP(SETTINGS), kernel, 0);
    uint32_t own = 0, spare = 0, threads = 0;
    for (uint32_t next = first; next; next = SETTING(next)->next) {
        struct setting *setting = SETTING(next);
        if (setting->index != index)
            continue;
        setting->is_current = false;
        own = setting->tid == step->call->tid ? next : own;
        spare = !setting->awaits_launch || ++threads == MOST_THREADS ? next : spare;
    }
    uint32_t row = own ? own : spare;
    if (!row) {
        row = take_row(VECTOR(SETTINGS), VECTOR(FREE_SETTINGS), sizeof(struct setting));
        SETTING(row)->next = first;
        map_set(MAP(SETTINGS), kernel, 0, row);
    }
    const struct object *object = OBJECT(step->argument);
    const bool is_memory = step->argument && object->type == TYPE_MEM;
    *SETTING(row) = (struct setting){
        .value = is_memory ? object->handle : value_of(step, ROLE_ARGUMENT_VALUE),
        .index = index,
        .tid = step->call->tid,
        .stack = step->stack,
        .next = SETTING(row)->next,
        .is_current = true,
        .awaits_launch = true,
    };
}

static void report(struct replay *replay, const struct replay_step *step, const struct setting *own,
                   const struct setting *other)
{
    const struct object *kernel = OBJECT(step->rows[TYPE_KERNEL]);
    struct incident incident = incident_about(step, INCIDENT_ARGUMENT_REPLACED, kernel);
    incident.name = (uint32_t)kernel->kernel_name;
    incident.index = own->index;
    incident.is_certain = true;
    incident.earlier_stack = other->stack;
    incident.later = (struct access_facts){
        .stack = own->stack,
        .parameters = (uint32_t)value_of(step, ROLE_PARAMETERS),
        .argument = own->index,
    };
    incident_count(replay, &incident, kernel->number);
}

// Returns whether the launch has the arguments that its thread set. Once a thread has launched with
// its value, another may set the next one on purpose.
bool settings_check_launch(struct replay *replay, const struct replay_step *step)
{
    const uint32_t kernel = step->rows[TYPE_KERNEL];
    bool is_as_set = true;
    for (uint32_t next = map_get(MAP(SETTINGS), kernel, 0); next; next = SETTING(next)->next) {
        struct setting *own = SETTING(next);
        if (own->tid != step->call->tid || !own->awaits_launch)
            continue;
        own->awaits_launch = false;
        const struct setting *current =
            own->is_current ? own : setting_of(replay, kernel, own->index);
        if (current->value == own->value)
            continue;
        if (is_as_set && !(step->call->flags & CALL_AFTER_GAP))
            report(replay, step, own, current);
        is_as_set = false;
        accesses_assume_written(replay, step, row_of(replay, own->value, TYPE_MEM));
    }
    return is_as_set;
}

void settings_forget(struct replay *replay, uint32_t kernel)
{
    for (uint32_t next = map_get(MAP(SETTINGS), kernel, 0); next; next = SETTING(next)->next)
        push_row(VECTOR(FREE_SETTINGS), next);
    map_remove(MAP(SETTINGS), kernel, 0);
}
