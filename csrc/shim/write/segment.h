// The files that take a stream's full packets. They are written and never mapped, so whoever
// empties or deletes one cannot harm the program.
#ifndef CLSHIM_SEGMENT_H
#define CLSHIM_SEGMENT_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

struct segment {
    uint16_t stream;
    size_t bytes; // 0 until the stream has a segment
    char path[PATH_MAX];
};

// Takes no lock. False stops the recording.
bool segment_append(struct segment *segment, uint32_t packet, const struct iovec *parts,
                    int part_count);

#endif
