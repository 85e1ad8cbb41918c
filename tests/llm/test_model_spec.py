import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eval_assets.errors import BadInput
from eval_assets.llm import ModelSpec, price
from eval_assets.model import Usage


def model(**options):
    return ModelSpec(**{"provider": "openai", "model": "gpt-4o"} | options)


def test_a_hosted_model_needs_a_key_and_a_local_one_does_not():
    with pytest.raises(BadInput, match="OPENAI_API_KEY"):
        model().require_key()
    with pytest.raises(BadInput, match="UNSET_NAME"):
        model(base_url="http://localhost:1/v1", api_key_env="UNSET_NAME").require_key()
    model(base_url="http://localhost:1/v1").require_key()


def test_the_providers_key_goes_to_another_host_only_when_named(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    other = "https://models.example/v1"
    assert model().api_key() == model(base_url="http://127.0.0.1:1").api_key() == "key"
    assert model(base_url=other).api_key() is None
    assert model(base_url="http://api.openai.com/v1").api_key() is None
    assert model(base_url=other, api_key_env="OPENAI_API_KEY").api_key() == "key"
    monkeypatch.setenv("OPENAI_BASE_URL", other)
    assert (model().url, model().api_key()) == (other, "key")


def test_anthropic_takes_no_temperature():
    with pytest.raises(BadInput, match="temperature"):
        model(provider="anthropic", base_url="http://localhost:1", temperature=0).check()


@pytest.mark.parametrize(
    "options",
    [
        {"base_url": "localhost:8000"},
        {"base_url": "http://localhost/v1/chat/completions"},
        {"api_key_env": "sk-abc"},
        {"options": {"stream": True}},
        {"headers": {"X-A": "one\r\nX-B: two"}},
    ],
)
def test_mistakes_are_refused(options):
    with pytest.raises(ValueError, match="1 validation error"):
        model(**options)


def test_the_digest_ignores_secrets():
    def digest(secret, route="a"):
        url = f"http://me:{secret}@localhost/v1?key={secret}"
        return model(base_url=url, headers={"Authorization": secret, "X-Route": route}).digest()

    assert digest("one") == digest("two") != digest("one", route="b")


def test_same_model_sees_through_dates_and_gateways():
    assert model().same_model(model(model="openai/GPT-4o-2024-08-06", base_url="http://localhost:1"))
    assert not model().same_model(model(model="gpt-4o-mini"))


def test_an_unknown_price_is_unknown():
    assert price("no-such-model", Usage(input_tokens=1, output_tokens=1)) is None
    assert price("gpt-4o", Usage(input_tokens=1)) is None
    assert price("gpt-4o", Usage(input_tokens=1, output_tokens=1), "a-gateway") > 0
    assert model().has_price()
    assert not model(model="mistral-large", base_url="http://localhost:1").has_price()


def test_no_listed_model_has_a_tier_where_rates_are_added_up():
    from genai_prices.data_snapshot import get_snapshot

    from eval_assets.llm.prices import _FIRST_TIER

    models = [each for provider in get_snapshot().providers for each in provider.models]
    lists = [[p.prices for p in each.prices] if isinstance(each.prices, list) else [each.prices] for each in models]
    rates = [rate for prices in lists for each in prices for rate in vars(each).values()]
    assert min(tier.start for rate in rates for tier in getattr(rate, "tiers", ())) >= _FIRST_TIER


counts = st.integers(0, 5000) | st.integers(0, 300_000)


@given(st.sampled_from(["gpt-4o", "claude-sonnet-4-5", "gemini-2.5-pro"]), counts, counts, counts, counts)
def test_prices_agree_with_the_library(name, fresh, read, written, output):
    total = fresh + read + written
    theirs = genai_prices.Usage(
        input_tokens=total, cache_read_tokens=read, cache_write_tokens=written, output_tokens=output
    )
    ours = price(name, Usage(input_tokens=total, cached_tokens=read, output_tokens=output), None, written)
    assert ours == pytest.approx(float(genai_prices.calc_price(theirs, name).total_price))


@pytest.mark.parametrize("fresh", [1000, 300_000])
def test_an_hour_in_the_cache_costs_twice_the_input(fresh):
    usage = Usage(input_tokens=fresh + 500, output_tokens=0)
    for spec in (model(provider="anthropic", model="claude-sonnet-4-5"), model(price={"input": 3, "output": 15})):
        rate = spec.cost(usage) / usage.input_tokens
        assert spec.cost(usage, 500, 400) == pytest.approx(rate * (fresh + 100 * 1.25 + 400 * 2))


def test_a_variable_that_a_model_function_reads_makes_it_another_model(tmp_path, monkeypatch):
    source = "import os\ndef complete(request): return os.getenv('STUB') or os.environ['JUDGE_API_KEY']"
    (tmp_path / "stubbed.py").write_text(source)
    options = {"provider": "python", "model": "own", "function": "stubbed:complete"}
    judge = ModelSpec.model_validate(options, context={"root": tmp_path})
    real = judge.digest()
    monkeypatch.setenv("JUDGE_API_KEY", "k-1234567890")
    assert judge.digest() == real
    monkeypatch.setenv("STUB", "1")
    assert (stubbed := judge.digest()) != real
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/stub/v1")  # which the SDK would read
    assert judge.digest() != stubbed


def test_a_file_that_a_model_function_only_writes_does_not_change_it(tmp_path):
    (tmp_path / "logging_judge.py").write_text("def complete(request): open('calls.jsonl', 'a').close()")
    options = {"provider": "python", "model": "own", "function": "logging_judge:complete"}
    before = ModelSpec.model_validate(options, context={"root": tmp_path}).digest()
    (tmp_path / "calls.jsonl").write_text("{}")
    assert ModelSpec.model_validate(options, context={"root": tmp_path}).digest() == before
