import gzip
import json
from collections import Counter
from dataclasses import asdict

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from production.importers.logs import chat, claude, codex, observation, otlp, rollout, said, span, use

from eval_assets.errors import BadInput
from eval_assets.production.importers import import_traces, records

CHATS = [chat("a", "b"), chat("é", "d")]
LINES = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in CHATS)
reuses_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", ("\ufeff\n" + LINES + "\n").replace("\n", "\r\n").encode()),
        ("a.JSONL.GZ", gzip.compress(LINES.encode(), mtime=0)),
        ("a.log", LINES.encode()),
        ("a.json", json.dumps(CHATS).encode()),
        ("a.json", json.dumps({"meta": {}, "data": CHATS}, indent=2).encode()),
        ("a.json", "\n".join(json.dumps(each, indent="\t") for each in CHATS).encode()),
    ],
)
def test_every_way_to_save_records_gives_the_same_traces(tmp_path, write, skipped, name, content):
    (tmp_path / name).write_bytes(content)
    found, plain = (import_traces([path], skipped=skipped) for path in (tmp_path / name, write("plain.jsonl", CHATS)))
    assert [(each.id, each.transcript) for each in found] == [(each.id, each.transcript) for each in plain]
    assert not skipped


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", LINES[:-9].encode()),
        ("a.jsonl", LINES[9:].encode()),
        ("a.json", json.dumps(CHATS)[:-9].encode()),
        ("a.jsonl", (LINES.partition("\n")[0] + '\n{"a":' + "[" * 100_000).encode()),
    ],
    ids=["last line", "first line", "document", "nesting"],
)
def test_a_broken_record_is_counted_and_the_rest_is_read(tmp_path, skipped, name, content):
    (tmp_path / name).write_bytes(content)
    assert len(list(import_traces([tmp_path], skipped=skipped))) == 1
    assert skipped == {"cut-off or broken records": 1}


def test_a_cut_off_gzip_file_gives_what_it_holds(tmp_path, skipped):
    packed = gzip.compress("".join(json.dumps(chat(str(n), "b")) + "\n" for n in range(1000)).encode(), mtime=0)
    (tmp_path / "a.jsonl.gz").write_bytes(packed[:-20])
    assert len(list(import_traces([tmp_path], skipped=skipped))) > 800
    assert skipped == {"cut-off or broken records": 1}


def test_an_oversized_line_is_passed_over(write, skipped, monkeypatch):
    monkeypatch.setattr(records, "MAX_RECORD", 200)
    assert len(list(import_traces([write("a.jsonl", [chat("x" * 900), *CHATS])], skipped=skipped))) == 2
    assert skipped == {records.TOO_LARGE: 1}


def test_a_break_in_a_long_document_is_not_taken_for_an_oversized_record(tmp_path, skipped, monkeypatch):
    monkeypatch.setattr(records, "MAX_RECORD", 200)
    (tmp_path / "a.json").write_text(json.dumps([CHATS[0], {"a": "break"}, *CHATS * 9]).replace('"break"', "break"))
    assert len(list(import_traces([tmp_path], skipped=skipped))) == 1
    assert skipped == {records.BROKEN: 1}


def test_nothing_readable_is_refused_with_what_was_seen(tmp_path, write):
    (tmp_path / "notes.txt").write_bytes(b"hello\n\xff\x00")
    (tmp_path / "empty.jsonl").touch()
    with pytest.raises(BadInput, match="files of no known format: 2"):
        list(import_traces([tmp_path]))
    (tmp_path / "cut.json").write_text('{\n  "trace": {"id": ')
    with pytest.raises(BadInput, match="cut-off or invalid JSON: 1"):
        list(import_traces([tmp_path]))
    with pytest.raises(BadInput, match="day and month in an unknown order: 1"):
        list(import_traces([write("b.jsonl", [observation("o", start_time="01/03/2026 09:00")])]))
    with pytest.raises(BadInput, match="does not exist"):
        list(import_traces([tmp_path / "absent"]))
    with pytest.raises(BadInput, match="formats: codex"):
        list(import_traces([write("a.jsonl", CHATS)], "codex"))
    with pytest.raises(BadInput, match="Did you mean 'langfuse'"):
        import_traces([tmp_path], "langfuze")


def test_ids_are_unique_and_a_path_named_twice_is_read_once(write, tmp_path):
    path = write("a.jsonl", [chat("a", id="s1")] * 3 + [claude("user", "a")] + CHATS * 2)
    ids = [trace.id for trace in import_traces([path, tmp_path])]
    assert ids[:4] == ["s1", "s1~2", "s1~3", "s1~claude_code"]
    assert len(set(ids)) == len(ids) == 8


@pytest.mark.parametrize("unit", [1, 10**3, 10**6, 10**9])
def test_a_time_in_any_unit_since_1970(imported, unit):
    assert imported(chat("a", timestamp=1773491400 * unit)).time.isoformat() == "2026-03-14T12:30:00+00:00"


def test_half_an_emoji_and_nan_can_be_stored(imported):
    trace = imported(claude("user", "😀 \ud83d"), claude("assistant", use("a", limit=float("nan"))))
    assert (trace.input, trace.transcript[1].tool_calls[0].arguments) == ("😀 \ufffd", {"limit": None})


@reuses_files
@given(st.lists(values, max_size=5), st.integers(1, 9), st.sampled_from([None, 1]))
def test_a_document_reads_the_same_wherever_the_buffer_ends(tmp_path, monkeypatch, items, chunk, indent):
    monkeypatch.setattr(records, "_CHUNK", chunk)
    (tmp_path / "a.json").write_text(json.dumps({"total": 1.5e-10, "data": items, "limit": 100}, indent=indent))
    assert [record for _, record in records.records(tmp_path / "a.json", Counter())] == items


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.slow
@settings(reuses_files, max_examples=150)
@given(st.data())
def test_no_value_in_any_place_stops_the_import(write, data):
    call = codex("response_item", type="function_call", name="shell", call_id="c", arguments="{}")
    samples = [
        [claude("assistant", use("a"))],
        rollout(said("user", "a"), call),
        [otlp(span("01", gen_ai__operation__name="chat", gen_ai__usage__input_tokens=1))],
        [observation("o", usage_details={"input": 1}, input=chat("a"))],
        [chat("a", "b", usage={"input_tokens": 1}, timestamp=1)],
    ]
    lines = data.draw(st.sampled_from(samples))
    holder, key = data.draw(st.sampled_from(list(places(lines))))
    holder[key] = data.draw(values)
    traces = list(import_traces([write("a.jsonl", [*lines, chat("last", "one")])]))
    assert traces[-1].input == "last"
    json.dumps([asdict(trace) for trace in traces], default=str, allow_nan=False)
