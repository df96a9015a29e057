// What happens to the sums. Threads and blocks that share a query meet in integer atomics only, so the result
// does not depend on the order in which they run.

struct Store {
    struct State {};
    Index ref_count;
    float* distances;

    __device__ State start(Index) const { return {}; }
    __device__ void fold(State&, Index query, const Sum (&sums)[COLUMNS], Index first_ref) const {
#pragma unroll
        for (int column = 0; column < COLUMNS; ++column)
            if (first_ref + spread(column) < ref_count)
                distances[query * ref_count + first_ref + spread(column)] = Metric::score(sums[column]);
    }
    __device__ void finish(State, Index) const {}
};

struct Count {
    typedef unsigned State;
    Sum limit;
    unsigned* counts;

    __device__ State start(Index) const { return 0; }
    __device__ void fold(State& count, Index, const Sum (&sums)[COLUMNS], Index) const {
#pragma unroll
        for (int column = 0; column < COLUMNS; ++column) count += sums[column] < limit;
    }
    __device__ void finish(State count, Index query) const {
        if (count) atomicAdd(counts + query, count);
    }
};

// The least key of each query. A thread keeps only the largest sum that could still win. On the rare pair
// within it, the thread offers its key, and learns from the answer what all the others have found.
template <class Ranking>
struct Least {
    typedef Sum State;
    Ranking ranking;
    Index ref_count;
    Key* least;

    __device__ State start(Index query) const { return ranking.largest_sum(query, score_of(NO_KEY)); }
    __device__ void fold(State& largest, Index query, const Sum (&sums)[COLUMNS], Index first_ref) const {
        if (!(least_of(sums) <= largest)) return;
        Key key = NO_KEY;
#pragma unroll
        for (int column = 0; column < COLUMNS; ++column)
            if (sums[column] <= largest && first_ref + spread(column) < ref_count)
                key = min(key, ranking.key(query, first_ref + spread(column), sums[column]));
        key = min(key, atomicMin(least + query, key));
        largest = ranking.largest_sum(query, score_of(key));
    }
    __device__ void finish(State, Index) const {}
};

struct ByDistance {
    __device__ Key key(Index, Index ref, Sum sum) const { return key_of(Metric::score(sum), ref); }
    __device__ Sum largest_sum(Index, float score) const { return Metric::largest_sum(score); }
};

// By the cost of a Ward join. The sums are squared distances, and a cluster is not its own partner.
struct ByWardCost {
    const float* query_sizes;
    const float* ref_sizes;
    const Index* own_refs;
    const float* stretches;  // per query, a little more than the largest ratio of a sum to its cost

    __device__ Key key(Index query, Index ref, Sum sum) const {
        const float own = query_sizes[query], other = ref_sizes[ref];
        return ref == own_refs[query] ? NO_KEY : key_of(sum * (own * other / (own + other)), ref);
    }
    __device__ Sum largest_sum(Index query, float cost) const { return (cost + 1e-44f) * stretches[query] + 1e-44f; }
};

// The k least keys of each query, in order, in one pass. A key is handed down its query's list: each place keeps the
// lesser of what it has and what it is handed, and passes the other on. However the threads interleave, a place ends
// with the least key that ever reached it, so the list ends sorted. Places only fall, so a stale read is safe.
struct LeastFew {
    typedef Sum State;  // the largest sum that could still get into the list
    int k;
    Key* lists;

    __device__ State start(Index) const { return Metric::largest_sum(score_of(NO_KEY)); }
    __device__ void fold(State& largest, Index query, const Sum (&sums)[COLUMNS], Index first_ref) const {
        if (!(least_of(sums) <= largest)) return;
        Key* list = lists + query * k;
#pragma unroll 1  // sixty-four copies of this loop would spill registers
        for (int column = 0; column < COLUMNS; ++column) {
            const Sum sum = one_of(sums, column);
            if (!(sum <= largest)) continue;  // which also skips the padding's NaN
            hand_down(list, key_of(Metric::score(sum), first_ref + spread(column)));
            largest = Metric::largest_sum(score_of(latest(list + k - 1)));
        }
    }
    __device__ void finish(State, Index) const {}

    __device__ void hand_down(Key* place, Key key) const {
        if (key >= latest(place + k - 1)) return;
#pragma unroll 1
        for (int left = k; left; --left, ++place)
            if (key < latest(place)) key = max(key, atomicMin(place, key));
    }
    static __device__ Key latest(const Key* place) { return *static_cast<const volatile Key*>(place); }
};

// Every key up to a query's bound, in any order. A count above `capacity` means that some were lost.
struct UpToBound {
    typedef Sum State;  // the largest sum that could be within the bound
    const Key* bounds;
    int capacity;
    int* counts;
    Key* lists;

    __device__ State start(Index query) const { return Metric::largest_sum(score_of(bounds[query])); }
    __device__ void fold(State& largest, Index query, const Sum (&sums)[COLUMNS], Index first_ref) const {
        if (!(least_of(sums) <= largest)) return;
#pragma unroll 1
        for (int column = 0; column < COLUMNS; ++column) {
            const Sum sum = one_of(sums, column);
            if (!(sum <= largest)) continue;
            const Key key = key_of(Metric::score(sum), first_ref + spread(column));
            if (key > bounds[query]) continue;
            const int slot = atomicAdd(counts + query, 1);
            if (slot < capacity) lists[query * capacity + slot] = key;
        }
    }
    __device__ void finish(State, Index) const {}
};
