// The little of CUDA that the kernels use, for a C++ compiler.

#include <cmath>
#include <cstring>
#include <utility>

#define __device__
#define __global__
#define __launch_bounds__(...)
#define __shared__ __attribute__((section("shared_memory")))

struct Dim {
    unsigned x, y;
};
extern Dim threadIdx, blockIdx, gridDim;
void __syncthreads();

template <class T>
T min(T a, T b) { return b < a || a != a ? b : a; }  // as on a GPU, NaN loses

template <class T>
T max(T a, T b) { return a < b ? b : a; }

template <class T>
T atomicAdd(T* target, T value) { return std::exchange(*target, *target + value); }

template <class T>
T atomicMin(T* target, T value) { return std::exchange(*target, min(*target, value)); }

inline unsigned __vsadu4(unsigned a, unsigned b) {
    unsigned sum = 0;
    for (int shift = 0; shift < 32; shift += 8) sum += std::abs(int(a >> shift & 255) - int(b >> shift & 255));
    return sum;
}

inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }

// As the driver does, take each argument's bytes as the parameter's type, whatever they were meant to be.
template <class... Parameters, size_t... N>
__attribute__((no_sanitize_address)) void call(void (*kernel)(Parameters...), void** values,
                                               std::index_sequence<N...>) {
    kernel(*static_cast<Parameters*>(values[N])...);
}

template <class... Parameters>
void call(void (*kernel)(Parameters...), void** values) {
    call(kernel, values, std::index_sequence_for<Parameters...>());
}
