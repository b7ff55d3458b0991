"""The assets in memory. `_create` and `_put_away` are the only ways in and out."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

from lpha_adapters.config import Config
from lpha_adapters.mqtt.asset import Asset
from lpha_adapters.mqtt.deployments import Deployments
from lpha_adapters.mqtt.inbox import Turn
from lpha_adapters.mqtt.intake import Intake
from lpha_adapters.mqtt.keeper import Keeper
from lpha_adapters.mqtt.refits import Refits
from lpha_adapters.mqtt.reporter import Reporter
from lpha_adapters.mqtt.topics import check_name
from lpha_adapters.state.recall import Start, recall
from lpha_stream.adaptation.refit import Refit
from lpha_stream.errors import InputError

log = logging.getLogger("lpha")

_MOST_STRANGERS = 100


class Fleet:
    def __init__(
        self,
        config: Config,
        deployments: Deployments,
        reporter: Callable[[str], Reporter],
        refits: Refits,
        keeper: Keeper | None,
        counts: Counter[str],
    ) -> None:
        self.assets: dict[str, Asset] = {}
        self.health: dict[str, dict[str, Any]] = {}
        """What was last published of each asset."""
        self._config, self._deployments, self._reporter = config, deployments, reporter
        self._refits, self._keeper, self._counts = refits, keeper, counts
        self._strangers: dict[str, Intake] = {}  # Names that have sent nothing usable yet
        self._health_due: dict[str, float] = {}
        remembered = keeper.directory.assets() if keeper and deployments.default else ()
        for name in (*deployments.named, *islice(remembered, config.limits.assets)):
            self.fetch(name)

    def serves(self, name: str) -> bool:
        return name in self._deployments.named or self._deployments.default is not None

    def fetch(self, name: str) -> Asset:
        """A served asset, whether or not it has reported."""
        return self.assets.get(name) or self._create(Intake(name, self._deployments.of(name), self._config))

    def take(self, turn: Turn) -> None:
        """A name becomes an asset with its first good message, so that rubbish takes up no place."""
        asset = self.assets.get(turn.asset)
        if not (intake := asset.intake if asset else self._stranger(turn)):
            return
        with self.contained(turn.asset):
            blocks = intake.read(turn)
            if asset or blocks:
                (asset or self._create(self._strangers.pop(turn.asset))).take(turn, blocks)

    def tick(self, asset: Asset, elapsed: float) -> None:
        with self.contained(asset.name):
            asset.tick(elapsed)
        if asset.quiet > self._config.limits.idle_seconds and asset.name not in self._deployments.named:
            if not asset.is_idle:
                self._finish(asset, resumes=False)
                asset.is_idle = True
            # On a full disk it stays in memory, where nothing is lost.
            if not self._keeper or (asset.is_saved and not asset.news.is_held):
                log.info("%s: idle, and put away.", asset.name)
                self._put_away(asset)

    def attend(self, asset: Asset) -> None:
        """Does what is due, whether or not the broker is there."""
        asset.news.release_overdue()
        if time.monotonic() >= self._health_due.get(asset.name, -math.inf):
            self.report(asset)
        if self._keeper:
            self._keeper.save_if_due(asset)

    def report(self, asset: Asset, last: bool = False) -> None:
        if asset.news.is_held:  # Health would tell of it before it is saved.
            return
        self._health_due[asset.name] = time.monotonic() + self._config.service.health_every - 0.5
        self.health[asset.name] = health = asset.health()
        asset.reporter.health(health | {"service_counts": dict(+self._counts)}, last)

    def greet(self) -> None:
        """A broker that has restarted may have lost its retained messages."""
        self._health_due.clear()
        for asset in self.assets.values():
            asset.reporter.repeat_model()
            asset.reporter.forget_mode()

    def finish(self) -> None:
        """No more readings will come. Every asset is to be saved."""
        for asset in self.assets.values():
            self._finish(asset, resumes=self._keeper is not None)

    def close(self) -> dict[str, dict[str, Any]]:
        """Puts every asset away, and returns the last health of each."""
        for intake in self._strangers.values():
            self._counts.update(intake.counts)
        return {name: self._put_away(asset) for name, asset in list(self.assets.items())}

    @contextmanager
    def contained(self, name: str) -> Iterator[None]:
        """A defect that one asset's data provokes must not stop the others."""
        try:
            yield
        except Exception:
            self._counts["internal_errors"] += 1
            log.exception("%s: an internal error. The service carries on.", name)

    def _stranger(self, turn: Turn) -> Intake | None:
        try:
            check_name(turn.asset)
        except InputError as error:
            self._counts["bad_asset_name"] += len(turn.messages) + turn.shed
            log.warning("%s", error)
            return None
        if len(self.assets) >= self._config.limits.assets:
            self._counts["too_many_assets"] += len(turn.messages) + turn.shed
            log.warning("%s is not served: the limit is %d assets.", turn.asset, self._config.limits.assets)
            return None
        if turn.asset not in self._strangers:
            if len(self._strangers) >= _MOST_STRANGERS:
                self._counts.update(self._strangers.pop(next(iter(self._strangers))).counts)
            self._strangers[turn.asset] = Intake(turn.asset, self._deployments.of(turn.asset), self._config)
        return self._strangers[turn.asset]

    def _create(self, intake: Intake) -> Asset:
        name, deployment, keeper = intake.name, intake.deployment, self._keeper
        start = recall(keeper.folder(name), deployment) if keeper else Start(deployment.monitor())
        self.assets[name] = Asset(intake, start, self._reporter(name), partial(self._refit, name), keeper)
        return self.assets[name]

    def _finish(self, asset: Asset, resumes: bool) -> None:
        with self.contained(asset.name):
            asset.finish(resumes)
        self._refits.withdraw(asset.name)
        if self._keeper:
            self._keeper.save_soon(asset)

    def _put_away(self, asset: Asset) -> dict[str, Any]:
        asset.news.release(asset.news.latest)
        asset.reporter.mode(last=True)
        self.report(asset, last=True)
        del self.assets[asset.name], self._health_due[asset.name]
        return self.health.pop(asset.name)

    def _refit(self, name: str) -> None:
        asset = self.assets[name]
        self._refits.submit(name, asset.monitor.refit_job, partial(self._deliver, asset))

    def _deliver(self, asset: Asset, refit: Refit) -> None:
        if self.assets.get(asset.name) is asset:
            with self.contained(asset.name):
                asset.accept(refit)
