"""The examples in the docstrings of runs, their lists, plots and reports."""

import doctest

import labctl
from labctl.report import html_report, plot_export
from labctl.storage import folder_index, run


def test_the_examples_run(shared_bench):
    shared_bench[0].run("sweep", points=9, dwell=0.01, out="sweep.h5")
    for module in (run, folder_index, plot_export, html_report):
        failed, attempted = doctest.testmod(module, extraglobs={"labctl": labctl})
        assert (failed, bool(attempted)) == (0, True)
