"""The style that all figures share, and how they are saved as PNG and PDF."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from matplotlib import rcsetup, style
from matplotlib.figure import Figure

from deatlas.utils.errors import DeatlasError
from deatlas.utils.filesystem import stage_output_file

# In inches: the text block of an A4 page, so that type is printed at its nominal size.
PAGE_WIDTH = 7.0
DPI = 200

# Okabe and Ito's palette for colour-blind readers. Pair each colour with a marker or a dash.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#777777")
MARKERS = ("o", "^", "s", "D", "v", "P", "X", "*")
DASHES = ("-", "--", "-.", ":", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 2)), (0, (6, 3)))
GRAY = COLORS[-1]

_STYLE = {
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.titlesize": 9,
    "figure.labelsize": 8,
    "legend.fontsize": 7,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.prop_cycle": rcsetup.cycler(color=COLORS),
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "legend.frameon": False,
    "image.cmap": "viridis",
    # Publishers reject the default, Type 3.
    "pdf.fonttype": 42,
}


def apply_style() -> AbstractContextManager[None]:
    """Return a context in which the shared style replaces the user's matplotlib settings."""
    return style.context(_STYLE, after_reset=True)


@contextmanager
def create_report_figure(
    directory: Path, name: str, height: float, *, width: float = PAGE_WIDTH, layout: bool = True
) -> Iterator[Figure]:
    """Yield a figure, and on exit save it in `directory` as `name`.png and `name`.pdf.

    `height` and `width` are in inches. The files are reproducible byte for byte. With many axes,
    it is several times faster to position them manually, with `layout=False`.
    """
    with apply_style():
        figure = Figure((width, height), dpi=DPI, layout="constrained" if layout else None)
        yield figure
        directory.mkdir(parents=True, exist_ok=True)
        figure.savefig(directory / f"{name}.png", metadata={"Software": None})
        figure.set_layout_engine(None)
        pdf_metadata = {"CreationDate": None, "Creator": None, "Producer": None}
        figure.savefig(directory / f"{name}.pdf", metadata=pdf_metadata)


def save_figure(figure: Figure, path: str | Path) -> None:
    """Write `figure` to the user's `path` atomically, in the format of its suffix, or as PNG."""
    path, formats = Path(path), figure.canvas.get_supported_filetypes()
    if not path.suffix:
        path = path.with_suffix(".png")
    if (file_format := path.suffix[1:].lower()) not in formats:
        raise DeatlasError(f"cannot write {path}: its suffix must be one of {', '.join(formats)}")
    with stage_output_file(path) as temporary_path:
        figure.savefig(temporary_path, format=file_format)


def escape_mathtext(text: str) -> str:
    """Escape the dollar signs in `text`, which matplotlib would parse as mathematics."""
    return text.replace("$", r"\$")
