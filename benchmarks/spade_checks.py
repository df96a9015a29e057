"""The SPADE supplement's checks (S2, S3 and S6) on a batch.

    python benchmarks/spade_checks.py FOLDER PANEL_CSV STIMULATED REFERENCE

A file whose name holds the word STIMULATED is compared with the one that holds REFERENCE in its place.
"""

import sys

import gpucyto as gc

folder, panel, stimulated, reference = sys.argv[1:]
result = gc.fit_spade(folder, markers=panel)
print(gc.noise_robustness(folder, markers=panel).round(2).to_string(), end="\n\n")
print(
    gc.marker_robustness(folder, [result.markers[:count] for count in (1, 2, 3, 6, 9)], panel=panel)
    .round(2)
    .to_string(),
    end="\n\n",
)

folds = result.fold_changes(
    {name: name.replace(stimulated, reference) for name in result.samples if stimulated in name}
)
unused = [f"fold_{name}" for name in (*result.markers, *result.model.recipe.technical)]
print(gc.group_permutation_test(folds.drop(columns=unused), result.groups))
