// The Manhattan nearest neighbour by a byte filter and an exact re-check. METRIC is Bytes.
//
// A point is at most its rounding error away from its bytes. So a reference can only beat the best found so far
// if their distance in bytes is within that best plus both errors, and only those are computed by the contract.

#include "metrics.cuh"
#include "tile.cuh"
#include "keys.cuh"

// Lists each query's candidates in its row of `slots`. A count above `capacity` means that some were lost.
struct Collect {
    typedef Sum State;  // the largest distance in bytes that could still win
    Index ref_count;
    const Key* least;
    const float* slacks;
    float steps_per_unit;
    int capacity;
    int* counts;
    int* slots;

    __device__ State start(Index query) const {
        return Sum(min(score_of(least[query]) * steps_per_unit + slacks[query], 1e9f));
    }
    __device__ void fold(State& largest, Index query, const Sum (&sums)[COLUMNS], Index first_ref) const {
        if (least_of(sums) > largest) return;
#pragma unroll
        for (int column = 0; column < COLUMNS; ++column)
            if (sums[column] <= largest && first_ref + spread(column) < ref_count) {
                const int slot = atomicAdd(counts + query, 1);
                if (slot < capacity) slots[query * capacity + slot] = int(first_ref + spread(column));
                else largest = -1;
            }
    }
    __device__ void finish(State, Index) const {}
};

KERNEL collect_candidates(const Word* queries, const Word* refs, Index query_count, Index ref_count, int markers,
                          const Key* least, const float* slacks, float steps_per_unit, int capacity, int* counts,
                          int* slots) {
    reduce_pairs({queries, refs, query_count, ref_count, markers},
                 Collect{ref_count, least, slacks, steps_per_unit, capacity, counts, slots});
}

// SIDE threads share a query. Points lie row by row here, and candidate c is the reference first + c * stride.
KERNEL check_candidates(const float* queries, const float* refs, Index query_count, int markers, Index first,
                        Index stride, int capacity, const int* counts, const int* slots, Key* least) {
    const Index query = Index(blockIdx.x) * SIDE + threadIdx.x / SIDE;
    if (query >= query_count) return;
    Key key = NO_KEY;
    for (int slot = threadIdx.x % SIDE; slot < min(counts[query], capacity); slot += SIDE) {
        const Index ref = first + slots[query * capacity + slot] * stride;
        float sum = 0;
        for (int marker = 0; marker < markers; ++marker)
            sum = Manhattan::add(sum, queries[query * markers + marker], refs[ref * markers + marker]);
        key = min(key, key_of(sum, ref));
    }
    if (key != NO_KEY) atomicMin(least + query, key);
}
