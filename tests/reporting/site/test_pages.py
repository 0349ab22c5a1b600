"""Every bundled page: its links, and how it fits a phone and a sheet of A4_WIDTH."""

import re
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
from playwright.sync_api import expect

from deatlas.studies.registry import MENU_TITLES
from deatlas.studies.site import write_site
from deatlas.utils.filesystem import BUNDLE_DIRECTORY, DATA_DIRECTORY

PAGES = ["index.html", "atlas.html", *(f"{study}/report.html" for study in MENU_TITLES)]
# In CSS pixels, within margins of 15 mm.
A4_WIDTH = 680


@pytest.mark.slow
@pytest.mark.parametrize("address", PAGES)
def test_a_page_links_to_all_others_and_fits_a_phone_and_paper(visit, address):
    page = visit(address, width=360)
    links = page.locator("a").evaluate_all("links => links.map(link => link.href)")
    files = {Path(url2pathname(urlparse(link).path)) for link in links}
    assert all(map(Path.is_file, files))
    assert files >= {BUNDLE_DIRECTORY / "figures" / other for other in PAGES}

    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    for verdict in page.locator(".verdict").evaluate_all(
        "all => all.map(each => each.getBoundingClientRect().right)"
    ):
        assert verdict <= 360
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.set_viewport_size({"width": A4_WIDTH, "height": 900})
    page.emulate_media(media="print")
    # Plotly resizes its maps asynchronously.
    page.wait_for_function(f"document.documentElement.scrollWidth === {A4_WIDTH}")


@pytest.mark.slow
@pytest.mark.parametrize("study", ["taxonomy", "aede", "apwgnn"])
def test_a_report_opens_with_its_answer_and_explains_each_failure(visit, study):
    page = visit(f"{study}/report.html")
    expect(page.locator(".answer")).to_be_in_viewport()
    failures = page.locator(".claims > li:has(.not-reproduced)").all()
    assert failures
    for claim in failures:
        labels = claim.locator("dt").all_text_contents()
        assert {"In the paper", "By how much", "Likely cause"} <= set(labels)


def test_no_table_hides_an_interval_in_text():
    for path in BUNDLE_DIRECTORY.glob("figures/*/tables/*.csv"):
        if not path.name.startswith("claims"):
            assert not re.search(r"\[[-+\d.%]+, [-+\d.%]+\]", path.read_text("utf-8")), path


def test_the_bundled_atlas_is_drawn_from_the_bundled_data(tmp_path):
    write_site(DATA_DIRECTORY, tmp_path, MENU_TITLES)
    for path in tmp_path.glob("atlas/cells-*.js"):
        assert path.read_bytes() == (BUNDLE_DIRECTORY / "figures/atlas" / path.name).read_bytes()
    script = "atlas/atlas.js"
    assert (tmp_path / script).read_bytes() == (BUNDLE_DIRECTORY / "figures" / script).read_bytes()
