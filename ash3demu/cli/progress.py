"""A batch at the terminal: its progress on stderr, and the signals that stop it."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event
from time import monotonic

import click

from ash3demu.cli.common import duration

_LINE_GAPS_S = (5.0, 600.0)


@contextmanager
def progress_display(things: str = "unit runs") -> Iterator[Callable[[int, int], None]]:
    """Give a function of (ended, wanted) that shows a bar or, in a log, a few lines."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True)
    bar = Progress(BarColumn(), TextColumn("{task.description}"), console=console)
    task = bar.add_task("")
    started, next_line = monotonic(), 0.0

    def show(ended: int, wanted: int) -> None:
        nonlocal next_line
        spent = monotonic() - started
        left = duration(spent * (wanted - ended) / ended)
        text = f"{ended:,}/{wanted:,} {things}, {duration(spent)} spent, about {left} left"
        if console.is_terminal:
            bar.update(task, completed=ended, total=wanted, description=text)
            bar.start()
        elif spent >= max(next_line, 1.0) or ended == wanted:
            click.echo(text, err=True)
            next_line = spent + min(max(spent / 4, _LINE_GAPS_S[0]), _LINE_GAPS_S[1])

    try:
        yield show
    finally:
        if console.is_terminal:
            bar.stop()


@contextmanager
def stop_on_signals() -> Iterator[Event]:
    """Give an event that signals set, so that a batch stores what has finished first."""
    cancel = Event()
    before = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    for number, handler in before.items():
        if number != signal.SIGHUP or handler != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda *_: cancel.set())
    try:
        yield cancel
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
