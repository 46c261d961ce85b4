// Allocates SVM blocks with guard zones, and finds the block that a pointer is in.
#ifndef CLSHIM_CHECK_SVM_H
#define CLSHIM_CHECK_SVM_H

#include "check/memory.h"

// NULL for a pointer that is in no live block. Needs the lock.
struct memory *svm_block_at(word pointer);

instrument_function svm_allocate, svm_free, svm_enqueue_free;

#endif
