"""Agents that answer in rounds. A method is a file here with one function:

    def look_again(inquiry, known: Evidence | None, wanted: str) -> Evidence | None

It gets no evidence in the first round, and returns None when it can find no more.
"""
