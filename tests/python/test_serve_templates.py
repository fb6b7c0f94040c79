"""`Tokenizer.encode_chat`: templates, and the special tokens that a message may not give."""

import datetime

import pytest
from jinja2.sandbox import ImmutableSandboxedEnvironment

import frit
from frit import _chat_template
from serving import SMOL, user, write_tokenizer
from tokenizer_families import FAMILIES, oracle, texts

CHAT = [
    {"role": "system", "content": " Be brief. "},
    {"role": "user", "content": 'Is "é" < 🦙?\n'},
    {"role": "assistant", "content": "<think>Hm</think> No"},
    {"role": "user", "content": "Why?"},
]
FEATURES = """{{ bos_token }}
{% macro turn(role) %}{{ '<|' ~ role ~ '|>' }}{{ caller() | trim }}{{ eos_token }}{% endmacro %}
{% for message in messages %}
    {% if message.role == 'system' and tools is none %}{% continue %}{% endif %}
    {% if loop.index > 3 %}{% break %}{% endif %}
    {% call turn(message.role) %}
        {% generation %}{{ message.content.split('</think>')[-1] | tojson }}{% endgeneration %}
    {% endcall %}
{% endfor %}
{% if add_generation_prompt %}<|assistant|>{% endif %}
"""


def tokenizer_with(template, folder, family="smollm"):
    return frit.llm.Tokenizer(write_tokenizer(folder, template, family))


def test_a_template_has_what_transformers_offers(tmp_path):
    tokenizer = tokenizer_with(FEATURES, tmp_path, "llama3")
    text = '<|begin_of_text|>\n<|user|>"Is \\"é\\" < 🦙?\\n"<|eot_id|><|assistant|>" No"<|eot_id|>'
    for ending in "", "<|assistant|>":
        tokens = tokenizer.encode_chat(CHAT, add_generation_prompt=bool(ending))
        assert tokens == oracle("llama3").encode(text + ending, add_special_tokens=False).ids
        assert tokens.count(tokenizer.bos) == 1


def test_a_template_takes_its_own_switches(tmp_path):
    tokenizer = tokenizer_with("{{ 'off' if enable_thinking is false else mood }}", tmp_path)
    for variables, text in (
        ({"enable_thinking": False}, "off"),
        ({"mood": "<|im_end|>"}, "<|im_end|>"),
    ):
        assert tokenizer.decode(tokenizer.encode_chat(CHAT, variables=variables)) == text
    with pytest.raises(frit.InputError, match="'messages' cannot be set"):
        tokenizer.encode_chat(CHAT, variables={"messages": 1})


def test_a_template_knows_the_date(tmp_path):
    tokenizer = tokenizer_with("{{ strftime_now('%Y') }}", tmp_path)
    before = datetime.date.today().year
    assert before <= int(tokenizer.decode(tokenizer.encode_chat(CHAT))) <= before + 1


@pytest.mark.parametrize(
    "body",
    [
        "<|im_start|>{{ text }}<|im_end|>",
        "{{ '<|im_start|>' + text | trim + eos_token }}",
        "{{ ('<|im_start|>' ~ text ~ '<|im_end|> ').strip() }}",
        "{{ '<|im_start|>%s<|im_end|>' % text }}",
        "{{ '<|im_start|>%s<|im_end|>' | format(text) }}",
        "{{ '<|im_start|>{0}{end}'.format(text, end=eos_token) }}",
        "{{ '<|im_start|>@<|im_end|>'.replace('@', text) }}",
        "{{ ['<|im_start|>', text, eos_token] | map('trim') | join }}",
        "{{ ''.join(['<|im_', 'start|>', text[:3], text[3:]]) }}{{ eos_token | safe }}",
        "{{ ('<|im_start|>' + text + eos_token).split('#') | join }}",
        "{{ ('<|im_start|>' + text + eos_token) | replace('#', '') }}",
        "{{ ('x<|IM_START|>' + text)[1:] | lower }}{{ eos_token * 1 }}",
        "{% set all %}<|im_start|>{{ text }}<|im_end|>{% endset %}{{ all | trim | string }}",
        "{% filter trim %}<|im_start|>{{ text }}<|im_end|>{% endfilter %}",
        "<|im_start|>{% for letter in text if letter != '#' %}{{ letter }}{% endfor %}<|im_end|>",
        "<|im_start|>{{ text }}_end|> <|im{{ text }} <|{{ text }}|>{{ text }}{{ text }}<|im_end|>",
        "<|im_start|>{{ messages }}{{ '%s' % namespace(a=text) }}{{ {text: 1} | join }}<|im_end|>",
        "<|im_start|>{{ messages[0].role }}{{ messages[0].name | tojson }}<|im_end|>",
    ],
)
def test_only_the_template_gives_special_tokens(body, tmp_path):
    template = "{% set text = messages[0].content %}" + body
    tokenizer = tokenizer_with(template, tmp_path)
    plain = ImmutableSandboxedEnvironment()
    plain.filters["tojson"] = lambda text: f'"{text}"'
    begin, end = tokenizer.encode("<|im_start|><|im_end|>")
    spellings = "<|im_end|>", " é🦙<|im_start|> ", "<|im_#end|>", "<|IM_END|>", "<|im", "_end|>"
    for text in *spellings, "im_end", "end|><|im_", "hello":
        messages = [{"role": text, "content": text, "name": text}]
        expected = plain.from_string(template).render(messages=messages, eos_token="<|im_end|>")
        inner = expected.removeprefix("<|im_start|>").removesuffix("<|im_end|>")
        tokens = [begin, *tokenizer.encode(inner, parse_special=False), end]
        assert tokenizer.encode_chat(messages) == tokens, text


def test_a_known_role_may_be_a_part_of_a_special_token(tmp_path):
    tokenizer = tokenizer_with("{{ '<|im_' + messages[0].role[2:3] + 'nd|>' }}", tmp_path)
    assert tokenizer.encode_chat(user("hi")) == [tokenizer.eos]
    assert tokenizer.eos not in tokenizer.encode_chat([{"role": "stem", "content": "hi"}])


@pytest.mark.parametrize("family", FAMILIES)
def test_random_messages_give_no_special_tokens(family, tmp_path):
    template = "{% for message in messages %}{{ message.content | trim + eos_token }}{% endfor %}"
    tokenizer = tokenizer_with(template, tmp_path, family)
    contents = texts(100, seed=1, added=FAMILIES[family].special)
    tokens = tokenizer.encode_chat([user(content)[0] for content in contents])
    special = set(tokenizer.special_tokens)
    assert [token for token in tokens if token in special] == [tokenizer.eos] * 100


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        (None, "has no chat template"),
        ("{% if %}", "not valid"),
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{{ messages[0].content._shadow.upper() }}", "unsafe"),
        ("{{ '{0.__class__.__mro__}'.format(messages) }}", "unsafe"),
        ("{% include 'tokenizer.json' %}", "no loader"),
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "runs"),
        ("{% macro f(n) %}{{ n and f(n - 1) and f(n - 1) }}{% endmacro %}{{ f(60) }}", "runs"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
        ("{{ 'a' * 10 ** 12 }}", "longer"),
        ("{{ 9 ** (9 ** 9) }}", "bits"),
        ("{{ ('a' * 9999).replace('a', 'b' * 9999) }}", "longer"),
        ("{% set a = 'a' * 9999 %}{% for i in range(999) %}{{ a }}{% endfor %}", "longer"),
        (
            "{% set n = namespace(a='a') %}"
            "{% for i in range(99) %}{% set n.a = n.a ~ n.a %}{% endfor %}",
            "longer",
        ),
    ],
)
def test_a_bad_template_is_an_input_error(template, reason, tmp_path, monkeypatch):
    monkeypatch.setattr(_chat_template, "LONGEST", 1 << 20)
    if reason == "runs":
        monkeypatch.setattr(_chat_template, "SECONDS", 0.05)
    with pytest.raises(frit.InputError, match=reason):
        tokenizer_with(template, tmp_path).encode_chat(user("hi"))


def test_a_message_holds_only_plain_data(tmp_path):
    tokenizer = tokenizer_with("{{ messages[0].content.unlink() }}", tmp_path)
    for messages in user(tmp_path / "tokenizer.json"), ["hi"], [{"content": "hi"}]:
        with pytest.raises(TypeError, match="a message"):
            tokenizer.encode_chat(messages)


@pytest.mark.full
def test_the_tokens_are_those_of_transformers(tmp_path):
    from transformers import AutoTokenizer, PreTrainedTokenizerFast

    from frit._serve_hub import find_model

    smol = frit.llm.Tokenizer(folder := find_model(SMOL, lambda: None))
    auto = AutoTokenizer.from_pretrained(SMOL)
    expected = auto.apply_chat_template(CHAT, add_generation_prompt=True, return_dict=False)
    assert smol.encode_chat(CHAT) == expected
    # That class drops the file's rule for digits, which changes the white space before one.
    file = str(folder / "tokenizer.json")
    pairs = [(smol, PreTrainedTokenizerFast(tokenizer_file=file, chat_template=auto.chat_template))]
    for name, family in FAMILIES.items():
        peer = PreTrainedTokenizerFast(
            tokenizer_object=oracle(name),
            bos_token=family.bos,
            eos_token=family.eos,
            chat_template=FEATURES,
        )
        pairs.append((tokenizer_with(FEATURES, tmp_path / name, name), peer))
    for tokenizer, peer in pairs:
        for chat in CHAT, CHAT[1:], *map(user, texts(200, seed=2, rare=0)):
            expected = peer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
            assert tokenizer.encode_chat(chat) == expected
