import socket
import threading
import time

import numpy as np
import pytest

from em_dagster import InputError
from em_dagster.config.judges import Judging
from em_dagster.judging.chat import GIVE_UP, ask_all
from em_dagster.judging.endpoint import Endpoint
from em_dagster.judging.prompts import question
from tests.chat_server import completion, serving, with_logprobs

KEY = "sk-made-up-0123"


@pytest.fixture
def server():
    with serving(lambda _: completion("A")) as server:
        yield server


@pytest.fixture
def ask(server, tmp_path):
    def ask(count=1, most_tokens=float("inf"), **settings):
        chat = Endpoint(Judging(**{"endpoint": server.url, "model": "small", **settings}))
        return ask_all(chat, [question("paper", str(n), "ab") for n in range(count)], tmp_path / "kept", most_tokens)

    return ask


def test_a_key_is_sent_only_if_the_job_names_its_variable(ask, server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Secret: {KEY}\nAuthorization: {KEY}")
    with serving(lambda _: completion("B")) as other:
        for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy"):
            monkeypatch.setenv(name, other.url)
        ask()
    assert KEY not in str(server.seen) and not other.seen
    ask(model="other", key_variable="OPENAI_API_KEY")
    assert server.seen[-1]["headers"]["authorization"] == f"Bearer {KEY}"


def test_an_unset_key_variable_is_refused(ask):
    with pytest.raises(InputError, match="holds no usable key"):
        ask(key_variable="NO_SUCH_VARIABLE")


@pytest.mark.parametrize(
    ("status", "words"), [(401, "refused the key"), (404, "no chat model"), (307, "no chat model")]
)
def test_a_fatal_status_stops_at_the_first_call_without_quoting_the_key(ask, server, status, words):
    server.script = lambda _: (status, {"error": {"message": f"Incorrect API key {KEY}"}})
    with pytest.raises(InputError, match=words) as raised:
        ask(20)
    assert len(server.seen) == 1 and KEY not in str(raised.value)


@pytest.mark.parametrize(
    ("status", "error", "words"),
    [
        (400, {"message": "API key not valid. Please pass a valid API key."}, "refused the key"),
        (200, {"code": 401, "message": "No such user"}, "refused the key"),
        (429, {"code": "insufficient_quota", "message": "You exceeded your current quota"}, "quota or credit"),
    ],
)
def test_a_key_or_a_quota_is_recognised_under_any_status(ask, server, status, error, words):
    server.script = lambda _: (status, {"error": error})
    with pytest.raises(InputError, match=words):
        ask(20, retries=0)
    assert len(server.seen) == 1


def test_a_damaged_cache_starts_anew(ask, tmp_path):
    ask()
    (tmp_path / "kept").write_bytes(b"no database" * 100)
    assert [ask()[0].cached, ask()[0].cached] == [False, True]


def test_an_unreachable_endpoint_is_an_input_error(ask):
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="cannot be reached"):
            ask(20, endpoint=f"http://127.0.0.1:{taken.getsockname()[1]}/v1", retries=0)


@pytest.mark.parametrize(
    ("reply", "fault", "again"),
    [
        (lambda _: (429, {}), "rate_limits", True),
        (lambda _: (503, {}), "server_errors", True),
        (lambda _: (400, {"error": "too long"}), "rejections", True),
        (lambda _: time.sleep(1.5) or completion("A"), "timeouts", True),
        (lambda _: completion(None, refusal="no"), "refusals", False),
        (lambda _: completion(" "), "empty_replies", True),
        (lambda _: (200, {"choices": []}), "empty_replies", True),
        (lambda _: (200, {"error": {"message": "upstream failed"}}), "server_errors", True),
        (lambda _: (200, {"error": {"code": 429, "message": "slow down"}}), "rate_limits", True),
        (lambda _: (403, {"error": {"message": "Your input was flagged"}}), "refusals", False),
        (lambda _: completion("Let me think", finish="length"), "cut_short", True),
        (lambda _: completion('{"answer": "B"}', finish="length"), "", False),
    ],
)
def test_a_fault_is_counted_and_only_a_failure_is_asked_again(ask, server, reply, fault, again):
    server.script = reply
    assert ask(retries=0, timeout=1)[0].fault == fault
    server.script = lambda _: completion("A")
    assert (ask()[0].text == "A") == again


def test_a_rate_limit_is_retried(ask, server):
    server.script = lambda _: (429, {}) if len(server.seen) < 3 else completion("A")
    assert [(reply.text, reply.retries) for reply in ask()] == [("A", 2)]


def test_a_run_of_failures_stops_the_asking(ask, server):
    server.script = lambda _: (500, {})
    assert [reply.fault for reply in ask(40, retries=0, concurrency=1)].count("server_errors") == GIVE_UP


def test_parameters_that_a_server_refuses_are_dropped(ask, server):
    def picky(body):
        refused = body.keys() & {"temperature", "response_format", "max_tokens"}
        return (400, {"error": {"message": f"Unsupported: {min(refused)}"}}) if refused else completion("A")

    server.script = picky
    assert [reply.text for reply in ask(3)] == ["A"] * 3
    assert len(server.seen) == 6 and server.seen[0]["max_tokens"] == server.seen[-1]["max_completion_tokens"] == 32
    assert server.seen[0]["response_format"]["json_schema"]["schema"]["properties"]["answer"]["enum"] == ["A", "B"]


def test_log_probabilities_are_read_at_the_answer_and_kept(ask, server):
    server.script = lambda _: with_logprobs({"A": 0.1, "B": 0.3, "The": 0.05})
    for cached in (False, True):
        assert (reply := ask()[0]).cached == cached and np.exp(reply.log_probabilities) == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize("given", [None, "yes", {"content": None}, {"content": [{"token": "A", "top_logprobs": []}]}])
def test_log_probabilities_that_are_missing_or_odd_leave_the_first_choice(ask, server, given):
    status, reply = completion("A")
    reply["choices"][0]["logprobs"] = given
    server.script = lambda _: (status, reply)
    assert [(reply.text, reply.log_probabilities) for reply in ask()] == [("A", [])]


def test_a_model_that_forbids_log_probabilities_is_asked_without(ask, server):
    refusal = 403, {"error": {"message": "You are not allowed to request logprobs from this model"}}
    server.script = lambda body: refusal if body.keys() & {"logprobs", "top_logprobs"} else completion("A")
    assert [reply.text for reply in ask(3)] == ["A"] * 3 and len(server.seen) == 4


def test_an_interrupted_run_pays_for_nothing_twice(ask, server):
    server.script = lambda _: completion("A") if len(server.seen) <= 5 else (401, {})
    with pytest.raises(InputError):
        ask(12, concurrency=1)
    server.script, server.seen = (lambda _: completion("A")), []
    assert sum(reply.cached for reply in ask(12)) == 5 and len(server.seen) == 7


def test_no_more_calls_run_at_once_than_concurrency_allows(ask, server):
    slots = threading.BoundedSemaphore(3)

    def counting(_):
        if not slots.acquire(blocking=False):
            return 401, {}
        time.sleep(0.02)
        slots.release()
        return completion("A")

    server.script = counting
    assert all(reply.text for reply in ask(12, concurrency=3))


def test_asking_stops_when_the_reported_tokens_reach_the_cap(ask):
    assert [reply.fault for reply in ask(5, 300, concurrency=1)] == ["", "", "", "unasked", "unasked"]


@pytest.mark.parametrize(
    "judge",
    [
        {"model": "gpt"},
        {"endpoint": "http://127.0.0.1/v1"},
        {},
        {"model": "m", "endpoint": f"http://me:{KEY}@127.0.0.1"},
        {"local": "m", "key_variable": KEY},
    ],
)
def test_a_judge_must_be_named_in_full_and_with_no_secret(judge):
    with pytest.raises(InputError) as raised:
        Judging.checked(judge, "job")
    assert KEY not in str(raised.value)
