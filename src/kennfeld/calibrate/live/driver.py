"""Moving the engine from run to run in steps that keep the `protect` limits."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kennfeld.calibrate.live.journal import Journal, Reading
from kennfeld.calibrate.live.protection import Protection, actual_settings
from kennfeld.calibrate.live.result import reading_table
from kennfeld.calibrate.live.safe_region import ABORTED, SAFE, SafeRegion
from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, listing
from kennfeld.design.region import Region
from kennfeld.engines.bench.adapters import Adapter, Purpose
from kennfeld.engines.external.simulator import RunError

logger = logging.getLogger(__name__)

AN_ABORT = "an aborted setting"
THE_DESIGN = "the design's constraints"

_Z = 3.0  # standard deviations by which a step must be predicted to keep each limit
_CANDIDATES = 64
_MIN_PROGRESS = 0.15  # toward the target, in largest steps
_MIN_DETOUR_GAIN = 1.5  # likewise
_MAX_RETREAT_STEPS = 3


class Driver:
    """Applies settings, records each reading, and learns the safe region from it.

    Attributes:
        position: The settings that were last asked for.
    """

    def __init__(
        self,
        adapter: Adapter,
        journal: Journal,
        *,
        factors: Sequence[Channel],
        region: Region,
        start: Floats,
        step_limits: Floats,
    ) -> None:
        self._adapter = adapter
        self._journal = journal
        self._factors = factors
        self._region = region
        self._start = start
        self._step_limits = step_limits
        self.position = start
        self._trail: list[Floats] = []  # the safe settings that led here
        self._protection = Protection(limits=(), factors=tuple(factors), watched=())  # until `begin`
        self._broken_limit = ""  # by the latest reading that could be judged
        self._checked_headers: set[str] = set()

    def begin(self, protect: Sequence[str]) -> None:
        """Take a reading at the safe settings, and learn from those from before the test was resumed."""
        earlier = self._journal.of_kind(Reading)
        reading = self._request(self._start, "step")
        if reading.aborted:
            raise InputError(f"the bench could not hold the start: {reading.aborted}", remedy="move it")
        _require_same_origin(reading, earlier, self._journal)
        if reading.origin == "unstated":
            logger.warning(
                'The bench does not reply with "origin": "measured", so its data count as simulated.'
            )
        self._journal.add(reading)
        self._protection = Protection.of(protect, self._factors, reading)
        self._protection.require_complete(reading)
        self.safe_region = SafeRegion(self._step_limits, len(self._protection.limits))
        for each in earlier:
            self._learn(each)
        broken = self._check(reading)
        if broken:
            raise InputError(f'the start breaks "{broken}"', remedy="give settings that are safe")
        self._trail = [self._start]

    def run(self, target: Floats, role: str) -> Reading:
        """Go as near to the target as is safe, and measure there."""
        origin = self.position
        stopped_by = self._approach(target)
        if stopped_by and self._take_detour(target):
            stopped_by = self._approach(target)
        has_moved = self._distance(self.position, origin) >= 1
        if stopped_by and not has_moved and self._distance(self.position, target) > _MIN_DETOUR_GAIN:
            # Close to a limit, every untried direction may be too uncertain. The start has a margin.
            self.return_to_start()
            stopped_by = self._approach(target)
        reading = self._request(self.position, "run")
        self._protection.require_complete(reading)
        reading = replace(reading, role=role, target=tuple(target.tolist()), stopped_by=stopped_by)
        self._journal.add(reading)
        if self._check(reading):
            if len(self._trail) > 1:  # from the start, there is no way back but to read it again
                self._trail.pop()
            self._retreat()
        return reading

    def return_to_start(self) -> None:
        """In steps, as far as that is safe."""
        if self._approach(self._start):
            self._take_detour(self._start)

    def request_safe_settings(self) -> None:
        """End the link to the bench. Raises RunError if anything says that the engine is not safe."""
        values = self._adapter.close(self._by_name(self._start))
        reading = Reading(
            purpose="safe",
            settings=tuple(self._start.tolist()),
            values=dict(values),
            aborted="",
            origin="unstated",
        )
        missed = self._missed_settings(reading)
        if missed:
            raise RunError(f"it did not reach the setting of {listing(missed)}")
        for limit, score in zip(self._protection.limits, self._protection.scores(reading), strict=True):
            is_still_broken = np.isnan(score) and limit.text == self._broken_limit
            if score > 0 or is_still_broken:
                raise RunError(f'it took them, but its last reading breaks "{limit.text}"')

    def _approach(self, target: Floats) -> str:
        """Step toward the target. Returns what stands in the way, or nothing on arrival."""
        while not np.array_equal(self.position, target):
            step, obstacle = self._next_step(target)
            if step is None:
                return obstacle
            broken = self._step_to(step)
            if broken:
                return broken
        return ""

    def _next_step(self, target: Floats) -> tuple[Floats | None, str]:
        """The safe step that ends nearest to the target; or None, and what rules out the best step.

        Each factor moves only toward its own target. Some may wait while others move, so the path can
        follow a limit.
        """
        move = np.clip(target - self.position, -self._step_limits, self._step_limits)
        count = len(move)
        random = np.random.default_rng(len(self._journal.events))
        mixed = np.clip(random.uniform(-0.5, 1.5, (_CANDIDATES, count)), 0, 1)
        full = np.vstack([np.ones(count), np.eye(count), mixed])
        shares = np.vstack([full, full / 2, full / 4])
        candidates = np.where(shares * move == target - self.position, target, self.position + shares * move)
        candidates = self._region.nearest(candidates)

        remaining = self._distance(candidates, target)
        progress = self._distance(self.position, target) - remaining
        is_useful = (progress >= _MIN_PROGRESS) | (remaining == 0)
        is_short = (abs(candidates - self.position) <= self._step_limits * (1 + 1e-9)).all(axis=1)
        # The best step counts however small it is, since it may lead to a level that lies close by.
        best = np.argmax(np.where(is_short, progress, -np.inf))
        is_useful[best] = progress[best] > 0
        order = np.argsort(remaining, kind="stable")
        candidates = candidates[order[(is_useful & is_short)[order]]]
        candidates = candidates[self._region.contains(candidates)]
        if not len(candidates):
            return None, THE_DESIGN

        obstacles = self.safe_region.obstacles_near(self.position, candidates, _Z)
        if (obstacles == SAFE).any():
            return candidates[np.argmax(obstacles == SAFE)], ""
        if obstacles[0] == ABORTED:
            return None, AN_ABORT
        return None, self._protection.limits[obstacles[0]].text

    def _take_detour(self, target: Floats) -> bool:
        """Go by known safe settings to the one nearest to the target, if that is clearly nearer than here."""
        from scipy.sparse.csgraph import breadth_first_order
        from scipy.spatial import KDTree

        known_safe = self.safe_region.known_safe
        # The design may have been narrowed since some of them were read.
        can_be_set = (self._region.nearest(known_safe) == known_safe).all(axis=1)
        points = np.vstack([self.position, known_safe[can_be_set & self._region.contains(known_safe)]])
        tree = KDTree(points / self._step_limits)
        within_a_step = tree.sparse_distance_matrix(tree, 1 + 1e-9, p=np.inf)
        reachable, predecessors = breadth_first_order(within_a_step.tocsr(), 0, directed=False)
        remaining = self._distance(points, target)
        end = reachable[np.argmin(remaining[reachable])]
        if remaining[end] > 0 and remaining[0] - remaining[end] < _MIN_DETOUR_GAIN:
            return False
        route = []
        while end != 0:
            route.append(points[end])
            end = predecessors[end]
        for point in reversed(route):
            broken = self._step_to(point)
            if broken:
                return False
        return True

    def _step_to(self, point: Floats) -> str:
        """Apply a step. If it breaks a limit or is aborted, retreat and return the cause."""
        broken = self._apply_step(point)
        if broken:
            self._retreat()
        else:
            self._trail.append(point)
        return broken

    def _apply_step(self, point: Floats) -> str:
        reading = self._request(point, "step")
        self._protection.require_complete(reading)
        self._journal.add(reading)
        return self._check(reading)

    def _retreat(self) -> None:
        """Go back the way that led here, until every limit holds again.

        If a few steps do not help, the engine has changed, and the way back is no longer known to be safe.
        """
        for _ in range(min(_MAX_RETREAT_STEPS, len(self._trail))):
            broken = self._apply_step(self._trail[-1])
            if not broken:
                return
            self._trail.pop()
        if broken == AN_ABORT:
            raise RunError("it aborts settings that it held before")
        raise RunError(f'going back to settings that kept "{broken}" before did not restore it')

    def _request(self, point: Floats, purpose: Purpose) -> Reading:
        self.position = point
        reply = self._adapter.request(self._by_name(point), purpose)
        reading = Reading(
            purpose=purpose,
            settings=tuple(point.tolist()),
            values=dict(reply.values),
            aborted=reply.aborted,
            origin=reply.origin,
        )
        self._require_fitting_headers(reading)
        missed = self._missed_settings(reading)
        if missed and not reading.aborted:
            return replace(reading, aborted=f"the bench did not reach the setting of {listing(missed)}")
        return reading

    def _by_name(self, point: Floats) -> dict[str, float]:
        return {factor.name: value for factor, value in zip(self._factors, point.tolist(), strict=True)}

    def _missed_settings(self, reading: Reading) -> list[str]:
        """The factors that the bench reports more than half a step from their demand."""
        is_off = abs(actual_settings(reading, self._factors) - reading.settings) > self._step_limits / 2
        return [factor.name for factor, off in zip(self._factors, is_off, strict=True) if off]

    def _require_fitting_headers(self, reading: Reading) -> None:
        """A reserved name or a unit of another kind must not enter the journal, or no table can be made."""
        if not self._checked_headers.issuperset(reading.values):
            reading_table([*self._journal.of_kind(Reading), reading], self._factors)
            self._checked_headers.update(reading.values)

    def _check(self, reading: Reading) -> str:
        """Learn from a new reading. Returns the limit that it breaks, that it was aborted, or nothing."""
        scores = self._learn(reading)
        if reading.aborted:
            logger.info("The bench aborted a setting: %s", reading.aborted)
            return AN_ABORT
        self._broken_limit = ""
        if scores.max() > 0:
            self._broken_limit = self._protection.limits[int(np.argmax(scores))].text
            logger.info("A reading breaks %s", self._broken_limit)
        return self._broken_limit

    def _learn(self, reading: Reading) -> Floats:
        scores = self._protection.scores(reading)
        self.safe_region.add(np.array(reading.settings), scores, aborted=bool(reading.aborted))
        return scores

    def _distance(self, points: Floats, target: Floats) -> Floats:
        """In largest steps."""
        return np.asarray(np.linalg.norm((points - target) / self._step_limits, axis=-1))


def _require_same_origin(reading: Reading, earlier: Sequence[Reading], journal: Journal) -> None:
    """A rehearsal must not be continued on a real engine, whose limits would be judged by simulated data."""
    completed = [each for each in earlier if not each.aborted]
    if completed and completed[0].origin != reading.origin:
        raise InputError(
            f'its readings have the origin "{completed[0].origin}", but the bench\'s are "{reading.origin}"',
            place=str(journal.path),
            remedy="move the file away to start a new test",
        )
