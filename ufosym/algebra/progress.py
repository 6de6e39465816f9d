"""A progress bar for algebra that takes long. Quick calls neither import nor show anything."""

import sys
import time
from typing import Any

_DELAY = 1.0  # Seconds before anything shows.


class Progress:
    """With `show` as None, it shows in a terminal or a notebook, and not in logs."""

    def __init__(self, show: bool | None) -> None:
        self.show, self.started = show, time.perf_counter()
        self.bar: Any = None

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    def report(self, fraction: float, caption: str) -> None:
        if self.show is False or self.seconds < _DELAY:
            return
        if self.bar is None:
            from tqdm import tqdm

            is_watched = self.show or "ipykernel" in sys.modules or sys.stderr.isatty()
            layout = "{percentage:3.0f}% {bar:12} {elapsed} {desc}"
            self.bar = tqdm(total=1.0, miniters=0, leave=False, bar_format=layout, disable=not is_watched)
        self.bar.set_description_str(caption, refresh=False)
        self.bar.update(min(fraction, 1.0) - self.bar.n)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
