#include "host_pointer/faults.h"

#include "write/notes.h"
#include "write/threads.h"

enum { MOST_FAULTS = 512, GROWTH_DIVISOR = 16 };

static struct tally {
    struct host_pointer_note note;
    uint64_t written_commands;
} tallies[MOST_FAULTS];
static uint32_t tally_count;

static bool is_same(const struct host_pointer_note *one, const struct host_pointer_note *other)
{
    return one->fault == other->fault && one->function == other->function &&
           one->command_stack == other->command_stack && one->other_stack == other->other_stack &&
           one->created_stack == other->created_stack;
}

static void write_tally(struct tally *tally)
{
    if (local.active && trace_state == TRACE_RECORDING) {
        note_write(local.active, NOTE_HOST_POINTER, &tally->note, sizeof tally->note, NULL, 0);
        tally->written_commands = tally->note.commands;
    }
}

void fault_add(struct host_pointer_note fault)
{
    struct tally *tally = tallies;
    while (tally < tallies + tally_count && !is_same(&tally->note, &fault))
        tally++;
    if (tally == tallies + MOST_FAULTS)
        return;
    if (tally == tallies + tally_count) {
        fault.id = ++tally_count;
        *tally = (struct tally){.note = fault};
    }
    tally->note.commands++;
    tally->note.bytes = fault.bytes > tally->note.bytes ? fault.bytes : tally->note.bytes;
    if (tally->note.commands > tally->written_commands + tally->written_commands / GROWTH_DIVISOR)
        write_tally(tally);
}

void faults_write_all(void)
{
    for (struct tally *tally = tallies; tally < tallies + tally_count; tally++)
        if (tally->note.commands > tally->written_commands)
            write_tally(tally);
}

void faults_forget(void)
{
    tally_count = 0;
}
