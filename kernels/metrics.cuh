// A metric adds one marker's term to a pair's sum, and turns the finished sum into a score.
// Compiled with --fmad=false and without flushing subnormals, these are the distance contract's operations.

struct Manhattan {
    typedef float Word;  // what a point holds per marker
    typedef float Sum;
    static __device__ Sum add(Sum sum, Word a, Word b) { return sum + fabsf(a - b); }
    static __device__ float score(Sum sum) { return sum; }
    // No pair with a larger sum can have this score or less.
    static __device__ Sum largest_sum(float score) { return score; }
};

struct Euclidean {
    typedef float Word;
    typedef float Sum;
    static __device__ Sum add(Sum sum, Word a, Word b) { return sum + (a - b) * (a - b); }
    static __device__ float score(Sum sum) { return sqrtf(sum); }
    static __device__ Sum largest_sum(float score) { return score * score * 1.000001f + 1e-44f; }
};

// Manhattan distance in grid steps, between points rounded to a byte per marker: four markers an instruction.
struct Bytes {
    typedef unsigned Word;
    typedef int Sum;
    static __device__ Sum add(Sum sum, Word a, Word b) {
#ifdef __CUDA_ARCH__
        // The instruction behind __vsadu4, with its accumulator used. The compiler would add separately.
        asm("vabsdiff4.u32.u32.u32.add %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
        return sum;
#else
        return sum + Sum(__vsadu4(a, b));
#endif
    }
};
