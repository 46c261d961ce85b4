// Some scenarios run under faulty_driver.c's KEEP_PER_WORK_ITEM; the others allocate for
// themselves.
#include "scenario.h"

#include <pthread.h>
#include <sys/resource.h>

enum { STEPS = 128, PASS_ITEMS = 512 };

static void *volatile kept;

static void keep(size_t bytes)
{
    kept = memset(malloc(bytes), 1, bytes);
}

static void slow_step(void)
{
    step();
    pause_us(3000);
}

static void two_kernels(void)
{
    cl_kernel heavy = kernel_with("kernel void heavy(global int *v) { *v = 2; }", "heavy", output);
    for (int pass = 0; pass < 8; pass++) {
        step();
        launch(heavy, PASS_ITEMS, NULL);
        finish();
    }
    CHECK(clReleaseKernel(heavy));
}

static void passes_of_many_sizes(void)
{
    for (int pass = 0; pass < 12; pass++) {
        launch(kernel, (size_t)(1 + pass % 3) * PASS_ITEMS / 2, NULL);
        finish();
    }
}

static void one_pass(void)
{
    launch(kernel, 8 * PASS_ITEMS, NULL);
    finish();
}

static void three_passes(void)
{
    for (int pass = 0; pass < 3; pass++) {
        launch(kernel, 2 * PASS_ITEMS, NULL);
        finish();
    }
}

static void *kill_when_large(void *unused)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    for (const long limit_kib = usage.ru_maxrss + 200 * KIB; usage.ru_maxrss < limit_kib;) {
        pause_us(1000);
        getrusage(RUSAGE_SELF, &usage);
    }
    raise(SIGKILL);
    return unused;
}

static void killed_half_way(void)
{
    pthread_t killer;
    pthread_create(&killer, NULL, kill_when_large, NULL);
    launch(kernel, 16 * PASS_ITEMS, NULL);
}

static void killed_beside_a_large_buffer(void)
{
    pause_us(100000);
    fill(make_buffer(&env, 300 * MIB), 0, 300 * MIB, NULL);
    finish();
    pause_us(100000);
    killed_half_way();
}

static void leaks_without_launches(void)
{
    static const char zeros[4 * 1024];
    for (int i = 0; i < STEPS; i++) {
        CHECK(clEnqueueWriteBuffer(env.queue, output, 1, 0, sizeof zeros, zeros, 0, 0, 0)); // SITE
        keep(MIB / 2);
        pause_us(3000);
    }
}

static void leaks_whatever_the_size(void)
{
    for (int i = 0; i < STEPS / 2; i++) {
        launch(kernel, i % 8 < 4 ? FEW_ITEMS : 16 * FEW_ITEMS, NULL);
        finish();
        keep(MIB);
        pause_us(15000);
    }
}

static void one_off_allocations(void)
{
    for (int i = 0; i < STEPS; i++) {
        slow_step();
        if (i % (STEPS / 4) == STEPS / 8)
            keep(24 * MIB);
    }
}

static void plateau(void)
{
    for (int i = 0; i < STEPS; i++) {
        slow_step();
        if (i < STEPS / 2)
            keep(MIB);
    }
}

static void comes_back(void)
{
    for (int i = 0; i < STEPS / 8; i++) {
        keep(40 * MIB);
        slow_step();
        free(kept);
    }
}

static void touches_a_buffer_lazily(void)
{
    cl_mem large = make_buffer(&env, STEPS * MIB);
    for (int i = 0; i < STEPS; i++) {
        fill(large, i * MIB, MIB, NULL);
        slow_step();
    }
    CHECK(clReleaseMemObject(large));
}

static void fills_a_buffer_in_one_launch(void)
{
    cl_mem large = make_buffer(&env, 256 * MIB);
    cl_kernel pages = kernel_with(
        "kernel void pages(global int *v) { v[1024 * get_global_id(0)] = 1; }", "pages", large);
    launch(pages, 256 * MIB / 4096, NULL);
    finish();
    CHECK(clReleaseKernel(pages));
    CHECK(clReleaseMemObject(large));
}

static void leaks_buffers(void)
{
    void *input = calloc(1, MIB);
    for (int i = 0; i < STEPS; i++) {
        fill(clCreateBuffer(env.context, CL_MEM_COPY_HOST_PTR, MIB, input, &status), 0, MIB, NULL);
        slow_step();
    }
    free(input);
}

static void keeps_its_results(void)
{
    cl_mem frame = make_buffer(&env, MIB);
    char *film = malloc(STEPS * MIB);
    for (int i = 0; i < STEPS; i++) {
        slow_step();
        CHECK(clEnqueueReadBuffer(env.queue, frame, 1, 0, MIB, film + i * MIB, 0, NULL, NULL));
    }
    free(film);
    CHECK(clReleaseMemObject(frame));
}

static void keeps_mapped_results(void)
{
    cl_mem frame = make_buffer(&env, MIB);
    char *film = kept = malloc(STEPS * MIB);
    for (int i = 0; i < STEPS; i++) {
        slow_step();
        void *view = clEnqueueMapBuffer(env.queue, frame, 1, CL_MAP_READ, 0, MIB, 0, 0, 0, &status);
        memcpy(film + i * MIB, view, MIB);
        CHECK(clEnqueueUnmapMemObject(env.queue, frame, view, 0, NULL, NULL));
    }
    free(film);
    CHECK(clReleaseMemObject(frame));
}

int main(int argc, char **argv)
{
    const struct scenario list[] = {
        SCENARIO(two_kernels),
        SCENARIO(passes_of_many_sizes),
        SCENARIO(one_pass),
        SCENARIO(three_passes),
        SCENARIO(killed_half_way),
        SCENARIO(killed_beside_a_large_buffer),
        SCENARIO(leaks_without_launches),
        SCENARIO(leaks_whatever_the_size),
        SCENARIO(one_off_allocations),
        SCENARIO(plateau),
        SCENARIO(comes_back),
        SCENARIO(touches_a_buffer_lazily),
        SCENARIO(fills_a_buffer_in_one_launch),
        SCENARIO(leaks_buffers),
        SCENARIO(keeps_its_results),
        SCENARIO(keeps_mapped_results),
    };
    return RUN_SCENARIO(list);
}
