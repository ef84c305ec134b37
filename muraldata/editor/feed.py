"""What has changed since a page last asked. Every open tab follows the same feed."""

import threading
from collections import deque
from collections.abc import Iterable

from muraldata.imaging.tiles import Box

KEPT_BOXES = 2000
KEPT_NOTICES = 10


class Feed:
    def __init__(self) -> None:
        self.revision = 1
        self.notices: deque[tuple[int, str]] = deque(maxlen=KEPT_NOTICES)
        self._boxes: deque[tuple[int, Box]] = deque()
        self._forgotten = 1  # a page that has not seen this revision must fetch everything again
        self._changed = threading.Condition()
        self._closed = False

    def publish(self, boxes: Iterable[Box] = ()) -> None:
        """The pixels in `boxes` have changed, or with none, only the status."""
        with self._changed:
            self.revision += 1
            self._boxes.extend((self.revision, box) for box in boxes)
            while len(self._boxes) > KEPT_BOXES:
                self._forgotten = self._boxes.popleft()[0]
            self._changed.notify_all()

    def notify(self, text: str) -> None:
        with self._changed:
            self.publish()
            self.notices.append((self.revision, text))

    def wait(self, since: int, seconds: float) -> tuple[int, list[Box] | None]:
        """The next revision after `since`, and the boxes changed up to it. None stands for all."""
        with self._changed:
            self._changed.wait_for(lambda: self.revision != since or self._closed, seconds)
            if not self._forgotten <= since <= self.revision:
                return self.revision, None
            return self.revision, [box for revision, box in self._boxes if revision > since]

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
