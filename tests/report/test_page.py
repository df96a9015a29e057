"""report.html in headless Chromium."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import gpucyto as gc
from gpucyto.io.design import read_groups

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="needs Chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def open_report(browser, tmp_path):
    page, errors, requests = browser.new_page(offline=True), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))

    def open_report(result):
        gc.write_report(result, tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield open_report
    page.close()
    assert (errors, requests) == ([], [(tmp_path / "report.html").as_uri()])


def node(page, number):
    return page.locator(f'circle[data-node="{number}"]')


def test_the_fold_change_lights_up_b_cells(open_report, batch, result):
    page = open_report(result)
    page.select_option("#marker", label="pS6")
    page.select_option("#statistic", "fold")
    fills = page.eval_on_selector_all("circle", "all => all.map(circle => circle.getAttribute('fill'))")
    is_deep_red = np.array([int(fill[3:5], 16) < 110 and fill[1:3] > fill[5:] for fill in fills])
    shares = result.population_shares(batch.populations)["B"]
    assert is_deep_red[shares > 0.8].all()
    assert is_deep_red[shares < 0.2].mean() < 0.1
    page.select_option("#sample", label="donor1_reference")
    assert page.inner_text("#notice") == "This sample has no reference."


def test_hover_profile_zoom_and_diagnostics(open_report, result):
    page, row = open_report(result), result.nodes.set_index(["sample", "node"]).loc["donor2_stimulated", 1]
    page.select_option("#sample", label="donor2_stimulated")
    node(page, 1).hover()
    assert (
        f"{row['count']:,.0f} events ({row['percent']:.2f}%)\nCD3 median: {row['median_CD3']:.2f}"
        in page.inner_text("#tooltip")
    )
    node(page, 1).click()
    assert f"pS6\t{row['median_pS6']:.2f}" in page.inner_text("#profile")
    width = node(page, 1).bounding_box()["width"]
    page.mouse.wheel(0, -100)
    page.wait_for_timeout(200)
    assert node(page, 1).bounding_box()["width"] == pytest.approx(1.2 * width, rel=0.02)
    first = result.diagnostics.iloc[0]
    assert f"donor1_reference\t3,000\t{first['far_percent']:.2f}\t\t{first['kept']}" in page.inner_text("#diagnostics")
    assert "k\t40" in page.inner_text("#settings")


def test_named_groups_download_as_a_table_that_loads(open_report, files, tmp_path):
    page = open_report(gc.fit_spade(files, k=12))
    tree = page.locator("#tree").bounding_box()
    page.keyboard.down("Shift")
    page.mouse.move(tree["x"] + 1, tree["y"] + 1)
    page.mouse.down()
    page.mouse.move(tree["x"] + tree["width"] - 1, tree["y"] + tree["height"] - 1)
    page.mouse.up()
    page.keyboard.up("Shift")
    page.fill("#group-name", "rest")
    page.click("#add-group")
    node(page, 2).click()
    node(page, 5).click(modifiers=["Shift"])
    page.fill("#group-name", '=B, "naive"')
    page.click("#add-group")
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as(tmp_path / "groups.csv")
    assert "'=B" in (tmp_path / "groups.csv").read_text()
    assert read_groups(tmp_path / "groups.csv", 12).to_dict() == {
        n: '=B, "naive"' if n in (2, 5) else "rest" for n in range(1, 13)
    }


def test_names_stay_text(open_report):
    names = ["</script>", "<img src=x onerror=alert(1)>", "<!--<script>x"]
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=names)
    page = open_report(gc.fit_spade(dict.fromkeys(names, table), markers=names, k=5, groups={1: names[1]}))
    node(page, 1).click()
    assert (
        page.locator("#marker option").all_inner_texts()
        == page.locator("#sample option").all_inner_texts()[1:]
        == names
    )
    assert page.locator("#profile th").all_inner_texts() == names
    assert page.locator("img").count() == 0
