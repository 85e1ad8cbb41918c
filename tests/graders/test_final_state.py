import contextlib
import json
import sqlite3

import pytest

from eval_assets.errors import BadInput
from eval_assets.graders import sql_queries
from eval_assets.model import Case, Trial, Turn


@pytest.fixture
def shop():
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript("""
            CREATE TABLE orders (id INTEGER PRIMARY KEY AUTOINCREMENT, status TEXT, total REAL, paid BOOLEAN);
            INSERT INTO orders VALUES (7, 'refunded', 0.1, 1), (8, 'open', 0.2, 0), (9, NULL, 0, 0);
        """)
        return {"database": "\n".join(connection.iterdump()), "files": {"out/a.json": '{"n": 1}', "b.txt": "Hi\n"}}


@pytest.mark.parametrize(
    ("query", "good", "bad"),
    [
        ("SELECT status FROM orders WHERE id = :order", "refunded", "open"),
        ("SELECT count(*) FROM orders WHERE status = :sly", "0", 3),
        ("SELECT paid FROM orders WHERE id = 7", True, "false"),
        ("SELECT sum(total) FROM orders", "0.30", 0.31),
        ("SELECT id, status FROM orders WHERE id = 7", {"status": "refunded", "id": "7"}, {"id": 7}),
        ("SELECT id, status FROM orders WHERE id = 9", [9, None], [9, ""]),
        ("SELECT id FROM orders", [9, 7, 8], [7, 8]),
        ("SELECT id FROM orders ORDER BY id DESC", [9, 8, 7], [7, 8, 9]),
        ("SELECT id, paid FROM orders WHERE id < 9", [[8, 0], [7, 1]], [[8, 1], [7, 0]]),
        ("SELECT id FROM orders WHERE status = ':x' -- :y", [], [7]),
        ("SELECT count(*) FROM json_each(:ids)", 2, 3),
    ],
)
def test_sql(grade, shop, query, good, bad):
    input = {"order": "7", "sly": "x' OR '1'='1", "ids": [7, 8]}
    grades = [grade({"type": "sql", "query": query}, expected=label, input=input, state=shop) for label in (good, bad)]
    assert [each.status for each in grades] == ["passed", "failed"], grades[0].reason


def test_one_value_is_not_found_among_several_rows_nor_negated_out_of_none(grade, shop):
    assert grade({"type": "sql", "query": "SELECT id FROM orders", "value": 7}, state=shop).status == "failed"
    nothing = {"type": "sql", "query": "SELECT id FROM orders WHERE 0", "value": 7, "negate": True}
    assert grade(nothing, state=shop).status == "failed"


def test_a_parameter_that_the_case_lacks_is_refused(grade):
    with pytest.raises(BadInput, match=r"line 2.*input\.order or expected\.order"):
        grade({"type": "sql", "query": "SELECT :order", "value": 1})


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ("SELECT 1 FROM absent", "no such table"),
        ("WITH x AS (SELECT 1) DELETE FROM orders RETURNING 1", "not authorized"),
        ("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n", "took over"),
        ("SELECT zeroblob(900000000)", "too big"),
    ],
)
def test_a_query_that_writes_or_does_not_end_is_ungraded(grade, shop, monkeypatch, query, reason):
    monkeypatch.setattr(sql_queries, "SECONDS", 0.05)
    result = grade({"type": "sql", "query": query, "value": 1}, state=shop)
    assert result.status == "ungraded"
    assert reason in result.reason


@pytest.mark.parametrize("dump", ["ATTACH '{}' AS other; CREATE TABLE other.t (a);", "VACUUM INTO '{}';"])
def test_a_dump_cannot_write_a_file(grade, tmp_path, dump):
    state = {"database": dump.format(tmp_path / "made.db")}
    assert grade({"type": "sql", "query": "SELECT 1", "value": 1}, state=state).status == "ungraded"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"path": "./b.txt", "value": "hi"}, "passed"),
        ({"path": "b.txt", "value": "bye"}, "failed"),
        ({"path": "out/*.json", "value": {"n": 1}}, "passed"),
        ({"path": "b.txt", "pattern": "^H"}, "passed"),
        ({"path": "b.txt", "pattern": "^x"}, "failed"),
        ({"path": "c.txt", "negate": True}, "passed"),
        ({"path": "c.txt", "pattern": "x", "negate": True}, "failed"),
    ],
)
def test_file(grade, shop, options, status):
    assert grade({"type": "file", **options}, state=shop).status == status


def test_state(grade):
    state = {"cart": {"items": 2, "owner": "a"}}
    assert grade({"type": "state", "subset": True}, expected={"cart": {"items": "2"}}, state=state).status == "passed"
    assert grade({"type": "state"}, expected={"cart": {"items": 2}}, state=state).status == "failed"
    assert grade({"type": "state"}, expected=json.dumps(state), state=state).status == "passed"
    assert grade({"type": "state", "path": "bag", "value": 1, "negate": True}, state=state).status == "failed"


@pytest.mark.parametrize("grader", [{"type": "file", "path": "a"}, {"type": "sql", "query": "SELECT 1", "value": 1}])
def test_a_state_of_another_shape_is_ungraded(grade, grader):
    assert grade({**grader, "negate": True}, state={"cart": []}).status == "ungraded"


def test_a_chains_parameter_comes_from_the_turn_that_has_the_label(grade_all, shop):
    def graded(label, **compared_with):
        turns = (Turn(input={"order": 8}, expected={"status": label}), Turn(input={"order": 9}))
        trial = Trial(case_id="c", trial=0, status="completed", state=shop)
        grader = {"type": "sql", "query": "SELECT status FROM orders WHERE id = :order", **compared_with}
        return grade_all([grader], [(Case(id="c", input={"order": 7}, turns=turns), trial)])[0].status

    assert (graded("open", expected="status"), graded("refunded", expected="status")) == ("passed", "failed")
    with pytest.raises(BadInput, match="different values for :order"):
        graded("open", value="refunded")


def test_a_parameter_that_a_template_fills_in_needs_a_label(grade_all, shop):
    def graded(**labels):
        turns = (Turn(input={"order": "{{ last.id }}"}, expected={"status": "open", **labels}),)
        grader = {"type": "sql", "query": "SELECT status FROM orders WHERE id = :order", "expected": "status"}
        trial = Trial(case_id="c", trial=0, status="completed", state=shop)
        return grade_all([grader], [(Case(id="c", input={"order": 7}, turns=turns), trial)])[0].status

    assert graded(order=8) == "passed"
    with pytest.raises(BadInput, match="a template fills in :order"):
        graded()


@pytest.mark.parametrize(
    ("condition", "value"),
    [
        ("count(*) > :n", "1"),
        (":n < count(*)", "1"),
        ("count(*) BETWEEN :n AND 99", "1"),
        ("12.5 = :n", "12.50"),
        ("lower('7') = :n", "7"),
        ("'007' = :n AND '7' <> :n", "007"),
        ("'1.50 kg' = :n || ' kg'", "1.50"),
        ("'= :n' = '= ' || ':n' AND '7' IN (:n)", "7"),
    ],
)
def test_a_number_from_a_csv_cell_is_compared_as_a_number(grade, shop, condition, value):
    grader = {"type": "sql", "query": f"SELECT {condition} FROM orders LIMIT 1", "value": 1}
    assert grade(grader, input={"n": value}, state=shop).status == "passed"


@pytest.mark.parametrize(
    ("condition", "value"),
    [("version = :n", "1.10"), (":n = t.version", "1.10"), ("day >= :n", "2026"), ("day BETWEEN '1' AND :n", "2024")],
)
def test_beside_a_column_of_text_a_number_stays_text(grade, condition, value):
    dump = "CREATE TABLE t (version TEXT, day VARCHAR(10)); INSERT INTO t VALUES ('1.1', '2025-03-01');"
    grader = {"type": "sql", "query": f"SELECT count(*) FROM t WHERE {condition}", "value": 0}
    assert grade(grader, input={"n": value}, state={"database": dump}).status == "passed"
