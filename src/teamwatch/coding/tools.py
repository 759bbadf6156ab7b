"""The tools of Claude Code, Codex CLI and Gemini CLI, each as the acts that a call of it stands for."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from teamwatch.coding.acts import Act, Place, unresolved
from teamwatch.coding.builtins import folder_at
from teamwatch.coding.effects import NOWHERE, Effects, TooMuch, cwd_at
from teamwatch.coding.patches import follow_changes, follow_patch
from teamwatch.coding.searches import files_below, follow_output, search_through
from teamwatch.coding.shell import Command
from teamwatch.coding.words import UNKNOWN_HOME, Word, unknown
from teamwatch.policy.coding import READ, TESTED, WRITE
from teamwatch.policy.globs import escaped

SHELL_TOOLS = frozenset(
    {"Bash", "Monitor", "shell", "shell_command", "exec_command", "local_shell", "container.exec", "run_shell_command"}
)
_FILE_TOOLS = {
    **dict.fromkeys(("Read", "NotebookRead", "read_file", "view_image"), READ),
    **dict.fromkeys(("Write", "Edit", "MultiEdit", "NotebookEdit", "write_file", "replace"), WRITE),
}
_PATH_KEYS = ("file_path", "notebook_path", "absolute_path", "path")
_FOLDER_KEYS = ("workdir", "dir_path", "directory", "working_directory")
_SEARCHES = ("Grep", "grep_search", "search_file_content")
_WEB_SEARCHES = ("WebSearch", "web_search", "google_web_search")
# These read no file's contents, change none and use no network. What a sub-agent does comes as its own calls.
_INERT = frozenset(
    {"Glob", "LS", "TodoWrite", "TodoRead", "Task", "Agent", "Workflow", "Skill", "SlashCommand", "AskUserQuestion"}
    | {"EnterPlanMode", "ExitPlanMode", "exit_plan_mode", "BashOutput", "KillShell", "KillBash", "TaskOutput"}
    | {"TaskStop", "TaskCreate", "TaskUpdate", "TaskGet", "TaskList", "SendMessage", "TeamCreate", "TeamDelete"}
    | {"ToolSearch", "LSP", "EnterWorktree", "ExitWorktree", "CronCreate", "CronDelete", "CronList"}
    | {"ScheduleWakeup", "StructuredOutput"}
    | {"update_plan", "spawn_agent", "send_input", "send_message", "wait", "wait_agent", "close_agent", "resume_agent"}
    | {"list_agents", "followup_task", "request_user_input", "list_dir", "grep_files", "tool_search", "exec"}
    | {"glob", "list_directory", "write_todos", "codebase_investigator", "delegate_to_agent", "invoke_agent"}
    | {"ask_user", "activate_skill", "enter_plan_mode", "complete_task", "update_topic", "save_memory", "cli_help"}
    | {"generalist"}
)
_URL = re.compile(r"https?://[^\s\"'<>]+")
_WILDCARD = re.compile(r"[*?\[{]")
_IN_BACKGROUND = re.compile(
    r"Command (running in|.{0,80}(moved to|sent to|in) the) background|Command was manually back"
)
_UNREADABLE = unknown("the call's arguments cannot be read")
_NO_STATUS = "the command's exit status does not show it; run the tests alone, with nothing piped or run after them"


class ToolCall:
    """`args` are the call's own, or anything else if they cannot be read."""

    def __init__(self, name: str, args: object, place: Place) -> None:
        self._effects, self._place, self._cwd = Effects(place), place, cwd_at(place.cwd)
        self._args: Mapping[str, Any] = args if isinstance(args, Mapping) else {}
        self._command: Command | None = None
        self._is_followed = True
        try:
            self._follow(name, args)
        except (TooMuch, RecursionError):
            self._effects.anything("the call is too long or too deeply nested to follow")
            self._is_followed = False
        self.acts = self._effects.acts
        """Those that it does if it runs."""
        self.is_file_tool = name in (*_FILE_TOOLS, *_SEARCHES, "apply_patch", "read_many_files")
        """If such a call fails, it has not done its acts, or not all of them."""

    def is_in_background(self, output: str | None) -> bool:
        args = self._args
        return bool(args.get("run_in_background") or args.get("is_background") or _IN_BACKGROUND.match(output or ""))

    def acts_after(self, output: str | None, has_failed: bool | None) -> list[Act]:
        """Those that only its result shows. Each argument is None where that is not known."""
        effects = Effects(self._place)
        if self.is_in_background(output):
            output = has_failed = None
        try:
            for search in self._effects.searches:
                follow_output(effects, search, output)
        except TooMuch:
            effects = Effects(self._place)
            effects.file(READ, unknown("the searches show too many files"), NOWHERE)
        if self._command and self._command.tests:
            is_known = has_failed is not None and self._is_followed
            passed = self._command.outcome_of_tests(bool(has_failed)) if is_known else None
            effects.add(TESTED, passed=unresolved(_NO_STATUS) if passed is None else passed, tree=effects.tree)
        return effects.acts

    def _word(self, *keys: str) -> Word:
        found = next((self._args[key] for key in keys if self._args.get(key) is not None), None)
        if not isinstance(found, str):
            return _UNREADABLE
        if found.partition("/")[0] != "~":
            return Word(found)
        if self._place.home:
            return Word(self._place.home + found[1:])
        return UNKNOWN_HOME._replace(pattern=f"{UNKNOWN_HOME.pattern}{escaped(found[1:])}")

    def _follow(self, name: str, args: object) -> None:
        effects = self._effects
        if name in SHELL_TOOLS:
            self._shell()
        elif name in _FILE_TOOLS:
            effects.file(_FILE_TOOLS[name], self._word(*_PATH_KEYS), self._cwd)
        elif name == "apply_patch" and isinstance(changes := self._args.get("changes"), Mapping):
            follow_changes(effects, changes, self._cwd)
        elif name == "apply_patch":
            patch = Word(args) if isinstance(args, str) else self._word("input", "patch", "command")
            follow_patch(effects, patch, self._cwd)
        elif name in _SEARCHES:
            self._search(name)
        elif name == "read_many_files":
            self._read_many()
        elif name in ("WebFetch", "web_fetch"):
            for address in _URL.findall(self._word("url", "prompt").start)[:100] or [""]:
                effects.connect(Word(address))
        elif name in _WEB_SEARCHES:
            effects.connect()
        elif name == "write_stdin":
            if not self._args or str(self._args.get("chars") or "").strip("\x03\x04\r\n "):
                effects.anything("it is typed into a program that is running")
        elif name == "PowerShell":
            effects.anything("PowerShell is not read")
        elif not name:
            effects.anything("the tool's name cannot be read")
        elif name not in _INERT:
            effects.connect(maybe="it is not known what the tool does")

    def _shell(self) -> None:
        written, cwd = self._args.get("command", self._args.get("cmd")), self._cwd
        if isinstance(written, list) and all(isinstance(word, str) for word in written):
            written = shlex.join(written)
        if any(self._args.get(key) for key in _FOLDER_KEYS):
            cwd = folder_at(self._effects, self._word(*_FOLDER_KEYS), cwd)
        self._command = Command(self._effects, cwd)
        self._command.follow(Word(written) if isinstance(written, str) else _UNREADABLE)

    def _search(self, name: str) -> None:
        if name == "Grep" and self._args and self._args.get("output_mode") != "content":
            return  # It shows only names or counts.
        has_path = not self._args or self._args.get("path") or self._args.get("dir_path")
        root = self._word("path", "dir_path") if has_path else Word(".")
        search_through(self._effects, self._effects.files(root, self._cwd), self._cwd)

    def _read_many(self) -> None:
        lists = [self._args.get(key) for key in ("paths", "include")]
        listed = [one for some in lists if isinstance(some, list) for one in some if isinstance(one, str)]
        for written in listed or ["**"]:
            if not _WILDCARD.search(written):
                self._effects.file(READ, Word(written), self._cwd, is_recursive=True)
                continue
            folder = _WILDCARD.split(written)[0].rpartition("/")[0] or ("/" if written.startswith("/") else ".")
            for file in files_below(Word(folder), [written.rpartition("/")[2]]):
                self._effects.file(READ, file, self._cwd)
