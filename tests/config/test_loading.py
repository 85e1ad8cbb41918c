import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from eval_assets.config import load_project
from eval_assets.config.document import read_document
from eval_assets.errors import BadInput

BASE = """\
target: {python: "agent:handle"}
skills:
  routing:
    graders:
      - {type: match, output: team, expected: team}
    gate: {min: 0.85}
"""
PRODUCTION = "production: {url: 'sqlite:///p.db', table: t, columns: {id: id, time: at, input: body%s}}\n"


def load(project, text):
    return load_project(project.write("evals.yaml", text))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (BASE + "skils: {}\n", ["line 7", "unknown key 'skils'", "Did you mean 'skills'"]),
        (BASE.replace("min:", "mn:"), ["line 6", "skills.routing.gate.mn", "Did you mean 'min'"]),
        (BASE.replace("type: match", "type: mtach"), ["line 5", "graders[0]", "Did you mean 'match'"]),
        (BASE.replace("output:", "ouput:"), ["line 5", "Did you mean 'output'"]),
        (BASE.replace("0.85", "85"), ["line 6", "gate.min", "For 85%, write 0.85"]),
        (BASE.replace("0.85", "85%"), ["line 6", "gate.min", "percent sign"]),
        (BASE.replace("0.85", "0,85"), ["line 6", "a comma ends a value"]),
        (BASE.replace("type: match", "type: judge, rubric: Polite, and short"), ["line 5", "a comma ends a value"]),
        (BASE.replace("{min: 0.85}", "0.85"), ["line 6", "such as {min: 0.9}"]),
        (BASE.replace("- {type", "{type"), ["skills.routing.graders", "should be a list"]),
        (BASE.replace("type: match", "type: contains"), ["Did you mean 'includes'"]),
        (BASE.replace("type: match", "type: includes") + "    metric: f1\n", ["line 7: skills.routing.metric"]),
        (BASE + "skills: {}\n", ["line 7", "given twice"]),
        (BASE + "timezone: Mars/Base\n", ["line 7", "IANA"]),
        (BASE + "tiers: {prime: {}}\n", ["tiers.prime", "exactly one of"]),
        (BASE + "tiers: {prime: {dataset: a.csv, skills: {rooting: null}}}\n", ["Did you mean 'routing'"]),
        (BASE + "tiers: {nightly: {from_production: {}}}\n", ["needs a `production:` section"]),
        (BASE + "tiers: {prime: {dataset: a.csv, schedule: daily}}\n", ["five fields"]),
        (BASE + "tiers: {prime: {dataset: a.csv, schedule: '61 25 * * *'}}\n", ["line 7", "cron"]),
        (BASE + "tiers: {prime: {dataset: a.csv, schedule: every day at 3 am}}\n", ["line 7", "cron"]),
        (BASE + "tiers: {prime: {dataset: a.csv, schedule: 'mon 3 * * *'}}\n", ["line 7", "cron"]),
        (BASE + "tiers: {prime: {dataset: a.csv, schedule: '0 3 31 2 *'}}\n", ["line 7", "cron"]),
        (BASE + "tiers: {prime: {dataset: a.csv, schedule: '*/0 * * * *'}}\n", ["line 7", "cron"]),
        (BASE.replace("0.85", '"${FLOOR_NOT_SET}"'), ["line 6", "FLOOR_NOT_SET is not set"]),
        (BASE + "\tlimits: {}\n", ["line 7", "not valid YAML"]),
        (BASE + "limits:\n  timeout: {{ x }}\n", ["needs quotes"]),
        (BASE + "a: &a [*a]\n", ["nests past"]),
        ("skills: {}\n", ["there is no target"]),
        ("", ["should be a mapping"]),
    ],
)
def test_a_mistake_is_named_with_its_line_and_cure(project, text, words):
    with pytest.raises(BadInput) as caught:
        load(project, text)
    for word in words:
        assert word in str(caught.value)


@pytest.mark.parametrize("joint", [":", "=", " "])
def test_a_key_that_is_run_together_with_its_value_does_not_show_the_value(project, joint):
    http = "target: {http: {url: 'http://localhost', headers: {Authorization%sBearer sk-Zq81hTTx93kL}}}\n"
    with pytest.raises(
        BadInput, match=r"line 1: target\.http\.headers\.Authorization: put a colon and a space"
    ) as caught:
        load(project, http % joint)
    assert "Zq81" not in str(caught.value)


def test_aliases_that_multiply_are_refused(project):
    levels = "".join(f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]\n" for n in range(1, 12))
    with pytest.raises(BadInput, match="values"):
        load(project, "l0: &l0 x\n" + levels)


def test_scalars_are_read_as_typed(project):
    text = "a: [no, 007, 12:30, 2026-01-02, 1.5, -3, TRUE, null, '4']\nb: &b {x: 1}\nc: {<<: *b, y: 2}\n"
    assert read_document(project.write("x.yaml", text)).data == {
        "a": ["no", "007", "12:30", "2026-01-02", 1.5, -3, True, None, "4"],
        "b": {"x": 1},
        "c": {"x": 1, "y": 2},
    }


_texts = st.text(st.characters(codec="utf-8", exclude_characters="$"), max_size=8)
_values = st.recursive(
    st.booleans() | st.integers(-(10**9), 10**9) | _texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abc", min_size=1), inner, max_size=3),
)


@given(_values)
def test_what_yaml_writes_reads_back(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "round-trip.yaml"
    path.write_text(yaml.safe_dump({"key": value}), encoding="utf-8")
    assert read_document(path).data == {"key": value}


def test_a_byte_order_mark_and_crlf_change_nothing(project):
    plain = load(project, BASE).tier("prime").digest()
    project.config.write_bytes(b"\xef\xbb\xbf" + BASE.replace("\n", "\r\n").encode())
    assert load_project(project.config).tier("prime").digest() == plain


def test_any_value_can_come_from_the_environment(project, monkeypatch):
    monkeypatch.setenv("FLOOR", "0.5")
    loaded = load(project, BASE.replace("0.85", '"${FLOOR}"') + "limits:\n  concurrency: ${WIDTH:-7}\n")
    assert loaded.tier("prime").rules.skills["routing"].gate.min == 0.5
    assert loaded.tier("prime").limits.concurrency == 7


def test_a_variable_can_switch_variants_on(project):
    tiers = "tiers: {prime: {dataset: a.csv, variants: {robustness: ${ON:-true}, fairness: ${OFF:-false}}}}\n"
    assert load(project, BASE + tiers).tier("prime").variant_families == ["robustness"]


@pytest.mark.parametrize("cron", ["*/15 9-17 * JAN,jul Mon-Fri", "0 3 L * *", "0 4 * * 1#2"])
def test_the_forms_of_a_cron_expression(project, cron):
    tiers = f"tiers: {{prime: {{dataset: a.csv, schedule: '{cron}'}}}}\n"
    assert load(project, BASE + tiers).tier("prime").spec.schedule == cron


def test_a_variable_works_unquoted_inside_braces(project, monkeypatch):
    monkeypatch.setenv("FLOOR", "0.5")
    assert load(project, BASE.replace("0.85", "${FLOOR}")).tier("prime").rules.skills["routing"].gate.min == 0.5


def test_an_unset_variable_stops_only_those_who_need_it(project):
    loaded = load(
        project,
        BASE
        + "production: {url: '${PROD_NOT_SET}', table: t, columns: {id: id, time: at, input: body}}\n"
        + "tiers:\n  prime: {dataset: a.csv}\n  dev: {dataset: a.csv, target: {http: {url: '${DEV_NOT_SET}'}}}\n",
    )
    assert loaded.tier("prime").target.python
    with pytest.raises(BadInput, match="DEV_NOT_SET is not set"):
        _ = loaded.tier("dev").target
    with pytest.raises(BadInput, match=r"line 7: production\.url: .*PROD_NOT_SET"):
        _ = loaded.production


def test_a_tier_overrides_key_by_key(project):
    tiers = "tiers:\n  prime: {dataset: a.csv}\n  release:\n    dataset: b.csv\n    gates: {min_score: 0.9}\n"
    tiers += "    skills: {routing: {gate: {pass_k: {3: 0.5}}}}\n"
    loaded = load(project, BASE + "gates: {max_crash_rate: 0.02}\n" + tiers)
    prime, release = loaded.tier("prime"), loaded.tier("release")
    assert (release.rules.gates.max_crash_rate, release.rules.gates.min_score) == (0.02, 0.9)
    assert (release.rules.skills["routing"].gate.min, release.rules.skills["routing"].gate.pass_k) == (0.85, {3: 0.5})
    assert (release.spec.trials, release.spec.approval, release.spec.cache) == (3, True, False)
    assert (prime.spec.trials, prime.spec.approval, prime.spec.cache, prime.rules.gates.min_score) == (
        1,
        False,
        None,
        None,
    )


def test_too_few_trials_for_a_gated_k_is_a_config_error(project):
    with pytest.raises(BadInput, match="trials"):
        load(project, BASE.replace("{min: 0.85}", "{pass_k: {3: 0.5}}"))


def test_a_gate_that_can_never_get_labels_is_refused(project):
    nightly = "tiers: {nightly: {from_production: {}%s}}\n"
    with pytest.raises(BadInput, match=r"maps nothing to `expected\.team`"):
        load(project, BASE + PRODUCTION % "" + nightly % "")
    assert load(project, BASE + PRODUCTION % ", expected.team: final" + nightly % "").tiers
    assert load(project, BASE + PRODUCTION % "" + nightly % ", label_queue: true").tiers


def test_an_optional_judge_grader_needs_no_judge(project, monkeypatch):
    text = BASE + "  tone: {graders: [{type: judge, rubric: Polite., optional: true}]}\n"
    text += "judge: {provider: openai, model: '${JUDGE_MODEL:-}', base_url: '${JUDGE_URL:-}'}\n"
    assert list(load(project, text).tier("prime").rules.skills) == ["routing"]
    monkeypatch.setenv("JUDGE_MODEL", "some-model")
    assert load(project, text).tier("prime").uses_judge


def test_match_serves_a_metric_of_labels(project):
    project.write("agent.py", "def handle(input): return 'ops'")
    project.configure(skills={"routing": {"graders": [{"type": "match"}], "metric": "f1", "gate": {"min": 0}}})
    assert project.cli("run").code == 0
    assert project.card()["skills"]["routing"]["score"]["value"] == pytest.approx((2 / 3 + 0) / 2)


CHAT = "{chat: {provider: openai, model: m, base_url: 'http://127.0.0.1:1'}"


@pytest.mark.parametrize(
    ("target", "more", "trials", "judge"),
    [
        (CHAT + "}", "", 256, 256),
        (CHAT + "}", "limits: {concurrency: 32}", 32, 32),
        (CHAT + "}", "tiers: {prime: {dataset: cases.csv, limits: {concurrency: 500}}}", 500, 500),
        (CHAT + "}", "gates: {max_p95_latency: 2}", 32, 256),
        (CHAT + "}", "  quick: {graders: [{type: latency, max: 2}]}", 32, 256),
        (CHAT + ", environment: 'agent:world'}", "", 32, 256),
        ("{chat: {provider: python, model: m, function: 'agent:handle'}}", "", 32, 256),
        ("{http: 'http://127.0.0.1:1'}", "", 32, 256),
        ("{python: 'agent:handle'}", "", 32, 256),
    ],
)
def test_only_an_untimed_model_may_climb_past_the_default_concurrency(project, target, more, trials, judge):
    tier = load(project, BASE.replace('{python: "agent:handle"}', target) + more).tier("prime")
    assert (tier.trial_concurrency, tier.limits.model_concurrency) == (trials, judge)


@pytest.mark.parametrize("lines", ["price:", "price:\n        gate:", "price:\n        gate:\n          min:"])
def test_a_rule_is_removed_by_null_and_not_by_leaving_its_value_out(tmp_path, lines):
    path = tmp_path / "evals.yaml"
    path.write_text(f"tiers:\n  release:\n    skills:\n      {lines}\n")
    with pytest.raises(BadInput, match="this key has no value, which would remove it"):
        read_document(path)
    path.write_text(f"tiers:\n  release:\n    skills:\n      {lines} null\n")
    assert "price" in read_document(path).data["tiers"]["release"]["skills"]
