"""Look, answer, judge the confidence, name what is missing, and look again."""

from mmmem import plugins
from mmmem.qa.agents.judging import Verdict, missing, verdict
from mmmem.qa.evidence import Evidence, Inquiry
from mmmem.settings import AgentSettings
from mmmem.values import Step


def is_an_agent(rules: AgentSettings) -> bool:
    return rules.method != "looking" or rules.rounds > 1


def inquire(inquiry: Inquiry) -> Evidence:
    """The evidence and answer of its most confident round."""
    rules = inquiry.settings.agent
    look_again = plugins.find("agent.method", rules.method).look_again
    rounds: list[tuple[Evidence, Verdict]] = []
    trace: list[Step] = []
    known, wanted = None, inquiry.text
    while (found := look_again(inquiry, known, wanted)) and found.moments:
        rounds.append((found, judged := verdict(inquiry, found)))
        news = [each for each in found.moments if not known or each not in known.moments]
        trace.append(Step(wanted, news, judged.answer, round(judged.confidence, 3)))
        if judged.confidence >= rules.confidence or len(rounds) == rules.rounds:
            break
        known, wanted = found, missing(inquiry, found, judged, len(rounds))
    if not rounds:
        return Evidence([])
    evidence, best = max(reversed(rounds), key=lambda each: each[1].confidence)
    told = None if inquiry.options else best.answer
    return evidence._replace(proven=best.choice, told=told, trace=trace)
