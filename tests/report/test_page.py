"""report.html in Chromium and Firefox."""

import base64
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import image

import gpucyto as gc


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
        batch.samples, markers=gc.datasets.LINEAGE, k=30, design=batch.design, gate="DNA1 > 200", out=out
    )


def test_the_overview(open_report, study):
    page = open_report(study)
    page.click("[data-shows=overview]")
    assert page.inner_text("h1") == "my run"
    assert "DNA1 > 200" in page.inner_text("#applied")
    first = rows(page, "samples")[0]
    assert first[0] == "donor1_reference" and "dim" in first[1]
    largest = study.populations.nlargest(1, "events").reset_index().iloc[0]
    shown = rows(page, "populations")[0]
    assert (shown[0], *shown[-3:]) == (
        largest.group,
        f"{largest.events:,}",
        f"{largest.percent:.3g}%",
        f"{largest.stability:.2f}",
    )
    page.click("#populations tbody button")
    assert selected(page) == study.groups.index[study.groups == largest.group].tolist()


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
    assert selected(page) == study.groups.index[study.groups == top.group].tolist()
    assert page.text_content("#title").startswith("pS6: stimulated against reference")
    page.click("[data-shows=details]")
    assert page.locator("#abundance path").count() == 4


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


def test_a_box_replaces_a_click_and_survives_letting_go_of_shift(open_report, study):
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
    assert selected(page) == (np.flatnonzero(centers[:, 0] < cut) + 1).tolist()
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
    boxes = page.eval_on_selector_all("#names text", "all => all.map(name => name.getBoundingClientRect().toJSON())")
    for a, b in combinations(boxes, 2):
        assert (
            a["right"] < b["left"] or b["right"] < a["left"] or a["bottom"] < b["top"] + 2 or b["bottom"] < a["top"] + 2
        )
    texts = ElementTree.parse(saved(page, "#export-svg", tmp_path / "tree.svg")).iterfind(".//{*}text")
    texts = {"".join(text.itertext()) for text in texts}
    assert {"CD3, all samples", "median (arcsinh, cofactor 5)", *study.groups} <= texts
    pixels = image.imread(saved(page, "#export-png", tmp_path / "tree.png"))
    assert (
        pixels.shape[1] > 2000 and pixels[..., 3].min() == 1 and 0.02 < (pixels[..., :3] < 0.9).any(axis=2).mean() < 0.5
    )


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
