import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import spkmi


@pytest.mark.filterwarnings("ignore:`k` is", "ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("selector", [spkmi.FeatureSelector(), spkmi.FeatureSelector(2, "conditional")])
def test_selector_passes_estimator_checks(selector):
    check_estimator(selector)


@pytest.fixture
def table(rng):
    """Return a table, speakers and sessions. "room" separates speakers better than "voice" within a session only."""
    speakers, sessions = np.arange(1200) // 60, np.arange(1200) // 20
    means = {"room": rng.normal(0, 4, 60)[sessions], "noise": 0, "voice": rng.normal(0, 0.45, 20)[speakers]}
    return pd.DataFrame(means) + rng.normal(size=(1200, 3)), speakers, sessions


def test_sessions_change_conditional_selection(table):
    X, speakers, sessions = table
    selector = spkmi.FeatureSelector(1, "conditional").set_output(transform="pandas")
    assert list(selector.fit_transform(X, speakers)) == ["room"]
    pd.testing.assert_frame_equal(selector.fit_transform(X, speakers, sessions=sessions), X[["voice"]])
    assert selector.result_.to_frame().index[0] == "voice"


def test_histogram_criterion_warns_about_sessions(table):
    X, speakers, sessions = table
    with pytest.warns(UserWarning, match="sessions"):
        assert list(spkmi.FeatureSelector(2).fit(X, speakers, sessions).get_feature_names_out()) == ["room", "voice"]


def test_grid_search_routes_sessions(table):
    X, speakers, sessions = table
    with sklearn.config_context(enable_metadata_routing=True):
        selector = spkmi.FeatureSelector(criterion="conditional").set_fit_request(sessions=True)
        search = GridSearchCV(make_pipeline(selector, GaussianNB()), {"featureselector__k": [1, 2]}, cv=2)
        assert search.fit(X, speakers, sessions=sessions).best_estimator_[0].order_[0] == 2


def test_invalid_arguments_raise_input_error(table):
    X, speakers, _ = table
    for selector, features, pattern in (
        (spkmi.FeatureSelector(1), X.where(X < 3), "NaN"),
        (spkmi.FeatureSelector(0), X, "`k`.*got 0"),
        (spkmi.FeatureSelector(1, "best"), X, "`criterion`.*conditional, got best"),
        (spkmi.FeatureSelector(1), X[1:], "inconsistent"),
    ):
        with pytest.raises(spkmi.InputError, match=pattern):
            selector.fit(features, speakers)
