import copy
import csv
import io
import json
import pickle
import sys
from html.parser import HTMLParser

import pytest

import seqplan


def test_fields_are_attributes_and_keys(job):
    result = seqplan.predict(job)
    assert result.memory.fits is result["memory"]["fits"] is True
    assert "time_s" in dir(result)
    assert json.loads(json.dumps(result)) == result
    with pytest.raises(AttributeError, match=r"no field 'time'; .* time_s"):
        _ = result.time


def test_a_result_can_be_copied_and_pickled(job):
    result = seqplan.predict(job)
    for other in copy.deepcopy(result), pickle.loads(pickle.dumps(result)):
        assert (other.memory.peak_bytes, str(other)) == (result.memory.peak_bytes, str(result))
        assert other.to_html() == result.to_html()


def test_a_dataframe_has_the_rows_and_columns_of_the_csv(starter, program):
    rows = list(csv.DictReader(io.StringIO(program("plan", starter, "--top", "3", "--format", "csv").stdout)))
    frame = seqplan.plan(starter, top=3).to_dataframe()
    assert set(rows[0]) <= set(frame.columns)
    assert frame["result.time_s"].tolist() == pytest.approx([float(row["result.time_s"]) for row in rows])


def test_a_prediction_is_one_row(job):
    assert seqplan.predict(job).to_dataframe()["attention.forward.pairs"].tolist() == [4 * 4000 * 4000]


def test_pandas_is_needed_only_for_a_dataframe(job, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    result = seqplan.predict(job)
    with pytest.raises(ImportError, match="pip install pandas"):
        result.to_dataframe()


def test_jupyter_gets_the_page_in_one_sandboxed_frame(job):
    result = seqplan.predict(job, {"model.name": '"></iframe><b>name', "ring.degree": 2})
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(result._repr_html_())
    ((tag, attributes),) = tags
    assert (tag, attributes["sandbox"], attributes["srcdoc"]) == ("iframe", "allow-scripts", result.to_html())
    assert "<svg" in result.to_html()


@pytest.mark.parametrize("change", [lambda text: text.replace("128k", "64k"), lambda text: "broken"])
def test_a_prediction_never_prints_as_another(starter, change):
    result = seqplan.predict(starter)
    starter.write_text(change(starter.read_text()))
    assert "have changed" in str(result)
    assert str(result.time_s) in result.to_html()


def test_a_prediction_prints_whatever_became_of_its_fields(job):
    result = seqplan.predict(job)
    del result["notes"]
    assert "32.0 ms" in str(result)


def test_a_prediction_prints_again_once_its_file_is_back(starter):
    result = seqplan.predict(starter)
    moved = starter.rename("elsewhere.toml")
    assert "changed or moved" in str(result)
    moved.rename(starter)
    assert "changed or moved" not in str(result)
