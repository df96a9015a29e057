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

// By distance, from a first key on: the k nearest are k passes, each starting after the last one's answer.
struct ByDistance {
    const Key* first_keys;

    __device__ Key key(Index query, Index ref, Sum sum) const {
        const Key key = key_of(Metric::score(sum), ref);
        return key < first_keys[query] ? NO_KEY : key;
    }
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
