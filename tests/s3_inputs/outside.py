"""The proxy in a process of its own. rasterio holds Python's lock through some of its requests."""

import itertools
from contextlib import ExitStack
from multiprocessing.managers import BaseManager

from tests.faults import proxy_for


class _Proxy:
    def __init__(self, url):
        self._held = ExitStack()
        self._proxy = self._held.enter_context(proxy_for(url))

    def url(self):
        return self._proxy.url

    def take(self):
        """What has passed since the last time."""
        passed = type(self._proxy)(
            requests=self._proxy.requests, reply_bytes=self._proxy.reply_bytes
        )
        self._proxy.requests, self._proxy.reply_bytes = [], []
        return passed

    def fail(self, fault, numbers, ending=""):
        """Those of the coming requests, counted from 0."""
        number = itertools.count()
        setattr(self._proxy, fault, lambda _, p: p.endswith(ending) and next(number) in numbers)


class Outside(BaseManager):
    pass


Outside.register("proxy_for", _Proxy)
