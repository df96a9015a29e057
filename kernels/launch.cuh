// What every entry point shares. The host defines SIDE.

typedef long long Index;
typedef unsigned long long Key;

constexpr int THREADS = SIDE * SIDE;

// Two blocks on each multiprocessor, so that one computes while the other waits for memory.
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS, 2)
