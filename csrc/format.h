// The layout of a process's trace file. docs/trace-format.md describes it in words.
// cffi reads this file too, so it holds only enums and structs. Numbers here never change meaning.
#ifndef CLSHIM_FORMAT_H
#define CLSHIM_FORMAT_H

#include <stdint.h>

enum { FORMAT_VERSION = 1, HEADER_BYTES = 4096, SLOT_BYTES = 128, RECORD_BYTES = 48 };

// This word of a thread's slot is 1 while it writes records that no call in the slot accounts for.
enum { SLOT_WRITING_WORD = 12 };

enum header_flag {
    HEADER_FORKED = 1, // the parent had called OpenCL before it forked this process
    HEADER_LOCKED = 2, // the file is locked for as long as any process has its header mapped
};

enum ending { ENDING_NONE = 0, ENDING_EXIT = 1, ENDING_EXIT_NO_STATUS = 2, ENDING_EXEC = 3 };

enum exit_path {
    EXIT_PATH_HANDLERS = 1,  // the main thread entered exit, which runs handlers and destructors
    EXIT_PATH_IMMEDIATE = 2, // _exit, which runs none
};

enum stop_reason { STOP_NONE = 0, STOP_MAX_SIZE = 1, STOP_FILE_LIMIT = 2, STOP_SYSTEM_ERROR = 3 };

struct file_header {
    char magic[8];
    uint32_t version;
    uint32_t crc; // of the bytes from `pid` to the end of `command`
    uint32_t pid;
    uint32_t parent_pid;
    uint32_t flags;
    uint32_t slot_count;
    uint64_t process_start; // field 22 of /proc/PID/stat, which tells a reused pid apart
    uint64_t start_ticks;
    int64_t start_monotonic_ns;
    int64_t start_wall_ns;
    char boot_id[40];
    char host[68];
    uint32_t command_bytes;
    char command[3792];

    // These change during the run. Each is sealed: the high half is the complement of the low.
    uint64_t tick_ns;    // a float
    uint64_t ending;     // enum ending, and the exit status shifted left by 8
    uint64_t stop;       // enum stop_reason, and errno shifted left by 8
    uint64_t slots_used; // the most that were ever taken at once
    uint64_t exit_path;  // enum exit_path; all zeros until it is known
    uint64_t unused[3];

    uint64_t reserved_records; // alone in its cache line, since every call adds to it
    uint64_t padding[7];
};

// A kind below RECORD_OPERANDS is a call, and is the function's number in functions.table.
enum record_kind {
    RECORD_UNWRITTEN = 0,
    RECORD_OPERANDS = 0xff00, // more operands of the call that follows
    RECORD_PART = 0xff01,     // leading bytes of the note that follows
    RECORD_CANCELLED = 0xff02,
    NOTE_STACK = 0xff10,
    NOTE_MODULE = 0xff11,
    NOTE_TEXT = 0xff12,
    NOTE_DEVICES = 0xff13,
    NOTE_THREAD = 0xff14,
    NOTE_MARK = 0xff15,
    NOTE_PYTHON_CODE = 0xff16,
    NOTE_UNKNOWN_FUNCTION = 0xff17, // text: the program fetched a function that has no row
    NOTE_UNWRAPPED = 0xff18,        // text: the program got a function that we could not wrap
    NOTE_UNKNOWN_PYTHON = 0xff19,   // text: the version of an interpreter that we cannot read
    NOTE_DEEP_BOUND = 0xff1a,       // text: a library whose calls go past the hooks
    NOTE_TAKEN_CALLS = 0xff1b,      // text: a library ahead of the shim that keeps calls to itself
};

enum call_flag {
    CALL_NESTED = 1, // made inside another call on its thread, so from a callback
};

enum { CALL_OPERANDS = 3, MORE_OPERANDS = 4, NOTE_BYTES = 40, DURATION_UNFINISHED = 0xffff };

struct call_record {
    uint16_t kind;
    uint16_t check;
    uint16_t duration; // ticks, as bits 15 to 30 of a float
    uint16_t thread;   // the latest NOTE_THREAD with this number names the thread
    uint8_t roles[3];
    uint8_t flags;
    uint32_t stack; // a NOTE_STACK's id, or 0
    uint64_t start; // ticks
    uint64_t values[3];
};

struct operands_record {
    uint16_t kind;
    uint16_t check;
    uint8_t roles[4];
    uint64_t unused;
    uint64_t values[4];
};

struct note_record {
    uint16_t kind;
    uint16_t check;
    uint32_t bytes; // of the whole note, parts included
    uint8_t data[40];
};

// An operand's role is an action on an object (action | type) or a plain value (enum value_role).
enum object_type {
    TYPE_CONTEXT = 0,
    TYPE_QUEUE = 1,
    TYPE_MEM = 2,
    TYPE_PROGRAM = 3,
    TYPE_KERNEL = 4,
    TYPE_SAMPLER = 5,
    TYPE_EVENT = 6,
    TYPE_DEVICE = 7,
    TYPE_SVM = 8,
    TYPE_USM = 9,
    TYPE_COMMAND_BUFFER = 10,
    TYPE_SEMAPHORE = 11,
    TYPE_ACCELERATOR = 12,
    TYPE_COUNT = 13,
};

enum action {
    ACTION_USE = 0x80,
    ACTION_HOLD = 0x90, // used, and kept alive by the object that the call creates
    ACTION_CREATE = 0xa0,
    ACTION_RETAIN = 0xb0,
    ACTION_RELEASE = 0xc0,
    ACTION_BORROW = 0xd0, // handed to the program without a reference
    ACTION_MASK = 0xf0,
};

// A value of 0 is left out.
enum value_role {
    ROLE_NONE = 0,
    ROLE_STATUS = 1,
    ROLE_SIZE = 2,
    ROLE_OFFSET = 3,
    ROLE_FLAGS = 4,
    ROLE_ALIGNMENT = 5,
    ROLE_BLOCKING = 6,
    ROLE_WORK_ITEMS = 7,
    ROLE_GROUP_ITEMS = 8,
    ROLE_INDEX = 9,
    ROLE_ARGUMENT = 10,     // a kernel argument as wide as a handle
    ROLE_POINTER = 11,      // a mapping's address
    ROLE_HOST_POINTER = 12, // under CL_MEM_USE_HOST_PTR
    ROLE_PIXELS = 13,
    ROLE_PIXEL_BYTES = 14,
    ROLE_NAME = 15,    // a NOTE_TEXT's id
    ROLE_HASH = 16,    // of a program's source, or of build options
    ROLE_DEVICES = 17, // a NOTE_DEVICES's id
    ROLE_ENDED = 18,   // 1 minus the execution status of a command that has ended
    ROLE_QUERY = 19,   // the name that a failed clGet*Info asked for
    ROLE_SOURCE = 20,  // of an SVM or USM copy: a block or plain memory
    ROLE_DESTINATION = 21,
    ROLE_UNRESTRICTED = 22, // a property lifted the limit on an allocation's size
};

// Among ROLE_FLAGS: CL_MEM_ALLOW_UNRESTRICTED_SIZE_INTEL.
enum { UNRESTRICTED_SIZE_FLAG = 0x800000 };

// OpenCL's errors are negative. This one stands for NULL from a function that gives no code.
enum { STATUS_RETURNED_NULL = 1 };

// The notes' contents. Every note that has an id starts with it, and no id is 0.

// Frames follow, innermost first, as 64-bit words: return addresses, then any Python frames.
// A Python frame has its top bit set, a NOTE_PYTHON_CODE's id in bits 32 to 62, and the line below.
struct stack_note {
    uint32_t id;
    uint32_t truncated;
};

// The path follows. A module replaces any earlier one that it overlaps.
struct module_note {
    uint64_t start;
    uint64_t end;
    uint64_t bias;      // an address minus this is the address in the file
    uint32_t is_opencl; // a loader, layer or driver
    uint32_t build_id_bytes;
    uint8_t build_id[32];
};

// NOTE_TEXT: the text follows. NOTE_PYTHON_CODE: the function's name, a NUL, and the file's name.
// NOTE_DEVICES: a struct device_facts follows for each device of a context.
struct id_note {
    uint32_t id;
    uint32_t unused;
};

struct device_facts {
    uint64_t handle;
    uint64_t type;
    uint64_t max_allocation;
    uint64_t global_memory;
    uint64_t svm_capabilities;
    uint64_t shares_host_memory;
    char name[128];
    char version[64];
};

struct thread_note {
    uint32_t thread;
    uint32_t tid;
};

// The text follows.
struct mark_note {
    uint64_t ticks;
};

#endif
