"""The verification report's section on the search of the front end."""

from spkmi.reports.html import Page
from spkmi.settings import format_flag
from spkmi.storage.front_end_search import OBJECTIVE, FrontEndSearch


def add_search_section(page: Page, search: FrontEndSearch) -> None:
    """Add the config file and the candidates of `search` to `page`, or the reason why it was skipped."""
    page.add_heading("Extension: the searched front end")
    if search.skip_reason:
        page.add_paragraph(f"The front end was not searched, because {search.skip_reason}.")
        return
    page.add_paragraph(
        "The system “searched” is the conditional ranking of a front end that was selected on background speakers "
        "alone, within the baseline's band. Its models and its scoring are the baseline's. "
        f"make_feats --config {search.config_path} computes its features. That file has these lines:"
    )
    page.add_code(search.config_lines)
    page.add_paragraph(
        "The search starts from the baseline's front end, in the first row, and varies the settings in turn. "
        f"Each candidate's best {search.feature_count} features train a small GMM-UBM system on "
        f"{search.sample_description}. A lower minimum Cllr is better. The same speakers rank the features and select "
        "the front end, so these values are optimistic, and only the evaluation trials measure the result."
    )
    names = [name for name in search.candidates[0] if name != OBJECTIVE]
    rows = [
        ["selected" if index == search.selected_index else "", *(row[name] for name in names), f"{row[OBJECTIVE]:.3f}"]
        for index, row in enumerate(search.candidates)
    ]
    page.add_table(["", *map(format_flag, names), "Minimum Cllr"], rows)
