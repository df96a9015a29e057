// Runs CUDA source on the CPU. Each thread of a block is a fiber that yields at barriers.
//
// The kernels are compiled with a call to a hook before every memory access (-fsanitize=kernel-address), and
// the hooks here allow only the launch's own arrays, shared memory and the fibers' stacks.

#include <ucontext.h>

#include <cstdint>
#include <cstring>
#include <vector>

#include "shim.h"

Dim threadIdx, blockIdx, gridDim;
extern char __start_shared_memory[], __stop_shared_memory[];
extern char __ehdr_start[], _end[];  // this library's own code, constants and shared memory

namespace {

constexpr size_t STACK_BYTES = 1 << 15;
struct Range {
    uintptr_t start, stop;
};

std::vector<char> stacks;
std::vector<ucontext_t> fibers;
std::vector<Range> allowed;
ucontext_t scheduler;
void (*entry)(void**);
void** arguments;
bool at_barrier;
const char* fault;

void yield() { swapcontext(&fibers[threadIdx.x], &scheduler); }

void fail(const char* what) {
    fault = what;
    yield();
}

void check(uintptr_t address, size_t size) {
    if (size == 16 && address % 16 && !(allowed[0].start <= address && address < allowed[0].stop))
        fail("misaligned access");
    for (const Range& range : allowed)
        if (range.start <= address && address + size <= range.stop) return;
    fail("access out of bounds");
}

void run_block(unsigned threads, bool backwards) {
    std::memset(__start_shared_memory, 0x4b, __stop_shared_memory - __start_shared_memory);
    for (unsigned thread = 0; thread < threads; ++thread) {
        getcontext(&fibers[thread]);
        fibers[thread].uc_stack = {&stacks[thread * STACK_BYTES], 0, STACK_BYTES};
        fibers[thread].uc_link = &scheduler;
        makecontext(&fibers[thread], [] { entry(arguments); }, 0);
    }
    for (unsigned waiting = threads; waiting && !fault;) {
        waiting = 0;
        for (unsigned turn = 0; turn < threads && !fault; ++turn) {
            threadIdx.x = backwards ? threads - 1 - turn : turn;
            at_barrier = false;
            swapcontext(&scheduler, &fibers[threadIdx.x]);
            waiting += at_barrier;
        }
        if (waiting % threads && !fault) fault = "a barrier that only some threads reach";
    }
}

}  // namespace

void __syncthreads() {
    at_barrier = true;
    yield();
}

extern "C" {

#define HOOKS(size)                                                                 \
    void __asan_load##size##_noabort(uintptr_t address) { check(address, size); }   \
    void __asan_store##size##_noabort(uintptr_t address) { check(address, size); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __asan_loadN_noabort(uintptr_t address, size_t size) { check(address, size); }
void __asan_storeN_noabort(uintptr_t address, size_t size) { check(address, size); }
void __asan_handle_no_return() {}
void __ubsan_handle_out_of_bounds(void*, void*) { fail("index out of bounds"); }

// Returns what went wrong, or null.
const char* launch(void (*kernel)(void**), void** values, const Range* arrays, int array_count, unsigned grid_x,
                   unsigned grid_y, unsigned threads, bool backwards) {
    stacks.resize(threads * STACK_BYTES);
    fibers.resize(threads);
    allowed = {{uintptr_t(stacks.data()), uintptr_t(stacks.data() + stacks.size())},
               {uintptr_t(__ehdr_start), uintptr_t(_end)}};
    allowed.insert(allowed.end(), arrays, arrays + array_count);
    entry = kernel, arguments = values, fault = nullptr, gridDim = {grid_x, grid_y};
    for (unsigned turn = 0, blocks = grid_x * grid_y; turn < blocks && !fault; ++turn) {
        const unsigned block = backwards ? blocks - 1 - turn : turn;
        blockIdx = {block % grid_x, block / grid_x};
        run_block(threads, backwards);
    }
    return fault;
}
}
