"""report.html in Chromium and Firefox."""

import base64
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import image

import gpucyto as gc
from gpucyto.study.node_values import named_groups


def node(page, number):
    return page.locator(f'circle[data-node="{number}"]')


def selected(page):
    return page.eval_on_selector_all(".selected", "all => all.map(circle => Number(circle.dataset.node))")


def rows(page, table):
    script = "all => all.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.eval_on_selector_all(f"#{table} tbody tr", script)


def listed(page):
    """Each group's name and colour."""
    script = "all => all.map(item => [item.firstChild.textContent, item.style.borderLeftColor])"
    return dict(page.eval_on_selector_all("#group-list li", script))


def name(page, nodes, text):
    node(page, nodes[0]).click()
    for number in nodes[1:]:
        node(page, number).click(modifiers=["Shift"])
    page.fill("#group-name", text)
    page.click("#name")


def saved(page, button, path):
    """What a button downloads. Not every browser lets its downloads be fetched, so the link is caught."""
    page.evaluate("""() => {
        const create = URL.createObjectURL;
        window.caught = new Promise((resolve) => (URL.createObjectURL = (blob) => (resolve(blob), create(blob))));
        HTMLAnchorElement.prototype.click = () => {};
    }""")
    page.click(button)
    script = """async () => {
        const bytes = new Uint8Array(await (await caught).arrayBuffer());
        return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
    }"""
    path.write_bytes(base64.b64decode(page.evaluate(script)))
    return path


def groups_in(page, tmp_path):
    page.click("[data-shows=groups]")
    table = pd.read_csv(saved(page, "#download", tmp_path / "groups.csv"), keep_default_na=False)
    return table.set_index("node")["group"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    batch = gc.datasets.simulate_batch(8, 1500, 18, debris=0.1)
    batch.samples[0].events[:, 1:19] /= 5
    out = tmp_path_factory.mktemp("study") / "my run"
    return gc.fit_spade(
        batch.samples,
        markers=gc.datasets.LINEAGE,
        k=30,
        design=batch.design,
        gate="DNA1 > 200",
        out=out,
        figures="none",
    )


@pytest.fixture(scope="module")
def typed():
    batch = gc.datasets.simulate_batch(6, 1500, 18)
    types = gc.cell_types("human").query(
        "cell_type in ('T cells', 'CD4 T cells', 'CD8 T cells', 'NK cells', 'B cells')"
    )
    return gc.fit_spade(batch.samples, markers=gc.datasets.LINEAGE, k=30, design=batch.design, cell_types=types)


def test_the_overview(open_report, study):
    page = open_report(study)
    page.click("[data-shows=overview]")
    assert page.inner_text("h1") == "my run"
    assert "DNA1 > 200" in page.inner_text("#applied")
    first = rows(page, "samples")[0]
    assert first[0] == "donor1_reference" and "dim" in first[1]
    assert "pS6" not in page.inner_text("#applied").partition("Left out")[2]
    assert [(shown[0], *shown[-3:]) for shown in rows(page, "populations")] == [
        (level.Index, f"{level.events:,}", f"{level.percent:.3g}%", f"{level.stability:.2f}")
        for level in study.levels.itertuples()
    ]
    page.click("#populations .link")
    assert selected(page) == sorted(study.grouping.members[study.levels.index[0]])


def test_a_nodes_numbers_are_the_tables(open_report, study):
    page = open_report(study)
    number = study.counts.min(axis=1).idxmax()
    table = study.nodes.set_index(["sample", "node"])
    row, reference = table.loc["donor2_stimulated", number], table.loc["donor2_reference", number]
    page.select_option("#sample", label="donor2_stimulated")
    node(page, number).click()
    assert f"{row['count']:,.0f} events ({row['percent']:.3g}%)" in page.inner_text("#tooltip")
    profile = {cells[0]: cells[1:] for cells in rows(page, "profile")}
    assert list(profile) == [*study.markers, *study.signalling_markers]
    assert float(profile["CD45"][0]) == pytest.approx(row["median_CD45"], abs=0.006)
    assert float(profile["CD45"][2]) == pytest.approx(row["raw_median_CD45"], rel=0.01)
    assert page.locator("#abundance circle").count() == 8

    page.select_option("#coloring", "change")
    assert "against donor2_reference" in page.text_content("#title")
    assert page.text_content("#unit") == "difference of medians (arcsinh, cofactor 5)"
    difference, _, own, other = next(cells[1:] for cells in rows(page, "profile") if cells[0] == "CD45")
    assert float(difference) == pytest.approx(row["median_CD45"] - reference["median_CD45"], abs=0.006)
    assert [float(own), float(other)] == pytest.approx([row["raw_median_CD45"], reference["raw_median_CD45"]], rel=0.01)
    script = (
        "all => all.map(bar => [parseFloat(bar.style.left), parseFloat(bar.style.left) + parseFloat(bar.style.width)])"
    )
    assert np.abs(np.array(page.eval_on_selector_all("#profile .bar div", script)) - 50).min(axis=1).max() < 0.01
    page.select_option("#sample", label="donor2_reference")
    assert "this sample has no reference" in page.text_content("#keys")


def test_the_change_lights_up_b_cells(open_report, batch, result):
    page = open_report(result)
    page.select_option("#marker", label="pS6")
    page.select_option("#coloring", "change")
    fills = page.eval_on_selector_all("#nodes circle", "all => all.map(circle => circle.getAttribute('fill'))")
    is_deep_red = np.array([int(fill[3:5], 16) < 110 and fill[1:3] > fill[5:] for fill in fills])
    shares = result.population_shares(batch.populations)["B"]
    is_known = result.fold_changes().groupby("node")["fold_pS6"].count() > 0
    assert is_deep_red[(shares > 0.8) & is_known].all()
    assert not is_deep_red[shares < 0.2].any()
    np.testing.assert_array_equal(np.array(fills) != "#c4c4c4", is_known)
    assert page.locator("#edges .weak").count() == (result.support < 0.02).sum()


def test_tests_sort_and_lead_to_the_tree(open_report, study):
    found = study.compare("condition", reference="reference", paired_by="donor")
    page = open_report(study, [found])
    page.click("#test-table th:nth-child(3) button")
    top = found.markers.loc[found.markers["effect"].idxmax()]
    assert rows(page, "test-table")[0][:3] == [top.group, "pS6", f"{top.effect:+.2f}"]
    page.click("#test-table tbody button")
    assert selected(page) == sorted(study.grouping.members[top.group])
    assert page.text_content("#title").startswith("pS6: stimulated against reference")
    medians = study.level_statistics.query("group == @top.group").set_index("sample")["median_pS6"]
    for title in page.locator("#test-points circle title").all_text_contents():
        sample, value = title.split()[:2]
        assert float(value) == pytest.approx(medians[sample.rstrip(":")], rel=0.01, abs=0.005)
    assert page.locator("#test-points path").count() == top.n_condition

    page.select_option("#test-kind", label="abundance")
    page.click("#test-table tbody button")
    assert page.locator("#test-points .flagged").count() == (study.diagnostics["flags"] != "").sum() > 0
    page.select_option("#test-kind", "all")
    page.fill("#test-effect", "1")
    page.check("#test-found")
    tests = pd.concat([found.abundance, found.markers])
    assert len(rows(page, "test-table")) == ((tests["effect"].abs() >= 1) & (tests["q"] < 0.05)).sum()


def test_groups_are_edited_undone_and_kept(open_report, study, tmp_path):
    page = open_report(study)
    before = listed(page)
    name(page, [1, 2], "mine")
    assert f"from {study.groups[1]}" in page.inner_text("#notice")
    node(page, 2).click()
    page.click("#ungroup")
    page.click("[data-shows=groups]")
    page.click("[aria-label='Rename mine']")
    page.keyboard.type("ours\n")
    page.dblclick("#group-list li:nth-child(2) button:last-child")
    after = listed(page)
    lost = set(before) - set(after)
    assert len(lost - set(study.groups[[1, 2]])) == 1 and "ours" in after
    assert all(before[group] == color for group, color in after.items() if group != "ours")

    expected = groups_in(page, tmp_path)
    assert expected[1] == "ours" and 2 not in expected
    page.goto("about:blank")
    page = open_report(study)
    pd.testing.assert_series_equal(groups_in(page, tmp_path), expected)
    page.click("#restore")
    assert listed(page) == before
    page.goto("about:blank")
    page = open_report(study)
    page.click("#undo")
    assert listed(page) == after


def test_suggestions_never_join_unrelated_nodes(open_report, study, tmp_path):
    page = open_report(study)
    first, second = study.populations.nlargest(2, "nodes").index
    page.click(f"[aria-label='Remove {first}']")
    page.click(f"[aria-label='Rename {second}']")
    page.keyboard.type(f"{first}\n")
    page.click("#suggest")
    pd.testing.assert_series_equal(
        groups_in(page, tmp_path), study.groups.replace({first: f"{first} (2)", second: first})
    )


def test_downloaded_groups_go_through_apply_and_load_again(open_report, result, files, tmp_path):
    page = open_report(result)
    names = {3: "Zoë, naïve", 9: "NA", 20: '=B "cells"'}
    for number, text in names.items():
        name(page, [number], text)
    groups_in(page, tmp_path)
    text = (tmp_path / "groups.csv").read_bytes()
    assert text.startswith(b"\xef\xbb\xbfnode,group") and b"'=B" in text
    expected = result.groups.to_dict() | names
    assert result.predict(files[0], groups=tmp_path / "groups.csv").groups.to_dict() == expected

    (tmp_path / "wrong.csv").write_text("My groups\r\nNode;Group\r\n1;T\r\n99;B\r\n")
    for file, notice in (("wrong.csv", 'line 4, "99" is not a node'), ("groups.csv", "Loaded")):
        page.click("#restore")
        page.set_input_files("#file", tmp_path / file)
        page.wait_for_function("text => document.getElementById('notice').textContent.includes(text)", arg=notice)
    groups_in(page, tmp_path)
    assert (tmp_path / "groups.csv").read_bytes() == text


def test_a_box_adds_to_a_click_and_survives_letting_go_of_shift(open_report, study):
    page = open_report(study)
    centers = np.array(
        [
            [(box := node(page, n).bounding_box())["x"] + box["width"] / 2, box["y"] + box["height"] / 2]
            for n in range(1, 31)
        ]
    )
    tree = page.locator("#tree").bounding_box()
    cut = np.sort(centers[:, 0])[14:16].mean()
    node(page, centers[:, 0].argmax() + 1).click()
    view = page.get_attribute("#scene", "transform")
    page.keyboard.down("Shift")
    page.mouse.move(tree["x"] + 2, tree["y"] + 2)
    page.mouse.down()
    page.mouse.move(tree["x"] + 50, tree["y"] + 50)
    page.keyboard.up("Shift")
    page.mouse.move(cut, tree["y"] + tree["height"] - 2)
    page.mouse.up()
    assert selected(page) == sorted([*np.flatnonzero(centers[:, 0] < cut) + 1, centers[:, 0].argmax() + 1])
    assert page.get_attribute("#scene", "transform") == view


def test_zoom_follows_the_size_of_a_scroll(open_report, study):
    page = open_report(study)
    width = lambda: page.eval_on_selector("#scene", "scene => scene.getBoundingClientRect().width")  # noqa: E731
    full = width()
    scroll = "(tree, deltaY) => tree.dispatchEvent(new WheelEvent('wheel', {deltaY, clientX: 400, clientY: 400}))"
    for _ in range(30):
        page.eval_on_selector("#tree", scroll, 2)
    assert 0.85 * full < width() < 0.97 * full
    page.eval_on_selector("#tree", scroll, 100_000)
    assert width() == pytest.approx(full / 2, rel=0.02)


def test_the_keyboard_reaches_nodes_and_the_tooltip_follows_the_sample(open_report, study):
    page = open_report(study)
    page.focus("#export-png")
    for key in ("Tab", "Enter", "PageDown", "Space"):
        page.keyboard.press(key)
    assert selected(page) == [1, 2]
    page.keyboard.press(
        "ArrowRight" if study.model.positions[1, 0] < study.model.positions[:, 0].max() else "ArrowLeft"
    )
    assert not page.inner_text("#tooltip").startswith("Node 2,")

    page.focus("#sample")
    node(page, 1).hover()
    page.keyboard.press("ArrowDown")
    assert f"\n{study.counts.iloc[0, 0]:,} event" in page.inner_text("#tooltip")


def test_the_view_is_exported_with_its_title_scale_and_names(open_report, study, tmp_path):
    page = open_report(study)
    page.select_option("#marker", label="CD3")
    boxes = page.eval_on_selector_all("#names text", "all => all.map(name => name.getBoundingClientRect().toJSON())")
    for a, b in combinations(boxes, 2):
        assert (
            a["right"] < b["left"] or b["right"] < a["left"] or a["bottom"] < b["top"] + 2 or b["bottom"] < a["top"] + 2
        )
    texts = ElementTree.parse(saved(page, "#export-svg", tmp_path / "tree.svg")).iterfind(".//{*}text")
    texts = {"".join(text.itertext()) for text in texts}
    assert {"CD3, all samples", "median (arcsinh, cofactor 5)", *named_groups(study, study.grouping)} <= texts
    pixels = image.imread(saved(page, "#export-png", tmp_path / "tree.png"))
    assert (
        pixels.shape[1] > 2000 and pixels[..., 3].min() == 1 and 0.02 < (pixels[..., :3] < 0.9).any(axis=2).mean() < 0.5
    )


def names_in_tests(page):
    return {cells[0] for cells in rows(page, "test-table")}


def test_a_test_follows_a_rename_and_goes_with_a_change(open_report, typed):
    page = open_report(typed, [typed.compare("condition", reference="reference")])
    page.click("[data-shows=groups]")
    page.click("[aria-label='Rename CD4 T cells']")
    page.keyboard.type("Helpers\n")
    assert "Helpers" in names_in_tests(page) and "CD4 T cells" not in names_in_tests(page)
    assert "Helpers" in page.text_content("#names")

    page.select_option("#coloring", "abundanceTest")
    moved, *rest = typed.grouping.members["CD4 T cells"]
    name(page, [moved], "NK cells")
    assert set(typed.levels.index) - names_in_tests(page) == {"T cells", "CD4 T cells", "NK cells"}
    assert "Helpers" not in names_in_tests(page)
    assert node(page, rest[0]).get_attribute("fill") == "#c4c4c4"
    page.click("[data-shows=tests]")
    assert "gpucyto regroup" in page.inner_text("#tests-lost")
    page.click("[data-shows=overview]")
    assert "NK cells" not in page.inner_text("#findings") and "Helpers" in page.inner_text("#populations")


def test_the_raw_median_of_two_cells_is_the_tables(open_report):
    result = gc.fit_spade(pd.DataFrame({"CD3": [2.0, 760.0], "CD4": [1.0, 9.0]}), k=1, cofactor=5)
    page = open_report(result)
    node(page, 1).click()
    assert float(rows(page, "profile")[0][3]) == pytest.approx(381, rel=0.01)


def test_a_selection_is_neither_lost_nor_swallowed(open_report, study):
    page = open_report(study)
    name(page, [1, 2], "mine")
    node(page, 7).click(modifiers=["Shift"])
    page.click("#tree", position={"x": 5, "y": 60})
    assert selected(page) == [7]
    page.keyboard.press("PageDown")
    page.keyboard.press("Space")
    assert selected(page) == [7, 8]


def test_cells_are_drawn_with_their_cuts_and_back_returns(open_report, typed):
    page = open_report(typed)
    page.click("[data-shows=overview]")
    page.click("[aria-label='Below T cells']")
    assert not page.is_visible("#populations >> text=CD8 T cells")
    page.click("#unfold")
    page.click("#populations >> text=CD8 T cells")
    assert page.inner_text("#cells-title").endswith("among T cells")
    assert page.locator("#cells option:checked").all_text_contents()[:2] == ["CD8", "CD4"]
    assert page.locator("#cell-axes .cut").count() == 2
    script = """canvas => {
        const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
        const blue = [...Array(pixels.length / 4).keys()].filter(at => pixels[4 * at + 2] > pixels[4 * at] + 90);
        return blue.map(at => at % canvas.width / canvas.width);
    }"""
    cut = page.eval_on_selector("#cell-axes .cut", "cut => cut.getBBox().x / 360")
    assert np.mean(np.array(page.eval_on_selector("#dots", script)) > cut) > 0.9
    page.evaluate("history.back()")
    page.wait_for_selector("#overview", state="visible")


@pytest.mark.parametrize("width", [390, 1280])
def test_narrow_windows_hide_nothing(open_report, study, width):
    page = open_report(study, [study.compare("condition", reference="reference")])
    page.set_viewport_size({"width": width, "height": 800})
    fits = "each => each.scrollWidth <= each.clientWidth"
    assert page.locator("#tree").bounding_box()["width"] > 350
    assert page.eval_on_selector("html", fits) and page.eval_on_selector("#tests", fits)
    page.click("[data-shows=overview]")
    assert page.eval_on_selector("html", fits)
    assert width < 1000 or page.eval_on_selector_all(".scrolls", f"all => all.every({fits})")


def test_paper_gets_the_whole_tree_and_every_row(open_report, typed):
    page = open_report(typed)
    page.evaluate("""() => {
        dispatchEvent(new Event("beforeprint"));
        const rules = [...document.styleSheets[0].cssRules];
        rules.find(rule => rule.conditionText === "print").media.mediaText = "all";
    }""")
    page.set_viewport_size({"width": 700, "height": 1000})
    tree, scene = (
        page.eval_on_selector(each, "e => e.getBoundingClientRect().toJSON()") for each in ("#tree", "#nodes")
    )
    assert tree["left"] <= scene["left"] and scene["right"] <= tree["right"] <= 700
    assert page.locator("#populations tbody tr:visible").count() == len(typed.levels)
    assert page.eval_on_selector_all(".scrolls", "all => all.every(each => each.scrollHeight <= each.clientHeight + 1)")


def test_names_stay_text(open_report):
    names = ["</script>", "<img src=x onerror=alert(1)>", "<!--<script>x"]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=names)
    design = pd.DataFrame({"file": names, names[1]: names})
    page = open_report(
        gc.fit_spade(dict.fromkeys(names, table), markers=names, k=5, groups={1: names[1]}, design=design)
    )
    node(page, 1).click()
    assert (
        page.locator("#marker option").all_text_contents()
        == page.locator("#sample option").all_text_contents()[1:]
        == names
    )
    assert [cells[0] for cells in rows(page, "profile")] == names
    assert page.locator("img").count() == 0
