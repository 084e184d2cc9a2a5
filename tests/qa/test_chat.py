from tests.support import text_of


def test_follow_ups(heard):
    chat, prompts = heard.chat(), heard.models.video_llm.prompts
    script = [
        ("How big is the lime thing?", "Something lime."),
        ("Is it round?", "Something lime."),
        ("When was that?", "At 00:10 of colours.mp4."),
        ("What happened after that?", "Something blue."),
        ("And then?", "Something red."),
        ("What came before that?", "Something blue."),
        ("How big is the lime thing?", "Something lime."),
        ("And the blue thing?", "Something blue."),
        ("Is anything red?", "Something red."),
    ]
    for number, (question, answer) in enumerate(script):
        assert chat.ask(question).answer == answer, question
        if number == 1:
            assert "How big is the lime thing?\nAnswer: Something lime." in text_of(prompts[-1])
    assert chat.turns[-2].question == "How big is the blue thing?"


def test_what_was_said_next(heard):
    chat = heard.chat()
    chat.ask("What is said about the password?")
    assert [each.time for each in chat.ask("What did they say next?").evidence] == [41]


def test_forgetting_ends_the_conversation(heard):
    chat = heard.chat()
    chat.ask("What is said about the password?")
    heard.forget(after=20, before=30)
    (prompts := heard.models.video_llm.prompts).clear()
    assert chat.ask("Spell it?").abstained
    assert (prompts, len(chat.turns)) == ([], 1)
