// The one tiled loop. A block owns TILE_QUERIES queries and walks every gridDim.y-th tile of the references.
// A thread keeps the sums of ROWS x COLUMNS pairs in registers, so that each value it loads from shared memory
// serves many pairs. The host defines METRIC, ROWS and COLUMNS (multiples of 4), SIDE and SLAB.

#include "launch.cuh"

typedef METRIC Metric;
typedef Metric::Word Word;
typedef Metric::Sum Sum;

constexpr int TILE_QUERIES = SIDE * ROWS;
constexpr int TILE_REFS = SIDE * COLUMNS;

struct alignas(16) Quad {
    Word at[4];
};

// SLAB markers of each tile.
__shared__ Quad query_slab[SLAB][TILE_QUERIES / 4];
__shared__ Quad ref_slab[SLAB][TILE_REFS / 4];

// Points lie marker by marker, padded to whole tiles. Float padding is NaN, which fails every comparison.
struct Problem {
    const Word* queries;
    const Word* refs;
    Index query_count;
    Index ref_count;
    int markers;
};

// Where a thread's n-th row or column lies from its first: they come in fours, SIDE fours apart.
__device__ constexpr int spread(int n) { return n / 4 * (4 * SIDE) + n % 4; }

__device__ inline Index tiles_in(Index count, int tile) { return (count + tile - 1) / tile; }

template <int QUADS>
__device__ inline void stage(Quad (&slab)[SLAB][QUADS], const Word* points, Index tiles, Index tile,
                             int first_marker, int markers) {
    const Quad* source = reinterpret_cast<const Quad*>(points) + (first_marker * tiles + tile) * QUADS;
    const int quad = threadIdx.x % QUADS;
    for (int marker = threadIdx.x / QUADS; marker < markers; marker += THREADS / QUADS)
        slab[marker][quad] = source[marker * tiles * QUADS + quad];
}

__device__ inline void add_marker(Sum (&sums)[ROWS][COLUMNS], int marker) {
    Quad queries[ROWS / 4], refs[COLUMNS / 4];
#pragma unroll
    for (int n = 0; n < ROWS / 4; ++n) queries[n] = query_slab[marker][n * SIDE + threadIdx.x / SIDE];
#pragma unroll
    for (int n = 0; n < COLUMNS / 4; ++n) refs[n] = ref_slab[marker][n * SIDE + threadIdx.x % SIDE];
#pragma unroll
    for (int row = 0; row < ROWS; ++row)
#pragma unroll
        for (int column = 0; column < COLUMNS; ++column)
            sums[row][column] = Metric::add(sums[row][column], queries[row / 4].at[row % 4],
                                            refs[column / 4].at[column % 4]);
}

// A reduction has a State per query, and three steps:
//     State start(query);    void fold(state, query, sums, first_ref);    void finish(state, query);
template <class Reduction>
__device__ inline void reduce_pairs(const Problem problem, const Reduction reduction) {
    const Index first_query = Index(blockIdx.x) * TILE_QUERIES + threadIdx.x / SIDE * 4;
    const Index ref_tiles = tiles_in(problem.ref_count, TILE_REFS);
    typename Reduction::State states[ROWS];
#pragma unroll
    for (int row = 0; row < ROWS; ++row)
        states[row] = reduction.start(min(first_query + spread(row), problem.query_count - 1));

    for (int tile = blockIdx.y; tile < ref_tiles; tile += gridDim.y) {
        Sum sums[ROWS][COLUMNS] = {};
        for (int first_marker = 0; first_marker < problem.markers; first_marker += SLAB) {
            const int markers = min(SLAB, problem.markers - first_marker);
            __syncthreads();  // the last slab has been read
            if (tile == blockIdx.y || problem.markers > SLAB)
                stage(query_slab, problem.queries, gridDim.x, blockIdx.x, first_marker, markers);
            stage(ref_slab, problem.refs, ref_tiles, tile, first_marker, markers);
            __syncthreads();  // this slab has been written
#pragma unroll 2
            for (int marker = 0; marker < markers; ++marker) add_marker(sums, marker);
        }
        const Index first_ref = Index(tile) * TILE_REFS + threadIdx.x % SIDE * 4;
#pragma unroll
        for (int row = 0; row < ROWS; ++row)
            if (first_query + spread(row) < problem.query_count)
                reduction.fold(states[row], first_query + spread(row), sums[row], first_ref);
    }

#pragma unroll
    for (int row = 0; row < ROWS; ++row)
        if (first_query + spread(row) < problem.query_count)
            reduction.finish(states[row], first_query + spread(row));
}
