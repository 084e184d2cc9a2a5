"""The agents' retrieval steps. A file is named as `agent.method` names it, and has one function:

    look_again(inquiry, known: Evidence | None, wanted: str) -> Evidence | None

It gets no evidence in the first round, and returns None when it can find no more.
"""
