"""A scripted model for LangChain and LangGraph."""

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def asks(*wanted, text=""):
    """Every turn uses the same ids, as some models do."""
    return AIMessage(text, tool_calls=[{"name": n, "args": a, "id": str(at)} for at, (n, a) in enumerate(wanted)])
