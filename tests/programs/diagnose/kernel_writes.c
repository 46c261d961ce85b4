// Kernels that write where they must not, and their correct twins. Each scenario has its own
// launch line, so `all` runs them in one process.
#include "scenario.h"
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

enum { ITEMS = 1000, BYTES = ITEMS * sizeof(cl_int), LOOP = 3000 };

static const char *SOURCE =
    "kernel void fill(global int *out, int shift, int value) {\n"
    "    out[(int)get_global_id(0) + shift] = value;\n"
    "}\n"
    "kernel void copy(global const int *in, global int *out) {\n"
    "    out[get_global_id(0)] = in[get_global_id(0)];\n"
    "}\n"
    "kernel void pair(global int *low, global int *high, int shift) {\n"
    "    low[get_global_id(0) + shift] = 5;\n"
    "    high[get_global_id(0)] = 6;\n"
    "}\n"
    "kernel void peek(global int *in, global int *out) { out[0] = in[0]; }\n"
    "kernel void cast(global const int *in, int shift) {\n"
    "    ((global int *)in)[get_global_id(0) + shift] = 1;\n"
    "}\n"
    "kernel void follow(global const ulong *link, int shift) {\n"
    "    ((global int *)link[0])[get_global_id(0) + shift] = 1;\n"
    "}\n";

static cl_program program;
static cl_kernel fill;
static const size_t items = ITEMS;
static cl_int host[4 * ITEMS];

#define SET(kernel, index, value) CHECK(clSetKernelArg(kernel, index, sizeof(value), &(value)))
#define LAUNCH_AFTER(queue, kernel, count, list, event)                                            \
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, count, list, event))
#define LAUNCH(queue, kernel) LAUNCH_AFTER(queue, kernel, 0, NULL, NULL)

static cl_kernel kernel_named(const char *name)
{
    cl_kernel kernel = clCreateKernel(program, name, &err);
    CHECK(err);
    return kernel;
}

static cl_kernel aim(cl_kernel kernel, cl_mem buffer, cl_int shift)
{
    static atomic_int values = 0x01010101;
    const cl_int value = values += 0x01010101;
    SET(kernel, 0, buffer);
    SET(kernel, 1, shift);
    SET(kernel, 2, value);
    return kernel;
}

static cl_mem buffer_with(cl_mem_flags flags, size_t bytes)
{
    cl_mem buffer = clCreateBuffer(env.context, flags | CL_MEM_COPY_HOST_PTR, bytes, host, &err);
    CHECK(err);
    return buffer;
}

static cl_mem part_of(cl_mem parent, size_t offset, size_t bytes)
{
    const cl_buffer_region region = {offset, bytes};
    cl_mem part = clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &err);
    CHECK(err);
    return part;
}

static cl_command_queue new_queue(cl_command_queue_properties properties)
{
    const cl_queue_properties list[] = {CL_QUEUE_PROPERTIES, properties, 0};
    cl_command_queue queue =
        clCreateCommandQueueWithProperties(env.context, env.device, list, &err);
    CHECK(err);
    return queue;
}

static void end_queue(cl_command_queue queue)
{
    CHECK(clFinish(queue));
    CHECK(clReleaseCommandQueue(queue));
}

static void end_buffer(cl_mem buffer)
{
    CHECK(clFinish(env.queue));
    CHECK(clReleaseMemObject(buffer));
}

static void before_start(void)
{
    cl_mem buffer = buffer_with(CL_MEM_HOST_NO_ACCESS, BYTES);
    LAUNCH(env.queue, aim(fill, buffer, faulty ? -3 : 0)); // before_start
    end_buffer(buffer);
}

static void every_launch(void)
{
    cl_mem buffer = make_buffer(&env, BYTES);
    aim(fill, buffer, faulty);
    for (int i = 0; i < 100; i++)
        LAUNCH(env.queue, fill); // every_launch
    LAUNCH(env.queue, aim(fill, buffer, 0));
    end_buffer(buffer);
}

static void late_in_loop(void)
{
    cl_mem buffer = make_buffer(&env, BYTES);
    for (int i = 0; i < LOOP; i++) {
        if (i > LOOP - 100)
            LAUNCH(env.queue, aim(fill, buffer, 0));
        LAUNCH(env.queue, aim(fill, buffer, faulty && i == LOOP - 50 ? 2 : 0)); // late_in_loop
        if (i % 100 == 0)
            CHECK(clFinish(env.queue));
    }
    end_buffer(buffer);
}

static void copied_past_both_ends(void)
{
    const size_t bytes = BYTES - (faulty ? 40 : 0);
    cl_mem in = buffer_with(CL_MEM_READ_ONLY, bytes), out = make_buffer(&env, bytes);
    cl_kernel copy = kernel_named("copy");
    SET(copy, 0, in);
    SET(copy, 1, out);
    LAUNCH(env.queue, copy); // copied_past_both_ends
    CHECK(clReleaseKernel(copy));
    CHECK(clReleaseMemObject(in));
    end_buffer(out);
}

static void const_cast_away(void)
{
    cl_mem buffer = buffer_with(0, BYTES);
    cl_kernel cast = kernel_named("cast");
    const cl_int shift = faulty;
    SET(cast, 0, buffer);
    SET(cast, 1, shift);
    LAUNCH(env.queue, cast); // const_cast_away
    CHECK(clReleaseKernel(cast));
    end_buffer(buffer);
}

static void released_before_the_wait(void)
{
    cl_event gate = hold(&env, env.queue);
    cl_mem buffer = make_buffer(&env, BYTES);
    LAUNCH(env.queue, aim(fill, buffer, faulty)); // released_before_the_wait
    CHECK(clReleaseMemObject(buffer));
    resume(gate);
}

static void into_parent(void)
{
    cl_mem parent = buffer_with(0, sizeof host), part = part_of(parent, 4096, BYTES);
    CHECK(clReleaseMemObject(parent));
    LAUNCH(env.queue, aim(fill, part, faulty ? 5 : 0)); // into_parent
    end_buffer(part);
}

static void between_two_arguments(void)
{
    cl_mem parent = buffer_with(0, sizeof host);
    cl_mem low = part_of(parent, 0, BYTES), high = part_of(parent, 4096, BYTES);
    cl_kernel pair = kernel_named("pair");
    const cl_int shift = faulty ? 20 : 0;
    SET(pair, 0, low);
    SET(pair, 1, high);
    SET(pair, 2, shift);
    LAUNCH(env.queue, pair); // between_two_arguments
    CHECK(clReleaseKernel(pair));
    end_buffer(low);
    end_buffer(high);
    end_buffer(parent);
}

static void behind_another_queue(void)
{
    cl_command_queue other = new_queue(0);
    cl_mem buffer = make_buffer(&env, BYTES);
    cl_event gate = hold(&env, env.queue), earlier;
    LAUNCH_AFTER(env.queue, aim(fill, buffer, 0), 0, NULL, &earlier);
    CHECK(clFlush(env.queue));
    LAUNCH_AFTER(other, aim(fill, buffer, faulty), 1, &earlier, NULL); // behind_another_queue
    resume(gate);
    CHECK(clReleaseEvent(earlier));
    end_queue(other);
    end_buffer(buffer);
}

static void out_of_order(void)
{
    cl_command_queue queue = new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_mem buffer = make_buffer(&env, BYTES);
    cl_event earlier;
    LAUNCH_AFTER(queue, aim(fill, buffer, 0), 0, NULL, &earlier);
    LAUNCH_AFTER(queue, aim(fill, buffer, faulty), 1, &earlier, NULL); // out_of_order
    CHECK(clEnqueueBarrierWithWaitList(queue, 0, NULL, NULL));
    LAUNCH(queue, aim(fill, buffer, 0));
    CHECK(clReleaseEvent(earlier));
    end_queue(queue);
    end_buffer(buffer);
}

static void *svm_of(size_t bytes)
{
    void *block = clSVMAlloc(env.context, CL_MEM_READ_WRITE, bytes, 0);
    CHECK(!block);
    return block;
}

static void svm_freed_after_polling(void)
{
    void *block = svm_of(BYTES);
    aim(fill, NULL, faulty ? 4 : 0);
    CHECK(clSetKernelArgSVMPointer(fill, 0, block));
    cl_event done;
    LAUNCH_AFTER(env.queue, fill, 0, NULL, &done); // svm_freed_after_polling
    CHECK(clFlush(env.queue));
    for (cl_int status = CL_QUEUED; status != CL_COMPLETE; usleep(100))
        CHECK(
            clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    CHECK(clReleaseEvent(done));
    clSVMFree(env.context, block);
}

static void svm_reached_indirectly(void)
{
    void *blocks[] = {svm_of(BYTES), svm_of(sizeof(void *))};
    CHECK(clEnqueueSVMMemcpy(env.queue, CL_TRUE, blocks[1], blocks, sizeof(void *), 0, NULL, NULL));
    cl_kernel follow = kernel_named("follow");
    const cl_int shift = faulty ? 2 : 0;
    CHECK(clSetKernelArgSVMPointer(follow, 0, blocks[1]));
    SET(follow, 1, shift);
    CHECK(clSetKernelExecInfo(follow, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof(void *), blocks));
    LAUNCH(env.queue, follow); // svm_reached_indirectly
    CHECK(clEnqueueSVMFree(env.queue, 2, blocks, NULL, NULL, 0, NULL, NULL));
    CHECK(clFinish(env.queue));
    CHECK(clReleaseKernel(follow));
}

static void read_only_changed(void)
{
    cl_mem buffer = buffer_with(faulty ? CL_MEM_READ_ONLY : 0, BYTES);
    LAUNCH(env.queue, aim(fill, buffer, 0)); // read_only_changed
    end_buffer(buffer);
}

static void write_only_read(void)
{
    cl_mem in = buffer_with(faulty ? CL_MEM_WRITE_ONLY : 0, BYTES), out = make_buffer(&env, BYTES);
    cl_kernel copy = kernel_named("copy");
    SET(copy, 0, in);
    SET(copy, 1, out);
    LAUNCH(env.queue, copy); // write_only_read
    CHECK(clReleaseKernel(copy));
    CHECK(clReleaseMemObject(in));
    end_buffer(out);
}

// The rest are correct either way.

static void neighbours_on_two_queues(void)
{
    cl_command_queue other = new_queue(0);
    cl_mem parent = buffer_with(0, sizeof host);
    cl_mem low = part_of(parent, 0, 4096), high = part_of(parent, 4096, 4096);
    for (int i = 0; i < 20; i++) {
        LAUNCH(env.queue, aim(fill, low, 24));
        LAUNCH(other, aim(fill, high, 0));
    }
    end_queue(other);
    end_buffer(low);
    end_buffer(high);
    end_buffer(parent);
}

static void neighbour_mapped(void)
{
    cl_mem parent = buffer_with(0, sizeof host);
    cl_mem low = part_of(parent, 0, 4096), high = part_of(parent, 4096, 4096);
    volatile cl_int *mapped =
        clEnqueueMapBuffer(env.queue, high, CL_TRUE, CL_MAP_WRITE, 0, 4096, 0, NULL, NULL, &err);
    CHECK(err);
    for (int i = 0; i < 20; i++) {
        LAUNCH(env.queue, aim(fill, low, 0));
        for (int j = 0; j < 10000; j++)
            mapped[0] = i + j;
    }
    CHECK(clEnqueueUnmapMemObject(env.queue, high, (void *)mapped, 0, NULL, NULL));
    end_buffer(low);
    end_buffer(high);
    end_buffer(parent);
}

// The inputs are read-only, the parameter is not const, and another queue refills them.
static void double_buffering(void)
{
    cl_command_queue transfers = new_queue(0);
    cl_mem inputs[] = {buffer_with(CL_MEM_READ_ONLY, BYTES), buffer_with(CL_MEM_READ_ONLY, BYTES)};
    cl_mem out = make_buffer(&env, BYTES);
    cl_kernel peek = kernel_named("peek");
    cl_event used[2] = {0};
    SET(peek, 1, out);
    for (cl_int i = 0; i < 12; i++) {
        cl_event filled, *last = &used[i % 2];
        CHECK(clEnqueueFillBuffer(transfers, inputs[i % 2], &i, sizeof i, 0, BYTES, i > 1,
                                  i > 1 ? last : NULL, &filled));
        CHECK(clFlush(transfers));
        if (*last)
            CHECK(clReleaseEvent(*last));
        SET(peek, 0, inputs[i % 2]);
        LAUNCH_AFTER(env.queue, peek, 1, &filled, last);
        CHECK(clFlush(env.queue));
        CHECK(clReleaseEvent(filled));
    }
    end_queue(transfers);
    for (int i = 0; i < 2; i++) {
        CHECK(clReleaseEvent(used[i]));
        end_buffer(inputs[i]);
    }
    CHECK(clReleaseKernel(peek));
    end_buffer(out);
}

// A check that made the second launch wait for the first would never end.
static void other_queue_held_back(void)
{
    cl_command_queue other = new_queue(0);
    cl_mem buffer = make_buffer(&env, BYTES);
    cl_event gate = hold(&env, env.queue);
    LAUNCH(env.queue, aim(fill, buffer, 0));
    CHECK(clFlush(env.queue));
    LAUNCH(other, aim(fill, buffer, 0));
    end_queue(other);
    resume(gate);
    end_buffer(buffer);
}

// The failure passes to the commands that set the guard zones too.
static void cancelled_launch(void)
{
    cl_command_queue queue = new_queue(0);
    cl_mem buffer = make_buffer(&env, BYTES);
    cl_event gate = clCreateUserEvent(env.context, &err), cancelled;
    LAUNCH_AFTER(queue, aim(fill, buffer, 0), 1, &gate, &cancelled);
    CHECK(clSetUserEventStatus(gate, -1));
    clFinish(queue);
    LAUNCH(env.queue, fill);
    CHECK(clReleaseEvent(gate));
    CHECK(clReleaseEvent(cancelled));
    CHECK(clReleaseCommandQueue(queue));
    end_buffer(buffer);
}

static void *launch_repeatedly(void *unused)
{
    cl_kernel kernel = clCreateKernel(program, "fill", NULL);
    cl_mem buffer = make_buffer(&env, BYTES);
    for (int i = 0; i < 200; i++) {
        LAUNCH(env.queue, aim(kernel, buffer, 0));
        if (i % 7 == 0)
            CHECK(clFinish(env.queue));
    }
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseMemObject(buffer));
    return unused;
}

static void threads_share_a_queue(void)
{
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        CHECK(pthread_create(&threads[i], NULL, launch_repeatedly, NULL));
    for (int i = 0; i < 3; i++)
        CHECK(pthread_join(threads[i], NULL));
}

static void own_memory(void)
{
    cl_mem buffer = clCreateBuffer(env.context, CL_MEM_USE_HOST_PTR, BYTES, host, &err);
    CHECK(err);
    LAUNCH(env.queue, aim(fill, buffer, 0));
    end_buffer(buffer);
}

// These run only by name.

// Each command waits for the one before it on its buffer, so the guilty launches are known.
static void random_commands(void)
{
    enum { QUEUES = 3, BUFFERS = 4 };
    unsigned seed = (unsigned)atoi(getenv("SEED"));
    cl_command_queue queues[QUEUES] = {env.queue};
    const int queue_count = 1 + (int)(seed % QUEUES);
    for (int i = 1; i < queue_count; i++)
        queues[i] = new_queue(i == 2 ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0);
    cl_mem buffers[BUFFERS] = {0};
    cl_event latest[BUFFERS] = {0};
    int overruns = 0;
    for (int step = 0; step < 1500; step++) {
        const int at = rand_r(&seed) % BUFFERS, action = rand_r(&seed) % 100;
        cl_command_queue queue = queues[rand_r(&seed) % queue_count];
        cl_event earlier = latest[at], *list = earlier ? &earlier : NULL, *event = &latest[at];
        if (action < 3 && buffers[at])
            CHECK(clReleaseMemObject(buffers[at]));
        if (action < 3 || !buffers[at])
            buffers[at] = buffer_with(0, BYTES);
        aim(fill, buffers[at], action >= 97);
        overruns += action >= 97;
        if (action >= 97)
            LAUNCH_AFTER(queue, fill, !!list, list, event); // random_commands
        else if (action >= 20)
            LAUNCH_AFTER(queue, fill, !!list, list, event);
        else
            CHECK(clEnqueueFillBuffer(queue, buffers[at], host, 4, 0, BYTES, !!list, list, event));
        CHECK(clFlush(queue));
        if (earlier)
            CHECK(clReleaseEvent(earlier));
        if (rand_r(&seed) % 20 == 0)
            CHECK(action % 2 ? clFinish(queue) : clWaitForEvents(1, event));
    }
    for (int i = 1; i < queue_count; i++)
        end_queue(queues[i]);
    for (int i = 0; i < BUFFERS; i++) {
        CHECK(clReleaseEvent(latest[i]));
        end_buffer(buffers[i]);
    }
    printf("%d\n", overruns);
}

static void side_by_side(void)
{
    cl_command_queue other = new_queue(0);
    cl_mem buffer = make_buffer(&env, BYTES);
    cl_event gate = hold(&env, env.queue);
    LAUNCH(env.queue, aim(fill, buffer, 1));
    LAUNCH(other, aim(fill, buffer, 1));
    end_queue(other);
    resume(gate);
    end_buffer(buffer);
}

static void fill_and_release(cl_command_queue queue)
{
    cl_mem buffer = make_buffer(&env, BYTES);
    CHECK(clEnqueueFillBuffer(queue, buffer, host, sizeof *host, 0, BYTES, 0, NULL, NULL));
    CHECK(clReleaseMemObject(buffer));
    CHECK(clFinish(env.queue));
}

static void killed_while_filling(void)
{
    for (int i = 0; i < 20; i++)
        fill_and_release(env.queue);
    usleep(1100000); // a driver gets a second to destroy them
    CHECK(clFinish(env.queue));
    raise(SIGKILL);
}

static void exits_with_work_held_back(void)
{
    cl_command_queue held = new_queue(0);
    hold(&env, held);
    for (int i = 0; i < 20; i++)
        fill_and_release(held);
    exit(0);
}

static void ends_abruptly(void)
{
    LAUNCH(env.queue, aim(fill, make_buffer(&env, BYTES), 0));
    CHECK(clFinish(env.queue));
    cl_event done;
    aim(fill, make_buffer(&env, BYTES), 1);
    LAUNCH_AFTER(env.queue, fill, 0, NULL, &done); // ends_abruptly
    CHECK(clWaitForEvents(1, &done));
    _exit(0);
}

static const struct scenario SCENARIOS[] = {
    SCENARIO(before_start),
    SCENARIO(every_launch),
    SCENARIO(late_in_loop),
    SCENARIO(copied_past_both_ends),
    SCENARIO(const_cast_away),
    SCENARIO(released_before_the_wait),
    SCENARIO(into_parent),
    SCENARIO(between_two_arguments),
    SCENARIO(behind_another_queue),
    SCENARIO(out_of_order),
    SCENARIO(svm_freed_after_polling),
    SCENARIO(svm_reached_indirectly),
    SCENARIO(read_only_changed),
    SCENARIO(write_only_read),
    SCENARIO(neighbours_on_two_queues),
    SCENARIO(neighbour_mapped),
    SCENARIO(double_buffering),
    SCENARIO(other_queue_held_back),
    SCENARIO(threads_share_a_queue),
    SCENARIO(own_memory),
    SCENARIO(cancelled_launch),
    {NULL, NULL},
};

static const char *chosen;

static void run_chosen(void)
{
    program = clCreateProgramWithSource(env.context, 1, &SOURCE, NULL, &err);
    CHECK(clBuildProgram(program, 0, NULL, "-w", NULL, NULL));
    fill = kernel_named("fill");
    const struct scenario by_name[] = {
        SCENARIO(random_commands), SCENARIO(side_by_side), SCENARIO(killed_while_filling),
        SCENARIO(exits_with_work_held_back), SCENARIO(ends_abruptly)};
    for (size_t i = 0; i < sizeof by_name / sizeof *by_name; i++)
        if (!strcmp(chosen, by_name[i].name))
            by_name[i].run();
    for (const struct scenario *scenario = SCENARIOS; scenario->name; scenario++)
        if (!strcmp(chosen, "all") || !strcmp(chosen, scenario->name))
            scenario->run();
    CHECK(clReleaseKernel(fill));
    CHECK(clReleaseProgram(program));
}

int main(int argc, char **argv)
{
    chosen = argv[1];
    return run_scenario(&(const struct scenario){NULL, run_chosen}, argc, argv);
}
