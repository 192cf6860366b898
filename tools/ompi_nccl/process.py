"""Runs the user's command so that signals and exit status behave as they do without us."""

from __future__ import annotations

import os
import resource
import signal
import sys
from typing import NoReturn

from .errors import UserError

IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
FORWARDED = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
}


def cannot_run(command: list[str], error: OSError) -> UserError:
    """With the exit status that a shell gives."""
    status = 127 if isinstance(error, FileNotFoundError) else 126
    return UserError(f"cannot run {command[0]}: {error.strerror}", status)


def become(command: list[str], variables: dict[str, str]) -> NoReturn:
    for number in IGNORED_BY_PYTHON:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, {**os.environ, **variables})
    except OSError as error:
        raise cannot_run(command, error) from error


def supervise(command: list[str], variables: dict[str, str]) -> int:
    """Runs the command as a child, and returns its wait status."""
    awaited = FORWARDED | {signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, the status is lost
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    try:
        child = os.posix_spawnp(
            command[0],
            command,
            {**os.environ, **variables},
            setsigmask=mask,
            setsigdef=IGNORED_BY_PYTHON,
        )
    except OSError as error:
        raise cannot_run(command, error) from error
    while True:
        received = signal.sigwaitinfo(awaited)
        if received.si_signo == signal.SIGCHLD:
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                break
        elif received.si_code <= 0:  # from a process; the terminal signals the child itself
            os.kill(child, received.si_signo)
    while signal.sigtimedwait(awaited, 0):  # what was meant for the job must not end its report
        pass
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return status


def end_like(status: int) -> int:
    """Returns the exit code in a wait status, or dies of the signal in it."""
    if os.WIFEXITED(status):
        return os.WEXITSTATUS(status)
    number = os.WTERMSIG(status)
    sys.stdout.flush()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would replace the job's
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    return 128 + number
