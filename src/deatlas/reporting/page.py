"""A study's page: its paper, its question and the answer first, then text, figures and tables."""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image as Bitmap

from deatlas.reporting.claims import ClaimList, Verdict
from deatlas.reporting.tables import Table
from deatlas.results.table_io import write_tables
from deatlas.utils.filesystem import write_atomically

TEMPLATE_DIRECTORY = Path(__file__).with_name("site")


@dataclass(frozen=True)
class Image:
    path: Path
    """A PNG file in figures/, which the page embeds."""
    caption: str

    @property
    def size(self) -> tuple[int, int]:
        with Bitmap.open(self.path) as bitmap:
            return bitmap.size

    @property
    def data_url(self) -> str:
        return encode_data_url(self.path.read_bytes())


@dataclass(frozen=True)
class Link:
    text: str
    url: str


@dataclass(frozen=True)
class Section:
    """A heading over its blocks. A section inside another starts collapsed."""

    title: str
    blocks: Sequence[Block]


type Block = str | Link | Image | Table | ClaimList | Section


@dataclass(frozen=True)
class Paper:
    citation: str
    limitations: str
    """The parts of the paper that were unavailable or could not be confirmed."""
    original_title: str = ""
    language: str = ""
    """The language code of `original_title`."""


@dataclass(frozen=True)
class Page:
    question: str
    paper: Paper
    answer: str
    scope: str
    """What was run, and the terms that the page uses."""
    findings: Sequence[str]
    sections: Sequence[Section]


def encode_data_url(png: bytes) -> str:
    """Return `png` as a base64 `data:` URL."""
    return "data:image/png;base64," + b64encode(png).decode()


def render_page(
    path: Path, site: Path, menu_titles: Mapping[str, str] | None, **values: object
) -> None:
    """Render the Jinja template named like `path` with `values`, and write it to `path`.

    The page has the `site`'s menu, unless `menu_titles` is None.
    """
    environment = Environment(
        loader=FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    links = {}
    if menu_titles is not None:
        links = {"index.html": "deatlas", "atlas.html": "Atlas"}
        links |= {f"{study}/report.html": title for study, title in menu_titles.items()}
    current_url = path.relative_to(site).as_posix()
    root_url = "" if path.parent == site else "../"
    template = environment.get_template(path.name)
    html = template.render(links=links, current_url=current_url, root_url=root_url, **values)
    write_atomically(path, html.encode())


def write_page(directory: Path, page: Page, menu_titles: Mapping[str, str] | None = None) -> None:
    """Write `page` to `directory`, as report.html and tables/.

    `menu_titles` has the studies that the menu may link to. Without it the page has no menu.
    """
    site, path = directory.parent, directory / "report.html"
    # figures/ is drawn with every study, and a user's run has only some.
    linked_titles = {
        study: title
        for study, title in (menu_titles or {}).items()
        if site.name == "figures" or study == directory.name or (site / study / path.name).exists()
    }
    menu = None if menu_titles is None else linked_titles
    render_page(path, site, menu, title=page.question, page=page, verdicts=list(Verdict))
    for table in _iterate_tables(page.sections):
        table.save(directory / "tables")
    answer = pd.DataFrame({"question": [page.question], "answer": page.answer})
    write_tables(directory / "tables", {"answer": answer})


def _iterate_tables(blocks: Sequence[Block]) -> Iterator[Table]:
    """Yield the tables in `blocks`, including those of claims and of nested sections."""
    for block in blocks:
        match block:
            case Table():
                yield block
            case ClaimList():
                yield block.table
            case Section():
                yield from _iterate_tables(block.blocks)
