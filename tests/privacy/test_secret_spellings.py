import html
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eval_assets.errors import describe
from eval_assets.privacy.secrets import Secret, Secrets, known, scrub

PEM = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkq7hkiG9w0\nBAQEFAASCBKcw4ggSjAgEAAo\n-----END PRIVATE KEY-----\n"


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("MYSQL_PWD", "hunter2", "hunter2"),
        ("dbPassword", "xKqPzLmW", "xKqPzLmW"),
        ("SMTP_PASS", "4829137751", "4829137751"),
        ("PIN_TOKEN", "839201748392017", "839201748392017"),
        ("API_KEY", "8392017483920175", "8392017483920175"),
        ("DB_PASSWORD", "sunshineday", "sunshineday"),
        ("CLIENT_SECRET", "sunshineday", "SunshineDay"),
        ("API_KEY", "xKqPzLmW", "xKqPzLmW"),
        ("GH_PAT", "ghp_Zq81mVx04Lr7", "ghp_Zq81mVx04Lr7"),
        ("NGROK_AUTHTOKEN", " Zq81mVx04Lr7\r\n", "Zq81mVx04Lr7"),
        ("API_KEYS", "Zq81mVx04Lr7Tb52,Wc63Jy18Pf40Gs75", "Wc63Jy18Pf40Gs75"),
        ("AUTHORIZATION", "Bearer Zq81mVx04Lr7Tb52", "Zq81mVx04Lr7Tb52"),
        ("SIGNING_KEY", PEM, " ".join(PEM.split())),
        ("SIGNING_KEY", PEM, "BAQEFAASCBKcw4ggSjAgEAAo"),
        ("GCP_CREDENTIALS", json.dumps({"private_key_id": "Zq81mVx04Lr7Tb52"}), "Zq81mVx04Lr7Tb52"),
        ("REDIS_URL", "redis://:Zq81mVx@cache:6379", "Zq81mVx"),
        ("SENTRY_DSN", "https://Zq81mVx04Lr7Tb52Kd93@example.com/1", "Zq81mVx04Lr7Tb52Kd93"),
        ("OPENAIKEY", "Zq81mVx04Lr7Tb52Kd93", "Zq81mVx04Lr7Tb52Kd93"),
        ("STRIPE_SK", "sk_Zq81mVx04Lr7Tb52Kd93", "Zq81mVx04Lr7Tb52Kd93"),
        ("DEPOT_LOGIN", "bob:Qz81kkWp03LmZZ24", "Qz81kkWp03LmZZ24"),
        ("CF_DB_PASS_PROD", "Qz81kkWp03", "Qz81kkWp03"),
        ("SHOP_CRED", "Zq81mVx04Lr7", "Zq81mVx04Lr7"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "team=a,api-key=T1x8Hs72Lq99Ab", "T1x8Hs72Lq99Ab"),
        ("OPENAI_CUSTOM_HEADERS", "X-Team: a\nX-Api-Key: T2x8Hs72Lq99Ab", "T2x8Hs72Lq99Ab"),
        ("SEARCH_ADMINKEY", "T3x8Hs72Lq99Ab", "T3x8Hs72Lq99Ab"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=Zq81mVx04Lr7Tb52Kd93", "Zq81mVx04Lr7Tb52Kd93"),
        ("UPSTREAM", "Bearer Zq81mVx04Lr7", "Zq81mVx04Lr7"),
        ("UPSTREAM", "Basic Ym9iOmh1bnRlcjI=", "hunter2"),
        ("COOKIE", "a=1; sid=Zq81mVx04Lr7Tb52Kd93", "Zq81mVx04Lr7Tb52Kd93"),
        ("SETTINGS", json.dumps({"db": {"password": "hunter2"}}), "hunter2"),
        ("SETTINGS", json.dumps({"credentials": {"value": "Zq81mVx04Lr7Tb52Kd93"}}), "Zq81mVx04Lr7Tb52Kd93"),
        ("WAREHOUSE", "Server=db;Uid=app;Pwd=Zq81mVx;", "Zq81mVx"),
        ("SEARCH_URL", "https://example.com/find?q=1&api_key=Zq81mVx04", "Zq81mVx04"),
    ],
)
def test_what_counts_as_a_secret(monkeypatch, name, value, said):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # it quotes the value
    monkeypatch.setenv(name, value)
    assert known().scrub(f"It is {said}.") == f"It is [secret:{name}]."


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("DB_PASS", "postgres", "Use Postgres."),
        ("DB_PASS", "postgresql", "Use PostgreSQL."),
        ("POSTGRES_PASSWORD", "postgres", "Set POSTGRES_PASSWORD=postgres."),
        ("MAX_TOKENS", "1000000000", "1000000000"),
        ("DB_PASS", "hunter2", "hunter22"),
        ("DB_PASS", "123456", "123456"),
        ("PASS_RATE", "ninety-five-percent", "ninety-five-percent"),
        ("PWD", "/srv/app1/current", "/srv/app1/current"),
        ("CSV_HEADER", "question,expected_answer_2", "question,expected_answer_2"),
        ("LEVEL", "Basic self-assessment.", "Basic self-assessment."),
        ("SETTINGS", json.dumps({"auth": {"region": "europe-west-1"}}), "europe-west-1"),
        ("TOKEN_MODEL", "gpt-4o-mini", "gpt-4o-mini"),
        ("GOOGLE_APPLICATION_CREDENTIALS", __file__, __file__),
    ],
)
def test_what_does_not(monkeypatch, name, value, said):
    monkeypatch.setenv(name, value)
    assert known().scrub(said) == said


def test_a_password_that_is_a_word_is_hidden_only_in_its_url(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://app:sunshine@db/app")
    assert known().scrub("sunshine at app:sunshine@db") == "sunshine at app:[secret:DATABASE_URL]@db"


def test_a_short_password_is_hidden_after_its_name(monkeypatch):
    monkeypatch.setenv("DB_PASS", "sunshine")
    assert known().scrub("sunshine; DB_PASS=sunshine") == "sunshine; DB_PASS=[secret:DB_PASS]"


def test_a_secret_that_is_given_as_a_number(monkeypatch):
    monkeypatch.setenv("PIN_TOKEN", "839201748392017")
    said = {"pin": 839201748392017, "pins": [839201748392017.0, "pin839201748392017"], "other": 1.5}
    stored = known().scrub_json(json.dumps(said))
    assert "8392" not in stored
    assert known().restore_json(stored) == json.dumps(said)


def test_an_error_that_was_cut_inside_a_secret(monkeypatch):
    monkeypatch.setenv("API_KEY", key := "Zq81mVx04Lr7Tb52Kd93Hn")
    assert scrub("x" * 1975 + key[:16]).endswith("x[secret:API_KEY]")
    assert "Z" not in scrub(describe(OSError("x" * 1975 + key)))


def test_a_mark_is_not_scrubbed_again(monkeypatch):
    monkeypatch.setenv("MY_SECRET_TOKEN", "my_secret_token")
    assert scrub(scrub("my_secret_token")) == "[secret:MY_SECRET_TOKEN]"


values = st.text("aB3/+=&\"'\\ßé% \n", max_size=12).map(lambda middle: f"Zq8{middle}Vx0")


@given(values, st.sampled_from([str.upper, str.casefold, json.dumps, repr, quote, quote_plus, html.escape]))
def test_no_spelling_is_stored(value, respell):
    stored = Secrets([Secret("KEY", value, 1, "", "")]).scrub_json(json.dumps({respell(value): [respell(value)]}))
    assert json.loads(stored)
    assert "zq8" not in stored.lower()
    assert "vx0" not in stored.lower()


@given(values, st.sampled_from([str, str.lower, str.upper]))
def test_a_grader_gets_back_what_was_said(value, respell):
    secrets, said = Secrets([Secret("KEY", value, 1, "", "")]), f'a "{respell(value)}"\n'
    assert json.loads(secrets.restore_json(secrets.scrub_json(json.dumps(said)))) == said


def test_no_cut_of_an_error_keeps_the_start_of_a_urls_password():
    for length in range(1950, 2000):
        error = OSError("x" * length + "postgres://app:Qwzxkvjy77@db/shop")
        assert "Q" not in scrub(describe(error))


def test_no_cut_of_a_very_long_word_keeps_the_start_of_a_key():
    for length in range(1960, 2000):
        text = describe(OSError("a/" * (length // 2) + "x" * (length % 2) + "Qms_live_8fJ2kP9xZp41LmN7"))
        assert "Q" not in text or text.endswith("LmN7")
