"""The logs of evaluation harnesses, one module to a format."""

from teamwatch.readers.chat.evaluations.atif import Atif
from teamwatch.readers.chat.evaluations.inspect_logs import Inspect
from teamwatch.readers.chat.evaluations.mini_swe_agent import MiniSweAgent
from teamwatch.readers.chat.evaluations.swe_agent import SweAgent
from teamwatch.readers.chat.evaluations.tau2 import Tau2
from teamwatch.readers.chat.transcript import Format

EVALUATION_FORMATS: tuple[type[Format], ...] = (Inspect, Atif, Tau2, SweAgent, MiniSweAgent)
