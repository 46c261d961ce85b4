// The replay's own state, and the functions that its files share.
#ifndef CLSHIM_STATE_H
#define CLSHIM_STATE_H

#include "containers.h"
#include "replay.h"
#include "storage_tables.h"
#include "table.h"

enum { VALUE_ROLES = 64 };
_Static_assert(KIND_MAPPING - TYPE_COUNT == 0, "kinds follow types, and totals has a row for each");

// Released memory that a command may still use.
struct pending {
    int64_t count, bytes;
    uint32_t origin, next;
};

struct limits {
    uint64_t smallest, largest;
};

// The addresses of an SVM or USM block, as a node of the tree in blocks.c.
struct block {
    uint64_t first, last;
    uint32_t object, left, right;
};

// As its latest call left it.
struct followed_object {
    uint64_t number; // 0 for none
    int64_t released_ns;
    uint32_t references;
    uint8_t type;
};

// What few objects have, and only failures need.
struct object_extras {
    uint64_t number; // of the object, since rows are reused
    struct memory_properties memory;
    uint64_t refused_arguments;
    uint64_t refused_context; // the number of a refused argument's, where that is not the kernel's
    uint64_t incident; // a kernel's refused argument or a program's failed build, as a `cause`
};

// The latest failure that left a thread without a new object of one type.
struct withheld {
    uint64_t stack_calls, incident;
    uint32_t stack;
};

// A command under --device-time, until both its enqueue and its times have been replayed.
struct timed_command {
    struct command_times times;
    uint64_t call;
    int64_t enqueued_ns, call_duration_ns;
    uint64_t moved_bytes, queue;
    uint32_t tally; // its row plus 1
    uint32_t tid;
};

// Places a queue's commands on the trace's clock.
struct device_clock {
    uint64_t queue, device_end;
    int64_t offset, end_ns;
};

// The vectors that only C reads. They follow enum table.
enum vector_id {
    VECTOR_FREE_OBJECTS = TABLE_COUNT, // these hold row numbers...
    VECTOR_FREE_LINKS,
    VECTOR_FREE_PENDING,
    VECTOR_FREE_BLOCKS,
    VECTOR_FREE_COMMANDS,
    VECTOR_FREE_QUEUES,
    VECTOR_FREE_DEPENDENCIES,
    VECTOR_FREE_USES,
    VECTOR_FREE_TIMED_COMMANDS,
    VECTOR_FREE_ACCESSES,
    VECTOR_FREE_WRITTEN,
    VECTOR_FREE_SETTINGS,
    VECTOR_FREE_STORAGE,
    VECTOR_TO_VISIT, // these two are empty between calls
    VECTOR_NEW_SPANS,
    VECTOR_CHANGED_SERIES,
    VECTOR_EFFORTS, // ...and these, the structs of their names
    VECTOR_LIMITS,
    VECTOR_PENDING,
    VECTOR_BLOCKS,
    VECTOR_EXTRAS,
    VECTOR_WITHHELD,
    VECTOR_ACCESS,
    VECTOR_SUSPECTS,
    VECTOR_WRITTEN,
    VECTOR_SETTINGS,
    VECTOR_TIMED_COMMANDS,
    VECTOR_DEVICE_CLOCKS,
    VECTOR_COUNT,
};

// Each leads to a row. The comments give the key and the kind.
enum map_id {
    MAP_HANDLES,        // handle; type
    MAP_MAPPINGS,       // pointer; the memory object's number
    MAP_SERIES,         // kernel name and call site; kind
    MAP_ORIGINS,        // subject and stack; function and kind
    MAP_PLACEMENTS,     // origin; devices
    MAP_INCIDENTS,      // hash; kind. The row is one less
    MAP_LIMITS,         // devices. The row is one less
    MAP_FAILED_STACKS,  // stack. Those in TABLE_FAILED_COMMANDS, and no row
    MAP_EXTRAS,         // object row; type. The row is one less
    MAP_WITHHELD,       // thread; type. The row is one less
    MAP_UNKNOWN_QUEUES, // handle
    MAP_WRITTEN,        // object
    MAP_SETTINGS,       // kernel
    MAP_TIMED_COMMANDS, // id. The row is one less
    MAP_DEVICE_TALLIES, // kernel name and stack; function. The row is one less
    MAP_SAVINGS,        // origin and used stack; finished stack and moment. The row is one less
    MAP_COUNT,
};

// All of the state. Only the vectors and maps hold pointers, and no row holds any. A checkpoint
// stores each vector, map and field under its name here, so never rename or reuse one.
struct replay {
    struct vector vectors[VECTOR_COUNT];
    struct map maps[MAP_COUNT];
    struct totals totals;
    struct sample sample; // the open one
    int64_t sample_end_call, sample_end_ns;
    uint64_t peak_epoch;
    uint64_t remembered;                           // deleted objects that still have a row
    uint32_t presumed_commands, unset_user_events; // among TABLE_COMMANDS
    uint32_t searches;                             // of the graph of commands
    struct storage_totals storage;
    struct followed_object followed;
    bool logs_every_object, describes_calls;
};

// The call that is being replayed.
struct replay_step {
    const struct call *call;
    struct operand *operands;
    unsigned traits;
    uint32_t stack; // 0 where it has none that we know
    int64_t end_ns;
    uint32_t rows[TYPE_COUNT]; // the first object of each type that it names
    uint32_t needed;           // the largest memory object that it uses
    uint32_t argument;         // the object that it sets as one
    uint32_t uses;             // the first of its command's rows in TABLE_USES
    uint32_t command;          // the row of its command, which may have finished already
    uint64_t command_id;
    uint8_t allocated_type;
    bool succeeded, has_misuse, has_unknown_handle;
    uint64_t present; // a bit for each of `values`
    uint64_t values[VALUE_ROLES];
};

#define ROWS(type, table) ((struct type *)replay->vectors[table].rows)
#define PUSH(type, table) ((struct type *)vector_push(&replay->vectors[table], sizeof(struct type)))
#define VECTOR(name) (&replay->vectors[VECTOR_##name])
#define MAP(name) (&replay->maps[MAP_##name])
#define OBJECT(row) (&ROWS(object, TABLE_OBJECTS)[row])
#define LINK(row) (&ROWS(link, TABLE_LINKS)[row])
#define SERIES(row) (&ROWS(series, TABLE_SERIES)[row])
#define ORIGIN(row) (&ROWS(origin, TABLE_ORIGINS)[row])
#define PLACEMENT(row) (&ROWS(placement, TABLE_PLACEMENTS)[row])
#define STORAGE(row) (&ROWS(storage, TABLE_STORAGE)[row])
#define STACK(id) (&ROWS(stack_tally, TABLE_STACKS)[id])

// The object that a handle leads to, or 0.
static inline uint32_t row_of(const struct replay *replay, uint64_t handle, unsigned type)
{
    return map_get(MAP(HANDLES), handle, type);
}

static inline uint64_t value_of(const struct replay_step *step, enum value_role role)
{
    return step->present >> role & 1 ? step->values[role] : 0;
}

static inline bool lifts_size_limit(const struct replay_step *step)
{
    return value_of(step, ROLE_FLAGS) & UNRESTRICTED_SIZE_FLAG || value_of(step, ROLE_UNRESTRICTED);
}

// A size of 16 TiB or more counts as 0: no driver grants it, and sums must not overflow.
static inline int64_t plausible_size(uint64_t size)
{
    return size >> 44 ? 0 : (int64_t)size;
}

static inline bool is_pointer_type(unsigned type)
{
    return type == TYPE_SVM || type == TYPE_USM;
}

// calls.c
void replay_call(struct replay *replay, const struct call *call, struct operand *operands);

// call_details.c
void call_details_add(struct replay *replay, const struct replay_step *step, uint64_t bytes);

// objects.c: reference counts, lifetimes and retention.
uint32_t object_take_row(struct replay *replay);
void object_free_row(struct replay *replay, uint32_t row);
uint32_t object_create(struct replay *replay, const struct replay_step *step,
                       const struct operand *operand);
void object_retain(struct replay *replay, const struct replay_step *step, uint32_t row);
void object_release(struct replay *replay, const struct replay_step *step, uint32_t row);
void object_mark_used(struct replay *replay, uint32_t row);
void object_hold(struct replay *replay, uint32_t holder, uint32_t held);
void object_forget(struct replay *replay, uint32_t row);
void object_unpin(struct replay *replay, uint32_t row);
uint32_t object_context(const struct replay *replay, const struct replay_step *step);
struct link *link_add(struct replay *replay, uint32_t owner, enum link_kind kind, uint32_t target);

// placements.c
void placement_add(struct replay *replay, const struct replay_step *step, struct object *object,
                   int64_t bytes);
void placement_change(struct replay *replay, uint32_t row, int64_t bytes);
int64_t placement_live_bytes(const struct replay *replay, uint32_t devices);

// blocks.c
void block_add(struct replay *replay, uint32_t object);
void block_remove(struct replay *replay, uint32_t object);
uint32_t block_at(const struct replay *replay, uint64_t address);

// kernels.c: arguments and launches.
uint32_t kernel_argument_object(const struct replay *replay, uint64_t handle);
void kernel_set_argument(struct replay *replay, uint32_t kernel, uint64_t index, uint32_t row,
                         bool is_late);
void kernel_copy_arguments(struct replay *replay, uint32_t from, uint32_t to);
void kernel_use_arguments(struct replay *replay, struct replay_step *step);
void kernel_note_launch(struct replay *replay, const struct replay_step *step, uint32_t row);
void kernel_count_launch(struct replay *replay, const struct replay_step *step);

// commands.c: which commands are pending. commands.h has the rest.
bool is_marker_or_barrier(unsigned function);
void commands_note_use(struct replay *replay, struct replay_step *step, uint32_t row,
                       uint32_t argument);
void commands_follow_call(struct replay *replay, struct replay_step *step, uint64_t bytes);
void commands_note_creation(struct replay *replay, const struct replay_step *step,
                            struct object *object);
void commands_note_last_release(struct replay *replay, const struct replay_step *step,
                                uint32_t row);

// accesses.c: races and unwritten memory, under --check.
void accesses_note_creation(struct replay *replay, const struct replay_step *step,
                            struct object *object);
void accesses_note_deletion(struct replay *replay, uint32_t row);
void accesses_follow_call(struct replay *replay, const struct replay_step *step, uint64_t bytes);

// storage.c: the last use of buffers, images and blocks.
void storage_note_allocation(struct replay *replay, const struct replay_step *step, uint32_t row,
                             int64_t bytes);
void storage_note_use(struct replay *replay, const struct replay_step *step, uint16_t row,
                      bool is_pending);
void storage_end_use(struct replay *replay, uint16_t row);
void storage_note_deletion(struct replay *replay, uint16_t row);
void storage_settle(struct replay *replay);

// savings.c
uint32_t spans_mark(struct replay *replay);
void spans_flush(struct replay *replay);
void savings_add(struct replay *replay, const struct storage *storage);
void savings_note_failure(struct replay *replay, const struct replay_step *step,
                          const struct incident *incident);

// churn.c
void churn_note_creation(struct replay *replay, const struct replay_step *step,
                         const struct object *object, bool is_first_of_call);
void churn_note_release(struct replay *replay, const struct replay_step *step,
                        const struct object *object);

// backlog.c
void backlog_add(struct replay *replay, uint32_t row);

// mappings.c
void mapping_open(struct replay *replay, const struct replay_step *step, uint64_t bytes);
void mapping_close(struct replay *replay, const struct replay_step *step);

// timelines.c: series, their origins, and samples.
uint32_t origin_for(struct replay *replay, unsigned kind, uint32_t stack, uint32_t subject,
                    uint16_t function);
struct series *origin_count_creation(struct replay *replay, uint32_t origin, uint64_t size);
void origin_change(struct replay *replay, uint32_t origin, int64_t count, int64_t bytes);
void timeline_advance(struct replay *replay, const struct replay_step *step);
void timeline_settle(struct replay *replay);

// iterations.c: tallies per stack, function and thread.
void tally_call(struct replay *replay, const struct replay_step *step, uint64_t bytes);

// device_times.c
void device_times_follow_call(struct replay *replay, const struct replay_step *step,
                              uint64_t bytes);

// failures.c
void failure_keep_properties(struct replay *replay, const struct replay_step *step, uint32_t row);
uint64_t failure_cause(const struct replay *replay, const struct replay_step *step);
// `incident` is NULL where the misuse of a handle explains the failure.
void failure_follow(struct replay *replay, const struct replay_step *step,
                    const struct incident *incident);

// incidents.c
struct incident incident_about(const struct replay_step *step, enum incident_kind kind,
                               const struct object *object);
void incident_count(struct replay *replay, const struct incident *like, uint64_t example);
bool incident_check_handle(struct replay *replay, struct replay_step *step, uint32_t row,
                           enum incident_kind kind, uint64_t index);
void incident_doubtful_copy(struct replay *replay, const struct replay_step *step, uint32_t row);
void incident_freed_in_use(struct replay *replay, const struct replay_step *step, uint32_t row,
                           const struct command *command);
void incident_unknown_handle(struct replay *replay, struct replay_step *step, unsigned type);
void incident_check_outcome(struct replay *replay, const struct replay_step *step);
void incident_check_size(struct replay *replay, const struct replay_step *step, uint32_t row);

#endif
