"""`melmill review`."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import click
import msgspec

from melmill.cli.options import store_argument
from melmill.cli.output import say, show


@click.command("review")
@store_argument
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="The port. [default: one that is free]"
)
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
@click.option("--list", "as_list", is_flag=True, help="Print the decisions so far, as a JSON object a line, and stop.")
def command(store: Path, port: int, no_browser: bool, as_list: bool) -> None:
    """Listen to STORE's clips in a browser, and keep, drop or correct them.

    Each decision is saved in the store as it is made. The page is served on 127.0.0.1 until Ctrl-C is pressed.
    """
    import threading
    import webbrowser

    from melmill.review import serve
    from melmill.store.decide import decisions

    if as_list:
        for decision in decisions(store):
            show(msgspec.json.encode(decision).decode())
        return
    with serve(store, port=port) as server, suppress(KeyboardInterrupt):
        show(server.url)
        say(f"Reviewing {store}. Press Ctrl-C to stop.")
        if not _has_screen():
            say(f"From another machine, first run there: ssh -L {server.port}:127.0.0.1:{server.port} THIS_MACHINE")
        elif not no_browser:  # some browsers' commands return only when they are closed
            threading.Thread(target=webbrowser.open, args=[server.launch_url], daemon=True).start()
        server.wait()
    say("Stopped. Every decision is saved.")


def _has_screen() -> bool:
    """Without one, `webbrowser` would start a text browser in this terminal."""
    if sys.platform == "darwin" and "SSH_CONNECTION" not in os.environ:
        return True
    return any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
