"""Saves the default models with their real shapes and random weights, and prints their settings.

They take as long as the real ones to encode and to read a token. Their tokenizers spell a text byte
by byte, so a prompt is longer, and every reply runs to its limit.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from mmmem.backends.devices import choose_device
from mmmem.backends.hub import quiet_transformers

_END, _IMAGE = "<end_of_utterance>", "<image>"
_MARKS = "<pad>", "<|im_start|>", _END, _IMAGE, "<fake_token_around_image>", "<global-img>"
_TEMPLATE = (
    "<|im_start|>User: {% for part in messages[0].content %}"
    "{{ part.text if part.type == 'text' else '<' + part.type + '>' }}"
    "{% endfor %}<end_of_utterance>\nAssistant:"
)


def declare(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="which needs 4 GB")


def run(given: Namespace) -> None:
    print(*(f"--set={key}={value}" for key, value in save_models(given.folder).items()))


def save_models(folder: Path, is_shallow: bool = False) -> dict[str, str]:
    """Returns the settings that name them. Shallow ones have few layers and a small vocabulary."""
    makers = {
        "encoder.model": _siglip,
        "video_llm.model": _smolvlm,
        "words.speech_model": _whisper,
        "words.sentence_model": _minilm,
    }
    for key, make in makers.items():
        torch.manual_seed(0)
        with quiet_transformers():
            for part in make(is_shallow):
                part.save_pretrained(folder / key)
    settings = {key: str((folder / key).resolve()) for key in makers}
    # Only the publisher's own weights run in int8 unless that is asked for.
    return settings | (
        {"video_llm.precision": "int8"} if choose_device("auto").type == "cpu" else {}
    )


def _tokenizer() -> Any:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: number for number, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(list(_MARKS))
    return hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>", eos_token=_END)


def _size(is_shallow: bool, layers: int, vocabulary: int | None = None) -> dict[str, int]:
    words = {"vocab_size": 512 if is_shallow else vocabulary} if vocabulary else {}
    return {"num_hidden_layers": 1 if is_shallow else layers, **words}


def _siglip(is_shallow: bool) -> list[Any]:
    config = hf.SiglipConfig(
        text_config=_size(is_shallow, 12, 256_000), vision_config=_size(is_shallow, 12)
    )
    return [hf.SiglipModel(config), _tokenizer(), hf.SiglipImageProcessor(resample=2)]


def _smolvlm(is_shallow: bool) -> list[Any]:
    tokenizer = _tokenizer()
    heads = {"num_attention_heads": 15, "num_key_value_heads": 5, "max_position_embeddings": 8192}
    text = hf.LlamaConfig(
        hidden_size=960, intermediate_size=2560, **heads, **_size(is_shallow, 32, 49_280)
    )
    vision = {"hidden_size": 768, "num_attention_heads": 12, "image_size": 512, "patch_size": 16}
    config = hf.SmolVLMConfig(
        vision_config=vision | _size(is_shallow, 12),
        text_config=text,
        scale_factor=4,
        image_token_id=tokenizer.convert_tokens_to_ids(_IMAGE),
        pad_token_id=tokenizer.pad_token_id,
    )
    model = hf.SmolVLMForConditionalGeneration(config)
    model.generation_config.eos_token_id = tokenizer.eos_token_id
    side = {"longest_edge": 512}
    images = hf.SmolVLMImageProcessor(size={"longest_edge": 2048}, max_image_size=side)
    videos = hf.SmolVLMVideoProcessor(max_image_size=side)
    return [model, hf.SmolVLMProcessor(images, tokenizer, videos, 64, chat_template=_TEMPLATE)]


def _whisper(is_shallow: bool) -> list[Any]:
    sizes = {"layers": 1 if is_shallow else 6, "attention_heads": 8, "ffn_dim": 2048}
    both = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in sizes.items()}
    end = 50_257
    config = hf.WhisperConfig(d_model=512, eos_token_id=end, decoder_start_token_id=end + 1, **both)
    model = hf.WhisperForConditionalGeneration(config)
    model.generation_config = hf.GenerationConfig(
        eos_token_id=end, decoder_start_token_id=end + 1, no_timestamps_token_id=50_363
    )
    return [model, _tokenizer()]


def _minilm(is_shallow: bool) -> list[Any]:
    config = hf.BertConfig(
        hidden_size=384, intermediate_size=1536, **_size(is_shallow, 12, 250_037)
    )
    tokenizer = _tokenizer()
    # An empty text must still give a token.
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        f"$A {_END}", special_tokens=[(_END, tokenizer.eos_token_id)]
    )
    return [hf.BertModel(config), tokenizer]
