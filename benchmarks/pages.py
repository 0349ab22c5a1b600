"""Seconds until a bundled page is fully drawn, from its file and with no cache: median of five.

uv run python benchmarks/pages.py
"""

import shutil
import time
from statistics import median

from playwright.sync_api import sync_playwright

from deatlas.utils.filesystem import BUNDLE_DIRECTORY

FOUR_OPTIMIZERS = "suite=bbob&method=de&method=pso&method=l-shade&method=cma-es"
PAGES = ("index.html", "atlas.html", f"atlas.html#{FOUR_OPTIMIZERS}&dim=10", "taxonomy/report.html")


def time_page_load(browser, url):
    with browser.new_page() as page:
        start_time = time.perf_counter()
        page.goto(f"{(BUNDLE_DIRECTORY / 'figures').as_uri()}/{url}")
        if url.startswith("atlas"):
            page.wait_for_function("document.querySelector('#view').ariaBusy === 'false'")
        return time.perf_counter() - start_time


if __name__ == "__main__":
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for address in PAGES:
            print(f"{median(time_page_load(browser, address) for _ in range(5)):5.2f} s  {address}")
