// What commands do to memory, as --check records it, and the checks that rest on that.
#ifndef CLSHIM_ACCESSES_H
#define CLSHIM_ACCESSES_H

#include "commands.h"
#include "regions.h"

// An object's `memory_flags`: OpenCL's, and then ours.
enum {
    CL_MEM_READ_WRITE = 1 << 0,
    CL_MEM_WRITE_ONLY = 1 << 1,
    CL_MEM_READ_ONLY = 1 << 2,
    CL_MEM_SVM_FINE_GRAIN_BUFFER = 1 << 10,
    CL_MEM_SVM_ATOMICS = 1 << 11,
    MEMORY_UNWRITTEN = 1 << 15, // but for the ranges in MAP_WRITTEN
};

struct access {
    struct region region;  // within `storage`
    uint64_t id;           // of its command
    uint64_t pointer;      // of a mapping that is still open, which has no command
    uint64_t followers[4]; // by their queue's row: the ids of commands known to be ordered after it
    uint32_t command, next;
    uint32_t storage; // the object that has the bytes: for a sub-buffer, its buffer
    uint32_t object;
    struct access_facts facts;
    bool is_mapping; // a map or an unmap
    bool needs_data; // it can do nothing but read
    bool may_write;  // even if only against the buffer's flags
};

// A race, unless the order in which the program sets its user events turns out to prevent it.
struct suspect {
    struct incident incident;
    uint64_t earlier_id, later_id;
    uint32_t earlier, later;
    bool may_go_first; // the later command, since a user event holds back the earlier
};

// The parts of a buffer that have been written, or a little more.
struct written {
    uint64_t starts[8], ends[8];
    uint32_t count;
};

// A kernel's argument, as one thread last set it.
struct setting {
    uint64_t value; // a buffer's or an image's handle, or else a ROLE_ARGUMENT_VALUE
    uint32_t index, tid, stack, next;
    bool is_current, awaits_launch;
};

#define ACCESS(row) (&ROWS(access, VECTOR_ACCESS)[row])

// accesses.c
struct incident access_incident(const struct replay *replay, const struct replay_step *step,
                                const struct access *access, enum incident_kind kind);
void accesses_assume_written(struct replay *replay, const struct replay_step *step, uint32_t row);

// ordering.c. A search that grows too long says yes.
bool command_follows(struct replay *replay, uint32_t row, struct access *earlier);
bool command_awaits_user_event(struct replay *replay, uint32_t row, bool counts_barriers);

// races.c
void races_check(struct replay *replay, const struct replay_step *step,
                 const struct access *accesses, size_t count);
void races_open_mapping(struct replay *replay, const struct access *map, uint64_t pointer);
bool races_close_mapping(struct replay *replay, struct access *unmap, uint64_t pointer);
void races_forget(struct replay *replay, uint32_t storage);
void races_before_user_event(struct replay *replay);
void races_after_user_event(struct replay *replay);

// unwritten.c
void unwritten_check(struct replay *replay, const struct replay_step *step,
                     const struct access *access);
void unwritten_note_write(struct replay *replay, const struct access *access);
void unwritten_forget(struct replay *replay, uint32_t storage);

// settings.c
void settings_note(struct replay *replay, const struct replay_step *step);
bool settings_check_launch(struct replay *replay, const struct replay_step *step);
const struct setting *setting_of(const struct replay *replay, uint32_t kernel, uint64_t index);
void settings_forget(struct replay *replay, uint32_t kernel);

#endif
