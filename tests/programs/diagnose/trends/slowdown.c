// Under faulty_driver.c's SCAN_PER_EVENT, a launch takes longer for each unreleased launch event.
// The correct twins leak too, where they can, so that only their timing keeps them silent.
#include "scenario.h"

#include <pthread.h>
#include <stdatomic.h>

enum { STEPS = 300, RIVALS = 6 };

static cl_event events[STEPS];
static atomic_bool is_over;

static void iterate(cl_event *event)
{
    fill(output, 0, KIB, NULL);
    CHECK(clEnqueueNDRangeKernel(env.queue, kernel, 1, 0, &FEW_ITEMS, 0, 0, NULL, event)); // SITE
    finish();
}

static void leak_an_event(void)
{
    cl_event event;
    fill(output, 0, KIB, &event);
    finish();
}

static void leaks(void)
{
    for (int i = 0; i < STEPS; i++)
        iterate(&events[i]);
}

static void keeps_a_history(void)
{
    leaks();
    for (int i = 0; i < STEPS; i++)
        CHECK(clReleaseEvent(events[i]));
}

static void nested(void)
{
    for (int frame = 0; frame < STEPS / 5; frame++) {
        step();
        for (int i = 0; i < 5; i++)
            iterate(&events[i]);
    }
}

static void releases(void)
{
    for (int i = 0; i < STEPS; i++) {
        iterate(&events[i]);
        CHECK(clReleaseEvent(events[i]));
    }
}

static void host_work_grows(void)
{
    for (int i = 0; i < STEPS; i++) {
        step();
        pause_us(20L * i);
    }
}

static void phases(void)
{
    for (int i = 0; i < STEPS; i++) {
        leak_an_event();
        pause_us(i / (STEPS / 3) * 3000L);
    }
}

static void work_items_grow(void)
{
    for (int i = 1; i <= STEPS; i++) {
        leak_an_event();
        launch(kernel, i * FEW_ITEMS, NULL);
        pause_us(20L * i);
    }
}

static void calls_grow(void)
{
    for (int i = 0; i < STEPS; i++) {
        leak_an_event();
        for (int j = 0; j < i / 30; j++) {
            finish();
            pause_us(500);
        }
    }
}

static void *compete(void *unused)
{
    while (!is_over)
        continue;
    return unused;
}

static void load_ramps_up(void)
{
    pthread_t rivals[RIVALS];
    for (int rival = 0; rival < RIVALS; rival++) {
        for (int i = 0; i < STEPS / 2; i++)
            leak_an_event();
        pthread_create(&rivals[rival], NULL, compete, NULL);
    }
    is_over = 1;
    for (int rival = 0; rival < RIVALS; rival++)
        pthread_join(rivals[rival], NULL);
}

int main(int argc, char **argv)
{
    const struct scenario list[] = {
        SCENARIO(leaks),           SCENARIO(keeps_a_history), SCENARIO(nested),
        SCENARIO(releases),        SCENARIO(host_work_grows), SCENARIO(phases),
        SCENARIO(work_items_grow), SCENARIO(calls_grow),      SCENARIO(load_ramps_up),
    };
    return RUN_SCENARIO(list);
}
