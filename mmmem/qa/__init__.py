"""Question answering: routing, evidence selection, answers, chat, agents and summaries."""
