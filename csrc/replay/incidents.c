// Incidents: misuses of handles, failures and builds, which the checks turn into findings. Like
// calls share a row.
#include "state.h"

enum { EXAMPLES = 3 };

static struct incident *find_or_add(struct replay *replay, const struct incident *like)
{
    uint64_t key = 0;
    for (size_t at = 0; at < offsetof(struct incident, count); at += sizeof key) {
        uint64_t word;
        memcpy(&word, (const char *)like + at, sizeof word);
        key = mix(key, word + 1);
    }
    uint32_t row = map_get(MAP(INCIDENTS), key, like->kind);
    if (!row) {
        *PUSH(incident, TABLE_INCIDENTS) = *like;
        row = (uint32_t)replay->vectors[TABLE_INCIDENTS].count;
        map_set(MAP(INCIDENTS), key, like->kind, row);
    }
    return &ROWS(incident, TABLE_INCIDENTS)[row - 1];
}

static struct incident incident_at(const struct replay_step *step, enum incident_kind kind)
{
    return (struct incident){
        .kind = kind,
        .function = step->call->function,
        .stack = step->stack,
        .status = step->call->status,
        .names_nothing = !step->call->operand_count || value_of(step, ROLE_NULL_TYPES),
        .type = TYPE_COUNT,
        .size = step->traits & TRAIT_ALLOCATES ? value_of(step, ROLE_SIZE) : 0,
        .is_unrestricted = lifts_size_limit(step),
    };
}

static void set_object(struct incident *incident, const struct object *object)
{
    incident->type = object->type;
    incident->created_stack = object->created_stack;
    incident->size = object->size;
    incident->is_unrestricted = object->is_unrestricted;
}

struct incident incident_about(const struct replay_step *step, enum incident_kind kind,
                               const struct object *object)
{
    struct incident incident = incident_at(step, kind);
    set_object(&incident, object);
    incident.first_call = step->call->index;
    incident.first_ns = step->call->start_ns;
    return incident;
}

static void add_example(struct incident *incident, uint64_t example)
{
    for (unsigned i = 0; example && i < EXAMPLES && incident->examples[i] != example; i++) {
        if (!incident->examples[i]) {
            incident->examples[i] = example;
            break;
        }
    }
}

// For one from incident_about(), whose call may be long past.
void incident_count(struct replay *replay, const struct incident *like, uint64_t example)
{
    struct incident *incident = find_or_add(replay, like);
    incident->count++;
    incident->last_ns = like->first_ns;
    add_example(incident, example);
}

static const struct incident *record(struct replay *replay, const struct replay_step *step,
                                     const struct incident *like, uint64_t example)
{
    const struct object *context = OBJECT(object_context(replay, step));
    struct incident *incident = find_or_add(replay, like);
    if (!incident->count++) {
        incident->first_call = step->call->index;
        incident->first_ns = step->call->start_ns;
        incident->smallest_size = like->size;
        incident->flags = value_of(step, ROLE_FLAGS);
        incident->alignment = value_of(step, ROLE_ALIGNMENT);
        incident->query = value_of(step, ROLE_QUERY);
        incident->live_bytes = (uint64_t)placement_live_bytes(replay, (uint32_t)context->devices);
        incident->largest_granted =
            like->type < TYPE_COUNT ? replay->totals.largest_granted[like->type] : 0;
        incident->context = context->number;
        incident->devices = (uint32_t)context->devices;
        incident->name =
            (uint32_t)(step->rows[TYPE_KERNEL] ? OBJECT(step->rows[TYPE_KERNEL])->kernel_name
                                               : value_of(step, ROLE_NAME));
        savings_note_failure(replay, step, incident);
    }
    incident->context_changes += incident->context != context->number;
    incident->context = context->number;
    incident->last_ns = step->call->start_ns;
    incident->total_ns += step->end_ns - step->call->start_ns;
    if (like->size < incident->smallest_size)
        incident->smallest_size = like->size;
    if (like->size > incident->largest_size)
        incident->largest_size = like->size;
    add_example(incident, example);
    return incident;
}

static bool may_be_used(const struct replay_step *step, const struct object *object,
                        enum incident_kind kind)
{
    if (kind == INCIDENT_OVER_RELEASE)
        return false;
    if (object->flags & OBJECT_BORROWED && (object->holders || object->type == TYPE_EVENT))
        return true;
    if (kind == INCIDENT_RELEASED_ARGUMENT)
        return false;
    // A link's callback may get the new program, at an old address, before the link has returned.
    return object->type == TYPE_PROGRAM && step->call->flags & CALL_NESTED && step->succeeded;
}

// Whether the program may do this with the object.
bool incident_check_handle(struct replay *replay, struct replay_step *step, uint32_t row,
                           enum incident_kind kind, uint64_t index)
{
    const struct object *object = OBJECT(row);
    // Another thread or a callback may release an object while a call that names it is returning.
    const bool was_live =
        kind != INCIDENT_OVER_RELEASE && object->released_ns > step->call->earliest_ns;
    if (object->references || was_live || may_be_used(step, object, kind))
        return true;
    if (!step->has_misuse && !(step->call->flags & CALL_AFTER_GAP)) {
        struct incident incident = incident_at(step, kind);
        set_object(&incident, object);
        incident.released_stack = object->released_stack;
        incident.is_certain = object->holders || kind == INCIDENT_RELEASED_ARGUMENT ||
                              !step->succeeded || step->call->duration_ns < 0;
        incident.index = index;
        record(replay, step, &incident, object->number);
    }
    step->has_misuse = true;
    return false;
}

void incident_doubtful_copy(struct replay *replay, const struct replay_step *step, uint32_t row)
{
    const struct object *block = OBJECT(row);
    if (step->call->flags & CALL_AFTER_GAP)
        return;
    struct incident incident = incident_at(step, INCIDENT_DOUBTFUL_COPY);
    set_object(&incident, block);
    incident.released_stack = block->released_stack;
    record(replay, step, &incident, block->number);
}

void incident_freed_in_use(struct replay *replay, const struct replay_step *step, uint32_t row,
                           const struct command *command)
{
    if (step->call->flags & CALL_AFTER_GAP)
        return;
    struct incident incident = incident_at(step, INCIDENT_FREED_IN_USE);
    set_object(&incident, OBJECT(row));
    incident.earlier_stack = command->stack;
    incident.earlier_name = command->kernel_name;
    record(replay, step, &incident, OBJECT(row)->number);
}

void incident_unknown_handle(struct replay *replay, struct replay_step *step, unsigned type)
{
    if (!step->has_unknown_handle && !(step->call->flags & CALL_AFTER_GAP)) {
        struct incident incident = incident_at(step, INCIDENT_UNKNOWN_HANDLE);
        incident.type = type;
        record(replay, step, &incident, 0);
    }
    step->has_unknown_handle = true;
}

static void record_failure(struct replay *replay, const struct replay_step *step)
{
    struct incident incident = incident_at(step, INCIDENT_FAILED_CALL);
    const struct object *needed = OBJECT(step->traits & TRAIT_COMMAND ? step->needed : 0);
    if (needed->number)
        set_object(&incident, needed);
    if (step->traits & TRAIT_ALLOCATES)
        incident.type = step->allocated_type;
    incident.cause = failure_cause(replay, step);
    failure_follow(replay, step, record(replay, step, &incident, needed->number));
}

static void record_failed_command(struct replay *replay, const struct replay_step *step)
{
    struct object *event = OBJECT(step->rows[TYPE_EVENT]);
    if (!event->command ||
        event->reported_end) // the program set a user event so, or has asked before
        return;
    event->reported_end = value_of(step, ROLE_ENDED);
    struct incident incident = incident_at(step, INCIDENT_FAILED_COMMAND);
    incident.function = event->function;
    incident.stack = event->created_stack;
    incident.status = (int32_t)(1 - event->reported_end);
    record(replay, step, &incident, 0);
}

static void record_build(struct replay *replay, const struct replay_step *step)
{
    struct incident incident = incident_at(step, INCIDENT_BUILD);
    const struct object *program = OBJECT(step->rows[TYPE_PROGRAM]);
    incident.hash = mix(program->source_hash, OBJECT(object_context(replay, step))->devices);
    for (uint32_t i = 0; i < step->call->operand_count; i++) {
        const struct operand *operand = &step->operands[i];
        if (operand->role == ROLE_HASH || operand->role == (ACTION_USE | TYPE_DEVICE))
            incident.hash = mix(incident.hash, operand->value);
        else if (operand->role == (ACTION_USE | TYPE_PROGRAM)) // the headers too
            incident.hash = mix(incident.hash,
                                OBJECT(row_of(replay, operand->value, TYPE_PROGRAM))->source_hash);
    }
    set_object(&incident, program);
    record(replay, step, &incident, program->number);
}

void incident_check_outcome(struct replay *replay, const struct replay_step *step)
{
    if (step->call->status && !step->has_misuse)
        record_failure(replay, step);
    else if (step->call->status)
        failure_follow(replay, step, NULL);
    else if (step->succeeded && value_of(step, ROLE_ENDED) > 1)
        record_failed_command(replay, step);
    else if (step->succeeded && step->traits & TRAIT_BUILDS && !step->rows[TYPE_CONTEXT] &&
             OBJECT(step->rows[TYPE_PROGRAM])->source_hash)
        record_build(replay, step);
}

// An SVM block has to fit every device of its context; other memory, any one.
void incident_check_size(struct replay *replay, const struct replay_step *step, uint32_t row)
{
    const struct object *object = OBJECT(row);
    if (object->flags & OBJECT_ALIAS)
        return;
    const uint32_t known = map_get(MAP(LIMITS), OBJECT(step->rows[TYPE_CONTEXT])->devices, 0);
    if (known) {
        const struct limits *limits = &ROWS(limits, VECTOR_LIMITS)[known - 1];
        const uint64_t limit = object->type == TYPE_SVM ? limits->smallest : limits->largest;
        if (limit && object->size > limit && (!object->is_unrestricted || object->size >> 63)) {
            struct incident incident = incident_at(step, INCIDENT_OVER_LIMIT);
            set_object(&incident, object);
            record(replay, step, &incident, object->number);
        }
    }
    if (object->type < TYPE_COUNT && object->size > replay->totals.largest_granted[object->type])
        replay->totals.largest_granted[object->type] = object->size;
}
