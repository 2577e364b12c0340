"""Random enrolments and trials. A speaker's sample depends only on the seed and the speaker's id."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, zip_longest

import numpy as np

from spkmi.protocols.verification import Trial
from spkmi.seeds import create_rng
from spkmi.storage.data_directory import group_by_speaker


def permute_items[Item](items: Sequence[Item], rng: np.random.Generator) -> list[Item]:
    """Return a list of `items` in random order."""
    return [items[index] for index in rng.permutation(len(items))]


def interleave_sessions[Item](sessions: Sequence[Sequence[Item]], rng: np.random.Generator) -> list[Item]:
    """Return the items of `sessions` in a random round-robin order."""
    rounds = zip_longest(*(permute_items(session, rng) for session in permute_items(sessions, rng)))
    return [item for item in chain.from_iterable(rounds) if item is not None]


def take_until_size[Item](
    items: Iterable[Item], min_total_size: float, get_size: Callable[[Item], float]
) -> list[Item]:
    """Return the shortest prefix of `items` whose total size is at least `min_total_size`, or all of `items`."""
    prefix, total_size = [], 0.0
    for item in items:
        if total_size >= min_total_size:
            break
        prefix.append(item)
        total_size += get_size(item)
    return prefix


def sample_enrollment[Item](
    sessions: Sequence[Sequence[Item]],
    max_session_count: int,
    min_total_size: float,
    get_size: Callable[[Item], float],
    rng: np.random.Generator,
) -> tuple[list[Item], list[Sequence[Item]]]:
    """Sample items of `min_total_size` from as few of a speaker's `sessions` as suffice, up to `max_session_count`.

    Return those items and the unused sessions.
    """
    permuted = permute_items(sessions, rng)
    selected = take_until_size(permuted[:max_session_count], min_total_size, lambda items: sum(map(get_size, items)))
    return take_until_size(interleave_sessions(selected, rng), min_total_size, get_size), permuted[len(selected) :]


def sample_trials(
    model2spk: Mapping[str, str],
    test_utt2spk: Mapping[str, str],
    model_genders: Mapping[str, str],
    test_genders: Mapping[str, str],
    max_impostor_count: int,
    seed: int,
) -> list[Trial]:
    """Pair each model with all its target tests, and with `max_impostor_count` impostors of its gender (0 for all).

    `model_genders` is keyed by model and `test_genders` by speaker. Both are empty if the genders are unknown.
    """
    tests_by_speaker = group_by_speaker(test_utt2spk)
    tests_by_gender = group_by_speaker({name: test_genders.get(speaker, "") for name, speaker in test_utt2spk.items()})
    trials = []
    for model, speaker in model2spk.items():
        targets, candidates = tests_by_speaker.get(speaker, []), tests_by_gender.get(model_genders.get(model, ""), [])
        if max_impostor_count:
            # This sample has enough impostors even if it includes every target.
            sample_size = min(max_impostor_count + len(targets), len(candidates))
            indices = create_rng(model, seed).choice(len(candidates), sample_size, replace=False)
            candidates = [candidates[index] for index in indices]
        impostors = [name for name in candidates if test_utt2spk[name] != speaker][: max_impostor_count or None]
        trials += [Trial(model, name, True) for name in targets]
        trials += [Trial(model, name, False) for name in impostors]
    return trials
