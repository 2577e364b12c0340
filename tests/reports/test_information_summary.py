"""The summary of measurements with given estimates."""

import json

from spkmi.information.estimation import InformationEstimate
from spkmi.information.phones import PhoneEstimate, PhoneTables
from spkmi.reports.html import Page
from spkmi.reports.information_page import InformationReport
from spkmi.reports.information_summary import summarize_information
from spkmi.storage.information_tables import InformationMeasurement, read_measurement


def make_estimate(name, bits):
    return InformationEstimate(name, bits, max(bits - 0.05, 0), bits + 0.05, 0, 500)


def make_phone_rows(bits_by_name):
    """Return a row for each name in `bits_by_name`, whose values are the bits as given and compensated."""
    return [
        PhoneEstimate(make_estimate(name, given), make_estimate(name, given), make_estimate(name, compensated))
        for name, (given, compensated) in bits_by_name.items()
    ]


def summarize_estimates(group, phone_tables=None, speaker_count=40):
    return summarize_information(InformationMeasurement([], [group], phone_tables, {}, speaker_count, True, 200))


def test_summary_names_only_rows_that_lead_in_both_rankings():
    phones = make_phone_rows({"T": (0.7, 0), "K": (0.6, 0.1), "M": (0.5, 0.4), "N": (0.4, 0.3), "NG": (0.3, 0.2)})
    classes = make_phone_rows({"stops": (0.6, 0.1), "nasals": (0.5, 0.3)})
    summary = summarize_estimates(make_estimate("all", 0.5), PhoneTables(phones, classes, 3, 100))
    assert "M (0.50 bits, 0.40 compensated)" in summary
    assert not any(f" {name} (" in summary for name in ("T", "K", "N", "NG", "stops", "nasals"))


def test_wide_interval_gives_required_speaker_count():
    summary = summarize_estimates(InformationEstimate("all", 0.2, 0, 0.59, 0, 500), speaker_count=11)
    assert "insufficient" in summary and "0.59" in summary and "70 speakers" in summary and "absent" not in summary


def test_negative_control_does_not_make_row_significant():
    summary = summarize_estimates(InformationEstimate("all", 0.01, 0, 0.05, -0.1, 500))
    assert "absent" in summary and "0.05" in summary


def test_unmeasured_group_prevents_claim_of_absence():
    summary = summarize_estimates(InformationEstimate.from_insufficient_data("all", 40))
    assert "insufficient" in summary and "absent" not in summary


def test_stored_result_without_compensation_opens_and_ranks_no_phone(tmp_path):
    rows = [[make_estimate("M", 0.5)] * 2]
    content = {
        "format": 1,
        "features": [],
        "groups": [make_estimate("all", 0.5)],
        "sounds": {"phones": rows, "classes": [], "tokens_per_sample": 3, "phones_per_passage": 100},
        "bands": {},
        "speakers": 40,
        "has_sessions": True,
        "sample_frames": 200,
        "normalized": "none",
    }
    (tmp_path / "measurement.json").write_text(json.dumps(content), encoding="utf-8")
    measurement, page = read_measurement(tmp_path), Page("", "")
    InformationReport.add_phone_tables(page, measurement.phone_tables)
    summary = summarize_information(measurement)
    assert "not measured" in page.to_html() and "measure_information" in summary and " M (" not in summary
