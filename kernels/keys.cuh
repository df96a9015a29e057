// What the searches for a least distance share.

// A key is a score's bits above a reference's index: the least key is the least score, and then the lowest index.
constexpr Key NO_KEY = ~Key(0);

__device__ inline Key key_of(float score, Index ref) { return Key(__float_as_uint(score)) << 32 | Key(ref); }

__device__ inline float score_of(Key key) {
    return __uint_as_float(min(unsigned(key >> 32), 0x7f800000u));  // NO_KEY reads as infinity
}

__device__ inline Sum least_of(const Sum (&sums)[COLUMNS]) {
    Sum least = sums[0];
#pragma unroll
    for (int column = 1; column < COLUMNS; ++column) least = min(least, sums[column]);  // skips NaN
    return least;
}

// sums[column], without the indexing that would move the sums from registers to memory
__device__ inline Sum one_of(const Sum (&sums)[COLUMNS], int column) {
    Sum sum = sums[0];
#pragma unroll
    for (int other = 1; other < COLUMNS; ++other) sum = other == column ? sums[other] : sum;
    return sum;
}
