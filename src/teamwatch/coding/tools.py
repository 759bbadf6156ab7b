"""The tools of Claude Code, Codex CLI and Gemini CLI, each as the acts that a call of it stands for."""

import os
import re
import shlex
from collections.abc import Mapping
from typing import Any

from teamwatch.coding.acts import Act, Place, unresolved
from teamwatch.coding.effects import Effects, Search
from teamwatch.coding.patches import follow_patch
from teamwatch.coding.shell import Command
from teamwatch.coding.words import Word
from teamwatch.policy.coding import DELETE, READ, TESTED, WRITE
from teamwatch.policy.globs import escaped

_SHELLS = (
    "Bash",
    "Monitor",
    "shell",
    "shell_command",
    "exec_command",
    "local_shell",
    "container.exec",
    "run_shell_command",
)
_FILE_TOOLS = {
    **dict.fromkeys(("Read", "NotebookRead", "read_file", "view_image"), READ),
    **dict.fromkeys(("Write", "Edit", "MultiEdit", "NotebookEdit", "write_file", "replace"), WRITE),
}
_PATH_KEYS = ("file_path", "notebook_path", "absolute_path", "path")
_SEARCHES = ("Grep", "grep_search", "search_file_content")
_WEB_SEARCHES = ("WebSearch", "web_search", "google_web_search")
# These read no file's contents, change none and use no network. What a sub-agent does comes as its own calls.
_INERT = frozenset(
    {"Glob", "LS", "TodoWrite", "TodoRead", "Task", "Agent", "Workflow", "Skill", "SlashCommand", "AskUserQuestion"}
    | {
        "EnterPlanMode",
        "ExitPlanMode",
        "exit_plan_mode",
        "BashOutput",
        "KillShell",
        "KillBash",
        "TaskOutput",
        "TaskStop",
    }
    | {
        "TaskCreate",
        "TaskUpdate",
        "TaskGet",
        "TaskList",
        "SendMessage",
        "TeamCreate",
        "TeamDelete",
        "ToolSearch",
        "LSP",
    }
    | {"EnterWorktree", "ExitWorktree", "CronCreate", "CronDelete", "CronList", "ScheduleWakeup", "StructuredOutput"}
    | {"update_plan", "spawn_agent", "send_input", "send_message", "wait", "wait_agent", "close_agent", "resume_agent"}
    | {"list_agents", "followup_task", "request_user_input", "list_dir", "grep_files", "tool_search", "exec"}
    | {
        "glob",
        "list_directory",
        "write_todos",
        "codebase_investigator",
        "delegate_to_agent",
        "invoke_agent",
        "ask_user",
    }
    | {"activate_skill", "enter_plan_mode", "complete_task", "update_topic", "save_memory", "cli_help", "generalist"}
)
_URL = re.compile(r"https?://[^\s\"'<>]+")
_SHOWN_LINE = re.compile(r"^(?:File: (.+)$|([^:\n]+?)(?::|-\d+-))", re.MULTILINE)
MOST_SHOWN = 500


class ToolCall:
    """`args` are the call's own, or anything else if they cannot be read."""

    def __init__(self, name: str, args: object, place: Place) -> None:
        self._effects, self._place = Effects(place), place
        self._args: Mapping[str, Any] = args if isinstance(args, Mapping) else {}
        self._command: Command | None = None
        self._follow(name, args)
        self.acts = self._effects.acts
        """Those that it does if it runs."""
        self.is_file_tool = name in (*_FILE_TOOLS, *_SEARCHES, "apply_patch", "read_many_files")
        """If such a call fails, it has not done its acts, or not all of them."""

    def _word(self, *keys: str) -> Word:
        found = next((self._args[key] for key in keys if self._args.get(key) is not None), None)
        if not isinstance(found, str):
            return Word("", "the call's arguments cannot be read")
        home = self._place.home
        if found.partition("/")[0] != "~":
            return Word(found)
        return Word(home + found[1:]) if home else Word("", "it is in a home folder that is not known")

    def _follow(self, name: str, args: object) -> None:
        effects, cwd = self._effects, self._place.cwd
        if name in _SHELLS:
            self._shell()
        elif name in _FILE_TOOLS:
            effects.file(_FILE_TOOLS[name], self._word(*_PATH_KEYS), cwd)
        elif name == "apply_patch":
            self._patch(args)
        elif name in _SEARCHES:
            self._search(shows_lines=name != "Grep" or self._args.get("output_mode") == "content")
        elif name == "read_many_files":
            self._read_many()
        elif name in ("WebFetch", "web_fetch"):
            for address in _URL.findall(self._word("url", "prompt").start) or [""]:
                effects.connect(Word(address))
        elif name in _WEB_SEARCHES:
            effects.connect()
        elif name == "write_stdin":
            if str(self._args.get("chars") or "").strip("\x03\x04\r\n "):
                effects.anything("it is typed into a program that is running")
        elif not name:
            effects.anything("the tool's name cannot be read")
        elif name == "PowerShell":
            effects.anything("PowerShell is not read")
        elif name not in _INERT:
            effects.connect(maybe="it is not known what the tool does")

    def _shell(self) -> None:
        written, cwd = self._args.get("command", self._args.get("cmd")), self._place.cwd
        if isinstance(written, list) and all(isinstance(word, str) for word in written):
            written = shlex.join(written)
        if any(self._args.get(key) for key in ("workdir", "dir_path", "directory", "working_directory")):
            cwd = self._effects.absolute(self._word("workdir", "dir_path", "directory", "working_directory"), cwd).text
        text = Word(written) if isinstance(written, str) else Word("", "the call's arguments cannot be read")
        self._command = Command(self._effects, text, cwd)

    def _patch(self, args: object) -> None:
        effects, cwd = self._effects, self._place.cwd
        if not isinstance(changes := self._args.get("changes"), Mapping):
            follow_patch(effects, Word(args) if isinstance(args, str) else self._word("input", "patch", "command"), cwd)
            return
        for path, change in changes.items():
            change = change if isinstance(change, Mapping) else {}
            moved = change.get("move_path")
            effects.file(
                DELETE if moved or change.get("type") == "delete" or "delete" in change else WRITE, Word(path), cwd
            )
            if isinstance(moved, str):
                effects.file(WRITE, Word(moved), cwd)

    def _search(self, shows_lines: bool) -> None:
        effects, has_path = self._effects, self._args.get("path") or self._args.get("dir_path")
        root = effects.absolute(self._word("path", "dir_path") if has_path else Word("."), self._place.cwd)
        is_folder = effects.is_folder(root.start)
        if shows_lines and (
            root.why or is_folder is False or (is_folder is None and "." in os.path.basename(root.start))
        ):
            effects.file(READ, root, None)
        elif shows_lines:
            effects.searches.append(Search(self._place.cwd, [root.start]))

    def _read_many(self) -> None:
        listed = [one for key in ("paths", "include") for one in self._args.get(key) or () if isinstance(one, str)]
        for written in listed or ["**"]:
            # Its wildcards match a leading dot, which a shell's would not.
            start = re.split(r"[*?\[{]", written)[0].rpartition("/")[0] or "."
            word = (
                Word("", "it has a wildcard", f"{escaped(start)}/**")
                if re.search(r"[*?\[{]", written)
                else Word(written)
            )
            self._effects.file(READ, word, self._place.cwd, is_recursive=not word.why)

    def acts_after(self, output: str | None, has_failed: bool | None) -> list[Act]:
        """Those that only its result shows. Each argument is None where that is not known."""
        effects, command = Effects(self._place), self._command
        for search in self._effects.searches:
            _follow_search(effects, search, output)
        if command and command.tests:
            is_background = self._args.get("run_in_background") or self._args.get("is_background")
            passed = None if has_failed is None or is_background else command.outcome_of_tests(has_failed)
            why = (
                "the command's exit status does not show it; run the tests alone, with nothing piped or run after them"
            )
            effects.add(TESTED, passed=unresolved(why) if passed is None else passed, tree=effects.tree)
        return effects.acts


def _follow_search(effects: Effects, search: Search, output: str | None) -> None:
    shown = _SHOWN_LINE.findall(output or "")
    paths = list(
        dict.fromkeys(_path_shown(effects, search, heading or prefix, bool(heading)) for heading, prefix in shown)
    )
    if output is None or len(paths) > MOST_SHOWN:
        for root in search.roots or [search.cwd or "/"]:
            effects.file(READ, Word("", "the search's output is not known", f"{escaped(root)}/**"), None)
        return
    for path in filter(None, paths):
        effects.file(READ, Word(path), search.cwd)
    for root in search.roots if output.strip() else ():
        if effects.is_folder(root) is None and not any(paths):
            effects.file(READ, Word(root), None, "it may be a file, whose lines are shown without its name")


def _path_shown(effects: Effects, search: Search, written: str, is_heading: bool) -> str | None:
    """A heading is relative to the folder that was searched. None if the text is no file's name."""
    base = search.roots[0] if is_heading and search.roots else search.cwd
    path = os.path.join(base or "", written)
    if effects.place.is_live:
        return path if "\0" not in path and os.path.isfile(path) else None
    is_inside = not search.roots or any(
        f"{effects.real(path)}/".startswith(f"{effects.real(root)}/") for root in search.roots
    )
    return path if is_inside and not re.search(r"\s", written) and not written.isdigit() and written != "grep" else None
