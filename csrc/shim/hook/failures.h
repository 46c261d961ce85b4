// What is recorded after a call has failed, so that the report can say which rule it broke.
#ifndef CLSHIM_FAILURES_H
#define CLSHIM_FAILURES_H

#include "failure_notes.h"
#include "hook/operands.h"

enum { FAILURE_ROOM = 20 << 10 };

// A NOTE_FAILURE in the making.
struct failure {
    const struct call *call;
    unsigned number;
    int32_t status;
    word result;
    size_t bytes;
    char note[FAILURE_ROOM];
};

// Adds the operands of a failed call. Only the first few of each stack and error get a note.
void failure_record(const struct call *call, unsigned number, uint32_t stack, int32_t status,
                    word result);

// Adds a section, of at most `most` bytes.
void failure_add(struct failure *failure, unsigned kind, const void *data, size_t bytes,
                 size_t most);

// Adds what the driver can safely be asked. In failure_queries.c.
void failure_ask_driver(struct failure *failure);

#endif
