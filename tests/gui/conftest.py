"""A user who works the window with real clicks and keys."""

import pytest
from qtpy.QtCore import QEvent, QMimeData, QPoint, QPointF, QSettings, Qt, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import (
    QApplication,
    QCheckBox,
    QComboBox,
    QDialogButtonBox,
    QFileDialog,
    QLineEdit,
    QScrollArea,
)

import labctl
from labctl.gui.background_task import BackgroundTask
from labctl.gui.main_window import Window

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


class Hands:
    """What can be done to any widget. Nothing hidden or disabled can be clicked."""

    def __init__(self, qtbot):
        self.qtbot = qtbot

    def until(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=30_000)

    def click(self, widget, at=None, modifier=PLAIN):
        parent = widget
        while parent := parent.parentWidget():
            if isinstance(parent, QScrollArea):
                parent.ensureWidgetVisible(widget)
        assert widget.isVisible()
        assert widget.isEnabled()
        QTest.mouseClick(widget, LEFT, modifier, at or widget.rect().center())

    def click_item(self, view, text):
        (item,) = view.findItems(text, Qt.MatchFlag.MatchExactly)
        view.scrollToItem(item)
        self.click(view.viewport(), view.visualItemRect(item).center())

    def type(self, editor, value):
        assert editor.isVisible()
        if isinstance(editor, QCheckBox):
            if editor.isChecked() != value:
                self.click(editor, QPoint(6, editor.height() // 2))
        elif isinstance(editor, QComboBox):
            QTest.keyClick(editor, Qt.Key.Key_Home)
            for _ in range(editor.findText(value)):
                QTest.keyClick(editor, Qt.Key.Key_Down)
            assert editor.currentText() == value
        else:
            editor.selectAll()
            QTest.keyClick(editor, Qt.Key.Key_Delete)
            QTest.keyClicks(editor, str(value))

    def pick(self, menu, start):
        """The entry of a menu whose text starts so."""
        entry = next(each for each in menu.actions() if each.text().startswith(start))
        menu.popup(QPoint(50, 50))
        self.click(menu, menu.actionGeometry(entry).center())

    def drag(self, widget, *points):
        QTest.mousePress(widget, LEFT, PLAIN, points[0])
        for point in points[1:]:
            # pyqtgraph drops moves that follow each other too closely.
            QTest.qWait(15)
            QTest.mouseMove(widget, point)
        QTest.mouseRelease(widget, LEFT, PLAIN, points[-1])

    def scroll(self, widget, notches):
        top = widget.window()
        at = QPointF(widget.mapTo(top, widget.rect().center()))
        QTest.wheelEvent(top.windowHandle(), at, QPoint(0, 120 * notches))

    def drop(self, widget, path):
        (data := QMimeData()).setUrls([QUrl.fromLocalFile(str(path.absolute()))])
        how = Qt.DropAction.CopyAction, data, LEFT, PLAIN
        QApplication.sendEvent(widget, QDragEnterEvent(QPointF(5, 5), *how))
        QApplication.sendEvent(widget, QDropEvent(QPointF(5, 5), *how))


class User(Hands):
    def __init__(self, qtbot, window):
        super().__init__(qtbot)
        self.window, self.session, self.launcher = window, window.session, window.launcher
        self.settle()

    def settle(self):
        """Wait for all that the window does in the background."""
        self.until(lambda: not self._is_working())

    def _is_working(self):
        QApplication.processEvents()
        return any(task.busy for task in self.window.findChildren(BackgroundTask))

    def press(self, keys):
        self.window.activateWindow()
        self.until(self.window.isActiveWindow)
        QTest.keySequence(QApplication.focusWidget() or self.window, keys)

    def go_to(self, page):
        tabs = self.window.toolbar.pages
        number = next(n for n in range(tabs.count()) if tabs.tabText(n).startswith(page))
        self.click(tabs, tabs.tabRect(number).center())
        self.settle()

    def choose(self, experiment):
        self.go_to("Experiment")
        self.click(self.launcher.chooser)
        self.settle()
        self.click_item(self.launcher.catalogue.list, experiment)
        self.settle()

    def enter(self, **fields):
        options = self.launcher.options
        for name, value in fields.items():
            forms = (self.launcher.form, options.run, options.device)
            form = next(form for form in forms if name in form.editors)
            if form.editors[name].isHidden():
                self.click(form.fold)
            self.type(form.editors[name], value)
        self.settle()

    def fill(self, experiment, realtime=False, **fields):
        self.choose(experiment)
        self.pick(self.launcher.more.menu(), "Back to the defaults")
        self.enter(realtime=realtime, **fields)

    def start(self, button=None):
        """The job, or None if it was refused."""
        jobs = []
        self.session.launched.connect(keep := lambda job: jobs.append(job))
        self.click(button or self.launcher.start)
        self.until(lambda: jobs or not (self.session.busy or self._is_working()))
        self.session.launched.disconnect(keep)
        return jobs[0] if jobs else None

    def finish(self, job):
        self.until(lambda: not self.session.busy)
        self.settle()
        assert job, self.error()
        assert job.path, self.error()
        return labctl.load(job.path)

    def run(self, experiment, **fields):
        self.fill(experiment, **fields)
        return self.finish(self.start())

    def name_file(self, path, wait=True):
        """In the file dialog that is open."""
        (dialog,) = (each for each in self.window.findChildren(QFileDialog) if each.isVisible())
        assert not dialog.isModal()
        (name := dialog.findChild(QLineEdit, "fileNameEdit")).setFocus()
        name.setText(str(path))
        self.click(dialog.findChild(QDialogButtonBox).buttons()[0])
        assert not dialog.isVisible()
        if wait:
            self.settle()

    def status(self):
        return self.window.toolbar.status.text()

    def error(self):
        return "" if self.window.error.isHidden() else self.window.error.question.text()

    def reading(self, quantity):
        return self.window.strip.readings[quantity].text()


def shown(bench_file=None):
    (window := Window(bench_file)).resize(1366, 700)
    window.show()
    return window


def dispose(window):
    window.session.close()
    window.hide()
    window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


@pytest.fixture(scope="session", autouse=True)
def private_dialogs(tmp_path_factory):
    """Qt's file dialog keeps settings of its own."""
    folder = str(tmp_path_factory.mktemp("qt"))
    QSettings.setPath(QSettings.Format.NativeFormat, QSettings.Scope.UserScope, folder)


@pytest.fixture
def hands(qtbot):
    return Hands(qtbot)


@pytest.fixture
def open_window(qtbot, tmp_path, monkeypatch):
    """Windows of the test's own, which share their memory with no other test."""
    monkeypatch.setattr("labctl.gui.saved_state.state_folder", lambda: tmp_path / "state")
    windows = []

    def opened(bench_file=None):
        windows.append(shown(bench_file))
        return User(qtbot, windows[-1])

    yield opened
    for window in windows:
        dispose(window)


@pytest.fixture(scope="module")
def shared_window(qapp, private_cache, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("window")
        patch.setattr("labctl.gui.saved_state.state_folder", lambda: folder)
        window = shown()
    yield window
    dispose(window)


@pytest.fixture
def user(qtbot, shared_window):
    """At a window that a module's tests share, since its worker takes a second to start."""
    shared_window.error.hide()
    user = User(qtbot, shared_window)
    user.until(lambda: user.reading("bias") == "0 V")
    yield user
    user.session.outputs_off()
    user.until(lambda: not user.session.live)
    user.launcher.options.run.reset()
    user.launcher.options.device.reset()
