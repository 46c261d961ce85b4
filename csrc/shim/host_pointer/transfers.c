// A read stays here after its ticket has gone, until it has surely finished: the clocks may have
// let it go early, and what it then writes must not be taken for the program's doing.
#include "host_pointer/transfers.h"

#include "host_pointer/faults.h"
#include "host_pointer/watched.h"

enum { MOST_TRANSFERS = 2048 };

static struct transfer transfers[MOST_TRANSFERS];
static uint32_t count;

// Goes backwards, so that the last may take the place of the one in hand.
static struct transfer *before(struct transfer *transfer)
{
    return transfer == transfers ? NULL : transfer - 1;
}

#define FOR_EACH_TRANSFER                                                                          \
    for (struct transfer *transfer = before(transfers + count); transfer;                          \
         transfer = before(transfer))

static void report(const struct transfer *transfer, enum host_fault fault, uint32_t stack)
{
    fault_add((struct host_pointer_note){
        .fault = fault,
        .function = transfer->function,
        .command_stack = transfer->stack,
        .other_stack = stack,
        .bytes = region_bytes(&transfer->region),
    });
}

static void let_go(struct transfer *transfer)
{
    if (transfer->ticket)
        unwatch(&transfer->region);
    transfer->ticket = transfer->hash = 0;
}

static void drop(struct transfer *transfer)
{
    let_go(transfer);
    *transfer = transfers[--count];
}

static void check_scope(struct transfer *transfer, uint32_t stack)
{
    if (transfer->ticket && scope_has_ended(&transfer->scope)) {
        report(transfer, HOST_OUT_OF_SCOPE, stack);
        let_go(transfer);
    }
}

static void check_memory(struct transfer *transfer, uint32_t stack)
{
    check_scope(transfer, stack);
    const uint64_t hash = transfer->hash ? region_hash(&transfer->region) : 0;
    if (hash && hash != transfer->hash) {
        report(transfer, fault_of_change(&transfer->region, &transfer->scope), stack);
        let_go(transfer);
    }
    transfer->hash = 0;
}

bool transfer_add(const struct transfer *added)
{
    if (count == MOST_TRANSFERS)
        FOR_EACH_TRANSFER
            if (!transfer->ticket && transfer < transfers + MOST_TRANSFERS / 2)
                drop(transfer);
    if (count == MOST_TRANSFERS)
        return false;
    transfers[count++] = *added;
    if (added->ticket)
        watch(&added->region);
    return true;
}

bool transfers_may_change(const struct region *region)
{
    FOR_EACH_TRANSFER
        if (transfer->is_read && regions_may_overlap(&transfer->region, region))
            return true;
    return false;
}

void transfers_expect_change(const struct region *region, uint32_t stack)
{
    FOR_EACH_TRANSFER
        if (transfer->hash && (!region || regions_may_overlap(&transfer->region, region)))
            check_memory(transfer, stack);
}

void transfers_read_again(const struct region *region, uint32_t stack)
{
    FOR_EACH_TRANSFER {
        if (!transfer->is_read || !regions_surely_overlap(&transfer->region, region))
            continue;
        if (transfer->ticket && !transfer->is_result_taken)
            report(transfer, HOST_READ_AGAIN, stack);
        transfer->is_result_taken = true;
    }
}

void transfers_take_result(const struct region *region)
{
    FOR_EACH_TRANSFER
        transfer->is_result_taken |= regions_may_overlap(&transfer->region, region);
}

// A read into a dead stack may well kill the program during the wait.
void transfers_before_wait(uint32_t stack)
{
    FOR_EACH_TRANSFER
        if (transfer->is_read)
            check_scope(transfer, stack);
}

void transfers_after_wait(struct position waited, uint32_t stack)
{
    FOR_EACH_TRANSFER {
        if (transfer->ticket && order_is_pending(transfer->ticket))
            continue;
        check_memory(transfer, stack);
        let_go(transfer);
        if (!transfer->is_read || has_surely_finished(transfer->position, waited))
            drop(transfer);
    }
}

bool transfers_need(const struct block *block)
{
    FOR_EACH_TRANSFER
        if (transfer->ticket && block_holds(block, &transfer->region))
            return true;
    return false;
}

void transfers_freed(const struct block *block, uint32_t stack)
{
    FOR_EACH_TRANSFER {
        if (!transfer->ticket || !block_holds(block, &transfer->region))
            continue;
        if (stack)
            report(transfer, HOST_FREED, stack);
        let_go(transfer);
    }
}

void transfers_forget(void)
{
    count = 0;
}
