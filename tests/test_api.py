"""The public functions show all of their options, and their examples run."""

import doctest
import inspect
import re
from dataclasses import fields

import anndata
import numpy as np
import pandas as pd
import pytest

import gpucyto as gc
from gpucyto.cli import match, spade
from gpucyto.preprocess.infer import Reading
from gpucyto.qfmatch.settings import MatchSettings
from gpucyto.spade.steps.settings import Settings

from helpers import cli, write_markers

PUBLIC = [getattr(module, name) for module in (gc, gc.tl, gc.datasets) for name in module.__all__]
FUNCTIONS = [each for each in PUBLIC if inspect.isfunction(each)]


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_every_parameter_is_typed_and_described(function):
    signature = inspect.signature(function)
    sections = re.split(r"^(\w+)\n-+\n", inspect.getdoc(function), flags=re.MULTILINE)
    sections = dict(zip(sections[1::2], sections[2::2], strict=True))
    entries = re.findall(r"^\w.*", sections.get("Parameters", ""), re.MULTILINE)
    assert sorted(name for entry in entries for name in entry.split(", ")) == sorted(signature.parameters)
    assert all(
        each.kind != each.VAR_KEYWORD and each.annotation != each.empty for each in signature.parameters.values()
    )
    assert ("Returns" in sections) == (signature.return_annotation is not None)


@pytest.mark.filterwarnings("ignore::anndata.ImplicitModificationWarning")
@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_the_example_runs(function, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"gc": gc, "np": np, "pd": pd, "anndata": anndata}
    example = doctest.DocTestParser().get_doctest(function.__doc__, names, function.__name__, None, 0)
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted > outcome.failed == 0


@pytest.mark.parametrize(
    ("options", "functions"),
    [
        (Settings, [gc.fit_spade, gc.noise_robustness, gc.marker_robustness, gc.tl.spade, spade.spade]),
        (MatchSettings, [gc.match_clusters, gc.match_samples, gc.match_classes, gc.tl.match, match.match]),
        (
            Reading,
            [
                each
                for each in [*FUNCTIONS, spade.spade, spade.apply, match.match, match.distances]
                if "cofactor" in inspect.signature(each).parameters
            ],
        ),
    ],
)
def test_functions_that_share_options_have_all_of_them(options, functions):
    for function in functions:
        needless = {"markers", "align"} if "robustness" in function.__name__ else {"markers"}  # they take no design
        if function not in (gc.fit_spade, gc.apply_tree, gc.tl.spade, spade.spade, spade.apply):
            needless.add("positive")  # they write no tables by node
        assert {field.name for field in fields(options)} - needless <= set(inspect.signature(function).parameters)


def test_a_warning_points_at_the_callers_line_and_the_command_prints_it_plainly(tmp_path):
    files = [
        write_markers(tmp_path / "a.fcs", {"FITC-A": "CD3", "PE-A": "CD4"}),
        write_markers(tmp_path / "b.fcs", {"FITC-A": "CD3"}),
    ]
    with pytest.warns(gc.GpucytoWarning, match="CD4") as caught:
        gc.fit_spade(files, k=2)
    assert caught[0].filename == __file__
    assert re.search(r"^Warning: .*CD4\.$", cli("distances", *files, "--out", tmp_path / "out").stderr, re.MULTILINE)


def test_help_has_the_everyday_options_first():
    text = cli("spade", "--help").stdout
    places = [text.index(words) for words in ("--markers", "Reading the files:", "--cofactor", "The method:", "--gpus")]
    assert places == sorted(places)
