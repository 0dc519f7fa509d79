"""Describe how an attempt went wrong, for the person who wrote it."""

import traceback
from collections.abc import Collection, Mapping
from typing import Any

from headwater.define.location import is_installed, is_machinery
from headwater.define.outputs import FinalError
from headwater.execute.redaction import environment_secrets, printable, scrub, with_params
from headwater.model.errors import HeadwaterError
from headwater.model.records import Failure

MAX_MESSAGE_LENGTH = 1_000
MAX_TRACEBACK_LENGTH = 32_000


def describe_error(
    error: BaseException, user_files: Collection[str], params: Mapping[str, Any] | None = None
) -> Failure:
    try:
        text = str(error)
    except Exception:
        text = "(its message cannot be shown)"
    if not isinstance(error, HeadwaterError):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    report = traceback.TracebackException.from_exception(error)
    trace = "".join(report.format()) if _keep_user_frames(report, user_files) else ""
    secrets = with_params(environment_secrets(), params)
    message = fit_message(scrub(printable(text), secrets))
    trace = scrub(printable(trace), secrets)
    own = (error.final, error.retry_seconds) if isinstance(error, FinalError) else (False, None)
    return Failure("error", message, _cap(trace, MAX_TRACEBACK_LENGTH), *own)


def fit_message(text: str) -> str:
    return _cap(" ".join(text.split()), MAX_MESSAGE_LENGTH)


def _keep_user_frames(report: traceback.TracebackException, user_files: Collection[str]) -> bool:
    """Drop the frames of Headwater and of libraries, and return whether any is left."""

    def is_users(file: str) -> bool:
        library = is_machinery(file) or is_installed(file) or file.endswith((".pyx", ".pxi"))
        return file in user_files or not library

    found = False
    reports = [report]
    while reports:
        report = reports.pop()
        report.stack[:] = [frame for frame in report.stack if is_users(frame.filename)]
        found = found or bool(report.stack)
        linked = [report.__cause__, report.__context__, *(report.exceptions or ())]
        reports += [other for other in linked if other is not None]
    return found


def _cap(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length // 2]} ... {text[-length // 2 :]}"
