"""Dates all the instances of a sensor from few of them, since its offset belongs to the sensor.

The oldest and the newest are asked. If one offset fits both, it dates those in between, and each
of these is checked against its target's state, which is in hand. Where anything differs, the
range is split and the search goes on in both halves.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from triage.airflow.facts import SensorTarget, TaskInstance, TaskInstanceKey
from triage.model import run_type_of
from triage.snapshot.dependencies.awaited import day_of, logical_date_of
from triage.snapshot.dependencies.sensor_evidence import (
    TargetState,
    Wait,
    dated_by_timing,
    own_wait,
    state_of,
)
from triage.snapshot.deployment import Deployment
from triage.snapshot.snapshot import Unreadable, for_each

Waits = dict[TaskInstanceKey, Wait]
Rounding = Callable[[datetime], datetime]

# An `execution_delta` counts from the logical date itself. An `execution_date_fn` often counts
# from the start of its hour or day.
_ROUNDINGS: tuple[Rounding, ...] = (
    lambda date: date,
    lambda date: date.astimezone(UTC).replace(minute=0, second=0, microsecond=0),
    day_of,
)


class _Asked(NamedTuple):
    sensor: TaskInstance
    wait: Wait


@dataclass(frozen=True)
class _Offset:
    """A way from a sensor's logical date to the dates that it awaits."""

    target: SensorTarget  # With no dates.
    rounding: Rounding
    shifts: tuple[timedelta, ...]

    def apply(self, sensor: TaskInstance) -> SensorTarget:
        start = self.rounding(sensor.logical_date)
        return replace(sensor.target or self.target, dates=tuple(start + s for s in self.shifts))


@dataclass(frozen=True)
class Series:
    """The waits of some instances of one sensor."""

    waits: Mapping[TaskInstanceKey, Wait]
    cleared_at: datetime | None = None  # The earliest start of a later try, among the logs read.
    offset_varies: bool = False


def date_series(deployment: Deployment, sensors: Sequence[TaskInstance]) -> Series:
    sensors = sorted(sensors, key=logical_date_of)
    usual = next((replace(ti.target, dates=()) for ti in reversed(sensors) if ti.target), None)
    dating = _Dating(deployment, usual)
    has_trigger_dates = [ti for ti in sensors if ti.target and ti.target.dates]
    may_tell = [ti for ti in sensors if ti.state != "deferred" or (ti.target and ti.target.dates)]
    ends = dating.ask(_ends(may_tell))
    if not any(end.wait.dates for end in ends):
        ends += dating.ask(_ends(has_trigger_dates))
    if any(end.wait.dates for end in ends):
        waits = dating.between(ends, sensors)
    else:
        waits = dating.without_dates(ends, sensors)
    began = (end.wait.began for end in ends if end.sensor.ran_before and end.wait.began)
    # Two offsets may be those from before and after an edit of the delta.
    offsets = {ti.logical_date - date for ti in sensors for date in waits[ti.key].dates}
    has_many_dates = any(len(wait.dates) > 1 for wait in waits.values())
    return Series(waits, min(began, default=None), has_many_dates or len(offsets) > 2)


def may_await_a_task(deployment: Deployment, instance: TaskInstance) -> bool:
    """Say whether it is an ExternalTaskSensor, even a subclass whose rendered fields are gone."""
    if instance.is_external_sensor or instance.is_marker or instance.awaits_other_airflow:
        return instance.is_external_sensor
    with suppress(Unreadable):
        task = deployment.task(*instance.key.task)
        return bool(task and "external_task_group_id" in task.template_fields)
    return False


def _ends(sensors: Sequence[TaskInstance]) -> list[TaskInstance]:
    return [*sensors[:1], *sensors[1:][-1:]]


def _offsets_that_fit(dated: Sequence[_Asked]) -> list[_Offset]:
    """Return those that give each of these its dates, the plainest first."""
    fitting: list[_Offset] = []
    # Later runs never await earlier dates, so between two that await the same, all do.
    unchanging: list[Rounding] = [lambda _: dated[0].sensor.logical_date] * (len(dated) > 1)
    for rounding in (*_ROUNDINGS, *unchanging):
        offsets = {
            _Offset(
                replace(wait.target, dates=()),
                rounding,
                tuple(date - rounding(sensor.logical_date) for date in wait.dates),
            )
            for sensor, wait in dated
            if wait.target
        }
        fitting += offsets if len(offsets) == 1 else ()
    return fitting


class _Dating:
    def __init__(self, deployment: Deployment, usual: SensorTarget | None) -> None:
        self.deployment = deployment
        self.usual = usual

    def ask(self, sensors: Sequence[TaskInstance]) -> list[_Asked]:
        return for_each(sensors, lambda ti: _Asked(ti, own_wait(self.deployment, ti, self.usual)))

    def between(self, ends: Sequence[_Asked], sensors: Sequence[TaskInstance]) -> Waits:
        """Date the sensors from the ends, of which at least one has dates."""
        dated = [end for end in ends if end.wait.dates]
        known = {end.sensor.key: end.wait for end in dated}
        rest = [ti for ti in sensors if ti.key not in known]
        if not rest:
            return known
        asked = {end.sensor.key: end.wait for end in ends}
        guesses, misfits = self._guess(dated, rest, asked)
        if misfits := [ti for ti in misfits if ti.key not in asked]:
            (middle,) = self.ask([misfits[len(misfits) // 2]])
            if middle.wait.dates:
                return self._split(ends, middle, sensors)
            guesses[middle.sensor.key] = replace(
                middle.wait, target=guesses[middle.sensor.key].target
            )
        return guesses | known

    def without_dates(self, ends: Sequence[_Asked], sensors: Sequence[TaskInstance]) -> Waits:
        """Use what is left: the sensor's last success, or else the moment at which it failed."""
        deployment, asked = self.deployment, {end.sensor.key: end.wait for end in ends}
        success = None
        if self.usual or may_await_a_task(deployment, sensors[-1]):
            success = self._last_success(sensors[-1])
        if success and success.wait.dates:
            borrowed, _ = self._guess([success], sensors, asked)
            return {key: replace(wait, is_borrowed=True) for key, wait in borrowed.items()}
        # A log that can be read, and does not say that the target failed, tells of a time-out.
        timed = for_each(
            (end for end in ends if end.wait.saw_failure or not end.wait.began),
            lambda end: _Asked(end.sensor, dated_by_timing(deployment, *end)),
        )
        if dated := [end for end in timed if end.wait.dates]:
            known = {end.sensor.key: end.wait for end in dated}
            return self._guess(dated, sensors, asked)[0] | known
        usual = self.usual or (success.wait.target if success else None)
        return {ti.key: self._completed(ti, ti.target or usual, asked) for ti in sensors}

    def _split(
        self, ends: Sequence[_Asked], middle: _Asked, sensors: Sequence[TaskInstance]
    ) -> Waits:
        def half(is_in: Callable[[TaskInstance], bool]) -> Waits:
            own_ends = [middle, *(end for end in ends if is_in(end.sensor))]
            return self.between(own_ends, list(filter(is_in, sensors)))

        date = middle.sensor.logical_date
        sides: list[Callable[[TaskInstance], bool]] = [
            lambda ti: ti.logical_date < date,
            lambda ti: ti.logical_date >= date and ti.key != middle.sensor.key,
        ]
        earlier, later = for_each(sides, half)
        return earlier | later

    def _guess(
        self, dated: Sequence[_Asked], sensors: Sequence[TaskInstance], asked: Waits
    ) -> tuple[Waits, list[TaskInstance]]:
        """Return the sensors' waits by the offset of `dated`, and the sensors that it fits ill."""
        if not (offsets := _offsets_that_fit(dated)):
            waits = {ti.key: self._completed(ti, ti.target or self.usual, asked) for ti in sensors}
            return waits, list(sensors)
        seen = for_each(dated, lambda end: self._state(end.sensor, end.wait.target))
        saw_failure = {state: end.wait.saw_failure for state, end in zip(seen, dated, strict=True)}
        offset = next(
            (o for o in offsets if "missing" in seen or self._finds_runs(o, sensors)), None
        )
        targets = list(map((offset or offsets[0]).apply, sensors))
        states = for_each(zip(sensors, targets, strict=True), lambda pair: self._state(*pair))
        waits, misfits = {}, []
        for ti, target, state in zip(sensors, targets, states, strict=True):
            wait = self._completed(ti, target, asked)
            ended_alike = ti.is_red and ti.key not in asked and saw_failure.get(state, False)
            waits[ti.key] = replace(wait, saw_failure=True) if ended_alike else wait
            # A broken target explains a sensor that has not passed, whatever the ends saw.
            if state != "broken" and state not in seen:
                misfits.append(ti)
        return waits, misfits

    def _finds_runs(self, offset: _Offset, sensors: Sequence[TaskInstance]) -> bool:
        states = for_each(sensors, lambda ti: self._state(ti, offset.apply(ti)))
        return states.count("missing") <= (len(states) + 1) // 2

    def _state(self, sensor: TaskInstance, target: SensorTarget | None) -> TargetState:
        return state_of(self.deployment, sensor, target) if target else "missing"

    def _completed(self, sensor: TaskInstance, target: SensorTarget | None, asked: Waits) -> Wait:
        """Join a guessed target to what the sensor's own log or trigger gave."""
        if sensor.state == "deferred":
            own = own_wait(self.deployment, sensor, None)
            return own if own.dates else replace(own, target=target)
        if sensor.key in asked:
            return replace(asked[sensor.key], target=target)
        # With no dates, it is in the dark for the same reason as those that were asked.
        errors = () if target and target.dates else (wait.unreadable for wait in asked.values())
        return Wait(target=target, unreadable=next(filter(None, errors), None))

    def _last_success(self, sensor: TaskInstance) -> _Asked | None:
        try:
            successes = self.deployment.task_successes(*sensor.key.task)
        except Unreadable:
            return None
        last = max(
            (ti for ti in successes if ti.try_number and ti.key.map_index == sensor.key.map_index),
            key=lambda ti: (run_type_of(ti.key.run_id) != "manual", ti.changed),
            default=None,
        )
        # A success from before the sensor was pointed elsewhere says nothing of its offset.
        if not last or (self.usual and last.target and last.target.dag_id != self.usual.dag_id):
            return None
        wait = own_wait(self.deployment, last, self.usual)
        return _Asked(last, dated_by_timing(self.deployment, last, wait))
