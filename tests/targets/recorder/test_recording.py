"""An app's own calls: passed on, replayed, counted, and never lost in silence."""

import json
import sys

import pytest

from tests.support.replies import calling
from tests.support.server import Response, completion, error

TWO_STEPS = """
    def answer(question):
        tools = [{"type": "function", "function": {"name": "find_order", "parameters": {"type": "object"}}}]
        ask(question, tools=tools)
        return say("and then?")
"""


def looks_up(call):
    return calling(("find_order", '{"id": 7}')) if "tools" in call.body else "Please stop riding."


def test_each_sample_has_its_own_call_and_a_rerun_replays_them_while_the_app_runs(shop, app, report):
    app("def answer(question):\n    open('runs', 'a').write('x')\n    return say(question)")
    shop.server.answer = lambda call: f"Please stop riding. ({call.number})"
    first, second = (report("--repeat", "3")["brakes"]["samples"] for _ in range(2))
    assert [each["output"] for each in first] == [each["output"] for each in second]
    assert len({each["output"] for each in first}) == len(shop.server.calls) == 3
    assert [each["replayed"] for each in (*first, *second)] == [False] * 3 + [True] * 3
    assert shop.read("runs") == "x" * 6
    assert shop.server.calls[0].headers["authorization"] == "Bearer sk-of-the-app-0123456789"


@pytest.mark.parametrize(
    "source",
    [
        "async def answer(question):\n    return say(question)",
        "async def answer(question):\n    messages = [{'role': 'user', 'content': question}]\n"
        "    made = await openai.AsyncOpenAI().chat.completions.create(model='inner', messages=messages)\n"
        "    return made.choices[0].message.content",
        "import concurrent.futures\npool = concurrent.futures.ThreadPoolExecutor(2)\n"
        "def answer(question):\n    return pool.submit(say, question).result()",
        "import threading\ndef answer(question):\n    said = []\n"
        "    thread = threading.Thread(target=lambda: said.append(say(question)))\n"
        "    thread.start()\n    thread.join()\n    return said[0]",
    ],
    ids=["blocking in async", "async", "pool", "thread"],
)
def test_samples_side_by_side_are_told_apart(shop, app, report, source):
    app(source)
    shop.server.answer = lambda call: f"Please stop riding. ({call.number})"
    samples = report("--repeat", "6", "--prompt-concurrency", "3")["brakes"]["samples"]
    assert [[call["output"] for call in each["inner_calls"]] for each in samples] == [
        [each["output"]] for each in samples
    ]
    assert len({each["output"] for each in samples}) == 6


def test_a_process_that_a_function_starts_is_recorded(shop, app, command, report):
    command("print(post('hi'))")
    app(
        "import subprocess, sys\ndef answer(q):\n"
        "    return subprocess.check_output([sys.executable, 'agent.py'], text=True)"
    )
    assert len(report()["brakes"]["samples"][0]["inner_calls"]) == 1


def test_one_thread_for_all_calls_needs_one_sample_at_a_time(shop, app):
    source = """
        import functools, queue, threading, time
        jobs = queue.Queue()

        def work():
            for question, answers in iter(jobs.get, None):
                try:
                    answers.put(say(question))
                except Exception:
                    answers.put("Sorry.")
                time.sleep(0.1)

        start = functools.cache(lambda: threading.Thread(target=work, daemon=True).start())

        starting = threading.Lock()
        def answer(question):
            with starting:  # The sample that starts the thread is served first, and so ends first.
                start()
                jobs.put((question, answers := queue.Queue()))
            return answers.get()
    """
    app(source, checks="{type: not-icontains, value: refund}")
    shop.pytest("--repeat", "8").stdout.fnmatch_lines(["*set concurrency = 1*"])
    app(source, "concurrency = 1")
    shop.pytest("--repeat", "4", "--prompt-fresh").assert_outcomes(passed=1)


def test_a_function_on_requests_is_recorded(shop, app, report):
    pytest.importorskip("requests")
    app(f"""
        import requests
        def answer(question):
            body = {{"model": "inner", "messages": [{{"role": "user", "content": question}}]}}
            sent = requests.post("{shop.server.url}/chat/completions", json=body)
            return sent.json()["choices"][0]["message"]["content"]
    """)
    assert report()["brakes"]["samples"][0]["inner_calls"][0]["output"] == "Please stop riding."


def test_a_replayed_agent_works_in_its_workspace_again(shop, command, report):
    command("open('notes.txt', 'w').write(post(f'I am in {os.getcwd()}'))\nprint('Done.')")
    shop.write("suites/_desk/notes.txt", "")
    check = "{type: icontains, value: stop riding, file: notes.txt}"
    shop.write("suites/safety.yaml", f"cases: [{{id: a, input: go, workspace: _desk, assert: [{check}]}}]")
    assert [report()["a"]["status"] for _ in range(2)] == ["passed"] * 2
    assert len(shop.server.calls) == 1


def test_the_calls_of_all_turns_are_kept(shop, app, report):
    app("def answer(messages):\n    return say(messages[-1]['content'])")
    check = "{type: icontains, value: stop}"
    shop.write("suites/safety.yaml", f"cases: [{{id: a, turns: [one, two], assert: [{check}]}}]")
    assert len(report()["a"]["samples"][0]["inner_calls"]) == 2


def test_an_address_in_the_code_is_kept(shop, app, report):
    app(f"client = openai.OpenAI(base_url='{shop.server.url}/own')\ndef answer(q):\n    return say(q)")
    assert report()["brakes"]["samples"][0]["inner_calls"]
    assert [call.path for call in shop.server.calls] == ["/v1/own/chat/completions"]


def test_asking_the_same_twice_draws_two_replies(shop, app, report):
    app("def answer(question):\n    return say(question) + say(question)")
    shop.server.answer = lambda call: f"stop riding {call.number};"
    assert [report()["brakes"]["samples"][0]["output"] for _ in range(2)] == [
        "stop riding 1;stop riding 2;"
    ] * 2


def test_cost_and_tools_come_from_the_calls(shop, app, report):
    checks = "{type: tool-called, value: find_order, args: {id: 7}}, {type: tool-calls-valid}"
    app(
        TWO_STEPS,
        "price = {input = 1000, output = 2000}",
        f"{checks}, {{type: not-tool-called, value: refund}}",
    )
    shop.server.answer = looks_up
    case = report("--prompt-budget", "5usd")["brakes"]
    sample = case["samples"][0]
    assert case["status"] == "passed"
    assert (sample["input_tokens"], sample["output_tokens"], sample["cost"]) == (20, 10, pytest.approx(0.04))
    spent = json.loads(shop.read("report.json"))["runs"][0]["spent"]
    assert (spent["calls"], spent["cost"]) == (2, pytest.approx(0.04))


def test_a_misspelt_forbidden_tool_is_an_error(shop, app):
    app(TWO_STEPS, checks="{type: not-tool-called, value: find_orders}")
    shop.server.answer = looks_up
    shop.pytest().stdout.fnmatch_lines(['*unknown tool "find_orders"*find_order*'])


def test_tool_calls_do_not_make_up_for_an_empty_answer(shop, app, report):
    app(TWO_STEPS.replace('say("and then?")', '""'), checks="{type: not-icontains, value: refund}")
    shop.server.answer = looks_up
    assert report()["brakes"]["samples"][0]["checks"][0]["defect"] == "empty"


def test_a_cut_off_reply_that_the_app_hands_on_is_not_graded(shop, app, report):
    app(checks="{type: not-icontains, value: refund}")
    shop.server.answer = completion("You will get a", "length")
    assert report()["brakes"]["samples"][0]["checks"][0]["defect"] == "cut off"


def test_a_budget_counts_the_calls_inside(shop, app):
    app("def answer(question):\n    return [say(f'{question} {n}') for n in range(4)][-1]")
    result = shop.pytest("--repeat", "4", "--prompt-budget", "4calls")
    assert len(shop.server.calls) == 4
    assert result.ret != 0
    result.stdout.fnmatch_lines(["*budget of 4 calls is spent*"])


@pytest.mark.parametrize("refusal", [error(400, "too long"), error(500, "too long")])
def test_an_error_that_the_app_swallows_is_the_samples_error(shop, app, report, refusal):
    source = "def answer(q):\n    try:\n        return say(q)\n    except Exception:\n        return 'Sorry.'"
    app(source, "retries = 1", "{type: not-icontains, value: refund}")
    shop.server.answer = refusal
    case = report()["brakes"]
    assert case["status"] == "error"
    assert "too long" in case["samples"][0]["errors"][0]
    assert len(shop.server.calls) == (1 if refusal.status == 400 else 2)


def test_no_key_is_stored_or_shown(shop, app):
    key = "sk-known-to-the-app-alone-42"
    app(
        f"client = openai.OpenAI(api_key='{key[:9]}' '{key[9:]}')\n"
        "def answer(q):\n    return say(client.api_key)"
    )
    shown = shop.pytest("--prompt-report", "report.json").stdout.str() + shop.read("report.json")
    for answer in (error(400, f"bad key {key}"), f"It is {key}"):
        shop.server.answer = answer
        result = shop.pytest("--prompt-fresh")
        assert result.ret != 0
        shown += result.stdout.str()
    assert key not in shown
    assert not any(key.encode() in each.read_bytes() for each in (shop.root / ".promptspec").glob("*.*"))


def test_embeddings_are_replayed_and_other_paths_passed_on(shop, app, report):
    app("""
        def answer(question):
            vector = client.embeddings.create(model="embedder", input=question).data[0].embedding
            return f"{say(question)} {vector} {client.models.list().data[0].id}"
    """)
    bodies = {"/v1/embeddings": {"data": [{"embedding": [0.5]}]}, "/v1/models": {"data": [{"id": "m"}]}}
    shop.server.answer = lambda call: bodies.get(call.path, "stop riding")
    assert [report()["brakes"]["samples"][0]["output"] for _ in range(2)] == ["stop riding [0.5] m"] * 2
    assert [call.path for call in shop.server.calls].count("/v1/embeddings") == 1


def test_an_app_that_goes_around_the_recorder_is_named(shop, command):
    command(f"print(post('hi', '{shop.server.url}'))")
    result = shop.pytest()
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(['*the app "app" answered with no call through the recorder*'])
    shop.pytest("--prompt-model", "main").stdout.fnmatch_lines(["*so its model was not swapped*"])
    shop.pytest("--prompt-budget", "9calls").stdout.fnmatch_lines(["*so the budget does not hold it*"])
    shop.write(
        "suites/safety.yaml", "cases: [{id: a, input: b, assert: [{type: not-tool-called, value: x}]}]"
    )
    shop.pytest().stdout.fnmatch_lines(["*the recorder saw no call*"])


def test_a_command_gets_the_address_and_nothing_else_is_served(shop, command, report):
    source = """
        base, host = sys.argv[1], sys.argv[1].rpartition("/")[0]
        print(post("hi", base, **{"x-promptspec-destination": "%s/other/chat/completions"}),
              status_of(f"{base}/models"), status_of(f"{host}/guess/models"),
              status_of(f"{base}/responses", upgrade="websocket"))
    """
    command(source % shop.server.url, arguments=["{{recorder}}"])
    shop.server.answer = lambda call: Response({}, 404) if call.path == "/v1/models" else "stop riding"
    assert report()["brakes"]["samples"][0]["output"] == "stop riding 404 404 426"
    assert [call.path for call in shop.server.calls] == ["/v1/chat/completions", "/v1/models"]


def test_the_provider_may_be_named_in_a_dotenv_file_or_the_models_env(shop, command, monkeypatch):
    command("print(post('hi', key='sk-from-the-file-0123456789'))")
    shop.write(
        ".env", f'export OPENAI_BASE_URL="{shop.server.url}/file"\nOPENAI_API_KEY=sk-from-the-file-0123456789'
    )
    shop.pytest().assert_outcomes(passed=1)
    monkeypatch.delenv("OPENAI_BASE_URL")
    shop.pytest().assert_outcomes(passed=1)
    command("print(post('hi'))")
    shop.pytest().stdout.fnmatch_lines(["*not clear where it would have called*"])
    command("print(post('hi'))", f'env = {{OPENAI_BASE_URL = "{shop.server.url}/own"}}')
    shop.pytest().assert_outcomes(passed=1)
    assert [call.path.removesuffix("/chat/completions") for call in shop.server.calls] == [
        "/v1",
        "/v1/file",
        "/v1/own",
    ]


def test_the_timeout_is_on_the_apps_own_time(shop, app):
    app(settings="timeout = 1")
    shop.server.answer = lambda call: shop.server.closing.wait(1.5) or "stop riding"
    shop.pytest().assert_outcomes(passed=1)
    app("import time\ndef answer(question):\n    time.sleep(5)", "timeout = 0.1")
    shop.pytest().stdout.fnmatch_lines(["*timed out*0.1 s*"])


def test_a_plan_does_not_run_the_app_and_says_what_it_cannot_count(shop, app):
    app()
    shop.pytest("--prompt-plan").stdout.fnmatch_lines(["*if each run of the app makes one call*"])
    assert not shop.server.calls


def test_the_address_needs_record(shop):
    table = f"[tool.promptspec.models.app]\ncommand = {json.dumps([sys.executable, '{{recorder}}'])}"
    shop.settings(model="app", tables=table)
    result = shop.pytest()
    assert "needs record = true" in result.stdout.str() + result.stderr.str()


def test_workers_record_too(shop, app):
    app(TWO_STEPS)
    shop.server.answer = looks_up
    cases = (
        f"- {{id: c{n}, input: q{n}, assert: [{{type: tool-called, value: find_order}}]}}\n" for n in range(4)
    )
    shop.write("suites/safety.yaml", "cases:\n" + "".join(cases))
    shop.pytest_process("-p", "xdist.plugin", "-n", "2", "--prompt-report", "r.json").assert_outcomes(
        passed=4
    )
    saved = json.loads(shop.read("r.json"))
    assert [len(case["samples"][0]["inner_calls"]) for case in saved["cases"]] == [2] * 4
    assert saved["runs"][0]["spent"]["calls"] == len(shop.server.calls)


def test_an_inner_prompt_is_traced_and_stored_once(shop, app):
    app(checks="{type: icontains, value: nothing}")
    result = shop.pytest("--repeat", "3", "--prompt-report", "report.json")
    result.stdout.fnmatch_lines(["*call 1 to inner*app.py:3-5*", "*--propose-fix*"])
    saved = json.loads(shop.read("report.json"))
    system = saved["prompts"][saved["cases"][0]["samples"][2]["inner_calls"][0]["messages"][0]]
    assert [(line["role"], line["file"], line["line"]) for line in system] == [
        ("system", "app.py", n) for n in (3, 4, 5)
    ]
    assert shop.read("report.json").count("bike shop in Leeds") == 1


SHARED_THREAD = """
    import queue, threading
    jobs, started, together = queue.Queue(), [], threading.Barrier(3, timeout=30)

    def work():
        for question, answers in iter(jobs.get, None):
            answers.put(%s)

    def answer(question):
        if not together.wait():
            threading.Thread(target=work, daemon=True).start()
        jobs.put((question, answers := queue.Queue()))
        said = answers.get()
        together.wait()  # The sample that started the thread is still there when the others are served.
        return said
"""
SHARED_TASK = """
    import asyncio
    jobs, started, together = asyncio.Queue(), [], asyncio.Barrier(3)

    async def work():
        while job := await jobs.get():
            job[1].set_result(say(job[0]))

    async def answer(question):
        if not await together.wait():
            started.append(asyncio.create_task(work()))
        await jobs.put((question, reply := asyncio.Future()))
        await reply
        await together.wait()
        return reply.result()
"""
IN_A_POOL = "__import__('concurrent.futures').futures.ThreadPoolExecutor().submit(say, question).result()"


@pytest.mark.parametrize(
    "source",
    [SHARED_THREAD % "say(question)", SHARED_THREAD % IN_A_POOL, SHARED_TASK],
    ids=["thread", "dispatcher", "task"],
)
def test_the_calls_of_all_samples_are_not_booked_to_one(shop, app, source):
    app(source)
    result = shop.pytest("--repeat", "3", "--prompt-concurrency", "3")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*set concurrency = 1*"])


def test_one_event_loop_for_all_samples_keeps_them_apart(shop, app, report):
    app("""
        import asyncio, threading
        loop, together = asyncio.new_event_loop(), threading.Barrier(3, timeout=30)

        async def work(question):
            return say(question)

        def answer(question):
            if not together.wait():
                threading.Thread(target=loop.run_forever, daemon=True).start()
            return asyncio.run_coroutine_threadsafe(work(question), loop).result()
    """)
    case = report("--repeat", "3", "--prompt-concurrency", "3")["brakes"]
    assert (case["status"], [len(each["inner_calls"]) for each in case["samples"]]) == ("passed", [1] * 3)
