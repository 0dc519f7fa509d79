import json

import pytest

from headwater.execute.redaction import environment_secrets, scrub
from headwater.model.names import canonical, redact


@pytest.mark.parametrize(
    "shape",
    [
        "host=db user=me password=% sslmode=require",
        "host=db password = '%'",
        "Server=db;Uid=me;Pwd=%;",
        "Driver={x};PWD={%};",
        "AccountName=a;AccountKey=%;",
        '{"user": "me", "client_secret": "%"}',
        "{'apiKey': '%'}",
        "Settings(aws_secret_access_key='%', region='eu')",
        "connect(password=%, host=db)",
        "tool --access-token=% run",
        "tool --password % run",
        "Authorization: Bearer %",
        "X-Api-Key: %",
        "password: %",
    ],
)
def test_a_named_secret_is_masked_in_text_and_found_in_any_variable(shape, monkeypatch):
    text = shape.replace("%", "s3cr,t/+=x")
    assert redact(text) == shape.replace("{%}", "%").replace("%", "***")
    monkeypatch.setenv("WAREHOUSE", text)
    assert scrub("it is s3cr,t/+=x.", environment_secrets()) == "it is ***."


@pytest.mark.parametrize(
    "text",
    [
        "partition_key=2026-01-01 key=a max_tokens=500 password_file=/run/p",
        "if token == other or password is None: token = next(tokens)",
        "KeyError: 'password'",
        "Unexpected token: '}'",
        "s3://lake/token=eth/day=1",
        "/lake/token=eth/day=1",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert scrub(text, []) == text


def test_the_path_of_a_uri_keeps_its_identity():
    uri = "s3://lake/by_token=eth/a"
    assert canonical(uri) == redact(uri) == uri


def test_the_password_of_a_url_is_masked_alone_unless_it_is_an_ordinary_word(monkeypatch):
    monkeypatch.setenv("ONE", "postgres://me:p%40ssw0rd@db/x")
    monkeypatch.setenv("TWO", "postgres://postgres:postgres@db/x")
    assert scrub("p@ssw0rd for postgres", environment_secrets()) == "*** for postgres"


def test_secret_params_reach_the_step_and_are_shown_nowhere(project):
    project.write("""
        @hw.task(schedule="manual")
        def call(context):
            key, inner = context.params["api_key"], context.params["logins"][0]["password"]
            print("sending", key, inner, len(key + inner), context.params["s3_key"])
            raise ValueError(f"refused {key}")
    """)
    params = '{"api_key": "abc-123456", "logins": [{"password": "xyz-98765"}], "s3_key": "a/b.csv"}'
    project.run("trigger", "call", "--params", params, expect=1)
    [shown, log] = (project.run("runs", verb, 1).stdout for verb in ("show", "logs"))
    assert "sending *** *** 19 a/b.csv" in log
    assert "a/b.csv" in shown
    assert "refused ***" in shown
    everything = shown + log + str(project.json("runs", "list"))
    assert "123456" not in everything
    assert "98765" not in everything


def test_a_secret_default_is_masked_like_a_given_param(project):
    project.write("""
        from dataclasses import dataclass, field

        @dataclass
        class Login:
            password: str = "xyz-98765"

        @dataclass
        class Settings:
            api_key: str = "abc-123456"
            login: Login = field(default_factory=Login)
            s3_key: str = "a/b.csv"

        @hw.task(schedule="manual", params=Settings)
        def call(context):
            params = context.params
            print("sending", params.api_key, params.login.password, params.s3_key)
            raise ValueError(f"refused {params.api_key}")
    """)
    project.run("trigger", "call", expect=1)
    assert "sending *** *** a/b.csv" in project.run("runs", "logs", 1).stdout
    assert project.ledger.runs()[0].error.endswith("refused ***")


def test_a_secret_is_masked_as_python_and_json_would_escape_it(monkeypatch):
    secret = "s3cr\\et\"p'wé"
    monkeypatch.setenv("DB_PASSWORD", secret)
    for shown in (repr(secret), json.dumps(secret), json.dumps(secret, ensure_ascii=False)):
        assert scrub(shown, environment_secrets())[1:-1] == "***"
