// The loops of engine/host.py that label a sample, with the same roundings in the same order. A thread has one value.

#include "launch.cuh"

constexpr long long ROOT_HALF_BITS = 0x3FE6A09E667F3BCD;
constexpr unsigned NOT_FINITE = 0xffffffffu;  // as a value's rank, after every finite one

__device__ inline Index own_place() { return Index(blockIdx.x) * THREADS + threadIdx.x; }

__device__ inline bool is_finite(float value) { return (__float_as_uint(value) & 0x7f800000u) != 0x7f800000u; }

KERNEL arcsinh(const float* values, Index count, int columns, const double* factors, float* out) {
    const Index at = own_place();
    if (at >= count) return;
    const double x = values[at] * factors[at % columns];
    const double size = fabs(x);
    const long long bits = __double_as_longlong(size + sqrt(size * size + 1));
    const long long exponent = (bits - ROOT_HALF_BITS) >> 52;
    const double mantissa = __longlong_as_double(bits - (exponent << 52));
    const double s = (mantissa - 1) / (mantissa + 1);
    const double q = s * s;
    const double series =
        1 + q * (1. / 3 + q * (1. / 5 + q * (1. / 7 + q * (1. / 9 + q * (1. / 11 + q * (1. / 13))))));
    const double logarithm = exponent * 0.6931471805599453 + 2 * s * series;
    out[at] = copysign(logarithm * (size >= 1e-4) + size * (size < 1e-4), x);
}

KERNEL add_moves(const float* points, Index count, int columns, const float* starts, const float* densities,
                 const float* moves, int knots, float* out) {
    const Index at = own_place();
    if (at >= count) return;
    const int column = at % columns;
    const float place = fminf(fmaxf((points[at] - starts[column]) * densities[column], 0), knots - 1);
    const int knot = min(int(place), knots - 2);
    const float* lower = moves + column * knots + knot;
    out[at] = points[at] + (lower[0] + (place - knot) * (lower[1] - lower[0]));
}

KERNEL moment_sums(const float* values, Index count, int columns, const int* labels, double* sums, double* squares) {
    const Index at = own_place();
    if (at >= count || !is_finite(values[at])) return;
    const Index cell = Index(labels[at / columns]) * columns + at % columns;
    const double value = values[at];
    atomicAdd(sums + cell, value);
    atomicAdd(squares + cell, value * value);
}

// A key for each value at each level: the place of its row and column in the results, above its rank among all floats.
// `rows` is [level, label].
KERNEL rank_keys(const float* table, Index count, int width, const int* chosen, int columns, const int* labels,
                 const int* rows, int levels, int label_count, Key* keys) {
    const Index at = own_place();
    if (at >= count) return;
    const Index event = at / columns;
    const int column = at % columns;
    const float value = table[event * width + chosen[column]];
    const unsigned bits = __float_as_uint(value);
    const unsigned rank = !is_finite(value) ? NOT_FINITE : bits >> 31 ? ~bits : bits | 0x80000000u;
    for (int level = 0; level < levels; ++level)
        keys[level * count + at] = (Key(rows[level * label_count + labels[event]]) * columns + column) << 32 | rank;
}

__device__ inline Index keys_below(const Key* keys, Index count, Key key) {
    Index low = 0, high = count;
    while (low < high) {
        const Index middle = (low + high) / 2;
        if (keys[middle] < key) low = middle + 1;
        else high = middle;
    }
    return low;
}

// From the sorted keys, for each place: the bits of its two middle values, and how many of its values are finite.
KERNEL pick_middles(const Key* keys, Index key_count, Index places, unsigned* found) {
    const Index at = own_place();
    if (at >= places) return;
    const Index start = keys_below(keys, key_count, Key(at) << 32);
    const Index size = keys_below(keys, key_count, Key(at) << 32 | NOT_FINITE) - start;
    for (int side = 0; side < 2; ++side) {
        const unsigned rank = size ? unsigned(keys[start + (size - 1 + side) / 2]) : NOT_FINITE;
        found[side * places + at] = rank >> 31 ? rank & 0x7fffffffu : ~rank;
    }
    found[2 * places + at] = size;
}
