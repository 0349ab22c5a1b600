"""The interactive atlas, used as a reader would."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import deatlas
from deatlas.results.atlas import METHOD_NAMES, SUITE_NAMES, summarize_cells
from deatlas.results.table_io import write_settings, write_tables
from deatlas.studies.registry import MENU_TITLES
from deatlas.studies.site import write_site

pytestmark = pytest.mark.slow


def download_file(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path()


@pytest.mark.parametrize(("suite", "method"), list(product(SUITE_NAMES, METHOD_NAMES)))
def test_each_map_is_drawn_from_the_bundled_atlas(visit, suite, method):
    name, dim = ("bbob-f8", 5) if suite == "bbob" else ("levy", 32)
    page = visit(f"atlas.html#suite={suite}&method={method}&function={name}&dim={dim}")
    bundled = deatlas.atlas(suite, method).sel(function=name, dim=dim)
    # What Plotly laid out: a row for each value of the second axis.
    drawn = page.locator(".plot").first.evaluate("plot => plot.calcdata[0][0].z")
    success = bundled["success"].values
    assert np.transpose(drawn) == pytest.approx(success.reshape(*success.shape[:2], -1)[..., 0])
    saved = pd.read_csv(download_file(page, page.get_by_role("button", name="Download as CSV")))
    for column in ("converged", "wilson_low", "mean_best"):
        actual = saved.sort_values(list(bundled.sizes))[column]
        assert actual.tolist() == pytest.approx(bundled[column].values.ravel().tolist(), rel=1e-4)


def test_a_comparison_is_made_by_keyboard_and_has_its_own_url(visit):
    page = visit("atlas.html#function=sphere&dim=16")
    page.get_by_role("searchbox").fill("eggh")
    for key in ("Tab", "Tab", "Tab", "Space"):
        page.keyboard.press(key)
    expect(page.locator(".plot")).to_have_count(2)
    expect(page.get_by_role("checkbox", name="eggholder")).to_be_focused()
    page.get_by_role("checkbox", name="PSO").press("Space")
    expect(page.locator(".plot")).to_have_count(4)
    page.get_by_role("combobox", name="Score").select_option("ert")
    expect(page.locator("#terms")).to_contain_text("evaluations for each success")
    reloaded_page = visit(f"atlas.html#{page.url.partition('#')[2]}")
    labels = [plot.get_attribute("aria-label") for plot in reloaded_page.locator(".plot").all()]
    assert labels == [
        f"Expected running time on {name}: {method}, D = 16"
        for name, method in product(("sphere", "eggholder"), ("DE", "PSO"))
    ]
    page.go_back()
    expect(page.get_by_role("combobox", name="Score")).to_have_value("success")


def test_a_function_comes_with_its_definition_its_footnotes_and_its_numbers(visit):
    page = visit("atlas.html#function=rosenbrock&function=eggholder&dim=16")
    rosenbrock, eggholder = page.locator("#view section").all()
    for text in ("separate tiles", "a random start can already count", "100 * (x2 - x1 ** 2)"):
        expect(rosenbrock).to_contain_text(text)
    expect(eggholder).to_contain_text("a low dimension may well be solved")
    eggholder.get_by_text("Numbers and downloads").click()
    expect(eggholder.get_by_role("cell", name="200 of 200").first).to_be_visible()
    image_path = download_file(page, eggholder.get_by_role("button", name="PNG"))
    assert image_path.read_bytes().startswith(b"\x89PNG")


def test_a_malformed_url_shows_the_defaults(visit):
    page = visit("atlas.html#suite=constructor&method=%&function=toString&dim=7&score=area")
    expect(page.locator(".plot")).to_have_count(6)


@pytest.mark.parametrize("axes", [{}, {"<b>": [1, 2]}])
def test_a_users_sweep_is_shown_and_its_text_stays_text(visit, tmp_path, axes):
    name = "=</script><b>f"
    runs = pd.DataFrame({"function": name, "dim": 2, **axes, "seed": [0, 1]})
    runs = runs.assign(best=[0, np.inf], evaluations=9, evaluations_to_threshold=[9, 0])
    text = dict.fromkeys(("function", "family", "title", "meaning", "code", "source"), name)
    (directory := tmp_path / "custom").mkdir()
    write_tables(
        directory, {"cells": summarize_cells(runs, list(axes)), "formulas": pd.DataFrame([text])}
    )
    write_settings(
        directory, {"method": name, "settings": {"budget": 9, "threshold": 0.01, **axes}}
    )
    write_site(tmp_path, tmp_path, MENU_TITLES)
    for address in ("index.html", "atlas.html#score=mean_best", "atlas.html"):
        page = visit(address, site=tmp_path)
        expect(page.locator("main")).to_contain_text(name)
        expect(page.locator("b")).to_have_count(0)
    expect(page.locator(".plot image")).to_have_count(1)
    saved = download_file(page, page.get_by_role("button", name="Download as CSV")).read_text()
    assert json.dumps(f"'{name}") in saved
