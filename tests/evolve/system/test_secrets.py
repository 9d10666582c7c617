import json

import pytest

from skerry.evaluators.credentials import secrets_in
from skerry.evolve.system.secrets import masked, masked_json, masked_pieces, protect, unmasked
from skerry.evolve.types import Prompt

KEY = "sk-Zq7Lm2Xw9Rt4Vb8Nc1Hd6Kf3"


@pytest.mark.parametrize(
    "name",
    ["OPENAI_API_KEY", "HF_TOKEN", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "DB_PASS", "npm_config__authToken", "KEY2"],
)
def test_a_variable_that_is_named_as_a_key_is_masked_while_it_is_set(monkeypatch, name):
    assert masked(f"a {KEY} b") == f"a {KEY} b"
    monkeypatch.setenv(name, f"{KEY}\n")
    assert masked(f"a {KEY} b") == f"a ***${name}*** b"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OPENAI_API_KEY", "EMPTY"),
        ("OPENAI_API_KEY", "sk-no-key-required"),
        ("OPENAI_API_KEY", "lm-studio"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("MAX_TOKENS", "100000000"),
        ("SSH_KEY", "/home/ada/.ssh/id_ed25519"),
        ("TOKEN_URL", "https://example.org/oauth/token"),
        ("TOKENIZERS_CACHE", "models--gpt2-v1"),
        ("GIT_AUTHOR_EMAIL", "ada1815@example.org"),
        ("KEYBOARD_LAYOUT", "us-intl-2024"),
    ],
)
def test_placeholders_paths_numbers_and_other_variables_stay(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert masked(value) == value


def test_of_a_url_or_a_header_the_secret_part_is_masked(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://ada:p%40ss-w0rd-77@db/main")
    monkeypatch.setenv("AUTH_HEADER", f"Bearer {KEY}")
    assert masked("postgres://ada:p%40ss-w0rd-77@db p@ss-w0rd-77").count("***$DATABASE_URL***") == 2
    assert masked(KEY) == "***$AUTH_HEADER***"


def test_a_secret_is_masked_where_it_is_escaped_and_json_stays_json(monkeypatch):
    value = '{"id": "Zq7\\Lm2é"}\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC'
    monkeypatch.setenv("SERVICE_KEY", value)
    for text in (repr(value), json.dumps(value), value.splitlines()[1]):
        assert masked(text).strip("'\"") == "***$SERVICE_KEY***"
    assert json.loads(masked_json(json.dumps({value: [value, 1]}))) == {"***$SERVICE_KEY***": ["***$SERVICE_KEY***", 1]}


def test_a_protected_value_is_masked_unless_it_is_a_placeholder():
    protect("own-5Tg8Yh2Uj7")
    protect("not-needed")
    assert masked("own-5Tg8Yh2Uj7 not-needed") == "***masked*** not-needed"


def test_messages_lose_the_pieces_of_a_key_and_keep_their_words(monkeypatch):
    monkeypatch.setenv("A_KEY", KEY)
    monkeypatch.setenv("A_PASSWORD", "production-database-91")
    assert masked_pieces(f"'{KEY[:12]}...{KEY[-9:]}' != {KEY.upper()}") == (
        "'***$A_KEY***...***$A_KEY***' != ***$A_KEY***"
    )
    assert masked_pieces("the production database") == "the production database"


def test_settings_get_the_present_value_back(monkeypatch):
    monkeypatch.setenv("A_KEY", KEY)
    stored = json.loads(masked_json(json.dumps({"command": f"agent --key {KEY} ***HOME***"})))
    monkeypatch.setenv("A_KEY", "sk-rotated-4Rf7Tg")
    assert unmasked(stored) == {"command": "agent --key sk-rotated-4Rf7Tg ***HOME***"}


def test_a_prompt_is_masked_and_its_stable_text_still_ends_where_it_did(monkeypatch):
    monkeypatch.setenv("A_KEY", KEY)
    prompt = Prompt(KEY, f"{KEY} stable|rest", KEY, breakpoints=(len(KEY) + 7,))
    assert KEY not in str(prompt.messages) and prompt.user[prompt.breakpoints[0] :] == "|rest"


@pytest.mark.parametrize(
    ("name", "value", "is_masked"),
    [
        ("SORT_KEY", "created_at_utc", False),
        ("EOS_TOKEN", "<|end_of_text|>", False),
        ("CACHE_KEY", "v2_userTable", False),
        ("PRIMARY_KEY", "customer_id,order_date", False),
        ("RANGE_KEY", "ORDER#2024#customer", False),
        ("API_KEY_HEADER", "Authorization", False),
        ("COMPILER_PASS", "inline-functions", False),
        ("DB_PASSWORD", "created_at_utc", True),
        ("MY_KEY", "sk-made-up-abc", True),
        ("MY_KEY", "q8Zr4LpX2", True),
    ],
)
def test_a_programs_own_term_is_no_secret_for_being_called_a_key(name, value, is_masked, monkeypatch):
    monkeypatch.setenv(name, value)
    assert (masked(f"x = '{value}'") != f"x = '{value}'") == is_masked


def test_a_key_in_a_form_that_a_service_issues_is_found_under_any_name(tmp_path):
    key = "sk_" + "live_" + "made0up" * 4
    (tmp_path / "local_settings_old.py").write_text(f"STRIPE = '{key}'\nCOMMIT = '{'0a' * 20}'\n")
    assert secrets_in(tmp_path / "local_settings_old.py") == [key]
