"""Stopping on a signal by unwinding, which removes half-written files and ends workers."""

import signal
import sys


def insist_on_stopping() -> None:
    """Python drops an exception that a signal raises inside a finaliser. Raise those that stop us again."""

    def hook(dropped: "sys.UnraisableHookArgs") -> None:
        if not isinstance(error := dropped.exc_value, SystemExit | KeyboardInterrupt):
            sys.__unraisablehook__(dropped)
            return

        def again(*_: object) -> None:
            raise error

        signal.signal(signal.SIGALRM, again)
        signal.setitimer(signal.ITIMER_REAL, 0.005)

    sys.unraisablehook = hook
