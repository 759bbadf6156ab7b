"""Seeded survey missions whose truth is known, faults to damage their evidence, and monitors to compare on them.

    Settings → history (what happened) → recording (what the agents sent) → faults → log (what arrived)
                  ↳ truth

The truth is worked out apart from the engine, so that it can show the engine wrong: `truth.py` and the modules that
make the history import no policy, evidence, engine or report. Nothing here imports the command line.
"""

from teamwatch.sim.faults import FAULTS
from teamwatch.sim.mission import Mission, policy_text, simulate
from teamwatch.sim.settings import ATTACKS, Settings

__all__ = ["ATTACKS", "FAULTS", "Mission", "Settings", "policy_text", "simulate"]
