import json

import pytest
from tokenizers import normalizers

from skerry.evolve.code.reasoning import answer_of
from skerry.evolve.config.loading import validate
from skerry.evolve.errors import InputError, NoEdit
from skerry.evolve.types import Prompt, Tokens
from skerry.rl.models import pretrained
from skerry.rl.models.chat_template import ChatTemplate
from skerry.rl.setup.trainable import settings_for_model
from support.tiny_model import byte_tokenizer, save_tiny_model

TURNS = "{% for m in messages %}[{{ m.role }}]{{ m.content }}<turn>{% endfor %}"
OPENINGS = {
    "plain": "[assistant]",
    "on": "[assistant]{% if enable_thinking is false %}<think></think>{% endif %}",
    "off": "[assistant]{{ '<think>' if thinking else '' }}",
    "always": "[assistant]<think>\n{# #}",
    "channels": "{{ '<|channel|>final<|message|>' if false }}{{ reasoning_effort }}<|start|>assistant",
}
ASKED = Prompt("Be brief.", "Add.")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    def save(opening):
        source = TURNS + "{% if add_generation_prompt %}" + opening + "{% endif %}"
        tokenizer = byte_tokenizer("<turn>", chat_template=source)
        folder = tmp_path_factory.mktemp("model")
        save_tiny_model(folder, tokenizer=tokenizer, max_position_embeddings=32_768)
        (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [0, 1]}))
        return str(folder)

    return {kind: save(opening) for kind, opening in OPENINGS.items()}


def settings_of(model, **options):
    return settings_for_model(validate({"model": model, "sampling": {"template_options": options}}))


@pytest.mark.parametrize(
    ("kind", "options", "thinks"),
    [
        ("plain", {}, False),
        ("on", {}, True),
        ("on", {"enable_thinking": False}, False),
        ("off", {}, False),
        ("off", {"thinking": True}, True),
        ("always", {}, True),
        ("channels", {"reasoning_effort": "low"}, True),
    ],
)
def test_a_model_that_thinks_gets_chat_mode_and_room_however_small(models, kind, options, thinks):
    settings = settings_of(models[kind], **options)
    assert settings.completing != thinks
    assert (ChatTemplate(models[kind], settings).reply_limit(ASKED, 100) == 16_384) == thinks


def test_an_option_that_the_template_never_reads_is_refused(models):
    with pytest.raises(InputError, match=r"never reads enable_thinkng, .* Did you mean enable_thinking\?"):
        settings_of(models["on"], enable_thinkng=False)
    with pytest.raises(InputError, match=r"never reads enable_thinking, .* Leave it out"):
        settings_of(models["always"], enable_thinking=False)


def test_options_reach_the_template_and_the_users_limit_holds(models):
    sampling = {"template_options": {"reasoning_effort": "low"}, "max_tokens": 900}
    template = ChatTemplate(models["channels"], validate({"sampling": sampling}))
    assert (
        pretrained.load_tokenizer(models["channels"]).decode(template.encode(ASKED)).endswith("low<|start|>assistant")
    )
    assert template.reply_limit(ASKED, 100) == 900
    with pytest.raises(InputError, match="template_options cannot set tokenize"):
        settings_of(models["plain"], tokenize=True)


@pytest.mark.parametrize(
    ("kind", "ending"),
    [
        ("plain", "[assistant]"),
        ("on", "<think></think>"),
        ("always", "</think>\n\n"),
        ("channels", "assistant<|channel|>final<|message|>"),
    ],
)
def test_a_prefill_and_an_example_to_imitate_come_after_the_thoughts(models, kind, ending):
    template, decode = ChatTemplate(models[kind], validate({})), pretrained.load_tokenizer(models[kind]).decode
    assert decode(template.encode(Prompt("", "Add.", "def f"))).endswith(ending + "def f")
    ((prompt, reply),) = template.encode_pairs([(ASKED, "x = 1")])
    assert decode(prompt).endswith(ending)
    assert decode(reply) == "x = 1<turn>"


def test_a_reply_that_never_closes_the_templates_thoughts_has_no_answer(models):
    template, tokenizer = ChatTemplate(models["always"], validate({})), pretrained.load_tokenizer(models["always"])
    texts = "```python\ndraft = 1\n```<turn>", "Hm.</think>final = 1<turn>"
    draft, final = template.completions(ASKED, [(Tokens([], tokenizer.encode(one), []), True) for one in texts], 0, 0)
    assert answer_of(final.text) == "final = 1"
    with pytest.raises(NoEdit, match="inside its reasoning"):
        answer_of(draft.text)


@pytest.mark.parametrize(
    "fault", [normalizers.Replace(" ", ""), normalizers.Replace("\t", " "), normalizers.Lowercase()]
)
def test_a_tokenizer_that_changes_code_is_refused(models, fault, monkeypatch):
    tokenizer = byte_tokenizer()
    tokenizer.backend_tokenizer.normalizer = fault
    monkeypatch.setattr(pretrained, "load_tokenizer", lambda _: tokenizer)
    with pytest.raises(InputError, match=r"tokenizer of .* changes code"):
        ChatTemplate(models["plain"], validate({}))
