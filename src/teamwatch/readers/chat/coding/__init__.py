"""The logs that coding agents keep of their own sessions: one module to a program, and `threads` to merge files."""

from teamwatch.readers.chat.coding.claude_code import ClaudeCode
from teamwatch.readers.chat.coding.codex import Codex
from teamwatch.readers.chat.coding.gemini_cli import GeminiCli
from teamwatch.readers.chat.transcript import Format

CODING_FORMATS: tuple[type[Format], ...] = (ClaudeCode, Codex, GeminiCli)
