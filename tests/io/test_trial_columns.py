"""Trial lists and score files in other programs' layouts."""

import numpy as np
import pytest
from support import write_lines

from spkmi.errors import InputError
from spkmi.io.score_files import read_score_table, read_scores
from spkmi.io.trials import read_trials

ID_FORMATS = {"names": ("m{}", "id{}/x.wav"), "numbers": ("1{}", "7{}"), "commas": ("m,{}", "u,{}")}


@pytest.fixture
def cases(rng):
    """(model index, test index, is_target, score) for 24 trials."""
    return [(model, test, model == test % 3, round(rng.normal(), 4)) for model in range(3) for test in range(8)]


def write_table(path, cases, layout, header=None, ids="names"):
    """Write `cases` to `path` with the line template `layout`, under an optional `header`."""
    model_format, test_format = ID_FORMATS[ids]
    lines = [
        layout.format(
            model=model_format.format(model),
            test=test_format.format(test),
            score=score,
            comma_score=str(score).replace(".", ","),
            word="target" if is_target else "nontarget",
            digit=int(is_target),
            truth=is_target,
            row=index,
        )
        for index, (model, test, is_target, score) in enumerate(cases)
    ]
    return write_lines(path, [header, *lines] if header else lines)


@pytest.fixture
def trials(tmp_path, cases):
    return read_trials(write_table(tmp_path / "trials", cases, "{model} {test} {word}"))


@pytest.mark.parametrize("ids", ["names", "numbers"])
@pytest.mark.parametrize(
    ("layout", "header"),
    [
        ("{score} {model} {test}", None),
        ("{model} {test} {score} {word}", None),
        ("{model} {test} {word} {score}", None),
        ("{digit} {model} {test} {score}", None),
        ("{score} {digit} {model} {test}", None),
        ("{score} {model} {test} {digit}", None),
        ("{model},{test},{score}", None),
        ("{model}, {test}, {score}", None),
        ("{row},{model},{test},{score}", None),
        ("{model} {test} {score}", "# model test score"),
        ("{model}\t{test}\t{score}", "model id\ttest id\tLLR"),
        ("{model}\t{test}\ta\t{score}", "modelid\tsegmentid\tside\tLLR"),
        ("{test},{score},{model}", "utterance,score,speaker"),
        ("{row},{model},{test},{score},{truth}", ",enroll,test,score,is_target"),
        ('"{row}","{model}","{test}",{score}', '"","model","test","score"'),
        ('"{model}" "{test}" {score}', '"model" "test" "score"'),
        ("{model};{test};{comma_score};", "\nmodel;test;score;"),
        ("{model}\t{test}\t{comma_score}", None),
    ],
)
def test_read_scores_detects_layout(tmp_path, cases, layout, header, ids):
    trials = read_trials(write_table(tmp_path / "trials", cases, "{model} {test} {word}", ids=ids))
    path = write_table(tmp_path / "scores", cases[::-1], layout, header, ids)
    assert read_scores(path, trials).tolist() == [score for *_, score in cases]
    models, tests, scores = read_score_table(path)
    assert [*zip(models, tests, scores, strict=True)][::-1] == [
        (ID_FORMATS[ids][0].format(model), ID_FORMATS[ids][1].format(test), score) for model, test, _, score in cases
    ]


@pytest.mark.parametrize(
    ("layout", "header"),
    [
        ("{model} {test} {word}", "model test label"),
        ("{model} {test} {word}", "model test target"),
        ("{digit} {model} {test}", "target file1 file2"),
        ("{model}\t{test}\ta\t{word}", "modelid\tsegmentid\tside\ttargettype"),
        ("{row},{test},{model},{truth}", ",test,enroll,same"),
        ("{model},{test},{digit}", "0,1,2"),
        ("{model},{test},{word}", "Evaluation trials,,\n,,\nmodel,test,label"),
        ("{model} {test} {word}", "Trials of the second run\n\nmodel test label"),
        ("{row},{model},{test},{digit}", None),
        ("{model} {test} {score} {word}", None),
    ],
)
def test_read_trials_detects_layout(tmp_path, cases, layout, header):
    trials = read_trials(write_table(tmp_path / "other", cases, layout, header))
    assert list(trials.iterate_labeled_trials()) == [
        (f"m{model}", f"id{test}/x.wav", is_target) for model, test, is_target, _ in cases
    ]


def test_read_trials_keeps_commas_in_ids(tmp_path, cases):
    assert (
        read_trials(write_table(tmp_path / "t", cases, "{model} {test} {word}", ids="commas")).models.names[0] == "m,0"
    )


def test_read_trials_keeps_first_row_that_resembles_header(tmp_path):
    for lines in (["spk1 utt1 target", "spk2 utt2 nontarget"], ["model test", "model other"], ["spk1 utt1", "a b"]):
        assert len(read_trials(write_lines(tmp_path / "t", lines))) == 2


def test_read_score_table_rejects_malformed_first_row(tmp_path):
    with pytest.raises(InputError, match="line 1"):
        read_score_table(write_lines(tmp_path / "s", ["a b NA", "c d 0.5", "e f 0.25"]))


def test_known_ids_disambiguate_integer_columns(tmp_path):
    trials = read_trials(write_lines(tmp_path / "trials", ["11 21 target", "11 22 nontarget", "12 21 nontarget"]))
    for lines in (["5 11 21", "3 11 22", "2 12 21"], ["11 21 5", "11 22 3", "12 21 2"]):
        assert read_scores(write_lines(tmp_path / "scores", lines), trials).tolist() == [5, 3, 2]
    with pytest.raises(InputError, match="ambiguous"):
        read_score_table(tmp_path / "scores")


@pytest.mark.parametrize(
    ("layout", "header", "pattern"),
    [
        ("{digit} {model} {test}", None, "trial key"),
        ("{model} {test} {digit}", None, "trial key"),
        ("{model} {test} {word}", None, "line 1: .* no score"),
        ("{test} {model} {score}", None, "m0 id0/x.wav .* model before"),
        ("{model} {test} {score} target", "model test score label", "line 3: .* contradicts"),
        ("{model} {test} {score} {score}", "model test first second", "ambiguous"),
        ("{model} {test} {score}", "model test distance", "distances"),
        ("{model} {test} ({score})", "model test score", "decimal point"),
    ],
)
def test_read_scores_rejects_invalid_layout(tmp_path, cases, trials, layout, header, pattern):
    with pytest.raises(InputError, match=pattern):
        read_scores(write_table(tmp_path / "scores", cases, layout, header), trials)


def test_layout_detection_samples_entire_file(tmp_path):
    lines = [f"{model} u{test} {int(test == model)}" for model in range(5) for test in range(4000)]
    assert read_trials(write_lines(tmp_path / "trials", ["model test label", *lines])).is_target().sum() == 5
    assert read_trials(write_lines(tmp_path / "trials", lines)).models.names == list("01234")


def test_read_trials_rejects_decisions_as_labels(tmp_path):
    with pytest.raises(InputError, match=r"line 1: .* not a trial"):
        read_trials(write_lines(tmp_path / "decisions", ["a x -0.5 False", "a y 0.7 True"]))


def test_read_score_table_parses_like_str_split_and_float(tmp_path, rng):
    numbers = [f"{value:.{digits}f}" for digits in range(18) for value in rng.normal(0, 100, 500)]
    numbers += ["1e-3", "+.5", "-0.0", "5.", "1_0.5"]
    models = rng.choice(["a", "#b", "ä", "b\x01", "b'a"], len(numbers)).tolist()
    gaps = rng.choice([" ", "\t", " \x0c ", "\xa0", "\u3000"], len(numbers))
    rows = enumerate(zip(models, gaps, numbers, strict=True))
    table = read_score_table(
        write_lines(tmp_path / "scores", (f"{model}{gap}u{row}{gap}{score}\n " for row, (model, gap, score) in rows))
    )
    assert list(table.models) == models
    np.testing.assert_array_equal(table.scores, list(map(float, numbers)))


def test_read_score_table_accepts_unicode_minus(tmp_path):
    assert read_score_table(write_lines(tmp_path / "scores", ["a x −0.5", "a y 0.25"])).scores.tolist() == [-0.5, 0.25]


@pytest.mark.parametrize("last_lines", [["m x"], ["m x 0.5 7", "y 0.5"], ["m x 1.2.3"]])
def test_read_score_table_names_malformed_line_in_later_chunk(tmp_path, last_lines):
    lines = [f"m u{index} 0.5" for index in range(20_000)]
    with pytest.raises(InputError, match="line 20001"):
        read_score_table(write_lines(tmp_path / "scores", [*lines, *last_lines]))


@pytest.mark.parametrize(
    ("layout", "header"), [("{digit} {model} {test}", None), ("{model} {test} {digit}", "model test label")]
)
def test_read_score_table_rejects_trial_key(tmp_path, cases, layout, header):
    with pytest.raises(InputError, match="trial key"):
        read_score_table(write_table(tmp_path / "key", cases, layout, header))


def test_read_scores_rejects_short_trial_key(tmp_path, cases):
    path = write_table(tmp_path / "key", cases[:4], "{model} {test} {digit}")
    with pytest.raises(InputError, match="trial key"):
        read_scores(path, read_trials(path))


def test_read_trials_ignores_decision_column(tmp_path, cases):
    path = write_table(tmp_path / "decisions", cases, "{model} {test} {truth}", "model test decision")
    assert read_trials(path).labels is None


@pytest.mark.parametrize("spoof_count", [1, 200])
@pytest.mark.parametrize(
    ("layout", "header", "labels"),
    [
        ("{} {} {}", None, ("nontarget", "target", "spoof")),
        ("{} {} A01 {}", None, ("nontarget", "target", "spoof")),
        ("{} {} 0.5 {}", None, ("nontarget", "target", "spoof")),
        ("{},{},{}", "model,test,key", ("nontarget", "target", "spoof")),
        ("{2} {0} {1}", None, (0, 1, 2)),
    ],
)
def test_third_label_is_named(tmp_path, layout, header, labels, spoof_count):
    indices = [0, 1] * 5 + [2] * spoof_count
    lines = [layout.format(f"m{row % 3}", f"u{row}", labels[index]) for row, index in enumerate(indices)]
    path = write_lines(tmp_path / "key", [header or "", *lines])
    for read_file in (read_trials, read_score_table) if "0.5" in layout else (read_trials,):
        with pytest.raises(InputError, match=f"line 12: .* label '{labels[2]}'.* {spoof_count} of {len(lines)} "):
            read_file(path)


@pytest.mark.parametrize("read_file", [read_trials, read_score_table])
def test_rttm_is_named(tmp_path, read_file):
    lines = [f"SPEAKER call 1 {start}.25 0.50 <NA> <NA> s{start % 2} <NA> <NA>" for start in range(4)]
    with pytest.raises(InputError, match="RTTM"):
        read_file(write_lines(tmp_path / "turns", [";; a comment", *lines]))


def read_semicolon_scores(directory, fields):
    lines = (f"m;u{index};{field}" for index, field in enumerate(fields))
    return read_score_table(write_lines(directory / "scores.csv", lines)).scores.tolist()


@pytest.mark.parametrize("fields", [["1,392", "0,765"], ["1,392", "-2,5"], ["1.392", "0.765"], ["1,392", "1234,567"]])
def test_other_scores_determine_decimal_mark(tmp_path, fields):
    assert read_semicolon_scores(tmp_path, fields)[0] == 1.392


@pytest.mark.parametrize("fields", [["1,392", "-765", "0"], ["1.392", "765"], ["1.392", "0,5", "0,25"], ["1.392,5"]])
def test_possible_thousands_separator_is_rejected(tmp_path, fields):
    with pytest.raises(InputError, match=fields[0]):
        read_semicolon_scores(tmp_path, fields)
