import pytest

from headwater.execute.logs import HEAD_BYTES, TAIL_BYTES, LogWriter, read_log
from headwater.execute.redaction import environment_secrets, scrub
from headwater.execute.store import Store


@pytest.fixture
def store(tmp_path):
    return Store(str(tmp_path / "store"))


def keep(store, data, step, secrets=()):
    log = LogWriter(store, 1, 1, secrets)
    for start in range(0, len(data), step):
        log.write(data[start : start + step])
    log.finish(lambda: None)
    return read_log(store, 1, 1, limit=1 << 30)[0]


def test_a_secret_split_between_writes_is_still_removed(store):
    data = b"key hunter22 at postgres://me:pw@db/x?token=abc\nno newline hunter22"
    assert (
        keep(store, data, 1, ["hunter22"]) == "key *** at postgres://db/x?token=***\nno newline ***"
    )


@pytest.mark.parametrize("step", [1, 2, 5])
def test_an_unfinished_line_shows_but_for_what_may_become_a_secret(store, step):
    for attempt, line in enumerate(
        [
            "3 passed, with hunter22 and é",
            'sent {"password": "two words"} to postgres://me:pw@db/x?sig=abc',
            "run --token abc, Authorization: Bearer abc",
            f"as hwt_{'a' * 64} now",
        ]
    ):
        log, data = LogWriter(store, 1, attempt, ["hunter22"]), line.encode()
        whole = scrub(line, ["hunter22"])
        for start in range(0, len(data), step):
            log.write(data[start : start + step])
            early = read_log(store, 1, attempt)[0]
            assert whole.startswith(early) or "hwt_" in line
        assert len(early) > 5 and "aa" not in early
        log.finish(lambda: None)
        assert read_log(store, 1, attempt)[0].replace("hwt_", "") == whole


def test_a_long_line_that_is_cut_inside_a_character_is_kept_as_it_was(store):
    text, log = "a" + "€" * 30_000, LogWriter(store, 1, 1, [])
    log.write(text.encode())
    log.finish(lambda: None)
    assert read_log(store, 1, 1)[0] == text


def test_paging_never_splits_a_character(store):
    text = "añ€😀\n" * 20
    keep(store, text.encode(), 3)
    pages, offset = [], 0
    while (page := read_log(store, 1, 1, offset, 5))[0]:
        pages.append(page[0])
        offset = page[1]
    assert "".join(pages) == text


def test_bytes_that_are_not_text_are_kept_readable(store):
    assert keep(store, b"a\xff\xfeb\n\xe2", 2) == "a\ufffd\ufffdb\n\ufffd"


@pytest.mark.parametrize("filler", [b"x" * 99 + b"\n", b"x" * 100])
def test_a_long_log_keeps_its_head_and_tail(store, filler):
    text = keep(store, b"first\n" + filler * 200_000 + b"last", 65536)
    assert text.startswith("first\n")
    assert text.endswith("last")
    assert "bytes left out" in text
    assert HEAD_BYTES < len(text) < HEAD_BYTES + TAIL_BYTES + 200_000


def test_a_log_that_cannot_be_stored_only_warns(tmp_path, caplog):
    (tmp_path / "store").write_text("a file is in the way")
    log = LogWriter(Store(str(tmp_path / "store")), 1, 1, [])
    log.write(b"words\n")
    finished = []
    log.finish(lambda: finished.append(True))
    assert finished
    assert "A log was cut short" in caplog.text


def test_which_variables_count_as_secret(monkeypatch):
    secret = ["PGPASSWORD", "MY_API_KEY", "github_token", "MYSQL_PWD", "CLIENT_SECRET"]
    plain = ["OLDPWD", "KEYBOARD", "TOKENIZERS_MODE", "TOKEN_FILE"]
    for name in secret + plain:
        monkeypatch.setenv(name, f"value of {name}")
    monkeypatch.setenv("USE_TOKEN", "true")
    monkeypatch.setenv("PRIVATE_KEY", "first line\nsecond line")
    found = set(environment_secrets())
    assert found >= {"first line", "second line", *(f"value of {name}" for name in secret)}
    assert not found & {"true", *(f"value of {name}" for name in plain)}
