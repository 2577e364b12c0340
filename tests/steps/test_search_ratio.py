import json

from support import read_fields, write_lines

from spkmi.pipeline.identification_task import IdentificationTask


def run_search(spkmi, data, name, *options):
    """Search into the directory `name` of `data`, and return the text of search.json."""
    spkmi("search_ratio", "--iterations", 8, *options, data / "train", data / "search", data / name)
    return (data / name / "search.json").read_text()


def test_search_ratio_uses_complete_custom_class_table(spkmi, labelled):
    other_phones = ["iy", "eh", "uw", "b", "t", "k", "s", "v", "m", "n", "l", "r", "w"]
    lines = ["aa open", "ao open", *(f"{phone} rest" for phone in other_phones)]
    table = write_lines(labelled / "custom.classes", lines)
    arguments = ["--classes", table, labelled / "train", labelled / "search", labelled / "out"]
    assert "custom.classes, got pau, sh." in spkmi.expect_error("search_ratio", *arguments)
    write_lines(table, [*lines, "pau -", "sh rest"])
    spkmi("search_ratio", "--iterations", 2, *arguments)
    assert [row[0] for row in read_fields(labelled / "out/ratio")] == ["open", "rest"]


def test_search_ratio_resumes_to_same_result(spkmi, labelled, monkeypatch):
    call_count, train_models = 0, IdentificationTask.train_models

    def interrupt_ninth_call(task, *arguments):
        nonlocal call_count
        call_count += 1
        if call_count == 9:
            raise KeyboardInterrupt
        return train_models(task, *arguments)

    expected = run_search(spkmi, labelled, "uninterrupted")
    monkeypatch.setattr(IdentificationTask, "train_models", interrupt_ninth_call)
    spkmi.expect_error("search_ratio", "--iterations", 8, labelled / "train", labelled / "search", labelled / "resumed")
    assert not (labelled / "resumed/ratio").exists()
    (journal,) = labelled.glob("resumed/.spkmi/**/*.jsonl")
    journal.write_text(journal.read_text() + '\n{"ratio": "[0.1')
    assert run_search(spkmi, labelled, "resumed", "--nj", 1) == expected
    distinct_ratios = {tuple(point["ratio"]) for point in json.loads(expected)["searches"][0]["points"]}
    # The frame grid is evaluated too, and the interrupted point twice.
    assert call_count == len(distinct_ratios) + 2


def test_search_ratio_selects_theta_by_error_rate(spkmi, labelled):
    result = json.loads(run_search(spkmi, labelled, "out", "--thetas", "0 0.5"))
    best_points = {
        search["theta"]: max(search["points"], key=lambda point: point["objective"]) for search in result["searches"]
    }
    selected_point = best_points[result["theta"]]
    assert best_points[0] != best_points[0.5]
    assert selected_point["error_rate"] == min(point["error_rate"] for point in best_points.values())
    assert [float(proportion) for _, proportion in read_fields(labelled / "out/ratio")] == selected_point["ratio"]


def test_search_ratio_rejects_training_sentences_as_held_out(spkmi, labelled):
    message = spkmi.expect_error("search_ratio", labelled / "all", labelled / "search", labelled / "out")
    assert read_fields(labelled / "search/utt2spk")[0][0] in message and "split_sentences" in message


def test_search_ratio_rejects_theta_above_one(spkmi, tmp_path):
    assert "--thetas" in spkmi.expect_error("search_ratio", "--thetas", "0 8", tmp_path, tmp_path, tmp_path / "out")
