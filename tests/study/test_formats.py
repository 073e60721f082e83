"""Users' text stays text, and numbers stay numbers, in every form of a table or plot."""

import csv
from xml.etree import ElementTree

import pytest

from gub_pipeline.study.report import plots
from gub_pipeline.study.report.formats import Number, PValue, Table, as_csv, as_latex, as_markdown


def table_of(text):
    return Table("title", ["name", "gain"], [[text, Number(-0.25, spread=0.5, best=True)]])


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+A1", "@sum(A1)", "\t=1+1", " =1"])
def test_a_spreadsheet_gets_no_formula_and_plain_numbers(text):
    header, row = csv.reader(as_csv(table_of(text)).lstrip("\ufeff").splitlines())
    assert header == ["name", "gain", "gain ci95"]
    assert row == ["'" + text.replace("\t", " "), "-0.25", "0.5"]


def test_markdown_gets_no_markup_and_no_new_cell():
    row = as_markdown(table_of("<b>a|b\n*[c](d)*")).splitlines()[-1]
    assert row == r"| \<b\>a\|b \*\[c\](d)\* | **-0.250 ± 0.500** |"


def test_a_tiny_p_is_shown_as_a_bound_and_exported_whole():
    table = Table("title", ["name", "p"], [["a", PValue(1e-9)], ["b", PValue(0.25)]])
    cells = [row.split("|")[2].strip() for row in as_markdown(table).splitlines()[-2:]]
    assert cells == [r"\< 0.001", "0.250"]
    assert as_csv(table).split()[1:] == ["a,1e-09", "b,0.25"]


def test_latex_gets_no_command():
    text = as_latex(table_of(r"[\input{x}] & 5%_$"))
    assert r"{[}\textbackslash{}input\{x\}{]} \& 5\%\_\$ & \textbf{-0.250 $\pm$ 0.500} \\" in text


@pytest.mark.filterwarnings("error")
def test_a_plot_shows_a_name_as_it_is():
    name, figures = r"$\frac{$ <b> 購入", {"ndcg_at_10": 0.5, "ndcg_at_10_ci95": 0.1}
    own = {"full": figures, "sampled": figures, "curves": [], "validation": {}}
    own |= {"activity": {"1": 0.5}, "popularity": {"1": 0.5}}
    results = {"models": {name: own}, "by_validation": [name], "best": name, "synthetic": True}
    for svg in plots.plots_of(results | {"groups": {}}).values():
        assert {name, "synthetic data"} <= set(ElementTree.fromstring(svg).itertext())
