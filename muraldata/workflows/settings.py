"""Settings of `demo`."""

from dataclasses import dataclass

from muraldata.base.settings import OnDevice, Seeded, WithJobs, setting

DEFAULT_DEMO = "demo"


@dataclass(frozen=True, kw_only=True)
class DemoSettings(WithJobs, OnDevice, Seeded):
    minutes: float = setting(0.5, "How long to train.", low=0.001)
    paintings: int = setting(24, "How many paintings to make.", low=6)
