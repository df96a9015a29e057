// The entry points. The launcher reads these signatures and checks every argument against them.

#include "metrics.cuh"
#include "tile.cuh"
#include "keys.cuh"
#include "reductions.cuh"

KERNEL store_distances(const Word* queries, const Word* refs, Index query_count, Index ref_count, int markers,
                       float* distances) {
    reduce_pairs({queries, refs, query_count, ref_count, markers}, Store{ref_count, distances});
}

KERNEL count_below(const Word* queries, const Word* refs, Index query_count, Index ref_count, int markers,
                   float limit, unsigned* counts) {
    reduce_pairs({queries, refs, query_count, ref_count, markers}, Count{limit, counts});
}

KERNEL nearest(const Word* queries, const Word* refs, Index query_count, Index ref_count, int markers, Key* least) {
    reduce_pairs({queries, refs, query_count, ref_count, markers}, Least<ByDistance>{{}, ref_count, least});
}

KERNEL k_nearest(const Word* queries, const Word* refs, Index query_count, Index ref_count, int markers, int k,
                 Key* lists) {
    reduce_pairs({queries, refs, query_count, ref_count, markers}, LeastFew{k, lists});
}

KERNEL keys_up_to(const Word* queries, const Word* refs, Index query_count, Index ref_count, int markers,
                  const Key* bounds, int capacity, int* counts, Key* lists) {
    reduce_pairs({queries, refs, query_count, ref_count, markers}, UpToBound{bounds, capacity, counts, lists});
}

KERNEL ward_partners(const Word* queries, const Word* refs, Index query_count, Index ref_count, int markers,
                     const float* query_sizes, const float* ref_sizes, const Index* own_refs,
                     const float* stretches, Key* least) {
    reduce_pairs({queries, refs, query_count, ref_count, markers},
                 Least<ByWardCost>{{query_sizes, ref_sizes, own_refs, stretches}, ref_count, least});
}
