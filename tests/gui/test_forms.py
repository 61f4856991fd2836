"""Forms: units, bad values, folds, files, and the search for an experiment."""

from pathlib import Path
from typing import Annotated, Literal

import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QLabel, QPlainTextEdit, QToolButton

import labctl
from labctl.engine import experiment_names
from labctl.gui.forms import Form
from labctl.gui.tables import ValueList


class Fields(labctl.Experiment):
    vac: labctl.Volts = 0.5
    smooth: bool | None = None
    binary: bool = True
    mode: Literal["up", "down"] = "up"
    biases: tuple[float, ...] = (1.0, 2.5)
    folds: Annotated[int, labctl.Advanced] = 10


@pytest.fixture
def form(qtbot):
    qtbot.addWidget(form := Form(Fields.specs()))
    form.show()
    return form


def test_only_what_was_changed_is_given(form, hands):
    assert form.values() == {}
    assert (form.editors["vac"].text(), form.editors["biases"].text()) == ("500 mV", "1, 2.5")
    for name, value in {"vac": "20 mV", "smooth": "no", "binary": False, "mode": "down"}.items():
        hands.type(form.editors[name], value)
    assert Fields(**form.values()) == Fields(vac=0.02, smooth=False, binary=False, mode="down")


def test_a_fold_hides_neither_a_change_nor_a_mistake(form):
    assert form.editors["folds"].isHidden()
    form.fill({"folds": 3})
    assert form.fold.text().endswith("Advanced, 1 changed")
    assert form.mark({"folds": "is <b>bad", "other": "too"}) == {"other": "too"}
    assert form.editors["folds"].isVisible()
    assert form.error_labels["folds"].textFormat() == Qt.TextFormat.PlainText


@pytest.mark.parametrize(
    ("typed", "reason"),
    [("7 V", "drive limit of 5 V"), ("5 mbar", "cannot be converted"), ("1,500", "comma")],
)
def test_a_bad_value_is_marked_at_once_and_nothing_starts(user, typed, reason):
    user.fill("sweep", vac=typed)
    form = user.launcher.form
    assert reason in form.error_labels["vac"].text()
    assert user.start() is None
    assert reason in user.error()
    assert form.editors["vac"].text() == typed
    user.enter(vac="1 V")
    assert form.error_labels["vac"].isHidden()


def test_a_typo_in_one_field_does_not_hide_a_limit_in_another(user):
    user.fill("sweep", points="many", vdc="99 V")
    error_labels = user.launcher.form.error_labels
    assert [name for name in error_labels if error_labels[name].isVisible()] == ["points", "vdc"]


def test_a_plan_that_would_pull_in_is_refused_before_start(user):
    user.fill("sweep", vac="4 V", start="189 kHz", stop="193 kHz", points=81)
    user.until(lambda: not user.launcher.run_preview.busy)
    assert "largest safe drive" in user.launcher.form.error_labels["vac"].text()
    assert not user.launcher.run_preview.figures["peak voltage"].isVisible()


def test_a_file_is_chosen_or_dropped_into_its_field(user):
    for name in ("a.csv", "b.csv"):
        Path(name).write_text("1,2")
    user.fill("fit-sweep")
    field = user.launcher.form.editors["file"]
    user.click(field.findChild(QToolButton))
    user.name_file(Path("a.csv").absolute())
    assert Path(field.get()) == Path("a.csv").absolute()
    user.drop(field, Path("b.csv"))
    assert Path(field.get()) == Path("b.csv").absolute()


def test_experiments_are_grouped_and_found_by_their_summaries(user):
    catalogue = user.launcher.catalogue

    def rows():
        return [catalogue.list.item(n).text() for n in range(catalogue.list.count())]

    user.press("Ctrl+K")
    user.settle()
    assert sorted(text for text in rows() if not text.isupper()) == experiment_names()
    user.type(catalogue.search, "gas damping")
    assert rows() == ["RESONATORS", "q-vs-pressure"]
    user.type(catalogue.search, "fit-sweep")
    assert rows() == ["FIT A FILE", "fit-sweep"]
    user.type(catalogue.search, "sweep")
    QTest.keyClick(catalogue.search, Qt.Key.Key_Return)
    assert user.launcher.name == "sweep"


def test_long_results_scroll_and_do_not_widen_their_panel(qtbot):
    qtbot.addWidget(values := ValueList())
    texts = {"q": "1500", "verdict": "trusted\n" * 100_000, "file": "x" * 300, "best": "a: 1\nb: 2"}
    values.show_texts(texts)
    assert [type(each) for each in values.shown.values()] == [QLabel, *[QPlainTextEdit] * 2, QLabel]
    assert values.shown["verdict"].toPlainText().endswith("The run file has the rest.")
    assert values.minimumSizeHint().width() < 250
    assert values.sizeHint().height() < 500
