"""Figures, tables, verdicts and the page that all studies share."""

import base64
import re
import time

import numpy as np
import pandas as pd
import pytest

from deatlas.reporting.claims import (
    Assessment,
    ClaimList,
    JudgedClaim,
    Verdict,
    format_verdict_counts,
    judge_interval,
)
from deatlas.reporting.figures import create_report_figure, escape_mathtext
from deatlas.reporting.page import Image, Page, Paper, Section, write_page
from deatlas.reporting.tables import Interval, Table

SPECIAL_CHARACTERS = r"=<b>$\no_such$ & 5%"


def draw_line_figure(directory):
    with create_report_figure(directory, "line", 1, width=2) as figure:
        axes = figure.subplots()
        axes.plot([0, 1])
        axes.set_title(escape_mathtext(SPECIAL_CHARACTERS))
    return [(directory / f"line.{suffix}").read_bytes() for suffix in ("png", "pdf")]


def test_a_figure_has_the_same_bytes_a_second_later(tmp_path):
    png, pdf = draw_line_figure(tmp_path / "first")
    time.sleep(1)
    assert draw_line_figure(tmp_path / "second") == [png, pdf]
    assert png.startswith(b"\x89PNG")
    assert b"/Type3" not in pdf


def test_a_table_prints_rounded_and_saves_every_digit(tmp_path):
    frame = pd.DataFrame(
        {"n": [12345, 2], "share": [1 / 3, np.nan], "time": [np.inf, 1 / 7], "won": [True, False]}
    )
    table = Table("t", "A table.", frame, {"share": ".0%"})
    table.save(tmp_path)
    assert table.rows == [["12345", "33%", "∞", "yes"], ["2", "n/a", "0.143", "no"]]
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "t.csv"), frame)
    assert r"12345 & 33\% & $\infty$ & yes \\" in (tmp_path / "t.tex").read_text("utf-8")


def test_an_interval_is_one_cell_on_the_page_and_three_columns_in_the_file(tmp_path):
    gains = [Interval(0.25, -0.0001, 0.5, "+.0%"), Interval(1, np.nan, np.nan, ".1f")]
    table = Table("t", "", pd.DataFrame({"Gain": gains}))
    table.save(tmp_path)
    assert table.rows == [["+25% [+0%, +50%]"], ["1.0"]]
    saved = pd.read_csv(tmp_path / "t.csv").iloc[0].to_dict()
    assert saved == {"Gain": 0.25, "Gain, low": -0.0001, "Gain, high": 0.5}


def test_text_stays_text_in_spreadsheets_and_latex(tmp_path):
    Table("t", "", pd.DataFrame({"name": [SPECIAL_CHARACTERS, "-A1", "-0.06", "+", "="]})).save(
        tmp_path
    )
    assert list(pd.read_csv(tmp_path / "t.csv").name) == [
        f"'{SPECIAL_CHARACTERS}",
        "'-A1",
        "-0.06",
        "+",
        "=",
    ]
    escaped = r"=$<$b$>$\$\textbackslash{}no\_\allowbreak{}such\$ \& 5\%"
    assert escaped in (tmp_path / "t.tex").read_text()


@pytest.mark.parametrize(
    ("interval", "verdict"),
    [
        ((0.7, 0.8), "reproduced"),
        ((0.5, 0.69), "not reproduced"),
        ((0.6, 0.8), "inconclusive"),
        ((np.nan, np.nan), "inconclusive"),
    ],
)
def test_a_verdict_needs_the_whole_interval(interval, verdict):
    assert judge_interval(interval, (0.7, 1)) == verdict


def test_the_page_embeds_its_images_and_escapes_all_text(tmp_path):
    png, _ = draw_line_figure(tmp_path)
    assessment = Assessment(
        Verdict.NOT_REPRODUCED, "2", SPECIAL_CHARACTERS, "1", SPECIAL_CHARACTERS
    )
    claims = [JudgedClaim(SPECIAL_CHARACTERS, SPECIAL_CHARACTERS, "Equal", assessment)]
    folded = Section(
        SPECIAL_CHARACTERS, [SPECIAL_CHARACTERS, Image(tmp_path / "line.png", SPECIAL_CHARACTERS)]
    )
    sections = [Section(SPECIAL_CHARACTERS, [ClaimList(claims), folded])]
    paper = Paper(SPECIAL_CHARACTERS, SPECIAL_CHARACTERS, SPECIAL_CHARACTERS, "ru")
    write_page(
        tmp_path / "aede",
        Page(
            SPECIAL_CHARACTERS,
            paper,
            SPECIAL_CHARACTERS,
            SPECIAL_CHARACTERS,
            [format_verdict_counts(claims)],
            sections,
        ),
    )
    page = (tmp_path / "aede/report.html").read_text("utf-8")
    assert "<b>" not in page
    assert page.index("0 reproduced, 1 not reproduced") < page.index('"verdict not-reproduced"')
    assert base64.b64decode(re.search(r'src="data:image/png;base64,(.*?)"', page)[1]) == png
