// Heads the module that cffi generates.
#include "accesses.h"
#include "check_notes.h"
#include "failure_notes.h"
#include "format1.h"
#include "format2.h"
#include "heap_notes.h"
#include "state.h"
