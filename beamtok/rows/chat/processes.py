"""Rendering chats in other processes, since Jinja holds the GIL.

`multiprocessing` would either fork beside running threads or run the user's script again.
"""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import weakref
from collections.abc import Sequence

from beamtok.errors import BeamtokError
from beamtok.rows.chat.rendering import Renderer, RenderOptions, Sequences

_SERVE = f"from {__name__} import serve; serve()"


class RenderingPool:
    """Has a process for each concurrent caller. They end with the pool, or with this process."""

    def __init__(self, options: RenderOptions) -> None:
        self._options = options
        self._idle: queue.SimpleQueue[subprocess.Popen[bytes]] = queue.SimpleQueue()

    def render(self, chats: Sequence[bytes]) -> Sequences:
        try:
            process = self._borrow()
            assert process.stdout
            _send(process, chats)
            sequences: Sequences = pickle.load(process.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError) as error:
            raise BeamtokError(
                "A process that renders chats has died, perhaps for lack of memory. Run again, "
                "with fewer --workers."
            ) from error
        self._idle.put(process)
        return sequences

    def _borrow(self) -> subprocess.Popen[bytes]:
        with contextlib.suppress(queue.Empty):
            return self._idle.get_nowait()
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _SERVE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is for us. It ends when its input does.
        )
        weakref.finalize(self, _stop, process)
        _send(process, self._options)
        return process


def serve() -> None:
    try:
        renderer = Renderer(pickle.load(sys.stdin.buffer))
        while True:
            pickle.dump(renderer.render(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()
    except EOFError, BrokenPipeError, pickle.UnpicklingError:
        os._exit(0)  # A normal exit would complain of the output that nobody reads.


def _send(process: subprocess.Popen[bytes], value: object) -> None:
    assert process.stdin
    pickle.dump(value, process.stdin)
    process.stdin.flush()


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.communicate()
