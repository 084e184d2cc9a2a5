"""Video-LLMs of each family with random weights, saved as their makers save them."""

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

FAMILIES = ["llava_onevision", "qwen2_5_vl", "qwen3_vl"]
TEXT = {
    "vocab_size": 270,
    "hidden_size": 48,
    "intermediate_size": 64,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.2,  # large enough for a wrong position to show
    "bos_token_id": None,
}
# A slow rotation would hide the rows and columns.
M_ROPE = {"rope_type": "default", "rope_theta": 10.0, "mrope_section": [2, 2, 2]}
QWEN_VISION = {"hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 48}
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% for c in m.content %}"
    "{% if c.type == 'text' %}{{ c.text }}{% elif c.type == 'image' %}IMAGE{% else %}VIDEO"
    "{% endif %}{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
MARKS = [
    "<|vision_start|>",
    "<|vision_end|>",
    "<|image_pad|>",
    "<|video_pad|>",
    "<image>",
    "<video>",
]


def save_tiny(family, folder):
    torch.manual_seed(0)
    tokenizer = _tokenizer()
    config, processor = {"llava_onevision": _llava, "internvl": _internvl}.get(family, _qwen)(
        family, tokenizer
    )
    model = hf.AutoModelForImageTextToText.from_config(config)
    model.generation_config.eos_token_id = tokenizer.eos_token_id
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def _tokenizer():
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: n for n, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>", *MARKS])
    return hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|im_end|>")


def _llava(_, tokenizer):
    size, id_of = {"height": 56, "width": 56}, tokenizer.convert_tokens_to_ids
    vision = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = hf.LlavaOnevisionConfig(
        vision_config=hf.SiglipVisionConfig(
            **vision, num_hidden_layers=1, image_size=56, patch_size=7
        ),
        text_config=hf.Qwen2Config(**TEXT),
        image_token_id=id_of("<image>"),
        video_token_id=id_of("<video>"),
        image_grid_pinpoints=[[56, 56]],
    )
    return config, hf.LlavaOnevisionProcessor(
        hf.LlavaOnevisionImageProcessor(size=size, image_grid_pinpoints=[[56, 56]]),
        tokenizer,
        hf.LlavaOnevisionVideoProcessor(size=size),
        num_image_tokens=64,
        vision_feature_select_strategy="full",
        chat_template=TEMPLATE.replace("IMAGE", "<image>\n").replace("VIDEO", "<video>\n"),
    )


def _internvl(_, tokenizer):
    marks = {"start_image_token": MARKS[0], "end_image_token": MARKS[1]}
    marks |= {"context_image_token": MARKS[2], "video_token": MARKS[3]}
    tokenizer = hf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer.backend_tokenizer,
        eos_token="<|im_end|>",
        extra_special_tokens=marks,
    )
    vision = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = hf.InternVLConfig(
        vision_config=vision | {"num_hidden_layers": 1, "image_size": [56, 56]},
        text_config=hf.Qwen2Config(**TEXT),
        image_token_id=tokenizer.context_image_token_id,
    )
    images = hf.GotOcr2ImageProcessor(size={"height": 56, "width": 56})
    template = TEMPLATE.replace("IMAGE", f"{MARKS[2]}\n")
    return config, hf.InternVLProcessor(images, tokenizer, hf.InternVLVideoProcessor(), 4, template)


def _qwen(family, tokenizer):
    names = "vision_start_token_id", "vision_end_token_id", "image_token_id", "video_token_id"
    ids = dict(zip(names, tokenizer.convert_tokens_to_ids(MARKS), strict=False))
    template = TEMPLATE.replace("IMAGE", "<|vision_start|><|image_pad|><|vision_end|>")
    template = template.replace("VIDEO", "<|vision_start|><|video_pad|><|vision_end|>")
    size, text = (
        {"shortest_edge": 32 * 32, "longest_edge": 10**7},
        TEXT | {"rope_parameters": M_ROPE},
    )
    if family == "qwen2_5_vl":
        vision = QWEN_VISION | {"depth": 1, "fullatt_block_indexes": [0], "tokens_per_second": 2}
        config = hf.Qwen2_5_VLConfig(text_config=text, vision_config=vision, **ids)
        images, videos = hf.Qwen2VLImageProcessor(size=size), hf.Qwen2VLVideoProcessor(size=size)
        return config, hf.Qwen2_5_VLProcessor(images, tokenizer, videos, template)
    vision = QWEN_VISION | {
        "depth": 3,
        "deepstack_visual_indexes": [0, 1],
        "initializer_range": 0.2,
    }
    config = hf.Qwen3VLConfig(text_config=text | {"head_dim": 12}, vision_config=vision, **ids)
    images = hf.Qwen2VLImageProcessor(size=size, patch_size=16)
    return config, hf.Qwen3VLProcessor(
        images, tokenizer, hf.Qwen3VLVideoProcessor(size=size), template
    )
