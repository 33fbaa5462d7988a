import io
import logging

import pytest

from leafbench.utils.logging import log_to_stderr

package_logger, module_logger = logging.getLogger("leafbench"), logging.getLogger("leafbench.example")


def get_logger_state():
    return package_logger.level, list(package_logger.handlers), package_logger.propagate


def test_log_to_stderr_prints_once_when_nested_and_restores_logger(capsys):
    original_state = get_logger_state()
    with pytest.raises(KeyboardInterrupt), log_to_stderr(), log_to_stderr():
        module_logger.info("inside")
        raise KeyboardInterrupt
    module_logger.info("outside")
    assert capsys.readouterr().err == "inside\n"
    assert get_logger_state() == original_state


@pytest.mark.parametrize(
    ("logger_name", "level", "expected"),
    [(None, logging.INFO, ["info", "warning"]), ("leafbench", logging.WARNING, ["warning"])],
)
def test_log_to_stderr_defers_to_configured_level(logger_name, level, expected, caplog, capsys):
    caplog.set_level(level, logger_name)
    caplog.handler.setLevel(logging.NOTSET)
    with log_to_stderr():
        module_logger.info("info")
        module_logger.warning("warning")
    assert caplog.messages == expected
    assert not capsys.readouterr().err


def test_log_to_stderr_defers_to_configured_handler(monkeypatch, capsys):
    monkeypatch.setattr(package_logger, "handlers", [logging.StreamHandler(stream := io.StringIO())])
    with log_to_stderr():
        module_logger.warning("warning")
    assert stream.getvalue() == "warning\n"
    assert not capsys.readouterr().err
