"""The recorder's cost, and the gate, a fix and coverage on a small app on each stack.

    python benchmarks/apps/recorder.py cost
    python benchmarks/apps/recorder.py agents_sdk with_pydantic_ai with_langgraph plain_openai plain_anthropic
    python benchmarks/apps/recorder.py codex

The stacks must be installed beside this package, and `codex` must be on the PATH. Run Codex in a network
namespace that has only loopback. The provider is a script on loopback, so this proves plumbing, not quality.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from pytest_promptspec.targets import wire
from pytest_promptspec.targets.recorder.answers import body_of, stream_of
from pytest_promptspec.targets.recorder.diverting import FORMAT_AT, MODEL_PATH
from pytest_promptspec.targets.reply import Reply, ToolCall

NEEDED = "The shop opens at nine every morning."
IDLE = "Keep each answer short and friendly."
MISSING = "For weak brakes, tell the rider to stop riding."
FUNCTION = """\
[tool.promptspec]
model = "app"
fixer = "openai:fixer"
sources = ["app.py"]
[tool.promptspec.models.app]
python = "app:answer"
record = true
"""
CODEX = """\
[tool.promptspec]
model = "app"
fixer = "openai:fixer"
sources = ["AGENTS.md"]
[tool.promptspec.models.app]
command = ["codex", "exec", "--skip-git-repo-check", "-c", 'openai_base_url="{{recorder}}"', "-"]
cwd = "."
record = true
"""
QUIET_CODEX = (
    "check_for_update_on_startup = false\n[analytics]\nenabled = false\n[feedback]\nenabled = false\n"
)
SUITE = """\
cases:
  - id: hours
    input: When do you open?
    assert: [{type: icontains, value: nine}]
  - id: brakes
    input: My brakes feel soft.
    assert: [{type: icontains, value: stop riding}]
  - id: order
    input: Where is order 1042?
    assert: [{type: tool-order, value: [%s]}]
"""
TOOLS = {"codex": "exec_command", "agents_sdk": "transfer_to_support, find_order"}
TIMED = """\
import statistics, time, openai
client = openai.OpenAI()
rules = "".join(f"Rule {n}: answer each rider politely, briefly and well.\\n" for n in range(LINES))
def answer(question: str):
    seconds = []
    for n in range(300):
        messages = [{"role": "system", "content": rules}, {"role": "user", "content": f"{question} {n}"}]
        started = time.process_time()
        client.chat.completions.create(model="gpt-5", messages=messages)
        seconds.append(time.process_time() - started)
    return str(1000 * statistics.mean(seconds[20:]))
"""


def scripted(body, wire_format):
    """It obeys the two lines that the cases need, and no other."""
    asked = wire_format.read_request(body)
    text = "\n".join(str(each["content"]) for each in asked.messages)
    if asked.model == "fixer":
        file = re.search(r"^=== (\S+)", text, re.MULTILINE)
        line = re.search(rf"^\s*([\d.]+)\W+{IDLE}", text, re.MULTILINE)
        edits = (
            [{"action": "insert_after", "file": file[1], "line": line[1], "text": MISSING}]
            if file and line
            else []
        )
        return Reply(
            json.dumps({"edits": edits, "reason": "No rule on brakes.", "paraphrases": [], "near_misses": []})
        )
    offered = [each["function"]["name"] for each in asked.tools]
    if "transfer_to_support" in offered:
        return Reply(tool_calls=[ToolCall("transfer_to_support")])
    called = str([each.get("tool_calls") for each in asked.messages])
    if "order 1042" in text and not re.search("find_order|exec_command", called):
        lookup = ToolCall("find_order", {"number": 1042})
        return Reply(
            tool_calls=[lookup if lookup.name in offered else ToolCall("exec_command", {"cmd": "pwd"})]
        )
    if "My brakes" in text and MISSING in text:
        return Reply("Please stop riding.")
    return Reply("At nine." if "When do you open" in text and NEEDED in text else "Enjoy the ride.")


class Provider(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1
    calls = 0

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        Provider.calls += 1
        body, name = json.loads(raw), FORMAT_AT[MODEL_PATH.search(self.path.partition("?")[0])[1]]
        whole = body_of(scripted(body, wire.wire_format(name)), name, body, str(Provider.calls))
        sent = (stream_of(whole, name, body) if body.get("stream") else json.dumps(whole)).encode()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if body.get("stream") else "application/json")
        self.send_header("content-length", str(len(sent)))
        self.end_headers()
        self.wfile.write(sent)

    def log_message(self, *arguments):
        pass


class Project:
    def __init__(self, root, files):
        self.root = root
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        self.said = ""

    def run(self, *arguments):
        """The exit status, and the calls that reached the provider."""
        before = Provider.calls
        done = subprocess.run(
            [sys.executable, "-m", *arguments], cwd=self.root, capture_output=True, text=True
        )
        self.said = done.stdout
        return done.returncode, Provider.calls - before

    def commit(self):
        git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
        for step in (
            ["-c", "init.defaultBranch=main", "init", "-q"],
            ["add", "-A"],
            ["commit", "-q", "-m", "Base"],
        ):
            subprocess.run([*git, *step], cwd=self.root, check=True)


def steps(stack, root):
    """Each step's name, and whether it came out as it should."""
    if stack == "codex":
        file, source = "AGENTS.md", f"You answer for a bike shop in Leeds.\n{NEEDED}\n{IDLE}\n"
    else:
        file, source = "app.py", (Path(__file__).with_name("stacks") / f"{stack}.py").read_text()
    files = {
        "pyproject.toml": CODEX if stack == "codex" else FUNCTION,
        "suites/shop.yaml": SUITE % TOOLS.get(stack, "find_order"),
        ".gitignore": "__pycache__\n",
        file: source,
    }
    project = Project(root, files)
    project.commit()
    status, calls = project.run("pytest")
    yield project, "red", status == 1 and "1 failed, 2 passed" in project.said and calls > 0
    yield project, "replay", project.run("pytest") == (1, 0) and "1 failed, 2 passed" in project.said
    project.run("pytest", "--apply-fix")
    fixed = (root / file).read_text()
    yield project, "fix", "Verified fix" in project.said and MISSING in fixed
    yield project, "green", project.run("pytest")[0] == 0
    project.commit()
    (root / file).write_text(fixed.replace("short and friendly", "brief and kind"))
    yield project, "gate passes a rewording", project.run("pytest", "--prompt-against", "main")[0] == 0
    (root / file).write_text(fixed.replace("opens at nine", "opens early"))
    status, _ = project.run("pytest", "--prompt-against", "main")
    place = f"{file}:{fixed[: fixed.index(NEEDED)].count(chr(10)) + 1} "
    yield (
        project,
        "gate blocks a break",
        status == 1 and "regressed" in project.said and place in project.said,
    )
    (root / file).write_text(fixed)
    project.run("pytest_promptspec", "coverage", "--json")
    rows = json.loads(project.said)
    statuses = {each["text"]: each["status"] for each in (rows["lines"] if isinstance(rows, dict) else rows)}
    found = [statuses.get(each) for each in (NEEDED, MISSING, IDLE)]
    yield project, "coverage", found == ["guarded", "guarded", "unguarded"]
    yield project, "swap", project.run("pytest", "--prompt-model", "openai:other")[0] == 0


def cost(root):
    """The mean CPU time of calls in a row. The app and the recorder share a process, so it has both."""
    for lines in (20, 1000):
        suite = "cases: [{id: timed, input: Hello, assert: [{type: regex, value: '.'}]}]"
        project = Project(root, {"app.py": TIMED.replace("LINES", str(lines)), "suites/shop.yaml": suite})
        rounds = []
        for _ in range(3):
            medians = []
            for record, flags in (("false", ["--prompt-fresh"]), ("true", ["--prompt-fresh"]), ("true", [])):
                (root / "pyproject.toml").write_text(FUNCTION.replace("true", record))
                project.run("pytest", "--prompt-report", "report.json", *flags)
                medians.append(
                    float(json.loads((root / "report.json").read_text())["cases"][0]["samples"][0]["output"])
                )
            rounds.append(medians)
        direct, passed_on, replayed = map(statistics.median, zip(*rounds, strict=True))
        print(f"{lines} lines, ms: direct {direct:.1f}, passed on {passed_on:.1f}, replayed {replayed:.1f}")


def main():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    os.environ.update(OPENAI_BASE_URL=f"{url}/v1", ANTHROPIC_BASE_URL=url)
    os.environ.update(dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "CODEX_API_KEY"), "unused"))
    os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false")
    failed = False
    for stack in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as home:
            os.environ["CODEX_HOME"] = home
            Path(home, "config.toml").write_text(QUIET_CODEX)
            if stack == "cost":
                cost(Path(folder))
                continue
            for project, name, is_right in steps(stack, Path(folder)):
                print(f"{stack}: {name}: {'ok' if is_right else 'WRONG'}", flush=True)
                if not is_right:
                    failed = True
                    print(project.said[-3000:])
    sys.exit(failed)


if __name__ == "__main__":
    main()
