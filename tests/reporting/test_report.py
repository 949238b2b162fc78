"""The report says what the study found, in one file in which names stay text."""

import base64
import html
import re
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxest as je
from jaxest.reporting.sentences import conclusions
from jaxest.studies.outcomes import Yardstick
from tests.reporting.reading import ODD, REPLICATES, estimates, with_estimates, words


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


@pytest.fixture(scope="module")
def page(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    with plt.rc_context({"text.usetex": True, "backend": "agg"}):
        settings, figures = dict(plt.rcParams), plt.get_fignums()
        path = je.report(study, folder / "report.html", title="<i>A</i> & {{ B }}")
        assert (dict(plt.rcParams), plt.get_fignums()) == (settings, figures)
    assert list(folder.iterdir()) == [path]
    return path.read_text()


def test_the_parts_come_in_order_and_nothing_is_loaded(page):
    parts = re.findall(r'<h2 id="(\w+)"', page)
    assert parts == ["verdicts", "plots", "tables", "failures", "reproduce"]
    addresses = re.findall(r'(?:src|href)="([^"]*)', page)
    assert all(address.startswith(("data:", "#")) for address in addresses)


def test_names_stay_text_in_the_page_and_its_images(page):
    assert not re.search("<script|<i>|<b>refused", page)
    for text in (ODD, "<i>A</i> & {{ B }}", "<b>refused</b>"):
        assert text in text_of(page)
    images = [base64.b64decode(image) for image in re.findall(r'base64,([^"]*)', page)]
    assert not any(b"<script" in image for image in images)
    assert any(f"mu by {ODD}" in words(image) for image in images)


def test_exceptions_count_as_failures(study, page):
    lost = np.isnan(estimates(study, ODD, "mu")).sum()
    assert f"{ODD} failed in {lost:,} of {4 * REPLICATES:,} replicates" in text_of(page)
    assert re.search(
        rf"{re.escape(ODD)} failed The estimator [^.]*\. if finite {lost:,}", text_of(page)
    )


def test_it_gives_what_reproduces_the_study(page):
    text = text_of(page.partition('id="reproduce"')[2])
    for fact in ("Sample sizes 5, 20", "Replicates 400", "Seed 0", "0 1.0 1.0 1 1.0 4.0", "jax "):
        assert fact in text
    assert f"jaxest {je.__version__}" in text


def sentences(study):
    return next(one.sentences for one in conclusions(study) if one.subject == "For mu, n")


def test_verdicts_become_sentences(study):
    random = np.random.default_rng(0)
    good = with_estimates(study, 1.96 / np.sqrt(5), mu=random.normal(1, 1 / np.sqrt(5), 20_000))
    assert sentences(good) == (
        "is unbiased in the limit, normal and efficient. It may or may not be consistent. "
        "Its intervals cover as they should."
    )
    bad = with_estimates(study, mu=random.exponential(size=20_000))
    assert "It is not normal and not efficient." in sentences(bad)
    assert "Its intervals do not cover as they should." in sentences(bad)


def test_figures_that_could_mislead_are_explained(study):
    narrow, halves = np.linspace(0.9, 1.1, 300), np.where(np.arange(300) < 123, 1.0, np.nan)
    summary = with_estimates(study, halves, mu=narrow).summary()
    assert "with_interval" in summary.tables[0].header
    assert 123 in summary.tables[0].rows[0]
    assert "holds only for unbiased estimators" in summary


def test_a_study_of_one_cell_with_no_bound_says_so(study, tmp_path, ax):
    (cell,) = with_estimates(study, mu=np.linspace(0, 2, 200)).cells
    blank = je.Matrix(np.full_like(cell.bound.values, np.nan), cell.bound.names)
    yardstick = Yardstick(cell.yardstick.true, blank, "the support moves.")
    alone = replace(cell.protocol, estimators={"n": "by_n"})
    study = replace(study, cells=(replace(cell, yardstick=yardstick, protocol=alone),))
    text = text_of(je.report(study, tmp_path / "report.html").read_text())
    assert "There is no bound to judge its efficiency by." in text
    assert "the support moves" in text
    assert "No Cramér-Rao bound: the support moves" in je.plot.mse(study, ax=ax).texts[0].get_text()
    assert not [one for one in ax.get_children() if one.get_gid() == "bound"]


def test_a_path_that_cannot_be_written_is_explained(study, tmp_path):
    with pytest.raises(IsADirectoryError, match="is a folder"):
        je.report(study, tmp_path)
    with pytest.raises(FileNotFoundError, match="no folder"):
        je.report(study, tmp_path / "absent" / "report.html")
