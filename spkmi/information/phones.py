"""Speaker information of phones and phone classes, in equal amounts and at their natural frequency.

A token is one spoken instance of a phone. A passage is a fixed number of consecutive phones in one session.
Compensation subtracts each session's mean, and with it the constant that a fixed filter or gain adds to log spectra.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched, chain
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.information.estimation import EstimationTask, InformationEstimate
from spkmi.information.sampling import MAX_SAMPLE_COUNT, FrameOffsets, SampleSet, SessionLayout
from spkmi.seeds import create_rng

PAUSES = "pauses"
_MAX_PHONES_PER_PASSAGE = 100
# For each phone or class, so that high-dimensional features fit in memory.
_MAX_VALUE_COUNT = 1 << 20


class PhoneEstimate(NamedTuple):
    """The estimates of one phone or phone class."""

    equal: InformationEstimate  # on the same number of tokens as every other
    natural: InformationEstimate  # on its tokens in a passage
    compensated: InformationEstimate | None = None  # as `equal`, after compensation; None in older stored results


class PhoneTables(NamedTuple):
    """The estimates of all phones and classes. The field names are keys of measurement.json."""

    phones: list[PhoneEstimate]
    classes: list[PhoneEstimate]
    tokens_per_sample: int
    phones_per_passage: int

    @property
    def has_compensation(self) -> bool:
        return all(row.compensated for row in self.phones)


class PhoneInventory(NamedTuple):
    phones: list[str]  # by phone index
    classes: list[str]
    phone_to_class: dict[str, str]  # for the phones that have a class; that of silence is PAUSES

    def get_speech_phones(self) -> dict[str, list[int]]:
        """Return a list with the index of each phone that is not a pause, by name."""
        return {name: [index] for index, name in enumerate(self.phones) if self.phone_to_class.get(name) != PAUSES}

    def get_class_phones(self) -> dict[str, list[int]]:
        """Return the phone indices of each non-empty class, by name."""
        class_phones: dict[str, list[int]] = {name: [] for name in (*self.classes, PAUSES)}
        for index, phone in enumerate(self.phones):
            class_phones.get(self.phone_to_class.get(phone, ""), []).append(index)
        return {name: indices for name, indices in class_phones.items() if indices}


@dataclass(frozen=True, eq=False)
class _TokenSampleSet(SampleSet):
    frame_phones: Ints  # the phone of each of `frame_indices`

    def average_phone_vectors(self, phone_vectors: Floats) -> Floats:
        """Return each sample's mean if every frame were its phone's row of `phone_vectors` (phones, dim)."""
        sample_count, phone_count = len(self.sizes), len(phone_vectors)
        cells = np.arange(sample_count).repeat(self.sizes) * phone_count + self.frame_phones
        counts = np.bincount(cells, minlength=sample_count * phone_count).reshape(sample_count, phone_count)
        return (counts / self.sizes[:, None]).astype(np.float32) @ phone_vectors


class _TokenGroups(NamedTuple):
    """Groups of consecutive tokens, each from one session."""

    token_indices: Ints
    group: Ints  # of each token

    @property
    def group_count(self) -> int:
        return len(np.unique(self.group))


@dataclass(frozen=True, eq=False)
class PhoneTokens:
    """Tokens in frame order. Each is represented by the `frames_per_token` frames at its middle."""

    first_frame: Ints  # (tokens,)
    phone: Ints  # (tokens,)
    frames_per_token: int

    def _find_tokens(self, layout: SessionLayout, phones: Sequence[int]) -> tuple[Ints, Ints]:
        """Return the indices of the tokens of `phones`, and their sessions in `layout`."""
        indices = np.flatnonzero(np.isin(self.phone, phones))
        return indices, layout.find_sessions(self.first_frame[indices])

    def compute_quartile_count(self, layout: SessionLayout, phones: Sequence[int]) -> int:
        """Return the lower quartile of the number of tokens of `phones` per session of `layout`."""
        _, session = self._find_tokens(layout, phones)
        return int(np.quantile(np.unique(session, return_counts=True)[1], 0.25))

    def group_tokens(self, layout: SessionLayout, phones: Sequence[int], size: int) -> _TokenGroups:
        """Split the tokens of `phones` into groups of `size`, and drop each session's incomplete last group."""
        indices, session = self._find_tokens(layout, phones)
        rank = np.arange(len(indices)) - np.searchsorted(session, session)
        indices = indices[rank < np.bincount(session)[session] // size * size]
        return _TokenGroups(indices, np.arange(len(indices)) // size)

    def filter_groups(self, groups: _TokenGroups, phones: Sequence[int]) -> _TokenGroups:
        """Return `groups` with only the tokens of `phones`."""
        mask = np.isin(self.phone[groups.token_indices], phones)
        return _TokenGroups(groups.token_indices[mask], groups.group[mask])

    def draw_samples(
        self, layout: SessionLayout, groups: _TokenGroups, max_count: int, rng: np.random.Generator
    ) -> _TokenSampleSet:
        """Draw about `max_count` of `groups` as samples."""
        group_ids, starts, sizes = np.unique(groups.group, return_index=True, return_counts=True)
        session = layout.find_sessions(self.first_frame[groups.token_indices[starts]])
        selected = layout.select_samples(session, max_count, rng)
        indices = groups.token_indices[np.isin(groups.group, group_ids[selected])]
        return self._make_sample_set(layout, indices, session[selected], sizes[selected])

    def collect_sessions(self, layout: SessionLayout, phones: Sequence[int]) -> _TokenSampleSet:
        """Return a sample for each session with tokens: those of `phones`, or all if the session has none of them."""
        session, is_requested = layout.find_sessions(self.first_frame), np.isin(self.phone, phones)
        indices = np.flatnonzero(is_requested | ~np.isin(session, session[is_requested]))
        return self._make_sample_set(layout, indices, *np.unique(session[indices], return_counts=True))

    def _make_sample_set(self, layout: SessionLayout, indices: Ints, session: Ints, sizes: Ints) -> _TokenSampleSet:
        """Split the tokens at `indices` into samples with the given `session` and `sizes`, in tokens."""
        width = self.frames_per_token
        return _TokenSampleSet(
            speaker=layout.speaker[session],
            session=session,
            frame_indices=(self.first_frame[indices, None] + np.arange(width)).ravel(),
            sizes=sizes * width,
            frame_phones=self.phone[indices].repeat(width),
        )


def _make_centered_tasks(
    names: Sequence[str],
    sample_sets: Sequence[_TokenSampleSet],
    sample_means: Sequence[Floats],
    phone_centers: Floats,
    columns: Sequence[int],
) -> list[EstimationTask]:
    """Return a task on `columns` for each of `names`, with each token less its row of `phone_centers` (phones, dim).

    Without that, a class would lose bits to the differences between its phones, and gain some from word choice.
    """
    tasks = []
    for name, samples, means in zip(names, sample_sets, sample_means, strict=True):
        values = means - samples.average_phone_vectors(phone_centers)
        tasks.append(EstimationTask(values[:, None], samples.speaker, samples.session, {name: columns}))
    return tasks


def _compute_phone_centers(inventory: PhoneInventory, unit_means: Sequence[Floats]) -> Floats:
    """Return each phone's median, or 0 for a pause. `unit_means` begins with the speech phones of `inventory`."""
    centers = np.zeros((len(inventory.phones), unit_means[0].shape[1]), np.float32)
    for (phone,), means in zip(inventory.get_speech_phones().values(), unit_means, strict=False):
        centers[phone] = np.median(means, axis=0) if len(means) else 0
    return centers


def measure_phones(
    tokens: PhoneTokens,
    inventory: PhoneInventory,
    *,
    layout: SessionLayout,
    dim: int,
    compensated_columns: Sequence[int],
    tokens_per_sample: int,
    seed: int,
    average_frames: Callable[[Sequence[SampleSet], Sequence[FrameOffsets]], list[Floats]],
    run_tasks: Callable[[Sequence[EstimationTask]], list[list[InformationEstimate]]],
) -> tuple[PhoneTables, dict[str, EstimationTask]]:
    """Measure each unit, which is a phone or a class of `inventory`. Also return each class's equal-amount task.

    `average_frames` returns the sample means (samples, dim) of each sample set, less the given offsets, and
    `run_tasks` each task's estimates. The compensated estimates use only `compensated_columns`.
    """
    speech_phones, class_phones = inventory.get_speech_phones(), inventory.get_class_phones()
    units = [*speech_phones.items(), *class_phones.items()]
    speech_indices = list(chain(*speech_phones.values()))
    phones_per_passage = min(_MAX_PHONES_PER_PASSAGE, tokens.compute_quartile_count(layout, speech_indices))
    passages = tokens.group_tokens(layout, range(len(inventory.phones)), phones_per_passage)
    equal_groups = [tokens.group_tokens(layout, phones, tokens_per_sample) for _, phones in units]
    natural_groups = [tokens.filter_groups(passages, phones) for _, phones in units]

    names, max_count = [name for name, _ in units], min(MAX_SAMPLE_COUNT, _MAX_VALUE_COUNT // dim)
    equal_sets, natural_sets = (
        [
            tokens.draw_samples(layout, groups, max_count, create_rng(name, seed))
            for name, groups in zip(names, unit_groups, strict=True)
        ]
        for unit_groups in (equal_groups, natural_groups)
    )
    sessions = tokens.collect_sessions(layout, speech_indices)
    session_means = np.zeros((len(layout.speaker), dim), np.float32)
    *unit_means, session_means[sessions.session] = average_frames([*equal_sets, *natural_sets, sessions], [])
    centers = _compute_phone_centers(inventory, unit_means[len(units) :])
    tasks = _make_centered_tasks(2 * names, equal_sets + natural_sets, unit_means, centers, range(dim))

    compensated_means = average_frames(equal_sets, [FrameOffsets(layout.bounds, session_means)])
    # The uncompensated centres would let a filter move the estimates.
    centers = _compute_phone_centers(inventory, compensated_means)
    tasks += _make_centered_tasks(names, equal_sets, compensated_means, centers, compensated_columns)

    estimate_lists = batched(chain(*run_tasks(tasks)), len(units), strict=True)
    # A pair of passages is informative only if both contain the unit.
    rows = [
        PhoneEstimate(equal, natural.scale_bits((groups.group_count / passages.group_count) ** 2), compensated)
        for equal, natural, compensated, groups in zip(*estimate_lists, natural_groups, strict=True)
    ]
    tables = PhoneTables(rows[: len(speech_phones)], rows[len(speech_phones) :], tokens_per_sample, phones_per_passage)
    return tables, dict(zip(class_phones, tasks[len(speech_phones) :], strict=False))
