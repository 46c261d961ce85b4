// Notes: facts that calls refer to by id, each written once.
#ifndef CLSHIM_NOTES_H
#define CLSHIM_NOTES_H

#include "format.h"

#include <stdbool.h>
#include <stddef.h>

struct thread;

// Takes the process's first stream. Needs the lock.
bool notes_open(void);

// Appends a note made of `head` and then `tail`, which is cut to fit a packet: about 25 kB.
// Notes are never folded, so their number must not follow the length of the run.
void note_write(struct thread *thread, enum note_kind kind, const void *head, size_t head_bytes,
                const void *tail, size_t tail_bytes);

// The id under which a note with this hash was written, or 0. Takes no lock.
uint32_t note_find(uint64_t hash);

// Writes a note that starts with a new id and `extra`, remembers it under `hash`, and gives the id.
// The memory is bounded, so a note may be forgotten, and then written again under another id.
uint32_t note_define(struct thread *thread, enum note_kind kind, uint64_t hash, uint32_t extra,
                     const void *tail, size_t tail_bytes);

uint32_t note_text(struct thread *thread, const char *text);

// Writes a note of bare text, unless the same was written before.
void note_once(struct thread *thread, enum note_kind kind, const char *text);

// The same from outside a hook, for something that the trace will not show.
void note_blind_spot(enum note_kind kind, const char *name);

void notes_forget(void);

// While other threads run on: no more notes are written. Needs the lock.
void notes_close(void);

#endif
