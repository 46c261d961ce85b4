// Heads the module that cffi generates.
#include "format1.h"
#include "format2.h"
#include "replay.h"
